"""Keeps versions of Purser that can't work side by side off one database.

The database records one version. Each session takes a shared lock, and then checks that version against its own. An
upgrade needs that lock for itself. So whichever comes first, no session ever works on another version's data.
"""

import os
import socket
from typing import NamedTuple

import asyncpg

from engine.store.base import StoreUnavailable
from engine.store.migrate import newest_revision

# Raise this in a release that has the same tables as the last, and still can't work beside it: it writes events or
# notices that the last can't read, takes other locks, or needs other functions in the database.
PROTOCOL = 1

IN_USE = (0x50555253, 1)  # the advisory lock's two numbers. Every release has to use the same.
RECORD = """
CREATE TABLE IF NOT EXISTS protocol (number integer NOT NULL);
DELETE FROM protocol;
INSERT INTO protocol VALUES ({number})
"""
_STORED = "SELECT version_num, number FROM alembic_version, protocol"


class Version(NamedTuple):
    schema: str
    protocol: int

    def __str__(self) -> str:
        return f"schema {self.schema}, protocol {self.protocol}"

    def is_ahead_of(self, other: "Version") -> bool:
        return self.schema > other.schema or self.protocol > other.protocol


class WrongVersion(StoreUnavailable):
    """The database is another version's. As when it is away, nothing is acknowledged and no call begins."""

    def __init__(self, stored: Version) -> None:
        if stored.is_ahead_of(ours()):
            problem, remedy = "was written by a newer Purser", "Upgrade Purser to open it"
        else:
            problem, remedy = "has gone back to an older version", "Restart this process to upgrade it"
        super().__init__(f"This database {problem} ({stored}; this one has {ours()}). {remedy}.")


def ours() -> Version:
    return Version(newest_revision(), PROTOCOL)


def session_name() -> str:
    """What Postgres calls this process's sessions, so that an upgrade can say which process to stop."""
    return f"purser process {os.getpid()} on {socket.gethostname()}"


async def stored(driver: asyncpg.Connection) -> Version | None:
    """None for an empty database, and for one from before versions were recorded."""
    if not await driver.fetchval("SELECT to_regclass('protocol') IS NOT NULL"):
        return None
    row = await driver.fetchrow(_STORED)
    return Version(*row) if row else None


async def admit(driver: asyncpg.Connection) -> None:
    """Keeps the database from being upgraded while this session lasts. Raises WrongVersion."""
    await driver.execute(f"SELECT pg_advisory_lock_shared{IN_USE}")
    if (version := await stored(driver)) is None:
        await driver.execute(f"SELECT pg_advisory_unlock_shared{IN_USE}")  # a store has yet to make the tables
    elif version != ours():
        raise WrongVersion(version)
