"""Which of a dead process's jobs to take over now.

Started all at once, none would finish for a while. A process that died again meanwhile would have to count all their
calls in full, and a few such deaths would use up every cap with nothing done. So only a few start at first.
"""

from typing import Any

from sqlalchemy import func, select

from engine.budget.usage import ASSUMED
from engine.store.tables import calls, jobs

FIRST_BATCH = 8
GROWTH = 4
EVERY_SECONDS = 2

CUT_OFF = select(func.count()).where(calls.c.job_id == jobs.c.id, ASSUMED).scalar_subquery().label("cut_off")


class Adoption:
    def __init__(self) -> None:
        self.next_at = 0.0  # while that is ahead, jobs are being held back
        self._size = FIRST_BATCH

    def batch(self, orphans: list[Any], now: float) -> list[Any]:
        """`orphans` are rows of jobs, with `CUT_OFF`.

        Conversations go first, since someone is waiting. Then it is those that have lost the fewest calls, so that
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
