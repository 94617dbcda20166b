"""What a job has to show in its chat, and how far it has been shown. Reading it never holds up the job's worker."""

from typing import Any

from sqlalchemy import Connection, bindparam, case, select, update

from engine.events import Event, decode
from engine.store.jobs import IN_ORDER
from engine.store.prepared import Prepared, Query, read_ahead
from engine.store.tables import events, jobs

_THIS = jobs.c.id == bindparam("job")
_UNLOCKED = Prepared(select(jobs).where(_THIS))
_PRESENTED_UP_TO = select(case((jobs.c.kind == "run", 0), else_=jobs.c.presented_seq)).where(_THIS).scalar_subquery()
_TO_PRESENT = Prepared(IN_ORDER.where(events.c.seq > _PRESENTED_UP_TO, events.c.milestone.is_(True)))
_PRESENTED = Prepared(
    update(jobs)
    .where(_THIS, jobs.c.presented_seq == bindparam("shown"))
    .values(
        presented_seq=bindparam("seen"), unpresented=case((jobs.c.last_seq > bindparam("seen"), jobs.c.unpresented))
    )
)


def to_present(connection: Connection, job_id: str, *also: Query) -> tuple[Any, list[tuple[int, Event]]]:
    """The job, without locking it, and a run's milestones or a conversation's new ones, all as of one moment.

    The queries in `also` are read ahead at that same moment.
    """
    this = {"job": job_id}
    read_ahead(connection, (_UNLOCKED, this), (_TO_PRESENT, this), *also)
    job, rows = _UNLOCKED.first(connection, **this), _TO_PRESENT.all(connection, **this)
    return job, [(row.seq, decode(row.kind, row.version, row.data)) for row in rows]


def mark_presented(connection: Connection, job: Any) -> None:
    """Notes that the job has been shown as `to_present` gave it, on the condition that nobody else has shown more."""
    _PRESENTED.require(connection, job=job.id, shown=job.presented_seq, seen=job.last_seq)
