"""How a transaction keeps others from what it reads and changes.

A plain `store.write(work)` runs alone, which is right for rare admin work. What a message, a step or a press does goes
through `with_locks`, and on Postgres runs beside other transactions. Each of its statements then sees what others have
committed so far, so it locks whatever it reads in order to change. SQLite has one writer, and needs none of this.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection, Select

from engine.store.pipeline import pipeline_of

T = TypeVar("T")


@dataclass(frozen=True)
class Concurrent(Generic[T]):
    """A transaction that may run beside others."""

    work: Callable[[Connection], T]
    locks: tuple[str, ...]
    queue: str | None
    optimistic: bool = False

    def __call__(self, connection: Connection) -> T:
        return self.work(connection)


def with_locks(work: Callable[[Connection], T], *names: str, queue: str | None = None) -> Concurrent[T]:
    """Lets `work` run beside other transactions, holding the locks with these names from its start.

    In one process, transactions that share a lock or a `queue` commit in the order in which they were asked for.
    """
    return Concurrent(work, names, queue)


def optimistic(work: Callable[[Connection], T], queue: str) -> Concurrent[T]:
    """Lets `work` read and render before any transaction begins, and write in one round trip at its end.

    What it read may have changed by then, so it sends a condition with its writes: see `Prepared.require`.
    """
    return Concurrent(work, (), queue, optimistic=True)


def lock(connection: Connection, *names: str) -> None:
    """Takes more named locks, until the transaction ends. A name suits what has no row, or has none yet."""
    if pipeline := pipeline_of(connection):
        pipeline.lock(names)


def for_update(connection: Connection, query: Select[Any]) -> Select[Any]:
    """The same query, which also locks the rows that it finds if it runs in a write."""
    return query.with_for_update() if pipeline_of(connection) else query


def exclude_all(connection: Connection) -> None:
    """Makes this transaction run alone, for rare admin work. One that began beside others is started again."""
    if pipeline := pipeline_of(connection):
        pipeline.require_alone()


def of_person(person: str) -> str:
    return f"person {person}"


def of_chat(key: str) -> str:
    """`key` is an address's `chat_key`, so the lock covers the chat's threads too."""
    return f"chat {key}"


def of_account(key: str) -> str:
    """The lock for raising a limit or asking to, so that no job asks about one that is being raised."""
    return f"account {key}"


def of_job(job_id: str) -> str:
    """The name of a job's queue. Its lock is its row, which `jobs.find` takes."""
    return f"job {job_id}"
