"""Wakes when a schedule needs attention. The database holds every due time, so a wake-up is only ever a hint."""

import asyncio
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

import structlog
from sqlalchemy import Connection

from bot.actions.schedules import firing, watching
from bot.context import GatewayContext
from bot.records import people, schedules
from bot.records.schedules import Schedule
from channels.errors import Misconfigured, RateLimited, Unavailable
from engine.blueprints import library
from engine.run import listing
from engine.store.base import Topic, wait_for
from engine.store.locks import of_chat, of_person, with_locks

if TYPE_CHECKING:
    from apscheduler.schedulers.asyncio import AsyncIOScheduler

log = structlog.get_logger()

SWEEP_SECONDS = 30  # timers stand still while a laptop sleeps


class Scheduler:
    def __init__(self, gateway: GatewayContext, sweep_seconds: float = SWEEP_SECONDS) -> None:
        self._gateway, self._store, self._sweep_seconds = gateway, gateway.services.store, sweep_seconds
        self._changed = asyncio.Event()
        self._watched_runs: set[str | None] = set()
        self._firing: dict[str, asyncio.Task[None]] = {}  # by the schedule's id

    async def run(self) -> None:
        """Fires schedules as they fall due, until cancelled."""
        signals, alarm = self._store.signals, None
        async with AsyncExitStack() as stack:
            for topic in (Topic.SCHEDULE, Topic.ELSEWHERE):
                stack.enter_context(signals.listening(topic, lambda _: self._changed.set()))
            stack.enter_context(signals.listening(Topic.PRESENT, self._note_milestone))
            stack.push_async_callback(self._cancel)
            while True:
                if (next_at := await self.catch_up(wait=False)) is not None:
                    alarm = alarm or _started_alarm(stack)
                    ring_at = datetime.now(UTC) + timedelta(seconds=next_at - self._gateway.services.clock())
                    alarm.add_job(self._ring, "date", run_date=ring_at, id="next slot", replace_existing=True)
                await wait_for(self._changed, self._sweep_seconds)

    async def catch_up(self, *, wait: bool = True) -> float | None:
        """Fires every schedule that is due, and returns the time of the next slot.

        Without `wait`, the firing goes on in the background, so that one watch's slow page holds up no reminder.
        """
        now = self._gateway.services.clock()
        active, to_fire = await self._store.read(partial(_survey, now))
        self._watched_runs = {schedule.last_run_id for schedule in active} | set(map(firing.run_id_of, to_fire))
        for schedule in to_fire:
            if schedule.id not in self._firing:
                self._firing[schedule.id] = asyncio.create_task(self._fire(schedule, now))
        if wait:
            await asyncio.gather(*self._firing.values())
        return min(
            (schedule.next_at for schedule in active if schedule.next_at and schedule.next_at > now), default=None
        )

    async def _fire(self, schedule: Schedule, now: float) -> None:
        gateway, vouched_for, look = self._gateway, None, None

        def standing(connection: Connection) -> tuple[Schedule | None, str | None]:
            """The schedule may have fired since the survey, or changed and still be due."""
            current = schedules.find(connection, schedule.id)
            return current, people.role(connection, gateway.config, schedule.person, schedule.address.chat)

        def fire(connection: Connection) -> bool:
            firing.fire(gateway.within(connection), schedule.id, vouched_for, look)
            return schedules.find(connection, schedule.id) != schedule

        try:
            current, listed = await self._store.read(standing)
            if current and current.is_due(now):
                vouched_for = None if listed else await self._vouched_for(current)
                if current.link and (listed in ("admin", "member") or vouched_for):
                    look = await watching.look(gateway.services, current, firing.run_id_of(current))
            if await self._store.write(
                with_locks(fire, of_chat(schedule.address.chat_key), of_person(schedule.person))
            ):
                self._changed.set()  # a survey that ran meanwhile has passed this schedule over
        except Exception:
            log.exception("can't fire a schedule; it will be tried again", schedule=schedule.id)
        finally:
            del self._firing[schedule.id]

    async def _vouched_for(self, schedule: Schedule) -> bool | None:
        """Asks the owner's channel whether it admits them. If it can't say now, the slot stays due."""
        try:
            channel = self._gateway.channels.get(schedule.address.channel)
            return channel is not None and await channel.vouches_for(people.private_chat(schedule.person).chat)
        except Misconfigured:
            return False
        except (Unavailable, RateLimited) as error:
            log.warning("can't check a schedule's owner yet", schedule=schedule.id, reason=str(error))
            return None

    async def _cancel(self) -> None:
        tasks = list(self._firing.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._firing.clear()  # a task that had not begun leaves its entry behind

    async def _ring(self) -> None:
        self._changed.set()

    def _note_milestone(self, job_id: str) -> None:
        if job_id in self._watched_runs:
            self._changed.set()


def _started_alarm(stack: AsyncExitStack) -> "AsyncIOScheduler":
    """Starts APScheduler. It is imported here, so that a gateway with no schedules never loads it."""
    from apscheduler.schedulers.asyncio import AsyncIOScheduler

    # By default APScheduler drops a job that is a second late.
    alarm = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    alarm.start()
    stack.callback(alarm.shutdown, wait=False)
    return alarm


def _survey(now: float, connection: Connection) -> tuple[list[Schedule], list[Schedule]]:
    """Returns the active schedules, and those of them that are due, have a run to count or must be paused."""
    if not (active := [found for found in schedules.search(connection) if found.state == "active" or found.asked_at]):
        return [], []
    archived = {blueprint.id for blueprint in library.listed(connection, archived=True)}
    removed = {found.person for found in people.everyone(connection) if found.role == "removed"}
    uncounted = [schedule.last_run_id for schedule in active if schedule.last_run_id and not schedule.last_run_counted]
    ended = {run.id for run in listing.among(connection, uncounted) if run.ended_at}
    return active, [
        schedule
        for schedule in active
        if schedule.is_due(now)
        or schedule.last_run_id in ended
        or schedule.blueprint_id in archived
        or schedule.person in removed
    ]
