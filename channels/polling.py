"""Repeats a channel's request for new messages, and keeps the reason why they are not arriving."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from channels.errors import ChannelError, RateLimited

log = structlog.get_logger()


class Poller:
    def __init__(self, platform: str) -> None:
        self.problem: str | None = None
        self._platform = platform

    async def run(self, step: Callable[[], Awaitable[float | None]], first_retry: float, longest_retry: float) -> None:
        """Repeats `step` until it is cancelled, with back-off after a failure. A step may return seconds to pause."""
        retry = first_retry
        while True:
            try:
                pause = await step()
            except ChannelError as error:
                self.report(str(error))
                await asyncio.sleep(error.retry_after if isinstance(error, RateLimited) else retry)
            except Exception as error:  # this loop must outlive any one bad answer
                log.exception(f"receiving from {self._platform} failed")
                self.report(f"receiving from {self._platform} failed ({type(error).__name__}); see the log")
                await asyncio.sleep(retry)
            else:
                self.report(None)
                retry = first_retry
                await asyncio.sleep(pause or 0)
                continue
            retry = min(retry * 2, longest_retry)

    def report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning(f"{self._platform} messages are not arriving", reason=problem)
        elif self.problem and not problem:
            log.info(f"{self._platform} messages are arriving again")
        self.problem = problem
