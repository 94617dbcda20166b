"""Commits a process's writes over a pool of connections, each exactly once.

It has a thread of its own, so that a busy event loop never keeps a transaction's locks from the other processes.
"""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import asyncpg
from sqlalchemy import Connection, NullPool, event
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from engine.store.base import StoreUnavailable
from engine.store.batches import Write
from engine.store.locks import Concurrent
from engine.store.pipeline import Bound
from engine.store.postgres import notices
from engine.store.postgres.connecting import AWAY, RETRY_SECONDS, driver_of, engine_for, explained, sqlstate
from engine.store.postgres.transaction import StartOver, Transaction
from purser_common.logs import get_logger

log = get_logger(__name__)

WRITERS = 6  # connections, each opened when it is first needed
TRIES = 4  # for a write that loses its connection midway
MOST_CONFLICTS = 100
STALL_SECONDS = 5  # the server ends a transaction that is silent for this long, which frees a frozen process's locks
DEADLOCK = "40P01"

# Each connection's last commit, so that its process can tell whether a commit that got no answer was carried out.
RECEIPTS = """
CREATE TABLE IF NOT EXISTS receipts (writer text PRIMARY KEY, batch bigint NOT NULL, at timestamptz NOT NULL);
DELETE FROM receipts WHERE at < now() - interval '30 days'
"""
_SIGN = """
INSERT INTO receipts VALUES ($1, $2::bigint, now())
ON CONFLICT (writer) DO UPDATE SET batch = excluded.batch, at = now() WHERE receipts.batch < excluded.batch
"""
# It waits for a try that is still committing. For one that has yet to sign, it makes signing impossible.
_WAS_SIGNED = """
INSERT INTO receipts VALUES ($1, $2::bigint + 1, now())
ON CONFLICT (writer) DO UPDATE SET batch = CASE WHEN receipts.batch = $2 THEN $2 ELSE $2 + 1 END
RETURNING batch = $2
"""


class Writer:
    def __init__(self, url: str, name: str, finished: Callable[[list[Write]], object]) -> None:
        self._name, self._finished = name, finished
        settings = {
            "idle_in_transaction_session_timeout": f"{STALL_SECONDS}s",
            # A stricter level would take its snapshot before the locks are granted.
            "default_transaction_isolation": "read committed",
        }
        engine = engine_for(url, settings, poolclass=NullPool)
        event.listen(engine.sync_engine, "before_cursor_execute", _send_what_goes_first)
        self._loop = asyncio.new_event_loop()
        self._links = [_Link(engine, f"{name}/{number}") for number in range(WRITERS)]
        self._free: asyncio.LifoQueue[_Link] = asyncio.LifoQueue()
        for link in self._links:
            self._free.put_nowait(link)
        self._unfinished: set[asyncio.Task[None]] = set()
        self._latest: dict[str | None, asyncio.Task[None]] = {}  # in each queue; None is that of writes that run alone
        self._recalled: dict[Bound, str] = {}
        self._closing = asyncio.Event()

    def run(self) -> None:
        """The writer thread's main function."""
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._until_closed())

    def put(self, write: Write) -> None:
        self._loop.call_soon_threadsafe(self._enqueue, write)

    def close(self) -> None:
        """Ends the thread. Queued writes are committed first, unless the server is away."""
        self._loop.call_soon_threadsafe(self._closing.set)

    def hang_up(self) -> None:
        """Ends every wait for a server that has vanished without closing its connections."""
        with suppress(RuntimeError):  # the thread has ended
            for link in self._links:
                self._loop.call_soon_threadsafe(link.hang_up)

    async def _until_closed(self) -> None:
        await self._closing.wait()
        await asyncio.gather(*self._unfinished)
        await asyncio.gather(*(link.close() for link in self._links))

    def _enqueue(self, write: Write) -> None:
        """A write follows the earlier ones with its queue or one of its locks. One that runs alone follows them all."""
        queues: list[str | None] = [None]
        earlier = set(self._unfinished) if not isinstance(write.work, Concurrent) else set()
        if isinstance(write.work, Concurrent):
            queues = [*write.work.locks, *filter(None, [write.work.queue])]
            earlier = {self._latest[queue] for queue in (None, *queues) if queue in self._latest}
        self._unfinished.add(task := self._loop.create_task(self._write(write, earlier)))
        self._latest.update(dict.fromkeys(queues, task))
        task.add_done_callback(partial(self._dequeue, queues))

    def _dequeue(self, queues: list[str | None], task: "asyncio.Task[None]") -> None:
        self._unfinished.discard(task)
        for queue in queues:
            if self._latest.get(queue) is task:
                del self._latest[queue]

    async def _write(self, write: Write, earlier: "set[asyncio.Task[None]]") -> None:
        if earlier:
            await asyncio.wait(earlier)
        link = await self._free.get()
        try:
            await self._commit(write, link)
        except Exception as error:
            await link.disconnect()
            write.error = error
        self._free.put_nowait(link)
        self._finished([write])

    async def _commit(self, write: Write, link: "_Link") -> None:
        beside = write.work if isinstance(write.work, Concurrent) else None
        losses = conflicts = 0
        link.in_doubt = None
        while True:
            try:
                connection, driver = await link.connect()
                if await link.last_try_was_stored():
                    write.error = None
                    return
                if losses >= TRIES:
                    raise StoreUnavailable("The database broke off this write several times; it was not stored.")
                transaction = Transaction(driver, beside, self._recalled, may_guess=not conflicts)
                await self._try(write, link, connection, transaction)
            except (*AWAY, SQLAlchemyError) as error:
                if link.is_connected:
                    losses += 1
                    log.warning("a write is waiting for the database", reason=type(error).__name__)
                if self._closing.is_set() and (not link.is_connected or losses > TRIES):
                    raise StoreUnavailable("The database can't be reached.") from None
                await link.disconnect()
                await asyncio.sleep(RETRY_SECONDS)
                continue
            # An error that follows a guess may come of the guess, so only a try without one can fail for good.
            if not write.error or not (
                transaction.is_void or transaction.has_guessed or sqlstate(write.error) == DEADLOCK
            ):
                write.error = write.error and explained(write.error)
                return
            beside, conflicts = None if transaction.needs_to_be_alone else beside, conflicts + 1
            if conflicts == MOST_CONFLICTS:
                write.error = StoreUnavailable("Other writes kept getting ahead of this one; it was not stored.")
                return
            if conflicts > 2:
                await asyncio.sleep(random.uniform(0, conflicts / 1000))

    async def _try(self, write: Write, link: "_Link", connection: AsyncConnection, transaction: Transaction) -> None:
        """Leaves the work's or the server's error in `write`. It raises only if the connection is lost."""
        connection.info.update(pipeline=transaction, read_ahead=transaction.read_ahead)
        await connection.run_sync(write.run)
        if transaction.is_void:
            write.error = StartOver()
        if not write.error:
            try:
                await transaction.commit(link.next_receipt(), notices.statements(self._name, write.signals))
            except Exception as error:
                write.error = error
        await link.end_try(failed=write.error is not None, has_begun=transaction.has_begun)


