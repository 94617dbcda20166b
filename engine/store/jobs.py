"""Transactions on jobs and their events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, case, delete, insert, select, update

from engine.events import ONLY_PROGRESS, Event, Observed, Resumed, Step, decode
from engine.store.base import Topic, ensure_row, insert_new, signal
from engine.store.pipeline import may_guess
from engine.store.prepared import Prepared, Query, read_ahead
from engine.store.tables import events, jobs
from engine.store.text import mended

Kind = Literal["run", "conversation", "learning", "library"]
AT_ONCE = 0.0
_WOKEN = -1.0  # Marks a wake-up that came during a claim, so that releasing the job doesn't clear it.
WILL_WAKE = jobs.c.wake_at >= _WOKEN  # any time at all; IS NOT NULL would miss the index

_THIS = jobs.c.id == bindparam("job")
_HELD = jobs.c.fence == bindparam("held")
_EXTENDED = update(jobs).values(last_seq=jobs.c.last_seq + bindparam("added")).returning(jobs.c.last_seq)
IN_ORDER = (
    select(events.c.seq, events.c.kind, events.c.version, events.c.data)
    .where(events.c.job_id == bindparam("job"))
    .order_by(events.c.seq)
)
_AFTER = IN_ORDER.where(events.c.seq > bindparam("after"))
_JOB = Prepared(select(jobs).where(_THIS), for_update=True)
_POSITION = Prepared(select(jobs.c.last_seq, jobs.c.fence).where(_THIS), for_update=True)
_IS_HELD = Prepared(select(jobs.c.id).where(_THIS, _HELD), for_update=True)
_IS_AT = Prepared(select(jobs.c.id).where(_THIS, _HELD, jobs.c.last_seq == bindparam("seen")), for_update=True)
_OWNER = Prepared(select(jobs.c.owner).where(_THIS))
_CHANGE = Prepared(update(jobs).where(_THIS))
_EXTEND = Prepared(_EXTENDED.where(_THIS))
_EXTEND_IF_HELD = Prepared(_EXTENDED.where(_THIS, _HELD))
_EXTEND_FROM = Prepared(update(jobs).where(_THIS, jobs.c.last_seq == bindparam("seen")))
_INSERT_EVENT = Prepared(insert(events))
_CREATE = Prepared(insert(jobs))
_ADD_ONE = Prepared(update(jobs).where(_THIS).values(last_seq=jobs.c.last_seq + 1))
_INSERT_LAST = Prepared(insert(events).values(seq=select(jobs.c.last_seq).where(_THIS).scalar_subquery()))
_EVENTS = Prepared(_AFTER)
_MILESTONES = Prepared(_AFTER.where(events.c.milestone.is_(True)))
_HAS_NEWS = (jobs.c.last_seq > bindparam("seen")) | (jobs.c.wake_at == _WOKEN)
_RELEASE = Prepared(
    update(jobs)
    .where(_THIS, _HELD)
    .values(active=False, starts=0, wake_at=case((_HAS_NEWS, AT_ONCE), else_=bindparam("wake")))
    .returning(jobs.c.wake_at)
)
_REST = Prepared(update(jobs).where(_THIS, _HELD, _HAS_NEWS.is_not(True)).values(active=False, starts=0))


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


def begin(connection: Connection, job_id: str, kind: Kind, owner: str | None, first: Event) -> None:
    """Creates a job with its first event. The caller has made sure that there is none, under a lock."""
    _CREATE.send(
        connection,
        id=job_id,
        kind=kind,
        owner=owner,
        last_seq=1,
        **_marks(connection, job_id, [first], by_worker=False),
    )
    _insert(connection, job_id, [first], 1)


def tell(
    connection: Connection, job_id: str, kind: Kind, owner: str | None, event: Event, *, wakes: bool = True
) -> None:
    """Appends an event from outside, with no round trip. A job that doesn't exist yet is created.

    Without `wakes`, the job takes it in whenever it next works.
    """
    ensure_row(connection, jobs, id=job_id, kind=kind, owner=owner)
    _ADD_ONE.send(connection, job=job_id, **(_marks(connection, job_id, [event], by_worker=False) if wakes else {}))
    _INSERT_LAST.send(connection, job=job_id, **_row(job_id, event))


def find(connection: Connection, job_id: str) -> Any:
    """In a write it locks the job, so that nobody else appends to it, claims it or stops it meanwhile."""
    return _JOB.first(connection, job=job_id)


def lock(connection: Connection, job_id: str) -> None:
    """Locks the job as `find` does, for a caller that doesn't need its row."""
    find(connection, job_id)


