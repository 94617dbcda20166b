"""The built-in store. One thread writes, and commits together the transactions that are waiting."""

import asyncio
import logging
import math
import queue
import sqlite3
import threading
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import DatabaseError
from sqlalchemy.util import greenlet_spawn

from engine.store.base import Signals, StoreUnavailable, Topic
from engine.store.batches import Write, finish
from engine.store.migrate import is_current, migrate
from engine.store.prepared import driver_of
from engine.values import Refusal
from purser_common.language import phrase

T = TypeVar("T")

OLDEST_SQLITE = (3, 35)  # the first with RETURNING
BUSY_SECONDS = 30
LOCK_TRY_SECONDS = 1  # a write waits for another program's lock in tries of this length
LOCK_NOTICE_SECONDS = 5  # after this it says that it waits, and a store that is closing gives up
LOOK_ELSEWHERE_SECONDS = 0.1
LARGEST_BATCH = 64
READERS = 3
# A transaction that read first would fail at once, not wait, if another process wrote meanwhile.
BEGIN_WRITING = "BEGIN IMMEDIATE"

# The faults that are the machine's and not the transaction's, by SQLite's result code.
_UNAVAILABLE = {
    sqlite3.SQLITE_BUSY: phrase("Another program has locked Purser's database"),
    sqlite3.SQLITE_CANTOPEN: phrase("Purser can't open its database, perhaps for lack of file handles"),
    sqlite3.SQLITE_FULL: phrase("Purser's disk is full"),
    sqlite3.SQLITE_IOERR: phrase("Purser can't use its disk, which may be full"),
}
_UNWRITABLE = _UNAVAILABLE | {sqlite3.SQLITE_READONLY: phrase("Purser's database is read-only")}


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self.signals = Signals()
        self._loop = asyncio.get_running_loop()
        self._waiting: queue.SimpleQueue[Write | None] = queue.SimpleQueue()
        self._closed = False
        self._give_up_at = math.inf
        self._version_at_start: int | None = None
        self._reading: set[asyncio.Task[Any]] = set()
        self._writes = create_engine(URL.create("sqlite", database=str(path)), **_options(BUSY_SECONDS))
        event.listen(self._writes, "connect", _make_durable)
        self._writer = threading.Thread(target=self._write_until_closed, name="sqlite-writer", daemon=True)

    @classmethod
    async def open(cls, path: Path) -> Self:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise Refusal(f"Purser needs SQLite 3.35 or later; this Python has {sqlite3.sqlite_version}.")
        store = cls(path)
        try:
            await asyncio.to_thread(store._prepare, path)
        except (DatabaseError, sqlite3.DatabaseError) as error:
            raise Refusal(f"Can't open the database {path}: {getattr(error, 'orig', error)}.") from None
        store._writer.start()
        return store

    async def write(self, work: Callable[[Connection], T]) -> T:
        if self._closed:
            raise RuntimeError("the store is closed")
        future: asyncio.Future[T] = self._loop.create_future()
        self._waiting.put(Write(work, future))
        return await future

    async def read(self, work: Callable[[Connection], T]) -> T:
        if self._closed:
            raise RuntimeError("the store is closed")

        def connected() -> T:
            with self._reads.connect() as connection:
                connection.begin()  # prepared statements go straight to the driver, and would not begin it
                return work(connection)

        async def whole() -> T:
            try:
                return await greenlet_spawn(connected)
            except (DatabaseError, sqlite3.DatabaseError) as error:
                if _code(error) in _UNAVAILABLE:
                    raise StoreUnavailable(f"{_UNAVAILABLE[_code(error)]}.") from error
                raise

        self._reading.add(task := asyncio.create_task(whole()))
        task.add_done_callback(self._reading.discard)
        # Cancelling a query halfway would cost the pool its connection.
        return await asyncio.shield(task)

    async def read_by_key(self, work: Callable[[Connection], T]) -> T:
        """Runs a small read in the event loop. Handing it to aiosqlite's thread would cost several times as much."""
        if self._closed:
            raise RuntimeError("the store is closed")
        try:
            driver = driver_of(self._inline_reader)
            driver.execute("BEGIN")
            result = work(self._inline_reader)
        except Exception as error:
            # The error may keep a half-read result alive, and the connection would then never see newer commits.
            if "_inline_reader" in vars(self):
                vars(self).pop("_inline_reader").close()
            # SQLite is busy while another process recovers or removes the WAL file.
            if _code(error) not in _UNAVAILABLE:
                raise
            return await self.read(work)
        driver.rollback()
        return result

    async def close(self) -> None:
        self._closed, self._give_up_at = True, time.monotonic() + LOCK_NOTICE_SECONDS
        self._waiting.put(None)
        await asyncio.to_thread(self._writer.join)
        await asyncio.gather(*self._reading, return_exceptions=True)
        if "_reads" in vars(self):
            await greenlet_spawn(self._reads.dispose)
        if "_inline_reader" in vars(self):
            self._inline_reader.close()

    @cached_property
    def _reads(self) -> Engine:
        """Only for use under `greenlet_spawn`. SQLAlchemy's AsyncEngine does just that, but brings 6 MB of ORM."""
        pool = {"pool_size": READERS, "max_overflow": 0, "pool_timeout": None, "pool_reset_on_return": None}
        engine = create_engine(self._writes.url.set("sqlite+aiosqlite"), **_options(BUSY_SECONDS), **pool)
        event.listen(engine, "connect", _make_read_only)
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
        return engine

    @cached_property
    def _inline_reader(self) -> Connection:
        engine = create_engine(self._writes.url, **_options(0), poolclass=NullPool)
        event.listen(engine, "connect", _make_read_only)
        return engine.connect()

    def _prepare(self, path: Path) -> None:
        try:
            with FileLock(f"{path}.lock"):
                if not path.exists():
                    path.touch(mode=0o600)  # it holds people's conversations, and the folder may be open to others
                with self._writes.begin() as connection:
                    if not is_current(connection):
                        driver_of(connection).execute(BEGIN_WRITING)
                        migrate(connection)
                    self._version_at_start = _data_version(connection)
        except BaseException:
            self._writes.dispose()
            raise

    def _write_until_closed(self) -> None:
        # The pool's only connection, which `_prepare` used. Batches begin and end below SQLAlchemy, which takes
        # them all for one transaction: outside of one, it would answer a statement's error with a rollback.
        with self._writes.connect() as connection, connection.begin():
            driver_of(connection).execute(f"PRAGMA busy_timeout = {LOCK_TRY_SECONDS * 1000:.0f}")
            seen, look_at = self._version_at_start, 0.0
            while (batch := self._next_batch()) is not None:
                if batch:
                    _commit(connection, batch, self._begin)
                    self._loop.call_soon_threadsafe(finish, self.signals, batch)
                if batch and time.monotonic() < look_at:
                    continue
                look_at = time.monotonic() + LOOK_ELSEWHERE_SECONDS
                if (version := _data_version(connection)) != seen:
                    seen = version
                    self._loop.call_soon_threadsafe(self.signals.fire, [(Topic.ELSEWHERE, "")])
        self._writes.dispose()

    def _begin(self, driver: sqlite3.Connection) -> None:
        """Begins a write, waiting for as long as another program holds the lock, so that no queued write is lost."""
        notice_at = time.monotonic() + LOCK_NOTICE_SECONDS
        while True:
            try:
                driver.execute(BEGIN_WRITING)
                return
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() >= self._give_up_at:
                    raise
            if time.monotonic() >= notice_at:
                notice_at = math.inf
                # The standard logger, because a quick command sets up no logging and should still say why it waits.
                logging.getLogger(__name__).warning("Another program has locked the database. Purser waits for it.")

    def _next_batch(self) -> list[Write] | None:
        batch: list[Write] = []
        try:
            while len(batch) < LARGEST_BATCH:
                write = self._waiting.get(block=not batch, timeout=LOOK_ELSEWHERE_SECONDS)
                if write is None:
                    self._waiting.put(None)
                    return batch or None
                batch.append(write)
        except queue.Empty:
            pass
        return batch