class _Link:
    """One of the pool's connections, and its receipts."""

    def __init__(self, engine: AsyncEngine, name: str) -> None:
        self._engine, self._name = engine, name
        self._connection: AsyncConnection | None = None
        self._driver: asyncpg.Connection | None = None
        self._numbers = count(2, 2)  # the odd ones mark a try as lost
        self.in_doubt: int | None = None  # the number of a commit that was sent and not answered

    @property
    def is_connected(self) -> bool:
        return self._driver is not None

    async def connect(self) -> tuple[AsyncConnection, asyncpg.Connection]:
        if self._connection is None or self._driver is None:
            self._connection = await self._engine.connect()
            self._driver = await driver_of(self._connection)
        return self._connection, self._driver

    def next_receipt(self) -> Bound:
        self.in_doubt = next(self._numbers)
        return Bound(_SIGN, (self._name, self.in_doubt))

    async def end_try(self, *, failed: bool, has_begun: bool) -> None:
        """Rolls a failed try back. That also tells the try's own error from a lost connection, which raises."""
        assert self._driver
        if failed:
            await self._driver.execute("ROLLBACK" if has_begun else "SELECT 1")
        self.in_doubt = None

    async def last_try_was_stored(self) -> bool:
        """Whether a commit whose connection was lost took effect. If not, it never will."""
        assert self._driver
        stored = self.in_doubt is not None and await self._driver.fetchval(_WAS_SIGNED, self._name, self.in_doubt)
        self.in_doubt = None
        return bool(stored)

    def hang_up(self) -> None:
        if self._driver:
            self._driver.terminate()

    async def disconnect(self) -> None:
        self.hang_up()
        if self._connection:
            with suppress(*AWAY, SQLAlchemyError):
                await self._connection.invalidate()
                await self._connection.close()
        self._connection = self._driver = None

    async def close(self) -> None:
        if self._driver:
            with suppress(*AWAY):
                await self._driver.execute("DELETE FROM receipts WHERE writer = $1", self._name, timeout=1)
        await self.disconnect()


def _send_what_goes_first(connection: Connection, _: object, statement: str, *__: Any) -> None:
    if transaction := connection.info.get("pipeline"):
        transaction.before(statement)
