"""A semaphore whose waiters take turns, so that one person's many jobs don't hold up another's one."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class FairQueue:
    """A free slot goes to the lowest priority number, and there to the person who holds the fewest slots.

    People who hold equally many take turns, and one person's waiters go in the order in which they came.
    """

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._held: Counter[str] = Counter()
        self.in_use = 0
        # By priority, then by person. A person who is served moves to the end of the inner dict.
        self._waiting: dict[int, dict[str, deque[asyncio.Future[None]]]] = {}

    @property
    def limit(self) -> int | None:
        """How many slots there are. None is any number. Lowering it takes no slot away from its holder."""
        return self._limit

    @limit.setter
    def limit(self, limit: int | None) -> None:
        self._limit = limit
        self._hand_out()

    @property
    def has_waiters(self) -> bool:
        return bool(self._waiting)

    def waiting(self) -> dict[int, int]:
        """How many wait, at each priority at which any does."""
        counts = {
            priority: sum(not waiter.cancelled() for waiters in people.values() for waiter in waiters)
            for priority, people in self._waiting.items()
        }
        return {priority: count for priority, count in counts.items() if count}

    @asynccontextmanager
    async def slot(self, person: str, priority: int = 0) -> AsyncIterator[None]:
        await self.acquire(person, priority)
        try:
            yield
        finally:
            self.release(person)

    async def acquire(self, person: str, priority: int = 0) -> None:
        if self._has_room():
            self._take(person)
            return
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(priority, {}).setdefault(person, deque()).append(granted)
        try:
            await granted
        except asyncio.CancelledError:
            # A cancelled waiter stays in the queue, and is skipped when its turn comes.
            if not granted.cancelled():
                self.release(person)
            raise

    def release(self, person: str) -> None:
        self.in_use -= 1
        self._held[person] -= 1
        if not self._held[person]:
            del self._held[person]
        self._hand_out()

    def _has_room(self) -> bool:
        return self._limit is None or self.in_use < self._limit

    def _take(self, person: str) -> None:
        self.in_use += 1
        self._held[person] += 1

    def _hand_out(self) -> None:
        while self._waiting and self._has_room():
            people = self._waiting[priority := min(self._waiting)]
            # Someone who holds no slot always wins, and finding the first such person avoids scanning every waiter.
            idle = next((person for person in people if person not in self._held), None)
            person = min(people, key=self._held.__getitem__) if idle is None else idle
            waiters = people.pop(person)
            granted = waiters.popleft()
            if waiters:
                people[person] = waiters
            elif not people:
                del self._waiting[priority]
            if not granted.cancelled():
                self._take(person)
                granted.set_result(None)
