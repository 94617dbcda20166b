"""The `budget` command, with which a budget's managers see how it stands, and raise it."""

import re

from sqlalchemy import Connection

from bot.actions import budgets, spending
from bot.actions.budgets import Standing
from bot.cards.text import bar, lines, paragraphs, quoted
from bot.chat.commands.spending import report
from bot.chat.request import Effect, Request
from channels.markdown.escaping import code_span
from engine.budget.usage import days_of
from engine.money import cost_in_words, dollars
from engine.schema.limit import Period
from purser_common.language import gettext, ngettext

MOST_LISTED = 20
_PERIODS: dict[str, Period] = {"today": "day", "day": "day", "month": "month"}
_RAISE = re.compile(
    r"raise (?P<name>\S+) (?P<how>to |by \+?|\+ ?)(?P<usd>.+?)(?: (?:for )?(?:this |the )?(?P<period>today|day|month))?"
)


async def budget(request: Request) -> Effect:
    words = request.text.lower().split()
    if words[:1] == ["raise"]:
        return _raise(request, " ".join(words))
    # The figures are read here, so that a long month holds up no writer.
    text = await request.services.store.read(lambda connection: _show(request, connection, words))
    return lambda _: text


def _raise(request: Request, text: str) -> Effect:
    if not (asked := _RAISE.fullmatch(text)):
        return lambda _: gettext("Nothing was changed.") + f" {_how_to_raise(request)}"
    name, period, adds = asked["name"], _PERIODS.get(asked["period"]), asked["how"] != "to "
    return lambda connection: quoted(request.do(connection, budgets.raise_limit, name, period, asked["usd"], adds=adds))


def _how_to_raise(request: Request, name: str = "NAME") -> str:
    by, to = (request.command(f"budget raise {name} {how} USD") for how in ("by", "to"))
    return gettext("To raise a limit for this month, use {by} or {to}. Add `today` for the daily limit.", by=by, to=to)


def _show(request: Request, connection: Connection, words: list[str]) -> str:
    viewer, services = request.requester, request.services
    if not viewer.private:
        return paragraphs(
            _here(request, connection), gettext("A budget's managers see its spending in a private chat.")
        )
    if words:
        found = request.do(connection, budgets.to_report_on, words[0])
        days = days_of(" ".join(words[1:]) or "month", services.periods.today(services.clock()))
        standing = [one for one in request.do(connection, budgets.standings) if one.budget.name == found.name]
        return paragraphs(*map(_standing, standing), report(connection, services, viewer, *days, budget=found))
    if not (managed := request.do(connection, budgets.standings)):
        none = gettext(
            "There are no budgets. Add one in {console}, or in the config.", console=request.command("console")
        )
        said = none if viewer.admin else paragraphs(_here(request, connection), gettext("You manage no budget."))
        return f"{said} " + gettext("{usage} shows what is spent, and the limits.", usage=request.command("usage"))
    name = managed[0].budget.name if len(managed) == 1 else "NAME"
    return paragraphs(
        *map(_standing, managed[:MOST_LISTED]),
        gettext("… and {count} more. The console lists them all.", count=len(managed) - MOST_LISTED)
        if managed[MOST_LISTED:]
        else None,
        gettext("{command} shows who spent what.", command=request.command(f"budget {name}"))
        + f" {_how_to_raise(request, name)}",
    )


def _here(request: Request, connection: Connection) -> str:
    services = request.services
    names = spending.budgets_here(connection, request.requester, services.periods, services.clock())
    counts = (
        gettext("Your work here counts in {budgets}.", budgets=quoted(", ".join(names), 400))
        if names
        else gettext("No budget covers you here.")
    )
    return f"{counts} " + gettext("This chat's id is {id}.", id=code_span(request.requester.place))


def _standing(standing: Standing) -> str:
    month, waiting = standing.uses["month"], standing.waiting
    return lines(
        f"**{quoted(standing.budget.name)}**",
        None if "month" in standing.capped else _in_period("month", cost_in_words(month.spent, month.assumed)),
        *(_limit_line(period, use) for period, use in standing.capped.items()),
        _outlook(standing) if month.spent else None,
        "⏸ " + ngettext("It holds up {count} run.", "It holds up {count} runs.", waiting) if waiting else None,
        *(f"⚠ {quoted(warning)}" for warning in standing.warnings),
    )


def _limit_line(period: Period, use: spending.LimitUse) -> str:
    figures = _in_period(period, cost_in_words(use.spent, use.assumed, use.ceiling))
    if use.ceiling != use.limit.ceiling:
        # Translators: {figures} is such as "$2.00 of $30.00 this month".
        figures = gettext("{figures}, raised from {limit}", figures=figures, limit=dollars(use.limit.ceiling or 0))
    return f"{bar(use.spent, use.ceiling)} {figures}"


def _in_period(period: Period, cost: str) -> str:
    return gettext("{cost} today", cost=cost) if period == "day" else gettext("{cost} this month", cost=cost)


def _outlook(standing: Standing) -> str:
    cost = dollars(standing.month_end)
    if standing.heading_over:
        return gettext("At this rate the month ends at {cost}, which is over its limit.", cost=cost)
    return gettext("At this rate the month ends at {cost}.", cost=cost)
