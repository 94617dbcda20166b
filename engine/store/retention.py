"""The queries that retention and erasure make on jobs and their journals."""

import json
from collections.abc import Collection
from itertools import takewhile
from typing import Any

from sqlalchemy import Connection, delete, func, or_, select, update

from engine.events import Pruned
from engine.store.tables import (
    calls,
    candidates,
    events,
    jobs,
    model_availability,
    model_outcomes,
    past,
    questions,
    runs,
)

REASON_REMOVED = "(reason removed)"  # not null, because the ledger tells a failed call by its having a reason

_LIVE = runs.alias()
# The runs that have ended and the conversations that are idle, where nothing is left to do or to show.
_AT_REST = (
    select(jobs, runs.c.ended_at, events.c.kind.label("last_kind"), events.c.data.label("last_event"))
    .join(events, (events.c.job_id == jobs.c.id) & (events.c.seq == jobs.c.last_seq))
    .outerjoin(runs, runs.c.id == jobs.c.id)
    .where(
        # `IS TRUE` keeps SQLite off these columns' indexes. Nearly all jobs match, so each page would read them all.
        (jobs.c.wake_at.is_(None) & jobs.c.unpresented.is_(None)).is_(True),
        jobs.c.active.is_(False),
        or_(jobs.c.kind == "conversation", runs.c.ended_at.is_not(None)),
        # An unfinished run needs its conversation to report to, and the files of the run before it there.
        ~select(_LIVE.c.id)
        .where(_LIVE.c.ended_at.is_(None), _LIVE.c.conversation_id == func.coalesce(runs.c.conversation_id, jobs.c.id))
        .exists(),
    )
)


def at_rest(connection: Connection, ids: Collection[str]) -> list[Any]:
    """Those of these jobs that are at rest. Each row also has `ended_at`, `last_kind` and `last_event`."""
    return list(connection.execute(_AT_REST.where(jobs.c.id.in_(ids))))


def unpruned(connection: Connection, *, ended_before: float, after: str, limit: int) -> list[Any]:
    """A page of the jobs at rest that still have a journal: old runs, and all conversations. `after` is a job's id."""
    old = or_(runs.c.ended_at < ended_before, jobs.c.kind == "conversation")
    query = _AT_REST.where(events.c.kind != Pruned.__name__, old, jobs.c.id > after)
    return list(connection.execute(query.order_by(jobs.c.id).limit(limit)))


def idle_since(job: Any) -> float:
    return float(job.ended_at or json.loads(job.last_event)["at"])


def existing(connection: Connection, ids: Collection[str]) -> set[str]:
    return set(connection.scalars(select(jobs.c.id).where(jobs.c.id.in_(ids))))


def unfinished_revisions(connection: Connection) -> list[str]:
    """The ids of the unfinished runs that revise another run."""
    query = (
        select(runs.c.id)
        .join(events, (events.c.job_id == runs.c.id) & (events.c.seq == 1))
        .where(runs.c.ended_at.is_(None), events.c.data.contains('"revises":{'))
    )
    return list(connection.scalars(query))


def trim_journal(connection: Connection, job_id: str, *, through: int, before: float, limit: int) -> bool:
    """Deletes up to `limit` of a job's first events that are older than `before`, and says whether there were any."""
    first = select(events).where(events.c.job_id == job_id, events.c.seq <= through).order_by(events.c.seq)
    rows = connection.execute(first.limit(limit)).all()
    if old := list(takewhile(lambda row: json.loads(row.data)["at"] < before, rows)):
        connection.execute(delete(events).where(events.c.job_id == job_id, events.c.seq <= old[-1].seq))
    return bool(old)


def trim_past(connection: Connection, *, before: float, limit: int) -> bool:
    """Deletes up to `limit` old exchanges of the searchable past, and says whether there were any."""
    old = select(past.c.id).where(past.c.at < before).limit(limit)
    return connection.execute(delete(past).where(past.c.id.in_(old))).rowcount > 0


def forget_quotations(connection: Connection, job_id: str) -> None:
    """Deletes what other tables hold of a job's text, or would need its journal for."""
    connection.execute(delete(questions).where(questions.c.job_id == job_id))
    connection.execute(delete(candidates).where(candidates.c.run_id == job_id))
    forget_failure_reasons(connection, [job_id])


def forget_failure_reasons(connection: Connection, job_ids: Collection[str], *, before: float | None = None) -> None:
    """Removes providers' reasons for failing these jobs' calls, since a reason may quote the prompt."""
    change = update(calls).where(calls.c.job_id.in_(job_ids), calls.c.failure != REASON_REMOVED)
    if before is not None:
        change = change.where(calls.c.started_at < before)
    connection.execute(change.values(failure=REASON_REMOVED))


def trim_model_outcomes(connection: Connection, *, before: float) -> None:
    """Deletes old records of how calls ended. New calls do that too, but an idle installation makes none."""
    connection.execute(delete(model_outcomes).where(model_outcomes.c.last_at < before))
    connection.execute(delete(model_availability).where(model_availability.c.changed_at < before))
