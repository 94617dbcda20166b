"""The Spending page, its export, and the page for writing off assumed costs."""

from datetime import date, timedelta

from aiohttp import web

from bot.actions import budgets, spending, write_offs
from bot.web.console import drawing
from bot.web.console.visit import Route, Visit
from engine.budget import assumed
from engine.budget.assumed import Selection
from engine.budget.named import Budget
from engine.budget.usage import days_of
from engine.run.spending import Grouping
from engine.values import Refusal

PERIODS = {"7": "7 days", "30": "30 days", "90": "90 days", "month": "This month", "last-month": "Last month"}
LONGEST_DAYS = 366
_LISTED: tuple[Grouping, ...] = ("chat", "budget", "blueprint", "model", "stage")


async def show(visit: Visit) -> web.Response:
    services, (period, problem) = visit.services, _period_or_usual(visit, "30")
    budget = await _budget(visit)
    report = await spending.report_in_steps(services.store, visit.viewer, *period, budget)
    lists = {"person": report.spent.by("person")} if report.of_everyone else {}
    lists |= {grouping: report.spent.by(grouping) for grouping in _LISTED}
    if budget or not any(row.key for row in lists["budget"]):
        del lists["budget"]
    managed = await visit.ask(budgets.managed)
    if budget:
        standings = await visit.ask(budgets.standings, budget.name) if budget.name in managed else []
        limits = [use for standing in standings for use in standing.capped.values()]
    else:
        limits = await visit.read(lambda c: spending.limits(c, visit.viewer, services.periods, services.clock()))
    days = report.spent.each_day(report.since, report.until)
    return await visit.page(
        "spending.html",
        status=400 if problem else 200,
        problem=problem,
        report=report,
        days=days,
        lists=lists,
        outlook=await _outlook(visit, budget),
        managed=managed,
        top=drawing.axis_top(max(day.cost for _, day in days)),
        periods=PERIODS,
        period="" if visit["since"] or visit["until"] else visit["period"] or "30",
        limits=limits,
    )


async def export(visit: Visit) -> web.Response:
    budget = await _budget(visit)
    (since, until), outlook = _period(visit, "30"), await _outlook(visit, budget)
    text = await spending.as_csv(visit.services.store, visit.viewer, since, until, outlook.forecast, budget)
    # Without a byte order mark, Excel reads the names in the machine's own code page.
    return visit.attachment(f"spending-{since}-{until}.csv", "text/csv", "\ufeff" + text)


async def _budget(visit: Visit) -> Budget | None:
    return await visit.ask(budgets.to_report_on, visit["budget"]) if visit["budget"] else None


async def _outlook(visit: Visit, budget: Budget | None) -> spending.Outlook:
    zone, now = visit.services.periods.zone, visit.services.clock()
    return await visit.read(lambda connection: spending.outlook(connection, visit.viewer, zone, now, budget))


async def review(visit: Visit) -> web.Response:
    period, problem = _period_or_usual(visit, "month")
    selection = _selection(visit, period)
    every_model = await visit.read(lambda c: assumed.by_model(c, Selection(selection.since, selection.until)))
    reviewed = await visit.ask(write_offs.review, selection)
    return await visit.page(
        "write_off.html", status=400 if problem else 200, problem=problem, review=reviewed, models=list(every_model)
    )


async def write_off(visit: Visit) -> web.Response:
    selection = _selection(visit, _period(visit, "month"))
    bill, shown = write_offs.read_bill(visit["bill"]), visit["shown"]
    if not (shown.isascii() and shown.isdigit() and len(shown) < 20):
        raise Refusal("Open Write off under Spending, to see what is assumed first.")
    done = await visit.do(write_offs.write_off, selection, bill, int(shown))
    return visit.go(f"/spending?since={selection.since}&until={selection.until}", done.outcome)


def _selection(visit: Visit, period: tuple[date, date]) -> Selection:
    return Selection(*period, visit["model"] or None)


def _period_or_usual(visit: Visit, usual: str) -> tuple[tuple[date, date], str]:
    """The period that was asked for. If that can't be shown, the usual one and the reason."""
    try:
        return _period(visit, usual), ""
    except Refusal as refusal:
        return _named_period(visit, usual), str(refusal)


def _period(visit: Visit, usual: str) -> tuple[date, date]:
    """The first and the last day that were asked for. A date in the request replaces that end of the named period."""
    first, last = _named_period(visit, visit["period"] or usual)
    since, until = visit.day("since") or first, visit.day("until") or last
    if until < since:
        raise Refusal("“To” is before “From”.", code="bad_period")
    if (until - since).days >= LONGEST_DAYS:
        raise Refusal("A period is at most a year long.", code="bad_period")
    return since, until


def _named_period(visit: Visit, name: str) -> tuple[date, date]:
    if name not in PERIODS:
        raise Refusal(f"The period is one of {', '.join(PERIODS)}.", code="unknown_period")
    today = visit.services.periods.today(visit.services.clock())
    return (today - timedelta(days=int(name) - 1), today) if name.isdigit() else days_of(name, today)


ROUTES = (
    Route("GET", "/spending", show, "member"),
    Route("GET", "/spending/export", export, "member"),
    Route("GET", "/spending/write-off", review, "admin"),
    Route("POST", "/spending/write-off", write_off, "admin"),
)
