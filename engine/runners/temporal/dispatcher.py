"""Tells Temporal which jobs are due. The database is the record, so a wake-up that gets lost is sent again."""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, func, select
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy

from engine.runners.temporal import tickets
from engine.runners.temporal.workflow import JobWorkflow, Turn
from engine.services import Services
from engine.store.base import Topic, read_by_key, wait_for
from engine.store.tables import jobs

SWEEP_SECONDS = 5
FULL_SWEEP_SECONDS = 30  # for claimed jobs too, in case Temporal has lost their workflows
CONCURRENT_REQUESTS = 32
REQUEST_TIMEOUT = timedelta(seconds=5)


class Dispatcher:
    def __init__(self, services: Services, client: Client, queue: str, may_take: Callable[[str | None], bool]) -> None:
        self._services, self._client, self._queue, self._may_take = services, client, queue, may_take
        self._woken: set[str] = set()
        self._changed = asyncio.Event()
        self._sweep_at = self._full_sweep_at = 0.0
        self._room = asyncio.Semaphore(CONCURRENT_REQUESTS)

    async def run(self) -> None:
        """Hands due jobs to Temporal until it is cancelled, or until Temporal fails."""
        signals, clock = self._services.store.signals, self._services.clock
        self._sweep_at = self._full_sweep_at = 0.0
        with signals.listening(Topic.DUE, self._note), signals.listening(Topic.ELSEWHERE, self._note):
            while True:
                woken, self._woken = self._woken, set()
                async with asyncio.TaskGroup() as group:
                    for job in await self._due(woken):
                        if self._may_take(job.owner):
                            group.create_task(self._hand_over(job, woken=job.id in woken))
                await wait_for(self._changed, max(self._sweep_at - clock(), 0))

    def _note(self, job_id: str) -> None:
        if job_id:
            self._woken.add(job_id)
        else:
            self._sweep_at = 0
        self._changed.set()

    async def _due(self, woken: set[str]) -> Any:
        store, now = self._services.store, self._services.clock()
        due = select(jobs.c.id, jobs.c.owner, jobs.c.ticket).where(jobs.c.wake_at <= now)
        # The worker of a claimed job hears of its news from the database.
        unclaimed = due.where(~jobs.c.active)
        if now < self._sweep_at:
            by_id = unclaimed.where(jobs.c.id.in_(woken))
            return await read_by_key(store, lambda connection: connection.execute(by_id).all()) if woken else []
        if full := time.monotonic() >= self._full_sweep_at:
            self._full_sweep_at = time.monotonic() + FULL_SWEEP_SECONDS

        def look(connection: Connection) -> tuple[Any, float | None]:
            later = select(func.min(jobs.c.wake_at)).where(jobs.c.wake_at > now)
            return connection.execute(due if full else unclaimed).all(), connection.scalar(later)

        self._sweep_at = now + SWEEP_SECONDS
        found, next_due = await store.read(look)
        self._sweep_at = min(self._sweep_at, next_due or self._sweep_at)
        return found

    async def _hand_over(self, job: Any, *, woken: bool) -> None:
        async with self._room:
            await self._client.start_workflow(
                JobWorkflow.run,
                Turn(job.id, tickets.generation_after(job.ticket)),
                id=f"{self._queue}/{job.id}",
                task_queue=self._queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                start_signal="wake" if woken else None,  # signals from sweeps would pile up while a job is queued
                task_timeout=REQUEST_TIMEOUT,
                rpc_timeout=REQUEST_TIMEOUT,
            )
