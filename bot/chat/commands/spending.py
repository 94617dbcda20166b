"""The `usage` command, which says what was spent."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time

from sqlalchemy import Connection

from bot.actions import spending
from bot.cards import names
from bot.cards.text import bar, lines, paragraphs, quoted
from bot.chat.request import Effect, Request
from engine.budget.named import Budget
from engine.budget.usage import Spending, about_assumed, days_of, own_key_in_words, summed
from engine.money import cost_in_words, dollars
from engine.questions import limit_name
from engine.requester import Requester
from engine.services import Services
from purser_common.language import date_in_words, gettext, translated

MOST_ROWS = 7


async def usage(request: Request) -> Effect:
    services = request.services
    since, until = days_of(request.text or "month", services.periods.today(services.clock()))
    text = await services.store.read(lambda connection: report(connection, services, request.requester, since, until))
    return lambda _: text


def report(
    connection: Connection,
    services: Services,
    viewer: Requester,
    since: date,
    until: date | None = None,
    budget: Budget | None = None,
) -> str:
    """Writes the report in Markdown. By default the period ends today. With `budget`, it is about that alone."""
    now = services.clock()
    today = services.periods.today(now)
    until = until or today
    found = spending.report(connection, viewer, since, until, budget)
    outlook = spending.outlook(connection, viewer, services.periods.zone, now, budget)
    # A manager sees who spent in their budget, but not on what: other people's runs are not theirs to read.
    run_costs = spending.RunCosts([], {}) if budget else spending.by_run(connection, viewer, since, until, MOST_ROWS)

    def run_name(run_id: str | None) -> str:
        if run_id is None:
            return gettext("outside runs")
        run = run_costs.runs.get(run_id)
        # In a group, the objective of a run from another chat stays private.
        if run and (viewer.private or run.place == viewer.place):
            return f"`{run_id}` {quoted(run.objective, 40)}"
        return f"`{run_id}`"

    def person_name(person: str | None) -> str:
        if person in spending.OTHER_PAYERS:
            return translated(spending.OTHER_PAYERS[person])
        name = found.names.get(person or "")
        return quoted(f"{name} ({person})" if name else person or "", 80)

    def heading_for(row: Spending) -> str:
        month_end = outlook.of_row(found, "budget", row) if row.key else None
        # Translators: what a budget will have spent by the end of the month.
        return ", " + gettext("heading for {cost}", cost=dollars(month_end)) if month_end else ""

    by_chat, by_budget = found.spent.by("chat"), [] if budget else found.spent.by("budget")
    if not viewer.private and (elsewhere := [row for row in by_chat if row.key != viewer.place]):
        by_chat = [*(row for row in by_chat if row.key == viewer.place), summed(elsewhere, gettext("Other chats"))]
    total = found.spent.total
    cost, period = cost_in_words(total.cost, total.assumed), _period(since, until, today)
    if budget:
        # Translators: {period} is such as "since 1 May", here and in the next two.
        heading = gettext("The {name} budget spent {cost} {period}", name=quoted(budget.name), cost=cost, period=period)
    elif found.of_everyone:
        heading = gettext("Everyone spent {cost} {period}", cost=cost, period=period)
    else:
        heading = gettext("{name} spent {cost} {period}", name=quoted(viewer.label, 60), cost=cost, period=period)
    return paragraphs(
        lines(
            f"**{heading}**",
            gettext("That includes {cost}.", cost=own_key_in_words(total.own_key, total.assumed))
            if total.own_key
            else None,
            translated(about_assumed(total.assumed)) if total.assumed else None,
            gettext("A further {cost} was written off.", cost=dollars(total.written_off))
            if total.written_off
            else None,
            *(() if budget else _standing(connection, services, viewer, outlook if until == today else None)),
        ),
        _section(gettext("By day"), found.spent.by("day")[::-1], _in_figures),
        _section(gettext("By person"), found.spent.by("person"), person_name) if found.of_everyone else None,
        _section(gettext("By budget"), by_budget, lambda name: quoted(name or gettext("in no budget")), heading_for)
        if any(row.key for row in by_budget)
        else None,
        _section(
            gettext("By chat"),
            by_chat,
            lambda chat: gettext("This chat") if chat == viewer.place else quoted(found.chat_name(chat), 80),
        ),
        _section(
            gettext("By blueprint"), found.spent.by("blueprint"), lambda name: quoted(name or gettext("outside runs"))
        )
        if budget
        else None,
        _section(gettext("By run"), run_costs.rows, run_name),
        _section(gettext("By stage"), found.spent.by("stage"), names.stage),
    )


def _standing(
    connection: Connection, services: Services, viewer: Requester, outlook: spending.Outlook | None
) -> Iterator[str]:
    periods, now = services.periods, services.clock()
    if outlook and outlook.spent:
        yield gettext("At this rate the month ends at {cost}.", cost=dollars(outlook.month_end))
    yield from map(_limit_line, spending.limits(connection, viewer, periods, now))
    managed = [name for name, one in periods.budgets.in_force(connection).items() if viewer.person in one.managers]
    if managed and viewer.private:
        yield gettext(
            "You manage {budgets}. The command `budget` shows all that is spent there.",
            budgets=quoted(", ".join(managed), 400),
        )


def _period(since: date, until: date, today: date) -> str:
    if until == today:
        return gettext("since {day}", day=_day(since))
    return gettext("from {first} to {last}", first=_day(since), last=_day(until))


def _day(day: date) -> str:
    return date_in_words(datetime.combine(day, time()), "MMMMd", f"{day.day} {day:%B}")


def _in_figures(day: str | None) -> str:
    return translated(date_in_words(datetime.fromisoformat(str(day)), "yMd", str(day)))


def _limit_line(use: spending.LimitUse) -> str:
    figures = translated(cost_in_words(use.spent, use.assumed, use.ceiling))
    # Translators: {name} is such as "personal daily".
    limit = gettext("{name} limit", name=limit_name(use.limit.scope))
    return f"{bar(use.spent, use.ceiling)} {figures}, {limit}"


def _section(
    title: str,
    rows: Sequence[Spending],
    name: Callable[[str | None], str],
    note: Callable[[Spending], str] = lambda _: "",
) -> str | None:
    shown, rest = rows[:MOST_ROWS], rows[MOST_ROWS:]
    listed = [f"- {name(row.key)}: {translated(cost_in_words(row.cost, row.assumed))}{note(row)}" for row in shown]
    more = summed(rest)
    others = (
        "- " + gettext("{count} more: {cost}", count=len(rest), cost=cost_in_words(more.cost, more.assumed))
        if rest
        else None
    )
    return lines(f"**{title}**", *listed, others) if rows else None
