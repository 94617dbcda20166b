"""Keeps a cluster's gateways, taken together, within the limits that a platform sets for all its chats."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from bot.outbox.pacing import Pacer, progress_share
from channels.base import Rate

LATE_SHARE = 0.1  # a turn that is unused after this part of its limit's window is given up


class Turns(Protocol):
    """The record of requests that all gateways share."""

    @property
    def alone_since(self) -> float | None:
        """Since when this gateway has had every chat, if it has."""

    async def book(self, limits: Sequence[tuple[str, int, float]]) -> float: ...

    async def add(self, bucket: str, seconds_left: Sequence[float]) -> None: ...


class SharedPacer:
    """Books each request's turn in the database. A gateway has one turn booked at a time, so gateways alternate."""

    def __init__(self, turns: Turns, clock: Callable[[], float] = time.monotonic) -> None:
        self._turns, self._clock = turns, clock
        self._booking = asyncio.Lock()
        self._booked: dict[tuple[tuple[Rate, ...], bool], float] = {}  # for whichever chat asks first at that time
        # A gateway that is alone needn't book. These are the buckets that it counts by itself, and since when.
        self._unbooked: dict[str, float] = {}

    async def take(self, pacer: Pacer, chat: str, rates: Sequence[Rate], *, urgent: bool) -> float:
        """Like `Pacer.take`. A limit whose bucket is named after the chat is left to `pacer`."""
        shared = tuple(rate for rate in rates if not f"{rate.bucket}:".startswith(f"{chat}:"))
        if self._counts_alone(shared):
            return pacer.take(chat, rates, urgent=urgent)
        async with self._booking:
            if wait := pacer.wait(chat, rates, urgent=urgent) or await self._use_turn(shared, urgent):
                return wait
            pacer.count(rates)
            return 0

    async def pause(self, rate: Rate, seconds: float) -> None:
        """Uses up a limit for that long, on every gateway."""
        self._booked = {key: at for key, at in self._booked.items() if rate not in key[0]}
        await self._turns.add(rate.bucket, [seconds] * rate.count)

    async def publish(self, pacer: Pacer) -> None:
        """Records what this gateway sent while it was alone. That must come before another gets any of its chats."""
        async with self._booking:
            while self._unbooked:
                bucket, _ = self._unbooked.popitem()
                await self._turns.add(bucket, pacer.seconds_left(bucket))

    def _counts_alone(self, shared: Sequence[Rate]) -> bool:
        since = self._turns.alone_since
        return all(since is not None and self._unbooked.get(rate.bucket) == since for rate in shared)

    async def _use_turn(self, shared: tuple[Rate, ...], urgent: bool) -> float:
        at = self._booked.pop((shared, urgent), None)
        if at is None or self._clock() > at + LATE_SHARE * min(rate.seconds for rate in shared):
            limits = [(rate.bucket, rate.count if urgent else progress_share(rate), rate.seconds) for rate in shared]
            wait = await self._turns.book(limits)
            at = self._clock() + wait
            if not wait and (since := self._turns.alone_since) is not None:
                # No flood wait is in force, and after a whole window no other gateway's request counts any more.
                self._unbooked |= {rate.bucket: since for rate in shared if at > since + rate.seconds}
        if (wait := at - self._clock()) <= 0:
            return 0
        self._booked[shared, urgent] = at
        return wait
