"""The store on Postgres. While the server is away, reads and writes wait for it."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import asyncpg
from sqlalchemy import Connection, NullPool
from sqlalchemy.exc import SQLAlchemyError

from engine.store.base import Signals, StoreUnavailable, Topic, wait_for
from engine.store.batches import Write, finish
from engine.store.postgres import notices, upgrading
from engine.store.postgres.connecting import AWAY, RETRY_SECONDS, driver_of, engine_for, explained, ping, session
from engine.store.postgres.read_ahead import ReadAhead
from engine.store.postgres.transaction import RUN_IN_ORDER
from engine.store.postgres.versions import WrongVersion
from engine.store.postgres.writer import RECEIPTS, Writer
from engine.values import Refusal, new_id
from purser_common.logs import get_logger

log = get_logger(__name__)

T = TypeVar("T")

OLDEST_POSTGRES = 14  # the first with idle_session_timeout
READERS = 3
PING_EVERY_SECONDS = 5
CLOSE_SECONDS = 10


class _Lost(Exception):
    """A read found no server."""


class PostgresStore:
    def __init__(self, url: str) -> None:
        self.url, self.signals = url, Signals()
        # In a cluster, another process's signals count as this one's. Otherwise they all come as ELSEWHERE.
        self.shares_signals = False
        self._name, self._loop = new_id(16), asyncio.get_running_loop()
        self._closed = False
        self._reads = engine_for(
            url, {"default_transaction_read_only": "on"}, pool_size=READERS, max_overflow=0, pool_timeout=None
        )
        self._reading: set[asyncio.Task[Any]] = set()
        self._readers: set[asyncpg.Connection] = set()
        self._listening = asyncio.Event()
        self._writer = Writer(
            url, self._name, lambda batch: self._loop.call_soon_threadsafe(finish, self.signals, batch)
        )
        self._thread = threading.Thread(target=self._writer.run, name="postgres-writer", daemon=True)
        self._thread.start()
        self._listener = asyncio.create_task(self._listen())

    @classmethod
    async def open(cls, url: str) -> Self:
        try:
            await _prepare(url)
        except (*AWAY, SQLAlchemyError, ValueError) as error:
            raise Refusal(f"Can't open the database at database_url: {_reason(error, url)}.") from None
        store = cls(url)
        try:
            await store._listening.wait()
        except BaseException:
            await store.close()
            raise
        return store

    async def write(self, work: Callable[[Connection], T]) -> T:
        if self._closed:
            raise RuntimeError("the store is closed")
        future: asyncio.Future[T] = self._loop.create_future()
        self._writer.put(Write(work, future))
        return await future

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await self._read(work, one_moment=True)

    async def read_by_key(self, work: Callable[[Connection], T]) -> T:
        """Reads outside of a transaction, which saves the two round trips that begin and end one."""
        return await self._read(work, one_moment=False)

    async def _read(self, work: Callable[[Connection], T], *, one_moment: bool) -> T:
        if self._closed:
            raise RuntimeError("the store is closed")
        while not self._closed:
            self._reading.add(task := asyncio.create_task(self._read_once(work, one_moment)))
            task.add_done_callback(self._done_reading)
            with suppress(_Lost):
                # Cancelling a query halfway would cost the pool its connection.
                return await asyncio.shield(task)
            await asyncio.sleep(RETRY_SECONDS)
        raise StoreUnavailable("The database can't be reached.")

    async def close(self) -> None:
        self._closed = True
        self._writer.close()
        await asyncio.to_thread(self._thread.join)
        await asyncio.gather(*self._reading, return_exceptions=True)
        self._listener.cancel()
        await asyncio.gather(self._listener, return_exceptions=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._reads.dispose(), CLOSE_SECONDS)

    async def _read_once(self, work: Callable[[Connection], T], one_moment: bool) -> T:
        try:
            connection = await self._reads.connect()
        except (*AWAY, SQLAlchemyError):
            raise _Lost from None
        self._readers.add(driver := await driver_of(connection))
        try:
            connection.info["read_ahead"] = ReadAhead(driver)
            if one_moment:
                await _control(driver, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            try:
                return await connection.run_sync(work)
            except (*AWAY, SQLAlchemyError) as error:
                if not one_moment:
                    await _control(driver, "SELECT 1")  # tells an error of the work's own from a lost connection
                if (unavailable := explained(error, reading=True)) is not error:
                    raise unavailable from error
                raise
            finally:
                if one_moment:
                    await _control(driver, "ROLLBACK")
        except _Lost:
            driver.terminate()
            await connection.invalidate()
            raise
        finally:
            self._readers.discard(driver)
            await connection.close()

    def _done_reading(self, task: "asyncio.Task[Any]") -> None:
        self._reading.discard(task)
        if not task.cancelled():
            task.exception()  # marks the error as seen, in case the caller was cancelled

    async def _listen(self) -> None:
        connected = True
        while True:
            try:
                async with session(self.url) as driver:
                    lost = asyncio.Event()
                    driver.add_termination_listener(lambda _, lost=lost: lost.set())
                    await driver.add_listener(notices.CHANNEL, self._hear)
                    self._listening.set()
                    if not connected:
                        connected = True
                        log.info("the database is back")
                        self.signals.fire([(Topic.ELSEWHERE, "")])  # stands in for every signal that was missed
                    while True:
                        await wait_for(lost, PING_EVERY_SECONDS)
                        await ping(driver)
            except WrongVersion as error:
                log.error("this process can't use the database", reason=str(error))
                connected = False
                self._listening.set()  # a store that is opening says so at its first use
                await asyncio.sleep(PING_EVERY_SECONDS)
            except AWAY as error:
                if connected:
                    connected = False
                    log.warning("the database can't be reached; work waits for it", reason=_reason(error, self.url))
                if isinstance(error, TimeoutError):
                    await self._hang_up()
                await asyncio.sleep(RETRY_SECONDS)

    async def _hang_up(self) -> None:
        """Closes every connection, so that none waits for ever on a server that has stopped answering."""
        self._writer.hang_up()
        for driver in self._readers:
            driver.terminate()
        await self._reads.dispose(close=False)

    def _hear(self, _: object, __: int, ___: str, notice: str) -> None:
        writer, signals = notices.parsed(notice)
        if writer != self._name:
            self.signals.fire(signals if self.shares_signals else [(Topic.ELSEWHERE, "")])


async def _prepare(url: str) -> None:
    async with engine_for(url, upgrading.SETTINGS, poolclass=NullPool).connect() as connection:
        driver = await driver_of(connection)
        if (version := driver.get_server_version().major) < OLDEST_POSTGRES:
            raise Refusal(f"Purser needs Postgres {OLDEST_POSTGRES} or later; database_url has {version}.")
        await upgrading.upgrade(connection, f"{RECEIPTS}; {RUN_IN_ORDER}")
        await driver.execute(RECEIPTS)


async def _control(driver: asyncpg.Connection, statement: str) -> None:
    try:
        await driver.execute(statement)
    except AWAY:
        raise _Lost from None


def _reason(error: BaseException, url: str) -> str:
    error = getattr(error, "orig", None) or error
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, ValueError):  # its text quotes the part at fault, which may be a piece of the password
        return "it should look like postgresql://user:password@host/database, with signs in the password %-encoded"
    text = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    with suppress(ValueError):
        if password := urlsplit(url).password:
            return text.replace(password, "***")
    return text
