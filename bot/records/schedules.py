"""Stored schedules."""

import json
import math
from collections.abc import Iterator
from datetime import tzinfo
from itertools import takewhile
from typing import Any, Literal, Self

from sqlalchemy import ColumnElement, Connection, delete, select, update

from bot.schedule_parser import zones
from bot.schedule_parser.timing import Timing
from channels.messages import Address
from engine.blueprints import library
from engine.requester import Requester
from engine.schema.worded import Worded
from engine.store.base import Topic, insert_new, signal
from engine.store.locks import for_update
from engine.store.tables import runs, schedules, watched_pages
from engine.values import Refusal
from purser_common.language import phrase

State = Literal["proposed", "active", "paused", "done", "deleted"]
Kind = Literal["run", "reminder", "watch"]

KEPT_SECONDS = 90 * 86_400

_SAVED = schedules.c.state.in_(("active", "paused"))
_COLUMNS = {column.name for column in schedules.c} - {"data"}


class Schedule(Worded):
    id: str
    person: str
    place: str  # its chat; updated when a group gets a new id
    state: State = "proposed"
    next_at: float | None = None  # set only while it is active
    last_run_id: str | None = None
    failures: int = 0  # runs in a row that gave no answer
    created_at: float

    objective: str
    timing: Timing
    zone_name: str
    blueprint_id: str
    monthly_cap: int
    made_by: Requester  # the owner when it was made; their role is looked up again at each slot
    last_run_counted: bool = True  # whether `failures` takes the last run into account
    paused_because: str = ""
    kind: Kind = "run"
    ends_at: float | None = None  # no slot counts from this moment on
    asked_at: float | None = None  # when someone asked for it to fire now, until it has
    fired_at: float | None = None
    run_limit: int | None = None  # the limit on its owner's unfinished runs, if that held back its last slot
    replaces: str | None = None  # in a proposal: the schedule that it would change
    deleted_while: State | None = None  # the state that Undo brings back
    link: str = ""  # the page that a watch looks at
    link_problem: str = ""  # why the last look failed

    @property
    def zone(self) -> tzinfo:
        return zones.named(self.zone_name)

    @property
    def address(self) -> Address:
        made_in = Address.model_validate_json(self.made_by.reply_to)
        return made_in.model_copy(update={"chat": self.place.partition(":")[2]})

    def slots(self, after: float) -> Iterator[float]:
        return takewhile(lambda slot: slot < (self.ends_at or math.inf), self.timing.slots(after, self.zone))

    def is_due(self, now: float) -> bool:
        return self.asked_at is not None or (self.next_at is not None and self.next_at <= now)

    def changed(self, **values: Any) -> Self:
        return self.model_copy(update=values)


def add(connection: Connection, schedule: Schedule) -> None:
    insert_new(connection, schedules, **_row(schedule))
    signal(connection, Topic.SCHEDULE)


def save(connection: Connection, schedule: Schedule) -> Schedule:
    connection.execute(update(schedules).filter_by(id=schedule.id).values(_row(schedule)))
    signal(connection, Topic.SCHEDULE)
    return schedule


def pause(connection: Connection, schedule: Schedule, because: str) -> Schedule:
    _require_state(schedule, "active")
    return save(connection, schedule.changed(state="paused", next_at=None, paused_because=because))


def resume(connection: Connection, schedule: Schedule, now: float) -> Schedule:
    """Makes a paused schedule active. Slots that have passed are skipped, but an overdue one-off runs at once."""
    _require_state(schedule, "paused")
    if schedule.kind != "reminder":
        library.usable(library.current(connection, schedule.blueprint_id))
    if schedule.ends_at and not next(schedule.slots(now), None):
        raise Refusal(
            phrase("The schedule {schedule} is past its end date. Make a new one.", schedule=schedule.id),
            code="expired",
        )
    reset = {"failures": 0, "last_run_counted": True, "paused_because": ""}
    return save(connection, schedule.changed(state="active", next_at=next(schedule.slots(now), now), **reset))


