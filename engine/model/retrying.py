"""Retries one call: decides which model to try and when, and leaves a long wait to the job.

docs/outages.md describes the rules as a user sees them.
"""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial

from engine.budget.job_budget import JobBudget, OutOfBudget
from engine.model.breaker import Breaker
from engine.model.catalog import Model
from engine.model.messages import ModelError
from engine.model.throttle import Throttle
from purser_common.language import joined, phrase
from purser_common.logs import get_logger

log = get_logger(__name__)

MOST_PAID_FAILURES = 3  # failures of one call that may have been billed, after which its job takes a break
SHORTEST_BREAK = 5  # seconds
CAP_LOST_TO_FAILURES = phrase(
    "The failed tries may have been billed, and have used up this turn's cap. Ask again later."
)
_PRIORITIES = {"conversation": 0, "run": 1, "learning": 2, "library": 2}

# A context manager for the request itself. A call enters it after its money is reserved.
Sending = Callable[[], AbstractContextManager[None]]


class HeldBack(Exception):
    """The model stopped taking calls while this one waited for its turn or its money. Nothing was sent."""


@dataclass(frozen=True)
class Route:
    """One model and key that could take the call. Each function makes one paid request."""

    model: Model
    api_key: str | None = field(repr=False)
    call: Callable[[Sending], Awaitable[None]]
    probe: Callable[[Sending], Awaitable[None]] | None = None  # without one, the call itself is the probe


class Availability:
    """This process's circuit breakers, one for each model, and its throttles, one for each model and key.

    `engine.model.cluster` has the kind that a cluster's processes share.
    """

    def __init__(self) -> None:
        self._breakers: defaultdict[str, Breaker] = defaultdict(Breaker)
        self._throttles: dict[tuple[str, str | None, int | None], Throttle] = {}

    def breaker(self, model: str) -> Breaker:
        return self._breakers[model]

    def forget(self, model: str) -> None:
        """Forgets a model's failures."""
        self._breakers.pop(model, None)

    def throttle(self, route: Route, clock: Callable[[], float]) -> Throttle:
        most = route.model.settings.max_concurrent_calls  # part of the key, since a reload may change it
        if (key := (route.model.name, route.api_key, most)) not in self._throttles:
            self._throttles[key] = Throttle(most, clock)
        return self._throttles[key]


def is_passing(error: ModelError) -> bool:
    """Whether the error is transient, so that the same call may work later."""
    return error.kind in ("passing", "offline")


def _is_outage(error: ModelError) -> bool:
    return is_passing(error) and not error.throttled


async def call_with_retries(
    routes: Sequence[Route],
    availability: Availability,
    budget: JobBudget,
    delays: Sequence[float],
    longest_wait: float,
    *,
    after_a_break: bool = False,
) -> None:
    """Goes through the routes in order, and again after each delay, until one call succeeds.

    Raises OutOfBudget or ModelError. A passing error means that the job should come back after its `retry_after`.
    A job that comes back `after_a_break` risks only one more failure that may be billed.
    """
    first, *fallbacks = (_Tries(route, availability, budget, after_a_break) for route in routes)
    most_paid = 1 if after_a_break else MOST_PAID_FAILURES
    remaining, dropped = iter(delays), ""
    while True:
        if await first.succeeds():
            return
        for fallback in list(fallbacks):
            try:
                if await fallback.succeeds():
                    return
            except (ModelError, OutOfBudget) as error:
                if isinstance(error, ModelError) and error.kind == "bad_reasoning":
                    raise  # the caller leaves the earlier reasoning out, and asks again
                # A fallback that can't take this call is no reason to give up on the model that can.
                fallbacks.remove(fallback)
                why = (
                    phrase("It doesn't fit what may still be spent.") if isinstance(error, OutOfBudget) else str(error)
                )
                note = phrase("The fallback {model} can't take over: {why}", model=fallback.route.model.name, why=why)
                dropped = joined([dropped, " ", note], "")

        everyone = [first, *fallbacks]
        wait, delay = min(tries.seconds_to_wait() for tries in everyone), next(remaining, None)
        if delay is None or wait > longest_wait or sum(tries.paid_failures for tries in everyone) >= most_paid:
            raise first.reason_to_wait(wait, dropped)
        await asyncio.sleep(max(delay * random.uniform(0.8, 1.2), wait))


