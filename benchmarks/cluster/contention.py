"""Samples how much of the time each lock and each row is held in a mode that keeps others out.

Locks come from pg_locks. They include advisory locks, and the lock that a commit takes if it has sent a NOTIFY. Session
locks elect a leader or own a shard, and block no work. Postgres lists them like any other, so they are known by being
held all the time while the cluster is idle, and are left out.

Rows come from pgrowlocks, which looks up whether the transaction in each row's `xmax` is in progress. Unlike
`pg_xact_status`, it can also read the `xmax` of a row that a transaction has locked and its subtransaction has changed.
"""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import asyncpg

from benchmarks.figures import require
from engine.store.postgres.connecting import session
from engine.store.tables import metadata

MEAN_PAUSE_SECONDS = 0.01
IDLE_SAMPLES = 10
# Each row of these belongs to one run or one message, and they grow too large to be scanned for every sample.
UNSHARED = {"audit", "calls", "events", "inbox", "outbox", "past", "runs"}

# The types that are left out are a transaction's locks on itself, and its place in the queue for a row.
_LOCKS = """
SELECT DISTINCT CASE
    WHEN locktype = 'advisory' THEN 'advisory lock ' || (classid::bigint << 32 | objid::bigint)
    WHEN locktype = 'object' AND classid = 'pg_database'::regclass AND objid = 0 THEN 'NOTIFY at commit'
    ELSE concat_ws(' ', locktype, relation::regclass, classid::regclass, objid)
END
FROM pg_locks
WHERE granted AND mode IN ('ExclusiveLock', 'AccessExclusiveLock', 'ShareRowExclusiveLock')
    AND locktype NOT IN ('virtualxid', 'transactionid', 'spectoken', 'tuple')
    AND database IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
"""
_ROWS = """
SELECT concat_ws(' ', '{table}', {key}) FROM pgrowlocks('{table}') JOIN {table} t ON t.ctid = locked_row
WHERE array_to_string(modes, ' ') LIKE '%Update%'
"""


@dataclass(frozen=True)
class Shares:
    """Each is a name, and the share of the samples in which it was held."""

    busiest_lock: tuple[str, float]
    busiest_row: tuple[str, float]
    samples: int
    session_locks: int


class Sampler:
    def __init__(
        self, driver: asyncpg.Connection, row_queries: list[str], session_locks: set[str], names: Mapping[int, str]
    ) -> None:
        self._driver, self._row_queries, self._session_locks = driver, row_queries, session_locks
        self._names = {f"advisory lock {key}": name for key, name in names.items()}
        self._locks, self._rows, self._samples = Counter[str](), Counter[str](), 0

    async def sample(self) -> None:
        """Takes one sample, after a random pause so that samples don't fall in step with the work."""
        await asyncio.sleep(random.uniform(0, 2 * MEAN_PAUSE_SECONDS))
        held = await _names(self._driver, _LOCKS) - self._session_locks
        self._locks.update(self._names.get(lock, lock) for lock in held)
        # One query for all tables would miss each row that has changed hands since that query's snapshot.
        for query in self._row_queries:
            self._rows.update(await _names(self._driver, query))
        self._samples += 1

    def shares(self) -> Shares:
        require(self._samples, "no sample was taken")
        return Shares(self._busiest(self._locks), self._busiest(self._rows), self._samples, len(self._session_locks))

    def _busiest(self, held: Counter[str]) -> tuple[str, float]:
        [(name, times)] = held.most_common(1) or [("none was seen", 0)]
        return name, times / self._samples


@asynccontextmanager
async def sampler(database_url: str, lock_names: Mapping[int, str]) -> AsyncIterator[Sampler]:
    """Enter it after a warm-up, while the cluster is idle. A table that is still empty then is not sampled."""
    async with session(database_url) as driver:
        await driver.execute("CREATE EXTENSION IF NOT EXISTS pgrowlocks")
        row_queries = [
            _ROWS.format(table=name, key=", ".join(f't."{column.name}"' for column in table.primary_key))
            for name, table in metadata.tables.items()
            if name not in UNSHARED and await driver.fetchval(f"SELECT EXISTS (SELECT FROM {name})")
        ]
        session_locks = await _names(driver, _LOCKS)
        for _ in range(IDLE_SAMPLES):
            await asyncio.sleep(MEAN_PAUSE_SECONDS)
            session_locks &= await _names(driver, _LOCKS)
        yield Sampler(driver, row_queries, session_locks, lock_names)


async def _names(driver: asyncpg.Connection, query: str) -> set[str]:
    return {name for (name,) in await driver.fetch(query)}
