"""Transactions on jobs and their events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, case, delete, insert, select, update

from engine.events import Event, Observed, Resumed, Step, decode
from engine.store.base import Topic, insert_new, signal
from engine.store.prepared import Prepared
from engine.store.tables import events, jobs
from engine.store.text import mended

Kind = Literal["run", "conversation", "learning", "library"]
AT_ONCE = 0.0
_WOKEN = -1.0  # Marks a wake-up that came during a claim, so that releasing the job doesn't clear it.

_THIS = jobs.c.id == bindparam("job")
_HELD = jobs.c.fence == bindparam("held")
_EXTENDED = update(jobs).values(last_seq=jobs.c.last_seq + bindparam("added")).returning(jobs.c.last_seq)
_AFTER = (
    select(events.c.seq, events.c.kind, events.c.version, events.c.data)
    .where(events.c.job_id == bindparam("job"), events.c.seq > bindparam("after"))
    .order_by(events.c.seq)
)
_JOB = Prepared(select(jobs).where(_THIS))
_POSITION = Prepared(select(jobs.c.last_seq, jobs.c.fence).where(_THIS))
_CHANGE = Prepared(update(jobs).where(_THIS))
_EXTEND = Prepared(_EXTENDED.where(_THIS))
_EXTEND_IF_HELD = Prepared(_EXTENDED.where(_THIS, _HELD))
_INSERT_EVENT = Prepared(insert(events))
_EVENTS = Prepared(_AFTER)
_MILESTONES = Prepared(_AFTER.where(events.c.milestone.is_(True)))
_HAS_NEWS = (jobs.c.last_seq > bindparam("seen")) | (jobs.c.wake_at == _WOKEN)
_RELEASE = Prepared(
    update(jobs)
    .where(_THIS, _HELD)
    .values(active=False, starts=0, wake_at=case((_HAS_NEWS, AT_ONCE), else_=bindparam("wake")))
    .returning(jobs.c.wake_at)
)


class Fenced(Exception):
    """The job was stopped or taken over, so this worker may no longer write to it."""


@dataclass(frozen=True)
class Claim:
    id: str
    kind: Kind
    fence: int
    base_seq: int
    interrupted: bool  # its last worker stopped without releasing it


def create(connection: Connection, job_id: str, kind: Kind, owner: str | None) -> bool:
    return insert_new(connection, jobs, id=job_id, kind=kind, owner=owner)


def find(connection: Connection, job_id: str) -> Any:
    return _JOB.first(connection, job=job_id)


def last_seq(connection: Connection, job_id: str, fence: int | None = None) -> int:
    """The number of the job's last event. Raises Fenced if `fence` is given and is not the job's newest."""
    position = _POSITION.first(connection, job=job_id)
    if fence is not None and position.fence != fence:
        raise Fenced(job_id)
    return int(position.last_seq)


def append(connection: Connection, job_id: str, new: Sequence[Event], *, fence: int | None = None) -> int:
    """Appends events and returns the last one's number.

    Without a fence they come from outside the job's worker, and wake the job.
    """
    if not new:
        return last_seq(connection, job_id, fence)
    changes: dict[str, Any] = {"job": job_id, "added": len(new)}
    if shown := any(event.SHOWN for event in new):
        changes["unpresented"] = True
    if fence is None:
        last: int | None = _EXTEND.scalar(connection, **changes, wake_at=AT_ONCE)
    else:
        if any(map(is_progress, new)):
            changes["starts"] = 1
        last = _EXTEND_IF_HELD.scalar(connection, **changes, held=fence)
    if last is None:
        raise Fenced(job_id)
    _insert(connection, job_id, new, last)
    if shown:
        signal(connection, Topic.PRESENT, job_id)
    if fence is None:
        signal(connection, Topic.DUE, job_id)
    return last


def is_progress(event: Event) -> bool:
    """Whether this event shows progress, which clears the job's count of crashes.

    A reply is not enough. After a tool has killed the process, the model is told so, and may just call it again.
    """
    if isinstance(event, Step):
        return isinstance(event, Observed) and event.status != "not_run"
    return not isinstance(event, Resumed)


def rewrite(connection: Connection, job: Any, new: Sequence[Event]) -> None:
    """Replaces the journal of a job, as `find` returned it. The new events wake nobody and are not presented."""
    last = job.last_seq + len(new)
    connection.execute(delete(events).where(events.c.job_id == job.id))
    _insert(connection, job.id, new, last)
    change(connection, job.id, last_seq=last, presented_seq=last, unpresented=None, wake_at=None)
    revoke(connection, job.id)


def _insert(connection: Connection, job_id: str, new: Sequence[Event], last: int) -> None:
    rows = [
        {
            "job_id": job_id,
            "seq": seq,
            "kind": type(event).__name__,
            "version": event.VERSION,
            "milestone": not isinstance(event, Step),
            "data": _as_json(event),
        }
        for seq, event in enumerate(new, last - len(new) + 1)
    ]
    _INSERT_EVENT.run_many(connection, rows)


def _as_json(event: Event) -> str:
    try:
        return event.model_dump_json()
    except ValueError:  # text from outside, such as a quoted message, can hold half of a surrogate pair
        return mended(event).model_dump_json()


def change(connection: Connection, job_id: str, **values: Any) -> None:
    _CHANGE.run(connection, job=job_id, **values)


def read(connection: Connection, job_id: str, after: int = 0, *, milestones: bool = False) -> list[tuple[int, Event]]:
    rows = (_MILESTONES if milestones else _EVENTS).all(connection, job=job_id, after=after)
    return [(row.seq, decode(row.kind, row.version, row.data)) for row in rows]


def wake(connection: Connection, job_id: str) -> None:
    change(connection, job_id, wake_at=_WOKEN)
    signal(connection, Topic.DUE, job_id)


def claim(connection: Connection, job: Any, owner: str) -> Claim:
    """Claims a job, as `find` returned it, under a new fence. It stays due until it is released."""
    change(connection, job.id, owner=owner, fence=job.fence + 1, active=True, wake_at=AT_ONCE, starts=job.starts + 1)
    return Claim(job.id, job.kind, job.fence + 1, job.base_seq, interrupted=job.active)


def revoke(connection: Connection, job_id: str) -> None:
    """Refuses every further write from whoever is advancing the job."""
    revoked = update(jobs).where(_THIS).values(fence=jobs.c.fence + 1, active=False, starts=0)
    connection.execute(revoked, {"job": job_id})


def excuse(connection: Connection, held: Claim) -> None:
    """Takes back the start that the claim counted, for a clean shutdown that must not count as a crash."""
    excused = update(jobs).where(_THIS, _HELD, jobs.c.starts > 0).values(starts=jobs.c.starts - 1)
    connection.execute(excused, {"job": held.id, "held": held.fence})


def release(connection: Connection, held: Claim, seen: int, wake_at: float | None) -> float | None:
    """Releases the job until `wake_at`, or makes it due now if it was woken or has unseen events.

    Returns when it is due.
    """
    due: float | None = _RELEASE.scalar(connection, job=held.id, held=held.fence, seen=seen, wake=wake_at)
    return due
