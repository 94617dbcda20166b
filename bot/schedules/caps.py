"""A schedule's monthly cap, as the ledger sees it."""

from collections import Counter
from itertools import islice, takewhile

from sqlalchemy import Connection

from bot.schedules import rows
from bot.schedules.rows import Schedule
from engine import questions
from engine.budget import ledger
from engine.budget.ledger import Balance
from engine.budget.limits import Allowance, Limit, Periods
from engine.services import DAY, Services

MOST_RUNS_BY_DEFAULT = 31  # few runs use all of their cap, so a busier schedule gets no more unless someone asks


def usual(schedule: Schedule, run_cap: int, periods: Periods, now: float) -> int:
    """Room for each slot of its busiest month to use the blueprint's whole cap."""
    horizon = next(schedule.slots(now)) + 400 * DAY
    slots = takewhile(lambda slot: slot < horizon, islice(schedule.slots(now), 14 * MOST_RUNS_BY_DEFAULT))
    by_month = Counter(periods.today(slot).replace(day=1) for slot in slots)
    return run_cap * min(max(by_month.values()), MOST_RUNS_BY_DEFAULT)


def allowance(schedule: Schedule) -> Allowance:
    return Allowance(id=schedule.id, monthly_cap=schedule.granted_cap)


def this_month(connection: Connection, services: Services, schedule: Schedule) -> tuple[Limit, Balance]:
    limit = _limit(connection, services, schedule, services.clock())
    return limit, ledger.balances(connection, [limit])[0]


def change(connection: Connection, services: Services, schedule: Schedule, monthly_cap: int) -> Schedule:
    """It binds a run that is under way too, and frees one that waits at the old cap."""
    schedule = rows.save(connection, schedule.changed(monthly_cap=monthly_cap))
    _even_out(connection, services, schedule)
    questions.recheck_limits(connection)
    return schedule


def granted_anew(connection: Connection, services: Services, schedule: Schedule) -> Schedule:
    """For when it has no unfinished run. The caller saves the result."""
    if schedule.granted_cap != schedule.monthly_cap:
        schedule = schedule.changed(granted_cap=schedule.monthly_cap)
        _even_out(connection, services, schedule)
    return schedule


def _even_out(connection: Connection, services: Services, schedule: Schedule) -> None:
    """A run keeps the allowance that it began with, so this month's account and the next make up the difference."""
    current = _limit(connection, services, schedule, services.clock())
    assert current.ends_at
    limits = [current, _limit(connection, services, schedule, current.ends_at)]
    for limit, balance in zip(limits, ledger.balances(connection, limits), strict=True):
        ledger.open_account(connection, limit.account, schedule.granted_cap)
        ledger.raise_ceiling(connection, limit.account, schedule.monthly_cap - balance.ceiling)


def _limit(connection: Connection, services: Services, schedule: Schedule, at: float) -> Limit:
    limits = services.periods.limits(connection, schedule.person, at, allowance(schedule))
    return next(limit for limit in limits if limit.scope == "schedule_monthly")