class _Tries:
    """One call's tries on one route."""

    def __init__(self, route: Route, availability: Availability, budget: JobBudget, after_a_break: bool) -> None:
        self.route, self._budget, self._clock, self._after_a_break = route, budget, budget.clock, after_a_break
        self._breaker = availability.breaker(route.model.name)
        self._throttle = availability.throttle(route, budget.clock)
        self._failure: ModelError | None = None
        self.paid_failures = 0

    async def succeeds(self) -> bool:
        """Makes the call if the model takes calls now. False means that it is worth trying later."""
        try:
            if self._is_paused():
                return False
            if self._needs_probe():
                return await self._probe_and_call()
            return await self._call()
        except OutOfBudget as error:
            if not self.paid_failures or self._budget.run_id or error.reached.limit.ends_at:
                raise
            # A turn's cap can't be raised, so the person is told about the failures that used it up.
            raise ModelError(f"{self._failure} {CAP_LOST_TO_FAILURES}", maybe_billed=True) from None

    def seconds_to_wait(self) -> float:
        return max(self._breaker.circuit.probe_at, self._throttle.pace.resume_at, now := self._clock()) - now

    def reason_to_wait(self, seconds: float, more: str) -> ModelError:
        """The error that parks the job for `seconds`. `more` is added to its text."""
        refusal = self._throttle.pace.failure
        cause = (refusal if self._is_paused() else None) or self._breaker.circuit.failure or self._failure or refusal
        text = str(cause or "") or phrase("The provider of {model} is failing.", model=self.route.model.settings.model)
        # A provider that answers others and keeps failing this call gives no hint of when to come back.
        unknown = self.paid_failures and not seconds and not self._breaker.is_open
        return ModelError(
            joined([text, more], ""),
            kind="offline" if cause and cause.kind == "offline" else "passing",
            maybe_billed=self.paid_failures > 0,
            retry_after=None if unknown else seconds or SHORTEST_BREAK,
        )

    def _is_paused(self) -> bool:
        return self._clock() < self._throttle.pace.resume_at

    def _needs_probe(self) -> bool:
        """A call that may be billed at its worst case is repeated only once the provider has answered something."""
        is_repeat = self.paid_failures > 0 or self._after_a_break
        return self._breaker.is_open or (is_repeat and not self._breaker.circuit.is_proven)

    async def _probe_and_call(self) -> bool:
        async with self._breaker.turn_to_probe(self._clock()) as may_probe:
            if may_probe and self.route.probe is None:
                return await self._call(as_probe=True)
            if may_probe and self.route.probe:
                await self._probe(self.route.probe)
        # In a cluster, the probe that was answered may be another process's.
        return self._breaker.circuit.is_proven and await self._call()

    async def _probe(self, probe: Callable[[Sending], Awaitable[None]]) -> None:
        was_open = self._breaker.is_open
        try:
            async with self._throttle.slot_for_probe():
                if self._is_paused():
                    return
                await probe(self._throttle.sending)
        except ModelError as error:
            if _is_outage(error):
                self._breaker.failed(error, self._clock(), probe=True)
                return
        # Even a refusal shows that the provider is there. The limit is lowered first, since closing frees every call.
        if was_open:
            await self._throttle.start_slowly()
        self._breaker.answered(self._clock(), probe=True)
        if was_open and not self._breaker.is_open:
            log.info("the provider answers again", model=self.route.model.name)

    async def _call(self, *, as_probe: bool = False) -> bool:
        budget = self._budget
        try:
            async with self._throttle.slot(budget.requester.person, _PRIORITIES[budget.journal.claim.kind]):
                self._require_accepting_calls(as_probe)
                await self.route.call(partial(self._sending, as_probe))
        except HeldBack:
            return False
        except ModelError as error:
            if not is_passing(error):
                raise
            return False
        return True

    @contextmanager
    def _sending(self, as_probe: bool) -> Iterator[None]:
        """Tells the breaker how the request ended at once, before the ledger has settled it."""
        self._require_accepting_calls(as_probe)
        try:
            with self._throttle.sending():
                yield
        except ModelError as error:
            self._failure = error
            self.paid_failures += error.maybe_billed or error.usage is not None
            self._note(error, probe=as_probe)
            raise
        self._breaker.answered(self._clock())

    def _require_accepting_calls(self, as_probe: bool) -> None:
        if self._is_paused() or (self._breaker.is_open and not as_probe):
            raise HeldBack

    def _note(self, error: ModelError, *, probe: bool) -> None:
        if _is_outage(error):
            self._breaker.failed(error, self._clock(), probe=probe)
        elif probe:  # even a refusal shows that the provider is there
            self._breaker.answered(self._clock(), probe=True)
