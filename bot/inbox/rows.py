"""The inbox's transactions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, select, update

from channels.messages import Incoming, Press
from engine.store.base import Topic, insert_new, signal
from engine.store.tables import inbox

KEPT_SECONDS = 7 * 86_400  # far longer than either platform goes on redelivering
LOOK_AHEAD = 24

_NEW = inbox.c.state == "new"
_LANE = select(inbox).where(inbox.c.state == bindparam("state"), inbox.c.lane == bindparam("lane")).order_by(inbox.c.id)
_HEAD = _LANE.limit(LOOK_AHEAD)
_CHANGE = update(inbox).where(inbox.c.id.in_(bindparam("rows", expanding=True)))


@dataclass(frozen=True)
class Row:
    id: int
    incoming: Incoming
    received_at: float


def lane_of(incoming: Incoming) -> str:
    """Presses have a lane of their own, so that Stop never waits behind a download."""
    return f"{incoming.address.key}:{'press' if isinstance(incoming.content, Press) else ''}"


def store(connection: Connection, batch: Sequence[Incoming]) -> None:
    for incoming in batch:
        row = {
            "lane": lane_of(incoming),
            "state": "new",
            "data": incoming.model_dump_json(),
            "received_at": time.time(),
        }
        if insert_new(connection, inbox, key=f"{incoming.address.channel}:{incoming.key}", **row):
            signal(connection, Topic.INBOX, lane_of(incoming))


def waiting_lanes(connection: Connection) -> list[str]:
    return list(connection.scalars(select(inbox.c.lane).where(_NEW).distinct()))


def waiting(connection: Connection, lane: str) -> list[Row]:
    found = connection.execute(_HEAD, {"lane": lane, "state": "new"})
    return [Row(row.id, Incoming.model_validate_json(row.data), row.received_at) for row in found]


def held(connection: Connection, lane: str, sender_id: str) -> list[Row]:
    found = connection.execute(_LANE, {"lane": lane, "state": "held"})
    everyones = [Row(row.id, Incoming.model_validate_json(row.data), row.received_at) for row in found]
    return [row for row in everyones if row.incoming.sender.id == sender_id]


def find_held(connection: Connection, row_id: int) -> Row | None:
    row = connection.execute(select(inbox).filter_by(id=row_id, state="held")).first()
    return Row(row.id, Incoming.model_validate_json(row.data), row.received_at) if row else None


def are_new(connection: Connection, ids: Sequence[int]) -> bool:
    return len(connection.scalars(select(inbox.c.id).where(_NEW, inbox.c.id.in_(ids))).all()) == len(ids)


def finish(connection: Connection, ids: Sequence[int]) -> None:
    connection.execute(_CHANGE, {"rows": list(ids), "state": "done", "data": None})


def hold(connection: Connection, row_id: int, incoming: Incoming) -> None:
    connection.execute(_CHANGE, {"rows": [row_id], "state": "held", "data": incoming.model_dump_json()})


def release(connection: Connection, row: Row) -> None:
    fresh = row.incoming.model_copy(update={"sent_at": time.time(), "album": None, "may_continue": False})
    connection.execute(_CHANGE, {"rows": [row.id], "state": "new", "data": fresh.model_dump_json()})
    signal(connection, Topic.INBOX, lane_of(fresh))


def forget_old(connection: Connection, now: float) -> None:
    connection.execute(delete(inbox).where(inbox.c.state == "done", inbox.c.received_at < now - KEPT_SECONDS))
