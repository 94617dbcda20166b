"""What the engine asks of a database. A transaction is a plain function of a connection."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import cache
from importlib import import_module
from typing import Any, Protocol, TypeVar

from sqlalchemy import Connection, Table

from engine.errors import StoreUnavailable
from engine.store.prepared import Prepared

__all__ = [
    "Signal",
    "Signals",
    "Store",
    "StoreUnavailable",
    "Topic",
    "ensure_row",
    "insert_new",
    "read_by_key",
    "signal",
    "upsert_into",
    "wait_for",
]

T = TypeVar("T")


class Topic(Enum):
    DUE = auto()  # a job has something new to act on
    PRESENT = auto()  # a job has milestones to show
    TELL = auto()  # a job has a milestone that people should see at once, such as a question or an answer
    ACCOUNT = auto()  # room may have opened in an account
    INBOX = auto()
    OUTBOX = auto()
    SCHEDULE = auto()
    HOOK = auto()  # a webhook has a new delivery, or new settings
    KEYS = auto()  # a personal key was stored
    RELOAD = auto()  # a reload of the config was asked for, or has moved on
    AVAILABILITY = auto()  # a model's breaker or throttle has changed
    ELSEWHERE = auto()  # another process has committed something


Signal = tuple[Topic, str]


def signal(connection: Connection, topic: Topic, key: str = "") -> None:
    """Wakes the listeners once the transaction has committed."""
    connection.info["signals"].append((topic, key))


def insert_new(connection: Connection, table: Table, **values: Any) -> bool:
    """Inserts a row unless one with the same key exists, and says whether it did."""
    return _insert_unless_there(connection.dialect.name, table).run(connection, **values) > 0


def ensure_row(connection: Connection, table: Table, **values: Any) -> None:
    """Like `insert_new`, for a caller that needs no answer, which saves a round trip."""
    _insert_unless_there(connection.dialect.name, table).send(connection, **values)


@cache
def _insert_unless_there(dialect: str, table: Table) -> Prepared:
    return Prepared(upsert_into(dialect, table).on_conflict_do_nothing())


def upsert_into(dialect: str, table: Table) -> Any:
    """An INSERT that takes ON CONFLICT. Its dialect loads only now, so that a gateway on SQLite spares Postgres's."""
    return import_module(f"sqlalchemy.dialects.{dialect}").insert(table)


class Signals:
    def __init__(self) -> None:
        self._listeners: dict[tuple[Topic, str | None], set[Callable[[str], None]]] = defaultdict(set)

    @contextmanager
    def listening(self, topic: Topic, listener: Callable[[str], None], key: str | None = None) -> Iterator[None]:
        self._listeners[topic, key].add(listener)
        try:
            yield
        finally:
            self._listeners[topic, key].discard(listener)
            if not self._listeners[topic, key]:
                del self._listeners[topic, key]

    def fire(self, signals: Iterable[Signal]) -> None:
        for topic, key in dict.fromkeys(signals):
            for listener in (*self._listeners.get((topic, None), ()), *self._listeners.get((topic, key), ())):
                try:
                    listener(key)
                except Exception:  # the other listeners must still be called
                    # Imported late, because structlog is a tenth of the time that `purser runs` takes.
                    from purser_common.logs import get_logger

                    get_logger(__name__).exception("a listener failed", topic=topic.name)


class Store(Protocol):
    signals: Signals

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Runs `work` as if alone, and returns once it is on disk. Cancelling the caller doesn't undo it.

        `engine.store.locks` lets it run beside others instead. After a lost connection, a deadlock or a wrong guess,
        `work` runs again, so what it does to files must bear repeating.
        """

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Runs `work` on the data as it stood at one moment. It can't write."""

    async def close(self) -> None: ...


async def read_by_key(store: Store, work: Callable[[Connection], T]) -> T:
    """A `read` of a few rows by their keys, in which each statement may see a later moment than the one before.

    A store may do it in the event loop, so `work` must never scan a table.
    """
    result: T = await getattr(store, "read_by_key", store.read)(work)
    return result


async def wait_for(event: asyncio.Event, seconds: float | None) -> None:
    """Returns when `event` is set or the time is up, and clears it."""
    try:
        async with asyncio.timeout(seconds):
            await event.wait()
    except TimeoutError:
        pass
    event.clear()
