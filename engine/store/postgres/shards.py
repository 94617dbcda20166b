"""Divides a fixed number of shards evenly among the processes that compete for a lead.

A shard is an advisory lock on the session that competes, so it has the leader's lease: a process that is frozen or cut
off stops before another gets its shards. Nobody assigns them. Each process counts the members, takes free shards up to
its quota, and hands over those above it.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any, Protocol

import asyncpg

from engine.store.base import StoreUnavailable, wait_for
from engine.store.postgres.connecting import AWAY, lock_key
from engine.store.postgres.leader import Leader
from purser_common.logs import get_logger

log = get_logger(__name__)

SHARDS = 64  # every process must have the same number
LEADERS_SHARD = SHARDS  # one more, for work that goes with the lead
JOIN_SECONDS = 2
RESIGN_SECONDS = 1
HAND_OVER_SECONDS = 5  # a shard that is found free later than this after a hand-over was abandoned since

_MEMBER = SHARDS + 1  # the lock that all members share
_CENSUS = f"""
SELECT count(*) FILTER (WHERE objid = {_MEMBER}) AS members,
       count(*) FILTER (WHERE objid = {_MEMBER} AND pid < pg_backend_pid()) AS rank,
       array_agg(objid::int) AS taken
FROM pg_locks
WHERE locktype = 'advisory' AND classid = $1::int::oid AND objsubid = 2 AND granted
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_TAKE = "SELECT shard FROM unnest($2::int[]) AS shard WHERE pg_try_advisory_lock($1, shard)"
# Any notice wakes the other members. One that lists shards says that they are about to be handed over in good order.
_ANNOUNCE = "SELECT pg_notify($1, $2)"
_ENTER = f"SELECT pg_advisory_lock_shared($1, {_MEMBER}), pg_notify($2, '')"
_RELEASE = "SELECT count(pg_advisory_unlock($1, shard)), pg_notify($3, '') FROM unnest($2::int[]) AS shard"
_RESIGN = "SELECT pg_advisory_unlock_all(), pg_notify($1, '')"


class Work(Protocol):
    """What a process does for its shards."""

    def take_over(self, abandoned: set[int]) -> None:
        """Is called when shards have been gained. The `abandoned` ones among them were not handed over."""

    async def hand_over(self, shard: int) -> None:
        """Brings the shard's work to a clean end. No other process gets the shard before this returns."""

    async def drop(self) -> None:
        """Ends all work quickly, because the lease is over."""


