"""A schedule's monthly cap, as the ledger sees it."""

from collections import Counter
from datetime import tzinfo
from itertools import islice, takewhile

from sqlalchemy import Connection

from bot.records import schedules
from bot.records.schedules import Schedule
from engine import questions
from engine.budget import ledger
from engine.budget.ledger import Balance
from engine.budget.limits import LimitSettings, Periods
from engine.run import listing
from engine.run.listing import Run
from engine.schema.limit import Allowance, Limit, Subject
from engine.services import DAY, Services
from engine.store import jobs

MOST_RUNS_BY_DEFAULT = 31  # few runs use all of their cap, so a busier schedule gets no more unless someone asks


def usual(schedule: Schedule, run_cap: int, periods: Periods, now: float) -> int:
    """Works out the default cap: the blueprint's whole cap for each slot of the schedule's busiest month."""
    horizon = next(schedule.slots(now)) + 400 * DAY
    slots = takewhile(lambda slot: slot < horizon, islice(schedule.slots(now), 14 * MOST_RUNS_BY_DEFAULT))
    by_month = Counter(periods.today(slot).replace(day=1) for slot in slots)
    return run_cap * min(max(by_month.values()), MOST_RUNS_BY_DEFAULT)


def allowance(schedule: Schedule) -> Allowance:
    return Allowance(id=schedule.id, monthly_cap=schedule.monthly_cap)


def monthly_limit(connection: Connection, schedule: Schedule, zone: tzinfo, now: float) -> Limit:
    """Returns the cap as a limit for the current month in `zone`. None of the config's own limits bear on it."""
    limits = Periods(LimitSettings(), zone).limits(connection, schedule.person, now, allowance(schedule))
    return next(limit for limit in limits if limit.scope == "schedule_monthly")


def this_month(connection: Connection, services: Services, schedule: Schedule) -> tuple[Limit, Balance]:
    limit = monthly_limit(connection, schedule, services.periods.zone, services.clock())
    return limit, ledger.balances(connection, [limit])[0]


def leaves_too_little(month: Balance, last_run: Run | None) -> bool:
    """Whether less is left than the last run cost. Another run would most likely be paid for and then get stuck."""
    cost = 0 if last_run is None else last_run.spent if last_run.ended_at else last_run.settled
    return month.settled > 0 and month.ceiling - month.settled < max(cost, 1)


def set_cap(connection: Connection, schedule: Schedule, monthly_cap: int) -> Schedule:
    """Sets the cap at once: a raise of the old cap ends, and a run that waits at the old cap looks again."""
    schedule = schedules.save(connection, schedule.changed(monthly_cap=monthly_cap))
    if (last := schedule.last_run_id) and jobs.find(connection, last) and not listing.get(connection, last).ended_at:
        jobs.wake(connection, last)  # it may be about to ask about the old cap, and have no question to be found by yet
    questions.limit_was_set(connection, Subject("schedule", schedule.id), "month")
    return schedule
