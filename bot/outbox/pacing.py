"""Keeps sends within a platform's limits."""

import time
from bisect import insort
from collections import deque
from collections.abc import Callable, Sequence

from channels.base import Rate

PROGRESS_SHARE = 2 / 3  # the rest of every allowance is kept for answers and questions
TIDY_ABOVE = 10_000  # with more buckets than this, the idle ones are dropped


def progress_share(rate: Rate) -> int:
    """Returns how many of a limit's requests may be spent on cards and drafts."""
    return max(1, int(rate.count * PROGRESS_SHARE))


class Pacer:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._expiries: dict[str, deque[float]] = {}  # when each recent request stops counting
        self._silent_until: dict[str, float] = {}

    def take(self, chat: str, rates: Sequence[Rate], *, urgent: bool) -> float:
        """Counts one request and returns 0, or returns how long to wait before asking again."""
        if not (wait := self.wait(chat, rates, urgent=urgent)):
            self.count(rates)
        return wait

    def wait(self, chat: str, rates: Sequence[Rate], *, urgent: bool) -> float:
        now = self._clock()
        wait = self.silence(chat)
        for rate in rates:
            expiries = self._expiries.get(rate.bucket, deque())
            while expiries and expiries[0] <= now:
                expiries.popleft()
            allowed = rate.count if urgent else progress_share(rate)
            if len(expiries) >= allowed:
                wait = max(wait, expiries[-allowed] - now)
        return wait

    def count(self, rates: Sequence[Rate]) -> None:
        now = self._clock()
        if len(self._expiries) > TIDY_ABOVE:
            self._expiries = {bucket: times for bucket, times in self._expiries.items() if times and times[-1] > now}
        for rate in rates:
            insort(self._expiries.setdefault(rate.bucket, deque()), now + rate.seconds)

    def seconds_left(self, bucket: str) -> list[float]:
        """Returns for how much longer each of the bucket's requests counts."""
        now = self._clock()
        return [expiry - now for expiry in self._expiries.get(bucket, ()) if expiry > now]

    def pause_rate(self, rate: Rate, seconds: float) -> None:
        """Uses up a limit for that long, in every chat."""
        earlier = self._expiries.get(rate.bucket, ())
        self._expiries[rate.bucket] = deque(sorted([*earlier, *[self._clock() + seconds] * rate.count]))

    def pause_chat(self, chat: str, seconds: float) -> None:
        self._silent_until[chat] = self._clock() + seconds

    def silence(self, chat: str) -> float:
        """Returns for how many more seconds the chat is paused."""
        left = self._silent_until.get(chat, 0) - self._clock()
        if left <= 0:
            self._silent_until.pop(chat, None)
        return max(left, 0)
