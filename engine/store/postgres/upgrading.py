"""Brings a Postgres database up to this version, but never while an older Purser is connected to it."""

import asyncio
import time
from collections.abc import Sequence

import asyncpg
from sqlalchemy.ext.asyncio import AsyncConnection

from engine.store.migrate import migrate
from engine.store.postgres import versions
from engine.store.postgres.connecting import driver_of, session
from engine.store.postgres.transaction import LOCK
from engine.values import Refusal

PATIENCE_SECONDS = 3  # for the sessions of a process that has just ended, or of a short command
LOOK_SECONDS = 0.2
SETTINGS = {"application_name": "purser starting"}  # a session with a name of its own is not checked for its version

# Release 0.1 checks its version only when it starts. Its sessions are known by their name, to which a pooler may add
# the client's address.
_UNCHECKED = "~ '^purser( - |$)'"
# Each of its writes ends by signing a receipt, so refusing that undoes the whole write.
_FENCE = f"""
CREATE OR REPLACE FUNCTION refuse_older_purser() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'This database was upgraded by a newer Purser. Stop this process, and upgrade it.';
END $$;
CREATE OR REPLACE TRIGGER refuse_older_purser BEFORE INSERT ON receipts
WHEN (current_setting('application_name') {_UNCHECKED}) EXECUTE FUNCTION refuse_older_purser()
"""
_HOLDS_THE_LOCK = f"""pid IN (
    SELECT pid FROM pg_locks
    WHERE locktype = 'advisory' AND (classid, objid) = {versions.IN_USE} AND objsubid = 2 AND mode = 'ShareLock'
)"""
_CONNECTED = f"""
SELECT application_name AS name, host(client_addr) AS address, array_agg(pid ORDER BY pid) AS sessions
FROM pg_stat_activity
WHERE datname = current_database() AND (application_name {_UNCHECKED} OR ($1 AND {_HOLDS_THE_LOCK}))
GROUP BY 1, 2 ORDER BY 1, 2
"""


async def upgrade(connection: AsyncConnection, set_up: str) -> None:
    """Migrates the tables and runs `set_up`, unless the database is this version's already. Raises Refusal.

    The connection has to be made with `SETTINGS`.
    """
    driver, give_up_at = await driver_of(connection), time.monotonic() + PATIENCE_SECONDS
    while await _is_behind(driver):
        if older := await driver.fetch(_CONNECTED, True):
            # They may be of this version, if another process has just upgraded the database.
            if time.monotonic() > give_up_at and await _is_behind(driver):
                raise _refusal("The database needs an upgrade, but an older Purser is connected to it.", older)
        elif await _try_upgrade(connection, driver, set_up):
            return
        await asyncio.sleep(LOOK_SECONDS)


async def require_no_older(url: str) -> None:
    """Refuses to join a cluster beside a 0.1 process that came back after the upgrade, since it could lead."""
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    async with session(url) as driver:
        while older := await driver.fetch(_CONNECTED, False):
            if time.monotonic() > give_up_at:
                raise _refusal("An older Purser is still connected to the database, which has been upgraded.", older)
            await asyncio.sleep(LOOK_SECONDS)


async def _is_behind(driver: asyncpg.Connection) -> bool:
    stored = await versions.stored(driver)
    if stored and stored.is_ahead_of(versions.ours()):
        raise versions.WrongVersion(stored)
    return stored != versions.ours()


async def _try_upgrade(connection: AsyncConnection, driver: asyncpg.Connection, set_up: str) -> bool:
    """Looks again once nobody else can write or connect. False means that someone else came first."""
    await driver.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {LOCK}")
    if (
        not await _is_behind(driver)
        or not await driver.fetchval(f"SELECT pg_try_advisory_xact_lock{versions.IN_USE}")
        or await driver.fetch(_CONNECTED, False)
    ):
        await driver.execute("ROLLBACK")
        return False
    await driver.execute(f"{set_up}; {_FENCE}; {versions.RECORD.format(number=versions.PROTOCOL)}")
    await connection.run_sync(migrate)
    await driver.execute("COMMIT")
    return True


def _refusal(problem: str, older: Sequence[asyncpg.Record]) -> Refusal:
    lines = [
        f"- {name}, from {address or 'an unknown address'}, with the sessions {', '.join(map(str, sessions))}"
        for name, address, sessions in older
    ]
    advice = (
        "Stop every gateway, worker and terminal of the older version, and try again. If its machine is gone, end each"
        " session in Postgres with SELECT pg_terminate_backend(NUMBER)."
    )
    return Refusal("\n".join([f"{problem} Nothing was changed.", *lines, advice]), code="older_version_connected")