def retimed(schedule: Schedule, timing: Timing, ends_at: float | None, now: float) -> Schedule:
    """Returns a saved schedule with another timing. A repeating one keeps its end date, unless it is given one."""
    moved = schedule.changed(timing=timing, ends_at=None if timing.kind == "once" else ends_at or schedule.ends_at)
    if (next_at := next(moved.slots(now), None)) is None:
        raise Refusal(
            phrase("With that timing, it has no time left before its end. Name a later end too."), code="bad_timing"
        )
    return moved.changed(next_at=next_at) if moved.state == "active" else moved


def mark_deleted(connection: Connection, schedule: Schedule) -> Schedule:
    """Ends a schedule. Its row stays, because a run that it has started goes on under its cap."""
    return save(
        connection, schedule.changed(state="deleted", next_at=None, asked_at=None, deleted_while=schedule.state)
    )


def find(connection: Connection, schedule_id: str) -> Schedule | None:
    """In a write it locks the schedule, because `save` replaces the whole row."""
    this = select(schedules).where(schedules.c.id == schedule_id.strip().lower())
    row = connection.execute(for_update(connection, this)).first()
    return _parsed(row) if row else None


def get(connection: Connection, schedule_id: str) -> Schedule:
    """Returns a schedule that was saved and has not been deleted. Raises Refusal."""
    found = find(connection, schedule_id)
    if found is None or found.state in ("proposed", "deleted"):
        raise Refusal(phrase("There is no schedule {schedule}.", schedule=schedule_id[:40]))
    return found


def search(connection: Connection, **equal: str) -> list[Schedule]:
    """Lists the active and paused schedules, oldest first. `equal` filters by column, such as `person`."""
    return _select(connection, _SAVED, *(schedules.c[name] == value for name, value in equal.items()))


def forget_old(connection: Connection, now: float) -> None:
    """Deletes old rows that are neither active nor paused. A row stays while its run does, whose cap may be raised."""
    unfinished = select(runs.c.id).where(runs.c.id == schedules.c.last_run_id, runs.c.ended_at.is_(None)).exists()
    for old in _select(connection, ~_SAVED, ~unfinished, schedules.c.created_at < now - KEPT_SECONDS):
        if old.kind != "reminder" or (old.fired_at or 0) < now - KEPT_SECONDS:  # Snooze needs a reminder's row
            connection.execute(delete(schedules).filter_by(id=old.id).where(~_SAVED))  # Undo may have come
    connection.execute(delete(watched_pages).where(watched_pages.c.schedule_id.not_in(select(schedules.c.id))))


def latest_successes(connection: Connection) -> set[str]:
    """The id of each saved schedule's last successful run, from which its next run takes its notes and files."""
    succeeded = select(runs.c.id).where(runs.c.schedule_id == schedules.c.id, runs.c.state == "succeeded")
    latest = succeeded.order_by(runs.c.ended_at.desc()).limit(1).scalar_subquery()
    return set(filter(None, connection.scalars(select(latest).select_from(schedules).where(_SAVED))))


def _require_state(schedule: Schedule, state: State) -> None:
    if schedule.state != state:
        states = {
            "proposed": phrase("proposed"),
            "active": phrase("active"),
            "paused": phrase("paused"),
            "done": phrase("done"),
            "deleted": phrase("deleted"),
        }
        # Translators: {state} is "proposed", "active", "paused", "done" or "deleted".
        text = phrase("The schedule {schedule} is already {state}.", schedule=schedule.id, state=states[schedule.state])
        raise Refusal(text, code="wrong_schedule_state", id=schedule.id, state=schedule.state)


def _select(connection: Connection, *conditions: ColumnElement[bool]) -> list[Schedule]:
    found = connection.execute(select(schedules).where(*conditions).order_by(schedules.c.created_at))
    return [_parsed(row) for row in found]


def _parsed(row: Any) -> Schedule:
    return Schedule.model_validate({**json.loads(row.data), **row._mapping})


def _row(schedule: Schedule) -> dict[str, Any]:
    return {**schedule.model_dump(include=_COLUMNS), "data": schedule.model_dump_json(exclude=_COLUMNS)}
