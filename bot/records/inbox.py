"""The inbox's transactions."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, delete, select, update

from channels.messages import Incoming, Press
from engine.store.base import Topic, ensure_row, signal
from engine.store.locks import for_update, lock
from engine.store.prepared import Prepared
from engine.store.tables import inbox
from engine.store.text import mended

KEPT_SECONDS = 7 * 86_400  # far longer than either platform goes on redelivering
LOOK_AHEAD = 24
MOST_SHOWN = 5  # of a person's held messages

_IN_LANE = select(inbox).where(inbox.c.state == bindparam("state"), inbox.c.lane == bindparam("lane"))
_THIS = inbox.c.id == bindparam("row")
_LANE = Prepared(_IN_LANE.order_by(inbox.c.id))
_HEAD = Prepared(_IN_LANE.order_by(inbox.c.id).limit(LOOK_AHEAD))
_FIRST_FEW = Prepared(_IN_LANE.order_by(inbox.c.id).limit(MOST_SHOWN))
_LAST_NUMBER = Prepared(_IN_LANE.with_only_columns(inbox.c.number).order_by(inbox.c.id.desc()).limit(1))
_STATE = Prepared(select(inbox.c.state).where(_THIS), for_update=True)
_CHANGE = Prepared(update(inbox).where(_THIS))


@dataclass(frozen=True)
class Row:
    id: int
    incoming: Incoming
    received_at: float
    starts: int = 0


def lane_of(incoming: Incoming) -> str:
    """Names the queue that a message joins. Presses have their own, so that Stop never waits behind a download."""
    return f"{incoming.address.key}:{'press' if isinstance(incoming.content, Press) else ''}"


def lock_of(lane: str) -> str:
    """Names the lock under which a lane is added to, so that its rows become visible in the order of their ids."""
    return f"lane {lane}"


def _held_lane(incoming: Incoming) -> str:
    """Names the queue of a sender's held messages, so that holding one more needn't read other people's."""
    return f"{incoming.address.key}:held:{incoming.sender.id}"


def store(connection: Connection, batch: Sequence[Incoming]) -> None:
    """Stores messages, after replacing any characters that a database would refuse."""
    for incoming in map(mended, batch):
        data = incoming.model_dump_json()
        Incoming.model_validate_json(data)  # a row that could not be read again would block its lane
        row = {"lane": lane_of(incoming), "state": "new", "data": data, "received_at": time.time()}
        ensure_row(connection, inbox, key=f"{incoming.address.channel}:{incoming.key}", **row)
        signal(connection, Topic.INBOX, lane_of(incoming))


def store_as_handled(connection: Connection, incoming: Incoming) -> None:
    """Records a message that can't be stored, with nothing in the row that could be the reason."""
    key = hashlib.sha256(ascii((incoming.address.channel, incoming.key)).encode()).hexdigest()
    ensure_row(connection, inbox, key=f"unstorable:{key}", lane="::", state="done", received_at=time.time())


def waiting_lanes(connection: Connection) -> list[str]:
    return list(connection.scalars(select(inbox.c.lane).filter_by(state="new").distinct()))


def waiting(connection: Connection, lane: str) -> list[Row]:
    return [_parsed(row) for row in _HEAD.all(connection, lane=lane, state="new")]


def held(connection: Connection, lane: str, sender_id: str) -> list[Row]:
    everyones = map(_parsed, _LANE.all(connection, lane=lane, state="held"))
    return [row for row in everyones if row.incoming.sender.id == sender_id]


def held_with(connection: Connection, first: Row) -> list[Row]:
    """Finds the sender's held messages in this conversation, also where an earlier release kept them.

    They stay held until this write ends.
    """
    lock(connection, lock_of(_held_lane(first.incoming)))
    lanes = (lane_of(first.incoming), _held_lane(first.incoming))
    return [row for lane in lanes for row in held(connection, lane, first.incoming.sender.id)]


def first_held(connection: Connection, like: Incoming) -> tuple[list[Row], int]:
    """Returns the first few of the sender's held messages in this conversation, and how many there are."""
    theirs = {"lane": _held_lane(like), "state": "held"}
    return [_parsed(row) for row in _FIRST_FEW.all(connection, **theirs)], _LAST_NUMBER.scalar(connection, **theirs)


def find_held(connection: Connection, row_id: int) -> Row | None:
    row = connection.execute(for_update(connection, select(inbox).filter_by(id=row_id, state="held"))).first()
    return _parsed(row) if row else None


def are_new(connection: Connection, ids: Sequence[int]) -> bool:
    """Says whether the messages are still to be handled, and locks them, so that only one transaction hears yes."""
    return all(_STATE.scalar(connection, row=row_id) == "new" for row_id in ids)


def count_starts(row_id: int, starts: int, connection: Connection) -> None:
    _CHANGE.send(connection, row=row_id, starts=starts)


def finish(connection: Connection, ids: Sequence[int]) -> None:
    for row_id in ids:
        _CHANGE.send(connection, row=row_id, state="done", data=None)


def hold(connection: Connection, row_id: int, incoming: Incoming) -> None:
    lane = _held_lane(incoming)
    lock(connection, lock_of(lane))
    number = (_LAST_NUMBER.scalar(connection, lane=lane, state="held") or 0) + 1
    _CHANGE.send(connection, row=row_id, state="held", lane=lane, number=number, data=incoming.model_dump_json())


def discard(connection: Connection, row: Row) -> None:
    """Drops a held message. Its row goes back to its conversation's lane, which doesn't name its sender."""
    _CHANGE.send(connection, row=row.id, state="done", lane=lane_of(row.incoming), data=None)


def release(connection: Connection, row: Row) -> None:
    fresh = row.incoming.model_copy(update={"sent_at": time.time(), "album": None, "may_continue": False})
    _CHANGE.send(connection, row=row.id, state="new", lane=lane_of(fresh), starts=0, data=fresh.model_dump_json())
    signal(connection, Topic.INBOX, lane_of(fresh))


def forget_old(connection: Connection, now: float) -> None:
    connection.execute(delete(inbox).where(inbox.c.state == "done", inbox.c.received_at < now - KEPT_SECONDS))


def _parsed(row: Any) -> Row:
    return Row(row.id, Incoming.model_validate_json(row.data), row.received_at, row.starts)
