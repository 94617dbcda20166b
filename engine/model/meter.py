"""Makes every model call: works out its worst case, reserves that, calls once and settles."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from sqlalchemy import Connection

from engine.budget.job_budget import Bill, JobBudget, OutOfBudget, Purpose
from engine.events import Event, Measured, Replied
from engine.model import health
from engine.model.catalog import Model
from engine.model.embeddings import Embedder, Texts
from engine.model.messages import ModelError, Provider, Recording, Request, until_ready
from engine.model.prices import Price
from engine.model.retrying import (
    MOST_PAID_FAILURES,
    Availability,
    HeldBack,
    Route,
    Sending,
    call_with_retries,
    is_passing,
)
from engine.model.worst_case import TokenBound, tokens_that_fit
from engine.schema.blueprint import Stage
from engine.schema.messages import Reply, Usage
from engine.secrets import Masker
from engine.stopwatch import Observer, timed
from engine.values import shortened
from purser_common.language import phrase
from purser_common.logs import get_logger

__all__ = ["MOST_PAID_FAILURES", "RETRY_DELAYS", "Fallback", "Meter", "Record"]

log = get_logger(__name__)

RETRY_DELAYS = (1.0, 2.0, 4.0, 8.0)
LONGEST_RETRY_AFTER = 120
# A client says how long its recording is, and could lie. Opus needs at least 6 kbit for a second.
FEWEST_AUDIO_BYTES_A_SECOND = 750
PROBE_TOKENS = 16  # the lowest limit that OpenAI takes
PROBE_SECONDS = 60

Record = Callable[[Reply, Measured | None], Sequence[Event]]


@dataclass(frozen=True)
class Fallback:
    """Another model for the same call. Its request is only built if it is needed."""

    model: Model
    api_key: str | None = field(repr=False)
    request: Callable[[], Awaitable[Request]]
    record: Record


@dataclass(frozen=True)
class Meter:
    provider: Provider
    budget: JobBudget
    mask: Masker
    retry_delays: Sequence[float] = RETRY_DELAYS
    on_call: Observer | None = None
    availability: Availability = field(default_factory=Availability)
    longest_wait: float = LONGEST_RETRY_AFTER  # seconds between two tries; a longer wait is left to the caller
    # Whether the job has waited for its provider, and has had no reply since.
    after_a_break: Callable[[], bool] = field(default=lambda: False)

    async def complete(
        self,
        request: Request,
        purpose: Purpose,
        record: Record,
        earlier: Measured | None = None,
        token_bound: TokenBound | None = None,
        *,
        fallbacks: Sequence[Fallback] = (),
        least_tokens: int | None = None,
    ) -> None:
        """Commits the events that `record` builds from the reply, together with its cost.

        With `least_tokens`, a call that doesn't fit a limit has its token limit lowered, but not below that number.
        Raises OutOfBudget, or ModelError once retries are used up.
        """
        fit = partial(self._complete_within_budget, purpose, earlier, token_bound or TokenBound(), least_tokens)

        async def fall_back(fallback: Fallback, sending: Sending) -> None:
            await fit(await fallback.request(), fallback.record, sending)

        def route(model: Model, api_key: str | None, call: Callable[[Sending], Awaitable[None]]) -> Route:
            return Route(model, api_key, call, partial(self._probe, model, api_key, purpose.node))

        await self._with_retries(
            route(request.model, request.api_key, partial(fit, request, record)),
            *(route(other.model, other.api_key, partial(fall_back, other)) for other in fallbacks),
        )

    async def transcribe(
        self, recording: Recording, seconds: float, purpose: Purpose, record: Callable[[str], Sequence[Event]]
    ) -> None:
        model, per_minute = recording.model, recording.model.per_minute
        if per_minute is None:
            raise ModelError(
                phrase("{model} has no price for audio; set usd_per_minute for it.", model=model.settings.model)
            )
        recording = replace(recording, headers=self._headers(purpose))

        def cost(length: float) -> int:
            return math.ceil(math.ceil(length) * per_minute / 60)

        async def call(bill: Bill) -> None:
            transcript = await self.provider.transcribe(recording)
            bill.cost = cost(transcript.seconds) if transcript.seconds else None
            bill.events = record(self.mask(transcript.text))

        longest = max(seconds + 1, len(recording.data) / FEWEST_AUDIO_BYTES_A_SECOND)
        await self._with_retries(Route(model, None, partial(self._pay, call, purpose, model, cost(longest))))

    async def embed(
        self, request: Texts, purpose: Purpose, keep: Callable[[list[list[float]], Connection], None] | None = None
    ) -> list[list[float]]:
        """Returns a vector for each text. `keep` stores them, in the transaction that records their cost."""
        model, price, provider, made = request.model, request.model.price, self.provider, list[list[float]]()
        if not (price and isinstance(provider, Embedder)):
            raise ModelError("This provider makes no embeddings.")
        request = replace(request, headers=self._headers(purpose))

        async def call(bill: Bill) -> None:
            reply = await provider.embed(request)
            _charge(bill, price, Usage(input_tokens=reply.tokens, output_tokens=0) if reply.tokens else None)
            made[:] = reply.vectors
            bill.on_settle = partial(keep, reply.vectors) if keep else None

        worst_case = price.worst_case(request.most_tokens, 0)
        await self._with_retries(Route(model, None, partial(self._pay, call, purpose, model, worst_case)))
        return made

    async def _with_retries(self, *routes: Route) -> None:
        await until_ready(self.provider)
        delays, after_a_break = self.retry_delays, self.after_a_break()
        await call_with_retries(
            routes, self.availability, self.budget, delays, self.longest_wait, after_a_break=after_a_break
        )

    async def _probe(self, model: Model, api_key: str | None, node: str | None, sending: Sending) -> None:
        """Finds out whether the provider is back. It is tiny, since a failed call may count at its worst case."""
        seconds = min(model.settings.timeout_seconds, PROBE_SECONDS)
        model = replace(model, settings=model.settings.model_copy(update={"timeout_seconds": seconds}))
        request = Request(model, [{"role": "user", "content": "Say ok."}], PROBE_TOKENS, api_key=api_key)
        await self._complete_within_budget(
            Purpose("probe", node), None, TokenBound(), None, request, lambda reply, measured: (), sending
        )

    async def _complete_within_budget(
        self,
        purpose: Purpose,
        earlier: Measured | None,
        token_bound: TokenBound,
        least_tokens: int | None,
        request: Request,
        record: Record,
        sending: Sending,
    ) -> None:
        """Makes one request. If no token limit fits, OutOfBudget names what the whole call would need."""
        model, price = request.model, request.model.price
        if price is None:
            raise ModelError(phrase("{model} only transcribes; choose another model.", model=model.settings.model))
        size = token_bound.bound(request, earlier)
        request = replace(request, headers=self._headers(purpose))
        if on_text := request.on_text:
            request = replace(request, on_text=lambda text: on_text(self.mask.unfinished(text)))

        async def call(bill: Bill) -> None:
            reply = await self.provider.complete(request)
            _charge(bill, price, reply.usage)
            reply = self._masked(reply).model_copy(update={"model": model.settings.model})
            bill.events = [_with_limit(event, request) for event in record(reply, size.measured(reply.usage))]

        needed = worst_case = price.worst_case(size.input_tokens, request.max_tokens)
        while True:
            try:
                return await self._pay(call, purpose, model, worst_case, sending, own_key=bool(request.api_key))
            except OutOfBudget as error:
                reached = error.reached
            fitting = partial(tokens_that_fit, price, size, request.max_tokens)
            if least_tokens is None or (most := fitting(reached.room)) < least_tokens:
                lowest = replace(request, max_tokens=min(least_tokens or request.max_tokens, request.max_tokens))
                least = price.worst_case(size.input_tokens, lowest.max_tokens) if self._can_think(lowest) else 0
                raise OutOfBudget(replace(reached, needed=needed, least=least))
            # Half of the room is kept if it can be, so that one failure which may be billed doesn't use up the cap.
            limits = (max(fitting(reached.room // 2), least_tokens), most)
            if not (lowered := next(filter(self._can_think, (replace(request, max_tokens=n) for n in limits)), None)):
                raise OutOfBudget(replace(reached, needed=needed))
            request, worst_case = lowered, price.worst_case(size.input_tokens, lowered.max_tokens)

    def _can_think(self, request: Request) -> bool:
        """Some models turn an effort into a number of tokens, and refuse a limit that is below it."""
        stage = Stage.model_validate({"max_tokens": request.max_tokens, "reasoning_effort": request.reasoning_effort})
        return not self.provider.objections(request.model, stage)

    async def _pay(
        self,
        call: Callable[[Bill], Awaitable[None]],
        purpose: Purpose,
        model: Model,
        worst_case: int,
        sending: Sending,
        *,
        own_key: bool = False,
    ) -> None:
        name = model.settings.model
        record_health = partial(health.record, model=model, personal=own_key)
        async with self.budget.reserve(
            purpose, name, worst_case, model.settings.timeout_seconds, own_key=own_key
        ) as bill:
            try:
                with sending(), timed(self.on_call, name):
                    await call(bill)
                healthy = partial(record_health, error=None, now=self.budget.clock())
                bill.on_settle = partial(_both, bill.on_settle, healthy) if bill.on_settle else healthy
            except HeldBack:
                bill.waive()
                raise
            except ModelError as error:
                if error.usage and model.price:
                    _charge(bill, model.price, error.usage)
                elif not error.maybe_billed:
                    bill.waive()
                error.args = (self.mask(str(error)),)
                # A refusal may quote someone's request, and the ledger's rows outlast an erasure.
                bill.failure = shortened(str(error), 300) if is_passing(error) else "The provider refused the call."
                bill.on_settle = partial(record_health, error=error, now=self.budget.clock())
                log.warning(
                    "model call failed", job=self.budget.journal.claim.id, stage=purpose.stage, reason=str(error)
                )
                raise

    def _masked(self, reply: Reply) -> Reply:
        if all(
            self.mask(text) == text for text in (reply.text, reply.refusal, *(call.arguments for call in reply.calls))
        ):
            return reply
        calls = tuple(call.model_copy(update={"arguments": self.mask(call.arguments)}) for call in reply.calls)
        texts = {"text": self.mask(reply.text), "refusal": self.mask(reply.refusal)}
        return reply.model_copy(update={**texts, "calls": calls})

    def _headers(self, purpose: Purpose) -> dict[str, str]:
        headers = {"X-Purser-Run": self.budget.run_id, "X-Purser-Node": purpose.node, "X-Purser-Stage": purpose.stage}
        return {name: value for name, value in headers.items() if value}


def _both(first: Callable[[Connection], None], second: Callable[[Connection], None], connection: Connection) -> None:
    first(connection)
    second(connection)


def _charge(bill: Bill, price: Price, usage: Usage | None) -> None:
    if usage:
        bill.cost, bill.usage = price.cost(usage) if usage.charged is None else usage.charged, usage


def _with_limit(event: Event, request: Request) -> Event:
    """A reply is recorded with the token limit that it really had, which may be lower than its caller asked for."""
    if isinstance(event, Replied) and event.max_tokens > request.max_tokens:
        return event.model_copy(update={"max_tokens": request.max_tokens})
    return event
