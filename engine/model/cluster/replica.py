"""One process's copy of a shared breaker or throttle. Calls consult the copy, and a task keeps it in step."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from sqlalchemy import Connection

from engine.model.cluster import rows
from engine.model.cluster.rows import Row, S, Shared
from engine.model.messages import ModelError
from engine.presence import Presence
from engine.secrets import Masker
from engine.store.base import Store, Topic, read_by_key, signal, wait_for
from engine.store.locks import with_locks
from purser_common.logs import get_logger

log = get_logger(__name__)

T = TypeVar("T")

TICK_SECONDS = 2  # while there are leases, each process renews its own and looks at the others' this often
# A lease that is seen unrenewed this many times in a row is a frozen process's. Counting looks rather than seconds
# means that nobody loses a lease because Postgres was away.
SILENT_TICKS = 10
RETRY_SECONDS = 1


@dataclass(frozen=True)
class Member:
    """This process, as one of a cluster."""

    store: Store
    presence: Presence
    mask: Masker
    clock: Callable[[], float]

    def storable(self, error: ModelError) -> ModelError:
        return ModelError(self.mask(str(error)), kind=error.kind, retry_after=error.retry_after)


async def until_it_works(attempt: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await attempt()
        except Exception as error:
            log.warning("can't share the models' breakers and limits; calls may wait", reason=repr(error))
            await asyncio.sleep(RETRY_SECONDS)


class Replica(Generic[S]):
    """A change shows in `shared` at once, and is then made again to the stored row, which others may have changed.

    So a change is a plain function of what it is given. It runs more than once, and also in the store's thread.
    """

    def __init__(self, member: Member, name: str, kind: Callable[..., S], row: Row | None) -> None:
        self._member, self._name, self._row = member, name, row
        self._kind: Callable[..., S] = kind
        self.process = member.presence.id
        self.shared: Shared[S] = rows.decode(row, kind)
        self._changes: list[Callable[[Shared[S]], object]] = []
        self._wake = asyncio.Event()
        self._stored = asyncio.Event()  # set when the next write has ended
        self._is_stale = False
        self._tick_at = self._written_at = 0.0
        self._silences: Counter[tuple[str, int]] = Counter()  # by process and number of renewals

    @property
    def is_renewed(self) -> bool:
        """Whether this process wrote so lately that nobody can have taken its lease away."""
        return time.monotonic() - self._written_at < TICK_SECONDS * SILENT_TICKS / 2

    def change(self, change: Callable[[Shared[S]], object]) -> None:
        change(self.shared)
        self._changes.append(change)
        self.wake()

    async def change_for_all(self, change: Callable[[Shared[S]], object]) -> None:
        """Returns once the change is stored, and `shared` shows what came of it."""
        self.change(change)
        await self._stored.wait()

    def wake(self) -> None:
        self._wake.set()

    def refresh(self) -> None:
        self._is_stale = True
        self.wake()

    def compare(self, row: Row | None) -> None:
        if row != self._row:
            self.refresh()  # `row` itself may be older than what a write has returned since

    async def run(self) -> None:
        while True:
            await until_it_works(self._do_what_is_due)

    def _needs_write(self) -> bool:
        """Whether this process's lease no longer fits what it needs."""
        return False

    async def _write(self, changes: Sequence[Callable[[Shared[S]], object]]) -> None:
        began, work = time.monotonic(), partial(self._store, changes)
        self._row = await self._member.store.write(with_locks(work, f"availability {self._name}"))
        self._written_at = began

    def _show(self) -> None:
        """Brings `shared` up to date with the stored row, and the changes that have yet to reach it."""
        self.shared = rows.decode(self._row, self._kind)
        for change in self._changes:
            change(self.shared)

    async def _do_what_is_due(self) -> None:
        until_tick = self._tick_at - time.monotonic() if self.shared.leases else None
        if until_tick is not None and until_tick <= 0:
            await self._tick()
        elif self._changes or self._needs_write():
            await self._flush()
        elif self._is_stale:
            await self._read()
        else:
            await wait_for(self._wake, until_tick)

    async def _flush(self) -> None:
        changes, stored, self._stored = list(self._changes), self._stored, asyncio.Event()
        await until_it_works(partial(self._write, changes))
        del self._changes[: len(changes)]
        self._show()
        stored.set()

    async def _read(self) -> None:
        self._is_stale = False
        self._row = await until_it_works(partial(read_by_key, self._member.store, partial(rows.get, name=self._name)))
        self._show()

    def _store(self, changes: Sequence[Callable[[Shared[S]], object]], connection: Connection) -> Row:
        shared = rows.decode(rows.get_to_change(connection, self._name, self._row), self._kind)
        before = rows.encode(shared)
        for change in changes:
            change(shared)
        if rows.encode(shared) != before:
            signal(connection, Topic.AVAILABILITY, f"{self.process} {self._name}")
        if lease := shared.leases.get(self.process):
            lease.renewals += 1
        if (row := rows.encode(shared)) != before:
            rows.put(connection, self._name, row, self._member.clock())
        return row

    async def _tick(self) -> None:
        """Renews this process's lease, and ends those of processes that are dead or frozen."""
        await (self._flush() if self.process in self.shared.leases else self._read())
        self._tick_at = time.monotonic() + TICK_SECONDS
        seen = [(process, lease.renewals) for process, lease in self.shared.leases.items() if process != self.process]
        self._silences = Counter({one: self._silences[one] + 1 for one in seen})
        for (process, renewals), ticks in self._silences.items():
            if ticks > SILENT_TICKS or not await asyncio.to_thread(self._member.presence.is_alive, process):
                self.change(partial(_end_lease, process, renewals))


def _end_lease(process: str, renewals: int, shared: Shared[S]) -> None:
    if (lease := shared.leases.get(process)) and lease.renewals == renewals:
        del shared.leases[process]
