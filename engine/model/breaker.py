"""A circuit breaker: while a provider is failing, it lets one probe out at a time and holds every other call back."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from engine.model.messages import ModelError

FAILURES_TO_OPEN = 3
BACKOFF_SECONDS = (2, 4, 8, 15, 30)
# A provider may name a wait of a whole day. Asking again sooner is free, and notices a quota that has been raised.
LONGEST_STATED_WAIT = 3600


def pause_after(error: ModelError, earlier_pauses: int) -> float:
    """Returns the wait that the provider stated, or else a backoff that grows with each pause in a row."""
    if error.retry_after is not None:
        return min(error.retry_after, LONGEST_STATED_WAIT)
    return BACKOFF_SECONDS[min(earlier_pauses, len(BACKOFF_SECONDS) - 1)]


@dataclass
class Circuit:
    """One model's recent failures, and whether they hold its calls back."""

    failure: ModelError | None = None  # the latest failure, unless the provider has answered since
    is_open: bool = False
    is_proven: bool = False  # the provider is known to have answered since its last failure
    probe_at: float = 0.0
    stated_until: float = 0.0
    failures: int = 0
    pauses: int = 0

    def failed(self, error: ModelError, now: float, *, probe: bool = False) -> None:
        self.failure, self.is_proven = error, False
        self.failures += 1
        resume_at = now + pause_after(error, self.pauses)
        if error.retry_after:
            self.stated_until = max(self.stated_until, resume_at)
        # Once the breaker is open, only a failed probe extends the pause: other calls were sent before it opened.
        opens = not self.is_open and (self.failures >= FAILURES_TO_OPEN or error.retry_after)
        if opens or (self.is_open and probe):
            self.is_open, self.probe_at = True, resume_at
            self.pauses += 1
        self.probe_at = max(self.probe_at, self.stated_until)

    def answered(self, now: float, *, probe: bool = False) -> None:
        if now < self.stated_until:
            return  # the answer is to a call that was sent before the provider asked for a wait
        self.failure, self.is_open, self.is_proven, self.probe_at, self.failures = None, False, True, 0.0, 0
        if not probe:  # an overloaded provider may answer a tiny probe and still refuse real work
            self.pauses = 0


class Breaker:
    """One model's circuit, shared by all of this process's jobs."""

    def __init__(self) -> None:
        self.circuit = Circuit()
        self._probing = False

    @property
    def is_open(self) -> bool:
        return self.circuit.is_open

    def may_probe(self, now: float) -> bool:
        return not self._probing and now >= self.circuit.probe_at

    @asynccontextmanager
    async def turn_to_probe(self, now: float) -> AsyncIterator[bool]:
        """Yields whether the caller may send the probe. If so, nobody else may until the block ends."""
        if not self.may_probe(now):
            yield False
            return
        self._probing = True
        try:
            yield True
        finally:
            self._probing = False

    def failed(self, error: ModelError, now: float, *, probe: bool = False) -> None:
        self.circuit.failed(error, now, probe=probe)

    def answered(self, now: float, *, probe: bool = False) -> None:
        self.circuit.answered(now, probe=probe)
