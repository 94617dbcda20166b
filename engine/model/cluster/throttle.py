"""One throttle for a whole cluster. While a limit is in force, each process leases the slots that its calls use.

A process keeps a freed slot for its next call, until it next writes or another process waits. So calls that stay well
below the limit seldom ask the database, and without a limit they never do.
"""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

from engine.model.cluster.replica import Member, Replica
from engine.model.cluster.rows import Lease, Row, Shared
from engine.model.messages import ModelError
from engine.model.throttle import CALLS_AFTER_AN_OUTAGE, Pace, Throttle

PROBE_PRIORITY = -1  # before every call, since they all wait for its answer


class SharedThrottle(Replica[Pace], Throttle):
    def __init__(self, member: Member, name: str, row: Row | None) -> None:
        Throttle.__init__(self, None, member.clock)
        Replica.__init__(self, member, name, Pace, row)
        self.pace = self.shared.state
        self._asked: _Demand | None = None  # while it is being written

    @asynccontextmanager
    async def slot(self, person: str, priority: int) -> AsyncIterator[None]:
        self._apply_limit()
        try:
            async with self._queue.slot(person, priority):
                try:
                    yield
                finally:
                    self._apply_limit()  # decides whether the slot may go to the next call here
        finally:
            self._apply_limit()

    def slot_for_probe(self) -> AbstractAsyncContextManager[None]:
        return self.slot("", PROBE_PRIORITY)

    async def start_slowly(self) -> None:
        now = self._clock()
        await self.change_for_all(lambda shared: shared.state.learn(CALLS_AFTER_AN_OUTAGE, now))

    def _accepted(self) -> None:
        if self.pace.lone_refusals:
            self.change(lambda shared: setattr(shared.state, "lone_refusals", 0))

    def _refused(self, error: ModelError, others: int) -> None:
        error, now = self._member.storable(error), self._clock()

        def learn(shared: Shared[Pace]) -> None:
            elsewhere = sum(lease.sent for process, lease in shared.leases.items() if process != self.process)
            shared.state.refused(error, now, others + elsewhere)

        self.change(learn)
        self._apply_limit()

    def _limit(self) -> int | None:
        return self.pace.limit(self._clock(), self.configured)

    def _apply_limit(self) -> None:
        """Lets this process's calls use its slots, unless the next write has to decide who gets them."""
        if (limit := self._limit()) is None:
            self._queue.limit = None
            return
        lease = self.shared.leases.get(self.process)
        may_reuse = self._asked is None and self.is_renewed and not self._is_contested(limit)
        self._queue.limit = lease.slots if lease and may_reuse else 0
        self.wake()

    def _is_contested(self, limit: int) -> bool:
        leases = self.shared.leases
        return _free(limit, leases) < 0 or any(leases[other].waiting for other in leases if other != self.process)

    def _needs_write(self) -> bool:
        if (limit := self._limit()) is None:
            return False
        lease, in_use = self.shared.leases.get(self.process, Lease()), self._queue.in_use
        waiting = self._queue.waiting()
        return (
            in_use > lease.slots
            or (in_use < lease.slots and (bool(waiting) or self._is_contested(limit)))
            or min(waiting, default=None) != (lease.waiting[0][0] if lease.waiting else None)
            or _share(self.process, limit, self.shared.leases) > 0
        )

    async def _write(self, changes: Sequence[Callable[[Shared[Pace]], object]]) -> None:
        waiting = [[*pair] for pair in sorted(self._queue.waiting().items())]
        self._asked = _Demand(self.process, self._queue.in_use, self._sent, waiting, self.configured, self._clock())
        self._apply_limit()
        await super()._write([self._asked.count_unseen_calls, *changes, self._asked.lease_slots])

    def _show(self) -> None:
        super()._show()
        self.pace, asked, self._asked = self.shared.state, self._asked, None
        lease = self.shared.leases.get(self.process)
        if asked and lease and self.is_renewed:
            # Only the new slots are handed out. One that was freed during the write may be another process's turn.
            self._queue.limit = min(lease.slots, self._queue.in_use + lease.slots - asked.in_use)
        self._apply_limit()


@dataclass(frozen=True)
class _Demand:
    """One process's calls at the start of a write."""

    process: str
    in_use: int
    sent: int
    waiting: list[list[int]]
    configured: int | None
    now: float

    def count_unseen_calls(self, shared: Shared[Pace]) -> None:
        """Adds the calls that were open here, unknown to others, when another process learned the limit from a 429."""
        pace = shared.state
        if self.process not in shared.leases and pace.failure and pace.learned is not None:
            pace.learned += self.sent

    def lease_slots(self, shared: Shared[Pace]) -> None:
        """Gives back the slots that are not in use, and takes this process's share of those that are free."""
        leases, limit = shared.leases, shared.state.limit(self.now, self.configured)
        if limit is None or not (self.in_use or self.waiting):
            leases.pop(self.process, None)
            return
        lease, last = leases.setdefault(self.process, Lease()), max(one.turn for one in leases.values()) + 1
        if self.waiting and not lease.waiting:
            lease.turn = last
        lease.slots, lease.waiting = self.in_use, self.waiting
        granted = _share(self.process, limit, leases)
        lease.slots, lease.sent, lease.waiting = (
            self.in_use + granted,
            self.sent + granted,
            _after(granted, self.waiting),
        )
        if granted:
            lease.turn = last


def _free(limit: int, leases: dict[str, Lease]) -> int:
    return limit - sum(lease.slots for lease in leases.values())


def _share(process: str, limit: int, leases: dict[str, Lease]) -> int:
    """How many of the free slots are this process's. They go by priority, and then to each process in turn."""
    free = max(_free(limit, leases), 0)
    line = sorted(
        (priority, position, lease.turn, holder)
        for holder, lease in leases.items()
        for priority, calls in lease.waiting
        for position in range(min(calls, free))
    )
    return Counter(holder for *_, holder in line[:free])[process]


def _after(granted: int, waiting: list[list[int]]) -> list[list[int]]:
    """The calls that still wait once the most urgent have been given slots."""
    left = []
    for priority, calls in waiting:
        if calls > granted:
            left.append([priority, calls - granted])
        granted = max(granted - calls, 0)
    return left
