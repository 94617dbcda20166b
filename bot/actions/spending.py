"""Reports of what was spent. An admin sees everyone's spending, in private. Anyone else sees their own.

A budget's managers also see everything that counted in that budget, in private.
"""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, tzinfo
from functools import cached_property

from sqlalchemy import Connection

from bot.errors import Forbidden
from bot.records import people
from engine.budget import ledger, usage
from engine.budget.forecast import Forecast
from engine.budget.limits import Periods
from engine.budget.named import Budget
from engine.budget.usage import Spending
from engine.requester import Requester
from engine.run import listing
from engine.run.listing import Run
from engine.run.spending import Breakdown, held
from engine.run.totals import Totals
from engine.schema.limit import Limit, Spender, Subject, Today
from engine.store.base import Store
from purser_common.language import phrase

# The ledger also charges these, which are not people.
OTHER_PAYERS = {"terminal:doctor": phrase("set-up and doctor"), "purser:learning": phrase("Learning")}
_PLACES = {
    "console": phrase("The console"),
    "api": phrase("The API"),
    "terminal": phrase("The terminal"),
    "evaluation": phrase("Evaluations"),
}


@dataclass(frozen=True)
class Report:
    since: date
    until: date
    of_everyone: bool
    spent: Totals
    held: int  # the part of the assumed cost that is open calls
    names: dict[str, str]  # of the people and other payers that have one, by id
    budget: str | None = None  # the one that it is about

    @cached_property
    def labels(self) -> dict[str, str]:
        """The names, for showing without their ids."""
        return _told_apart(self.names)

    def chat_name(self, chat: str | None) -> str:
        return chat_name(chat, self.labels)


@dataclass(frozen=True)
class Outlook:
    """Where this month will end, for the same spending that a report is about."""

    forecast: Forecast
    spent: int  # so far
    month_end: int

    def of_row(self, report: Report, grouping: str, row: Spending) -> int | None:
        """The same for one row of a report, if the report is about this month and the row will grow."""
        if grouping in ("day", "run") or not self.forecast.is_about(report.since, report.until):
            return None
        return self.forecast.month_end(row.cost, row.key if grouping == "budget" else report.budget)


@dataclass(frozen=True)
class RunCosts:
    rows: list[Spending]  # costliest first; the row whose key is None is what was spent outside runs
    runs: dict[str, Run]  # the runs of the first rows, by id


@dataclass(frozen=True)
class LimitUse:
    """How much of a daily or monthly limit is used. Open calls count at their reservation, as they do in a report."""

    limit: Limit
    spent: int
    assumed: int  # a part of `spent`
    ceiling: int  # with what admins have added

    @property
    def is_near(self) -> bool:
        return self.spent * 100 >= self.ceiling * ledger.WARN_PERCENT

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.ceiling


def report(connection: Connection, by: Requester, since: date, until: date, budget: Budget | None = None) -> Report:
    """What was spent from `since` to `until`, both included."""
    viewer, name = _viewer(by, budget), budget.name if budget else None
    return _report_of(connection, viewer, since, until, Totals.read(connection, viewer, since, until, name), name)


async def report_in_steps(
    store: Store, by: Requester, since: date, until: date, budget: Budget | None = None
) -> Report:
    """The same report in several short reads, for a gateway that is asked about a period of any length."""
    viewer, name = _viewer(by, budget), budget.name if budget else None
    spent = await Totals.load(store, viewer, since, until, name)
    return await store.read(lambda connection: _report_of(connection, viewer, since, until, spent, name))


async def as_csv(
    store: Store, by: Requester, since: date, until: date, forecast: Forecast, budget: Budget | None = None
) -> str:
    """The period with a line for each combination of the groupings, which takes reading each of its calls."""
    viewer, name = _viewer(by, budget), budget.name if budget else None
    lines = await Breakdown.load(store, viewer, since, until, budget=name)
    names = await store.read(lambda connection: _names_for(connection, viewer))
    return await asyncio.to_thread(lines.as_csv, names, forecast, name)


