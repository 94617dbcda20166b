"""A claimed job's events, and the state that they fold into."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from sqlalchemy import Connection

from engine.events import Event
from engine.faults import patiently
from engine.store import jobs
from engine.store.base import Store
from engine.store.jobs import Claim
from engine.store.locks import of_job, optimistic
from engine.store.pipeline import may_guess, pipeline_of


class Fold(Protocol):
    def apply(self, event: Event) -> None: ...


State = TypeVar("State", bound=Fold, covariant=True)
T = TypeVar("T")


class Journal(Generic[State]):
    """Appends a claimed job's events and folds them into its state, once they are on disk (but see `append_with_next`).

    A write waits out a full disk, because what it holds may be a reply that is paid for, or the result of a command.
    """

    def __init__(self, store: Store, claim: Claim, state: State, past: Sequence[tuple[int, Event]]) -> None:
        self.store = store
        self.claim = claim
        self.state = state
        self.seen = claim.base_seq
        self.news = asyncio.Event()  # set when events from outside have been folded in
        self.outside_events = 0  # how many, since the job was claimed
        self.on_progress: Callable[[], None] | None = None  # called after a commit that shows progress
        self.on_carried: Callable[[], None] | None = None  # called when an event that people see begins to wait
        self._one_at_a_time = asyncio.Lock()
        self._carried: list[Event] = []  # folded in, and waiting for a transaction
        self._tried = False  # whether a transaction has already tried to store any of those
        self._fold(past)

    async def append(self, *events: Event) -> None:
        await self.commit(lambda _: events)

    async def append_with_next(self, event: Event) -> None:
        """Folds `event` in now, and stores it with the next `commit`, `write` or `flush`, which saves a commit.

        It is for an event that costs nothing to make again after a crash, and whose order among events from outside
        doesn't matter. The caller must not act on it before that transaction.
        """
        async with self._one_at_a_time:  # so that events are folded in the order in which they are stored
            self.state.apply(event)
            self._carried.append(event)
        if event.SHOWN and self.on_carried:
            self.on_carried()

    async def write(self, work: Callable[[Connection], T]) -> T:
        """A transaction with no events of its own. Raises Fenced."""

        def if_held(connection: Connection) -> T:
            if may_guess(connection):
                jobs.expect(connection, self.claim)
            else:
                jobs.last_seq(connection, self.claim.id, self.claim.fence)
            return work(connection)

        if not self._carried:
            # Without the lock, so that side-by-side nodes share a commit.
            return await self._transact(if_held)
        results: list[T] = []

        def without_events(connection: Connection) -> list[Event]:
            results.append(work(connection))
            return []

        await self.commit(without_events)
        return results[-1]

    async def flush(self) -> None:
        if self._carried:
            await self.refresh()

    async def commit(self, work: Callable[[Connection], Sequence[Event]]) -> None:
        """Runs `work` and appends the events that it returns, in one transaction. Raises Fenced."""

        def transaction(connection: Connection) -> tuple[list[tuple[int, Event]], list[tuple[int, Event]]]:
            if may_guess(connection):
                jobs.expect(connection, self.claim, seen)
                events = [*carried, *work(connection)]
                jobs.append_after(connection, self.claim, seen, events)
                return [], list(enumerate(events, seen + 1))
            if pipeline_of(connection):
                jobs.last_seq(connection, self.claim.id, self.claim.fence)  # the job's row is locked before any other
            # An earlier commit whose caller was cancelled may have stored carried events already.
            stored = [event for _, event in jobs.read(connection, self.claim.id, seen)] if tried else []
            events = [*(event for event in carried if event not in stored), *work(connection)]
            first = jobs.append(connection, self.claim.id, events, fence=self.claim.fence) - len(events) + 1
            missed = jobs.read(connection, self.claim.id, seen)[: first - seen - 1] if first > seen + 1 else []
            return missed, list(enumerate(events, first))

        async with self._one_at_a_time:
            seen, carried, tried, self._tried = self.seen, self._carried.copy(), self._tried, bool(self._carried)
            missed, own = await self._transact(transaction)
            self._fold([*missed, *own])
            self._carried, self._tried = [], False
            if self.on_progress and any(jobs.is_progress(event) for _, event in own):
                self.on_progress()
            if missed:
                self.outside_events += len(missed)
                self.news.set()

    async def refresh(self) -> None:
        await self.append()

    async def _transact(self, work: Callable[[Connection], T]) -> T:
        return await patiently(lambda: self.store.write(optimistic(work, of_job(self.claim.id))))

    def _fold(self, events: Sequence[tuple[int, Event]]) -> None:
        for self.seen, event in events:
            if event not in self._carried:
                self.state.apply(event)