def _options(busy_seconds: float) -> dict[str, Any]:
    """Options that turn the drivers' own transaction handling off, since this store begins and commits explicitly."""
    return {"connect_args": {"timeout": busy_seconds, "isolation_level": None}, "hide_parameters": True}


def _commit(connection: Connection, batch: list[Write], begin: Callable[[sqlite3.Connection], None]) -> None:
    driver = driver_of(connection)
    try:
        begin(driver)
        for write in batch:
            if batch[1:]:
                _run_in_savepoint(driver, connection, write)
            else:
                write.run(connection)
        driver.execute("ROLLBACK" if all(write.error for write in batch) else "COMMIT")
    except Exception as error:  # a full disk, say: nothing in the batch is stored
        for write in batch:
            write.error = write.error or error
        if driver.in_transaction:
            driver.rollback()
    for write in batch:
        write.error = _explained(write.error)


def _run_in_savepoint(driver: sqlite3.Connection, connection: Connection, write: Write) -> None:
    """Runs one write under a savepoint, so that its failure leaves the rest of the batch intact."""
    driver.execute("SAVEPOINT one_write")
    write.run(connection)
    if write.error and not driver.in_transaction:
        raise write.error  # SQLite has rolled everything back, and this is the reason
    if write.error:
        driver.execute("ROLLBACK TO one_write")
    driver.execute("RELEASE one_write")


def _explained(error: BaseException | None) -> BaseException | None:
    reason = _UNWRITABLE.get(_code(error))
    return StoreUnavailable(phrase("{reason}, so this was not stored.", reason=reason)) if reason else error


def _code(error: BaseException | None) -> int:
    return int(getattr(getattr(error, "orig", error), "sqlite_errorcode", 0)) & 0xFF


def _data_version(connection: Connection) -> int | None:
    try:
        return int(driver_of(connection).execute("PRAGMA data_version").fetchone()[0])
    except sqlite3.Error:
        return None


def _make_read_only(driver: DBAPIConnection, _: object) -> None:
    driver.cursor().execute("PRAGMA query_only = ON")
    driver.cursor().execute("PRAGMA cache_size = -256")  # kilobytes; every commit empties a reader's cache anyway


def _make_durable(driver: sqlite3.Connection, _: object) -> None:
    driver.execute("PRAGMA journal_mode = WAL")
    driver.execute("PRAGMA synchronous = FULL")
