"""Leader election: the leader is the process whose session holds a Postgres advisory lock."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import asyncpg

from engine.store.base import wait_for
from engine.store.postgres.connecting import AWAY, RETRY_SECONDS, lock_key, session
from purser_common.logs import get_logger

log = get_logger(__name__)

RENEW_SECONDS = 1
SILENCE_SECONDS = 10  # after this the server ends the session of a leader that is frozen or cut off
TERM_SECONDS = 8  # shorter than that, so that such a leader has stopped before another takes over


class Leader:
    def __init__(self, url: str, name: str) -> None:
        self._url, self._name = url, name
        self._held = asyncio.Event()
        self._tasks: set[asyncio.Future[None]] = set()
        self._renew_now, self._lease_ends = asyncio.Event(), 0.0

    async def run(self) -> None:
        """Competes for the lead, and keeps it, until cancelled."""
        while True:
            try:
                await self._compete()
            except AWAY:
                if self._held.is_set():
                    log.warning("this process has lost the lead", role=self._name)
            finally:
                for task in self._tasks if self._held.is_set() else ():
                    task.cancel()
                self._held.clear()
            await self._after_loss()
            await asyncio.sleep(RETRY_SECONDS)

    async def while_held(self, loop: Callable[[], Awaitable[None]]) -> None:
        """Runs `loop` while this process leads, and cancels it whenever the lead is lost."""
        while True:
            while not self._held.is_set():
                await self._held.wait()
            self._tasks.add(task := asyncio.ensure_future(loop()))
            try:
                await asyncio.wait([task])
            finally:
                self._tasks.discard(task)
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)
            if not task.cancelled():
                return task.result()

    async def _compete(self) -> None:
        # Nothing that this session writes has to outlast a crash of the server.
        async with session(self._url, idle_session_timeout=f"{SILENCE_SECONDS}s", synchronous_commit="off") as driver:
            driver.add_termination_listener(lambda _: self._renew_now.set())
            await self._keep(driver)

    async def _keep(self, driver: asyncpg.Connection) -> None:
        self._lease_ends = time.monotonic() + TERM_SECONDS
        async with asyncio.timeout(TERM_SECONDS) as lease:
            while True:
                asked_at = time.monotonic()
                await self._renew(driver)
                self._lease_ends = asked_at + TERM_SECONDS
                lease.reschedule(asyncio.get_running_loop().time() + self._lease_ends - time.monotonic())
                await wait_for(self._renew_now, RENEW_SECONDS)

    async def _renew(self, driver: asyncpg.Connection) -> None:
        """Asks the server something, which shows that the session lives."""
        held = self._held.is_set()
        question = "SELECT true" if held else f"SELECT pg_try_advisory_lock({lock_key(self._name)})"
        if await driver.fetchval(question) and not held:
            log.info("this process has taken the lead", role=self._name)
            self._held.set()

    async def _after_loss(self) -> None:
        """Is called when a session has ended, before the next begins."""

    def _has_lease(self) -> bool:
        """A process that wakes from a freeze may run other work before the lease's time-out, so this asks the clock."""
        return time.monotonic() < self._lease_ends
