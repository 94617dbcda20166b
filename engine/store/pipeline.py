"""How a transaction saves round trips on Postgres: statements wait, and travel together.

On its first try, a transaction that runs beside others may also guess what a read would say, and send a statement that
checks the guess. If a check fails, nothing is stored and the transaction runs again, without guessing. So a step is
usually a single round trip, and holds no lock while anything crosses the network.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from sqlalchemy import Connection


@dataclass(frozen=True)
class Bound:
    """A statement in Postgres's own form, with its parameters."""

    sql: str
    parameters: tuple[Any, ...] = ()
    changes: str = ""  # the table that it writes to


class Pipeline(Protocol):
    """A write on Postgres. `Prepared` and `engine.store.locks` are the ways to use it, and explain each method."""

    is_alone: bool
    may_guess: bool

    def lock(self, names: Iterable[str]) -> None: ...

    def require_alone(self) -> None: ...

    def send(self, statement: Bound, *, rows: int | None = None, last: str = "") -> None: ...

    def recall(self, query: Bound) -> Sequence[dict[str, Any]]: ...


def pipeline_of(connection: Connection) -> Pipeline | None:
    """None on SQLite, and in a read."""
    pipeline: Pipeline | None = connection.info.get("pipeline")
    return pipeline


def may_guess(connection: Connection) -> bool:
    """Whether the transaction may skip a read, provided that it checks its guess with `Prepared.require`."""
    return bool((pipeline := pipeline_of(connection)) and pipeline.may_guess)
