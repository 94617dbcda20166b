"""Keeps the calls on one model and one API key within what the provider takes at once."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass

from engine.fair_queue import FairQueue
from engine.model.breaker import FAILURES_TO_OPEN, pause_after
from engine.model.messages import ModelError

STEP_SECONDS = 5  # a learned limit is raised this often: by 1, then by 2, by 4 and so on
LAST_STEP = 12  # after that many steps without a 429, it is dropped
CALLS_AFTER_AN_OUTAGE = 4


@dataclass
class Pace:
    """What a provider has shown of how many calls it takes on one key, and from when."""

    failure: ModelError | None = None  # the latest 429
    resume_at: float = 0.0  # no call goes out before then
    learned: int | None = None
    learned_at: float = 0.0
    lone_refusals: int = 0

    def refused(self, error: ModelError, now: float, others: int) -> None:
        """Learns from a 429 that came while `others` calls were open."""
        self.failure = error
        # With no other call open, what is limited is the rate or a quota, and only time helps.
        self.lone_refusals += not others
        if error.retry_after or (not others and self.lone_refusals >= FAILURES_TO_OPEN):
            pause = pause_after(error, max(self.lone_refusals - FAILURES_TO_OPEN, 0))
            self.resume_at = max(self.resume_at, now + pause)
        self.learn(others, now)

    def learn(self, calls: int, now: float) -> None:
        self.learned = min(calls, self.limit(now, None) or calls)
        self.learned_at = max(now, self.resume_at)

    def limit(self, now: float, configured: int | None) -> int | None:
        steps = max(int((now - self.learned_at) / STEP_SECONDS), 0)
        if self.learned is None or steps > LAST_STEP:
            self.learned = None
            return configured
        grown = max(self.learned, 1) + (1 << steps) - 1
        return min(grown, configured or grown)


class Throttle:
    """Limits concurrent calls to `configured`, or after a 429 to as many as the provider had accepted."""

    def __init__(self, configured: int | None, clock: Callable[[], float]) -> None:
        self.configured, self._clock = configured, clock
        self.pace = Pace()
        self._queue = FairQueue(configured)
        self._timer: asyncio.TimerHandle | None = None
        self._sent = 0  # a call that holds a slot may still be waiting for money, and is not counted here

    @asynccontextmanager
    async def slot(self, person: str, priority: int) -> AsyncIterator[None]:
        self._apply_limit()
        async with self._queue.slot(person, priority):
            yield

    def slot_for_probe(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Wraps one request, and learns from how it ends."""
        self._sent += 1
        try:
            yield
        except ModelError as error:
            if error.throttled:
                self._refused(error, others=self._sent - 1)
            raise
        else:
            self._accepted()
        finally:
            self._sent -= 1

    async def start_slowly(self) -> None:
        """Lowers the limit after an outage, so that the waiting calls don't all reach a shaky provider at once."""
        self.pace.learn(CALLS_AFTER_AN_OUTAGE, self._clock())
        self._apply_limit()

    def _accepted(self) -> None:
        self.pace.lone_refusals = 0

    def _refused(self, error: ModelError, others: int) -> None:
        self.pace.refused(error, self._clock(), others)
        self._apply_limit()

    def _apply_limit(self) -> None:
        self._queue.limit = self.pace.limit(self._clock(), self.configured)
        if self.pace.learned is not None and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(STEP_SECONDS, self._step)

    def _step(self) -> None:
        """Lets waiting calls in as the limit grows, even while no call starts or ends."""
        self._timer = None
        self._apply_limit()
