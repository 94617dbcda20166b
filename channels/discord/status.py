"""Knows why messages are not arriving, and tries again until they are."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from channels.errors import ChannelError, RateLimited, Unavailable
from channels.polling import Poller

log = structlog.get_logger()

T = TypeVar("T")

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.25, 30.0
STEADY_SECONDS = 60  # an attempt that lasted this long ends the back-off


class Interrupted(Unavailable):
    """A connection has ended, and can be resumed. Discord does that every few hours."""


class Status(Poller):
    def __init__(self) -> None:
        super().__init__("Discord")
        self.known = asyncio.Event()  # the first connection is open, or `problem` says why not

    def report(self, problem: str | None) -> None:
        super().report(problem)
        self.known.set()

    async def keep_trying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats an attempt until it returns. Unlike a poll, a connection ends with an error even if it worked."""
        retry = FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                return await attempt()
            except ChannelError as error:
                failure = error
            except Exception as error:  # this loop must outlive any one bad event
                log.exception("receiving from Discord failed")
                failure = Unavailable(f"receiving from Discord failed ({type(error).__name__}); see the log")
            if time.monotonic() - began > STEADY_SECONDS:
                retry = FIRST_RETRY_SECONDS
            if not (isinstance(failure, Interrupted) and retry == FIRST_RETRY_SECONDS):
                self.report(str(failure))
            await asyncio.sleep(max(retry, failure.retry_after if isinstance(failure, RateLimited) else 0))
            retry = min(retry * 2, LONGEST_RETRY_SECONDS)