def outlook(connection: Connection, by: Requester, zone: tzinfo, now: float, budget: Budget | None = None) -> Outlook:
    """Where the month will end at its rate so far."""
    forecast, viewer = Forecast.read(connection, now, zone), _viewer(by, budget)
    whose = budget.subject if budget else Subject("total") if viewer.admin else Subject("user", by.person)
    [month] = ledger.balances(connection, [Today(forecast.today, zone).limit(whose, "month", None)])
    spent = month.settled + month.held
    return Outlook(forecast, spent, forecast.month_end(spent, budget.name if budget else None))


def by_run(connection: Connection, by: Requester, since: date, until: date, named: int) -> RunCosts:
    """What each run cost in the period. The runs of the first `named` rows are looked up."""
    whose = {} if _viewer(by).admin else {"person": by.person}
    rows = usage.spending_between(connection, "run", str(since), str(until), **whose)
    runs = listing.among(connection, [row.key for row in rows[:named] if row.key])
    return RunCosts(rows, {run.id: run for run in runs})


def limits(connection: Connection, by: Requester, periods: Periods, now: float) -> list[LimitUse]:
    """The daily and monthly limits that apply to `by` at this time, but for budgets, which only managers see."""
    found = periods.limits(connection, by.person, now)
    return uses_of(connection, [limit for limit in found if limit.ceiling is not None and not limit.budget])


def budgets_here(connection: Connection, by: Requester, periods: Periods, now: float) -> list[str]:
    """The names of the budgets that cover `by` in the chat that they ask from, whatever the blueprint."""
    found = periods.limits_of(connection, Spender(by.person, place=by.place), now)
    return sorted({limit.budget for limit in found if limit.budget})


def uses_of(connection: Connection, limits: Sequence[Limit]) -> list[LimitUse]:
    figures = zip(limits, ledger.balances(connection, limits), ledger.assumed_in(connection, limits), strict=True)
    return [
        LimitUse(limit, balance.settled + balance.held, assumed + balance.held, balance.ceiling)
        for limit, balance, assumed in figures
    ]


def names_of(connection: Connection, ids: Collection[str]) -> dict[str, str]:
    """The names of those of these people who have one."""
    labels = _told_apart({found.person: found.name for found in people.everyone(connection) if found.name})
    return {person: label for person, label in labels.items() if person in ids}


def _told_apart(names: Mapping[str, str]) -> dict[str, str]:
    """Adds the id to each name that several have, as one person on two channels does."""
    alike = Counter(names.values())
    return {person: name if alike[name] == 1 else f"{name} ({person})" for person, name in names.items()}


def chat_name(chat: str | None, names: Mapping[str, str]) -> str:
    """A chat for people to read. `names` has people's names, since a private chat has its person's id."""
    if chat is None:
        return phrase("No chat recorded")
    return phrase("{name} (private)", name=names[chat]) if chat in names else _PLACES.get(chat, chat)


def _viewer(by: Requester, budget: Budget | None = None) -> Requester:
    """Where others read along, an admin sees no more than a member does. Within a budget, its manager sees all."""
    if budget:
        if not (by.private and budget.is_managed_by(by)):
            raise Forbidden(phrase("Only a budget's managers see its spending, and only in private."))
        return by.model_copy(update={"admin": True})
    return by if by.private else by.model_copy(update={"admin": False})


def _names_for(connection: Connection, viewer: Requester) -> dict[str, str]:
    if not viewer.admin:
        return {viewer.person: viewer.label}
    return {found.person: found.name for found in people.everyone(connection) if found.name} | OTHER_PAYERS


def _report_of(
    connection: Connection, viewer: Requester, since: date, until: date, spent: Totals, budget: str | None
) -> Report:
    names = _names_for(connection, viewer)
    return Report(since, until, viewer.admin, spent, held(connection, viewer, since, until, budget), names, budget)
