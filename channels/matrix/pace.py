"""Keeps all of the account's events within the homeserver's rate, which Synapse counts with a token bucket."""

import asyncio
import time
from collections.abc import Callable


class Pace:
    def __init__(self, per_second: float, burst: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_second, self._burst, self._clock = per_second, burst, clock
        self._tokens, self._counted_at = float(burst), clock()

    def take(self) -> float:
        """Reserves a place for one event, and returns how long to wait for it. Places are given in order."""
        wait = self.wait_for(spare=0)
        self._tokens -= 1
        return wait

    async def turn(self) -> None:
        await asyncio.sleep(self.take())

    def wait_for(self, *, spare: int) -> float:
        """Returns how long it is until one event can be sent with room left for `spare` more. It reserves nothing."""
        now = self._clock()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._per_second)
        self._counted_at = now
        return max(0, min(1 + spare, self._burst) - self._tokens) / self._per_second

    def refused_for(self, seconds: float) -> None:
        """Follows the homeserver's own count, which also knows what was sent before a restart."""
        self.wait_for(spare=0)
        self._tokens = min(self._tokens, 1 - seconds * self._per_second)