class Shards(Leader):
    def __init__(self, url: str, name: str) -> None:
        super().__init__(url, name)
        self._space, self._channel = lock_key(f"shards of {name}") % 2**31, f"purser shards of {name}"
        self._work: Work | None = None
        self._driver: asyncpg.Connection | None = None
        self._one_at_a_time = asyncio.Lock()
        self._is_member, self._counted = False, asyncio.Event()
        self._mine: set[int] = set()
        self._leaving: dict[int, asyncio.Task[None]] = {}
        self._announced: dict[int, float] = {}  # when another process last handed each shard over
        self.alone_since: float | None = None  # on the monotonic clock, while this process has every shard

    async def join(self, work: Work) -> None:
        """Begins to take shards, and waits briefly for those that are free."""
        self._work = work
        self._renew_now.set()
        await wait_for(self._counted, JOIN_SECONDS)

    def holds(self, shard: int) -> bool:
        return shard in self._mine and self._has_lease()

    async def ask(self, statement: str, *values: Any) -> list[asyncpg.Record]:
        """Runs a quick statement on the session that holds the shards."""
        asking = asyncio.create_task(self._fetch(statement, *values))
        asking.add_done_callback(lambda done: done.cancelled() or done.exception())  # in case the caller has gone
        try:
            return await asyncio.shield(asking)  # cancelling a statement would hold up the lease's renewal
        except AWAY as error:
            raise StoreUnavailable(f"The database can't do this now ({type(error).__name__}).") from None

    async def _fetch(self, statement: str, *values: Any) -> list[asyncpg.Record]:
        async with self._one_at_a_time:
            if self._driver is None:
                raise ConnectionError
            rows: list[asyncpg.Record] = await self._driver.fetch(statement, *values)
            return rows

    async def _keep(self, driver: asyncpg.Connection) -> None:
        self._driver, self._is_member = driver, False
        try:
            await super()._keep(driver)
        except asyncio.CancelledError:
            await self._resign()
            raise
        finally:
            self._driver, self._mine, self.alone_since = None, set(), None
            for task in self._leaving.values():
                task.cancel()
            self._leaving.clear()

    async def _after_loss(self) -> None:
        if self._work and self._is_member:
            self._is_member = False
            log.warning("this process has lost its shards", role=self._name)
            await self._work.drop()

    async def _renew(self, driver: asyncpg.Connection) -> None:
        if not (self._work and self._held.is_set()):  # for a leader, the census renews the lease
            async with self._one_at_a_time:
                await super()._renew(driver)
        if self._work is None:
            return
        if not self._is_member:
            async with self._one_at_a_time:
                await driver.add_listener(self._channel, self._hear)
            await self._fetch(_ENTER, self._space, self._channel)
            self._is_member = True
        await self._release_drained()
        gained = await self._rebalance(self._work)
        if self._held.is_set() and LEADERS_SHARD not in self._mine:
            gained.add(LEADERS_SHARD)
        if gained:
            self._mine |= gained
            self.alone_since = self.alone_since or (time.monotonic() if self._count() == SHARDS else None)
            log.info("this process has taken shards", role=self._name, holds=self._count(), of=SHARDS)
            recently = time.monotonic() - HAND_OVER_SECONDS
            self._work.take_over({shard for shard in gained if self._announced.pop(shard, recently) <= recently})
        self._counted.set()

    async def _rebalance(self, work: Work) -> set[int]:
        """Starts to hand over the shards above this process's quota, or returns those that it has locked."""
        [(members, rank, taken)] = await self._fetch(_CENSUS, self._space)
        lacking = SHARDS // members + (rank < SHARDS % members) - self._count()
        if lacking < 0:
            self.alone_since = None
            for shard in sorted(self._mine - {LEADERS_SHARD})[lacking:]:
                self._mine.remove(shard)
                self._leaving[shard] = asyncio.create_task(work.hand_over(shard))
                self._leaving[shard].add_done_callback(lambda _: self._renew_now.set())
        elif wanted := sorted(set(range(SHARDS)) - set(taken))[:lacking]:
            locked = {row["shard"] for row in await self._fetch(_TAKE, self._space, wanted)}
            if len(locked) < len(wanted):  # another process went for the same ones
                self._renew_now.set()
            return locked
        return set()

    async def _release_drained(self) -> None:
        if drained := [shard for shard, task in self._leaving.items() if task.done()]:
            await self._announce(drained)
            await self._fetch(_RELEASE, self._space, drained, self._channel)
            for shard in drained:
                if error := self._leaving.pop(shard).exception():
                    log.warning("a shard's work did not end cleanly", role=self._name, reason=str(error))
            log.info("this process has handed shards over", role=self._name, holds=self._count(), of=SHARDS)

    async def _resign(self) -> None:
        """Hands everything over at once. The caller has ended its work before it cancels `run`."""
        shards, self._mine = [*self._mine, *self._leaving], set()
        with suppress(*AWAY):
            async with asyncio.timeout(RESIGN_SECONDS):
                await self._announce(shards)
                await self._fetch(_RESIGN, self._channel)

    async def _announce(self, shards: list[int]) -> None:
        await self._fetch(_ANNOUNCE, self._channel, " ".join(map(str, shards)))

    def _hear(self, _: object, sender: int, __: str, notice: str) -> None:
        if self._driver and sender != self._driver.get_server_pid():
            self._announced |= dict.fromkeys(map(int, notice.split()), time.monotonic())
            self._renew_now.set()

    def _count(self) -> int:
        return len(self._mine - {LEADERS_SHARD})
