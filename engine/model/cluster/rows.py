"""The stored form of a breaker or a throttle: one row, which a short transaction changes under a lock of its own."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import Connection, bindparam, delete, func, select
from sqlalchemy.dialects import postgresql

from engine.model.breaker import Circuit
from engine.model.messages import ModelError
from engine.model.throttle import Pace
from engine.store.pipeline import may_guess
from engine.store.prepared import Prepared
from engine.store.tables import model_availability as table
from purser_common.language.packing import packed, unpacked

KEPT_SECONDS = 86_400  # far longer than any wait that a row can hold

S = TypeVar("S", Circuit, Pace)

_GET = Prepared(select(table.c.state, table.c.reason).where(table.c.name == bindparam("name")))
_IS_UNCHANGED = Prepared(
    select(table.c.name)
    .where(table.c.name == bindparam("name"), table.c.state == bindparam("state"))
    .where(func.coalesce(table.c.reason, "") == bindparam("reason"))
)
_INSERT = postgresql.insert(table)
_PUT = Prepared(
    _INSERT.on_conflict_do_update(
        index_elements=[table.c.name], set_={name: _INSERT.excluded[name] for name in ("state", "reason", "changed_at")}
    )
)


class Row(NamedTuple):
    state: str
    reason: str | None


@dataclass
class Lease:
    """What one process holds, and what it waits for. Of a breaker, a lease is the right to probe."""

    renewals: int = 0
    slots: int = 0
    sent: int = 0  # how many of its calls were at the provider when it last wrote
    waiting: list[list[int]] = field(default_factory=list)  # each priority with its number of calls, most urgent first
    turn: int = 0  # of processes that wait, the one with the lowest goes first


@dataclass
class Shared(Generic[S]):
    state: S
    leases: dict[str, Lease] = field(default_factory=dict)  # by process


def encode(shared: Shared[S]) -> Row:
    failure = shared.state.failure
    state: dict[str, Any] = {part.name: getattr(shared.state, part.name) for part in fields(shared.state)}
    state["failure"] = failure and failure.kind
    leases = {process: vars(lease) for process, lease in shared.leases.items()}
    reason = json.dumps(packed(str(failure))) if failure else None
    return Row(json.dumps({**state, "leases": leases}, sort_keys=True), reason)


def decode(row: Row | None, kind: Callable[..., S]) -> Shared[S]:
    if row is None:
        return Shared(kind())
    state = json.loads(row.state)
    leases = {process: Lease(**lease) for process, lease in state.pop("leases").items()}
    if state["failure"]:
        reason = json.loads(row.reason, object_hook=unpacked) if row.reason else ""
        state["failure"] = ModelError(reason, kind=state["failure"])
    return Shared(kind(**state), leases)


def get(connection: Connection, name: str) -> Row | None:
    found = _GET.first(connection, name=name)
    return Row(*found) if found else None


def get_to_change(connection: Connection, name: str, last_seen: Row | None) -> Row | None:
    """Guesses that the row is as it was last seen. If so, the write is one round trip, and holds its lock for none."""
    if not (last_seen and may_guess(connection)):
        return get(connection, name)
    _IS_UNCHANGED.require(connection, name=name, state=last_seen.state, reason=last_seen.reason or "")
    return last_seen


def every(connection: Connection) -> dict[str, Row]:
    return {row.name: Row(row.state, row.reason) for row in connection.execute(select(table))}


def put(connection: Connection, name: str, row: Row, now: float) -> None:
    _PUT.send(connection, name=name, state=row.state, reason=row.reason, changed_at=now)


def delete_unused(connection: Connection, now: float) -> None:
    connection.execute(delete(table).where(table.c.changed_at < now - KEPT_SECONDS))
