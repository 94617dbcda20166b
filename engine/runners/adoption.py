"""Which of a dead process's jobs to take over now.

Started all at once, none would finish for a while. A process that died again meanwhile would have to count all their
calls in full, and a few such deaths would use up every cap with nothing done. So only a few start at first.
"""

from typing import Any

from sqlalchemy import Connection, func, select

from engine.budget.usage import ASSUMED
from engine.presence import Presence
from engine.store import jobs
from engine.store.base import Store, read_by_key
from engine.store.locks import with_locks
from engine.store.tables import calls
from engine.store.tables import jobs as job_table

FIRST_BATCH = 8
GROWTH = 4
EVERY_SECONDS = 2

CUT_OFF = select(func.count()).where(calls.c.job_id == job_table.c.id, ASSUMED).scalar_subquery().label("cut_off")


class Adoption:
    def __init__(self) -> None:
        self.next_at = 0.0  # while that is ahead, jobs are being held back
        self._size = FIRST_BATCH

    def batch(self, orphans: list[Any], now: float) -> list[Any]:
        """Chooses the next jobs to take over. `orphans` are rows of jobs, with `CUT_OFF`.

        Conversations go first, since someone is waiting. Next come the jobs that have lost the fewest calls, so that
        repeated deaths don't all fall on the same caps, and a job that causes them goes last.
        """
        if now < self.next_at:
            return []
        chosen = sorted(orphans, key=lambda job: (job.kind != "conversation", job.cut_off))[: self._size]
        if len(chosen) < len(orphans):
            self._size, self.next_at = self._size * GROWTH, now + EVERY_SECONDS
        else:
            self._size = FIRST_BATCH
        return chosen


async def adopt_if_orphaned(store: Store, presence: Presence, job_id: str, new_owner: str) -> bool:
    """Gives one unfinished job to `new_owner` if its owner has died. Returns whether this process must advance it."""

    def is_orphaned(job: Any) -> bool:
        return job.wake_at is not None and not (job.owner and presence.is_alive(job.owner))

    def adopt(connection: Connection) -> Any:
        if is_orphaned(jobs.find(connection, job_id)):
            jobs.change(connection, job_id, owner=new_owner)
            jobs.wake(connection, job_id)
        return jobs.find(connection, job_id)

    job = await read_by_key(store, lambda connection: jobs.find(connection, job_id))
    if is_orphaned(job):
        job = await store.write(with_locks(adopt))
    return bool(job.owner == presence.id)
