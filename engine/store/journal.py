"""A claimed job's events, and the state that they fold into."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from sqlalchemy import Connection

from engine.events import Event
from engine.store import jobs
from engine.store.base import Store
from engine.store.jobs import Claim


class Fold(Protocol):
    def apply(self, event: Event) -> None: ...


State = TypeVar("State", bound=Fold, covariant=True)


class Journal(Generic[State]):
    """The state changes only by events that are already on disk."""

    def __init__(self, store: Store, claim: Claim, state: State, past: Sequence[tuple[int, Event]]) -> None:
        self.store = store
        self.claim = claim
        self.state = state
        self.seen = claim.base_seq
        self.news = asyncio.Event()  # set when events from outside have been folded in
        self.outside_events = 0  # how many, since the job was claimed
        self._one_at_a_time = asyncio.Lock()
        self._fold(past)

    async def append(self, *events: Event) -> None:
        await self.commit(lambda _: events)

    async def commit(self, work: Callable[[Connection], Sequence[Event]]) -> None:
        """Runs `work` and appends the events that it returns, in one transaction. Raises Fenced."""

        def transaction(connection: Connection) -> tuple[list[tuple[int, Event]], list[tuple[int, Event]]]:
            events = work(connection)
            first = jobs.append(connection, self.claim.id, events, fence=self.claim.fence) - len(events) + 1
            missed = jobs.read(connection, self.claim.id, seen)[: first - seen - 1] if first > seen + 1 else []
            return missed, list(enumerate(events, first))

        async with self._one_at_a_time:
            seen = self.seen
            missed, own = await self.store.write(transaction)
            self._fold([*missed, *own])
            if missed:
                self.outside_events += len(missed)
                self.news.set()

    async def refresh(self) -> None:
        await self.append()

    def _fold(self, events: Sequence[tuple[int, Event]]) -> None:
        for self.seen, event in events:
            self.state.apply(event)
