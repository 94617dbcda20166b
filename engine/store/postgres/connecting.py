"""Connections to Postgres that take and give the values that SQLite does."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import asyncpg
from sqlalchemy import event
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from engine.store.base import StoreUnavailable
from engine.store.postgres import versions

CONNECT_SECONDS = 10
RETRY_SECONDS = 0.5
PING_SECONDS = 5  # how long the server may take to answer a ping

# What the driver raises when the server is away. A time-out is an OSError.
AWAY = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
# The errors of a server that answers but can't serve for now, by the start of their SQLSTATE: it lacks disk or memory,
# a statement was cancelled or waited too long for a lock, or its disk failed.
_UNAVAILABLE = ("53", "57014", "55P03", "40P01", "58030")
# In a write, this means that the server has become a standby. In a read, it means that the work tried to write.
_READ_ONLY = "25006"
_SET = "SELECT set_config(name, value, false) FROM unnest($1::text[], $2::text[]) AS setting (name, value)"


def explained(error: BaseException, *, reading: bool = False) -> BaseException:
    """StoreUnavailable in place of an error that is the server's and not the transaction's."""
    state = sqlstate(error)
    if state.startswith(_UNAVAILABLE) or (state == _READ_ONLY and not reading):
        return StoreUnavailable(f"The database can't do this now, and may be full or locked (SQLSTATE {state}).")
    return error


def sqlstate(error: BaseException | None) -> str:
    return getattr(getattr(error, "orig", error), "sqlstate", None) or ""


def lock_key(name: str) -> int:
    """The number of the advisory lock with this name. Postgres keeps such locks apart for each database."""
    return int.from_bytes(hashlib.sha256(f"purser {name}".encode()).digest()[:7])


async def connect(url: str, **settings: str) -> asyncpg.Connection:
    name = settings.get("application_name") or versions.session_name()
    driver = await asyncpg.connect(url, timeout=CONNECT_SECONDS, server_settings={"application_name": name})
    try:
        # The sum of 64-bit integers is a `numeric`, which would arrive as a Decimal.
        await driver.set_type_codec("numeric", schema="pg_catalog", encoder=str, decoder=_number)
        if settings:  # PgBouncer refuses a connection that opens with them
            await driver.execute(_SET, list(settings), list(settings.values()), timeout=CONNECT_SECONDS)
        if "application_name" not in settings:  # the session that upgrades the database names itself
            await asyncio.wait_for(versions.admit(driver), CONNECT_SECONDS)
    except BaseException:
        driver.terminate()
        raise
    return driver


@asynccontextmanager
async def session(url: str, **settings: str) -> AsyncIterator[asyncpg.Connection]:
    driver = await connect(url, **settings)
    try:
        yield driver
    finally:
        driver.terminate()  # a graceful close could wait for ever on a dead server


async def ping(driver: asyncpg.Connection) -> None:
    async with asyncio.timeout(PING_SECONDS):
        await driver.execute("SELECT 1")


def engine_for(url: str, settings: dict[str, str], **options: Any) -> AsyncEngine:
    """A SQLAlchemy engine that leaves transactions to the caller. The driver parses the URL, including `sslmode`."""
    engine = create_async_engine(
        "postgresql+asyncpg://",
        async_creator=lambda: connect(url, **settings),
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        **options,
    )
    event.listen(engine.sync_engine, "before_cursor_execute", _make_storable, retval=True)
    return engine


async def driver_of(connection: AsyncConnection) -> asyncpg.Connection:
    return (await connection.get_raw_connection()).driver_connection


def _number(text: str) -> int | float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _make_storable(_: object, __: object, statement: str, parameters: Any, *___: object) -> tuple[str, Any]:
    return statement, without_nul(parameters)


def without_nul(value: Any) -> Any:
    """Replaces NUL, which Postgres refuses in text. Journals and messages are unchanged, because JSON escapes it."""
    if isinstance(value, str):
        return value.replace("\0", "\N{REPLACEMENT CHARACTER}")
    return type(value)(map(without_nul, value)) if type(value) in (list, tuple) else value