def owner_of(connection: Connection, job_id: str) -> str | None:
    owner: str | None = _OWNER.recall_first(connection, job=job_id).owner
    return owner


def last_seq(connection: Connection, job_id: str, fence: int | None = None) -> int:
    """The number of the job's last event. Raises Fenced if `fence` is given and is not the job's newest."""
    position = _POSITION.first(connection, job=job_id)
    if fence is not None and position.fence != fence:
        raise Fenced(job_id)
    return int(position.last_seq)


def expect(connection: Connection, held: Claim, seen: int | None = None) -> None:
    """Guesses that the claim still holds and, with `seen`, that no event has come after that one. It locks the job."""
    if seen is None:
        _IS_HELD.require(connection, job=held.id, held=held.fence)
    else:
        _IS_AT.require(connection, job=held.id, held=held.fence, seen=seen)


def append_after(connection: Connection, held: Claim, seen: int, new: Sequence[Event]) -> None:
    """Appends a worker's events with no round trip. The caller has guessed with `expect` that they follow `seen`."""
    if new:
        changes = _marks(connection, held.id, new, by_worker=True)
        _EXTEND_FROM.require(connection, job=held.id, seen=seen, last_seq=seen + len(new), **changes)
        _insert(connection, held.id, new, seen + len(new))


def append(connection: Connection, job_id: str, new: Sequence[Event], *, fence: int | None = None) -> int:
    """Appends events and returns the last one's number.

    Without a fence they come from outside the job's worker, and wake the job.
    """
    if not new:
        return last_seq(connection, job_id, fence)
    changes = {"job": job_id, "added": len(new), **_marks(connection, job_id, new, by_worker=fence is not None)}
    last: int | None = (
        _EXTEND.scalar(connection, **changes)
        if fence is None
        else _EXTEND_IF_HELD.scalar(connection, **changes, held=fence)
    )
    if last is None:
        raise Fenced(job_id)
    _insert(connection, job_id, new, last)
    return last


def _marks(connection: Connection, job_id: str, new: Sequence[Event], *, by_worker: bool) -> dict[str, Any]:
    """Signals those whom these events concern, and returns what else they change in the job's row."""
    changes: dict[str, Any] = {}
    if any(event.SHOWN for event in new):
        changes["unpresented"] = True
        signal(connection, Topic.PRESENT, job_id)
    if any(event.SHOWN and not isinstance(event, ONLY_PROGRESS) for event in new):
        signal(connection, Topic.TELL, job_id)
    if not by_worker:
        changes["wake_at"] = AT_ONCE
        signal(connection, Topic.DUE, job_id)
    elif any(map(is_progress, new)):
        changes["starts"] = 1
    return changes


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
    rows = [{"seq": seq, **_row(job_id, event)} for seq, event in enumerate(new, last - len(new) + 1)]
    _INSERT_EVENT.run_many(connection, rows)


def _row(job_id: str, event: Event) -> dict[str, Any]:
    form = {"kind": type(event).__name__, "version": event.VERSION, "milestone": not isinstance(event, Step)}
    return {"job_id": job_id, **form, "data": _as_json(event)}


def _as_json(event: Event) -> str:
    try:
        return event.model_dump_json()
    except ValueError:  # text from outside, such as a quoted message, can hold half of a surrogate pair
        return mended(event).model_dump_json()


def change(connection: Connection, job_id: str, **values: Any) -> None:
    _CHANGE.send(connection, job=job_id, **values)


def read(connection: Connection, job_id: str, after: int = 0, *, milestones: bool = False) -> list[tuple[int, Event]]:
    rows = (_MILESTONES if milestones else _EVENTS).all(connection, job=job_id, after=after)
    return [(row.seq, decode(row.kind, row.version, row.data)) for row in rows]


def read_milestones_ahead(connection: Connection, job_id: str, *also: Query) -> None:
    """Saves the round trip of a later `read` of all the job's milestones. See `read_ahead`."""
    read_ahead(connection, (_MILESTONES, {"job": job_id, "after": 0}), *also)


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
    if may_guess(connection):
        _REST.require(connection, job=held.id, held=held.fence, seen=seen, wake_at=wake_at)
        return wake_at
    due: float | None = _RELEASE.scalar(connection, job=held.id, held=held.fence, seen=seen, wake=wake_at)
    return due
