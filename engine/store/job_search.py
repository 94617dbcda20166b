"""Finds jobs by their state, without reading their journals."""

from sqlalchemy import Connection, select

from engine.store.jobs import WILL_WAKE
from engine.store.tables import jobs


def unpresented(connection: Connection, owner: str | None = None) -> list[str]:
    """Returns the ids of the jobs with events that no chat has been shown yet. With `owner`, only that process's."""
    behind = select(jobs.c.id).where(jobs.c.unpresented.is_(True))
    return list(connection.scalars(behind if owner is None else behind.where(jobs.c.owner == owner)))


def wake_times(connection: Connection, owner: str) -> dict[str, float]:
    """Returns when each of a process's unfinished jobs is next due, by the job's id."""
    unfinished = select(jobs.c.id, jobs.c.wake_at).where(jobs.c.owner == owner, WILL_WAKE)
    return {row.id: row.wake_at for row in connection.execute(unfinished)}
