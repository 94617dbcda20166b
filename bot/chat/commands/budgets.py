"""The `budget` command, with which a budget's managers see how it stands, and raise it."""

import re

from sqlalchemy import Connection

from bot.actions import budgets, spending
from bot.actions.budgets import CURRENT, Standing
from bot.cards.text import bar, counted, lines, paragraphs, quoted
from bot.chat.commands.spending import report
from bot.chat.request import Effect, Request
from channels.markdown.escaping import code_span
from engine.budget.usage import days_of
from engine.money import cost_in_words, dollars
from engine.schema.limit import Period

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
        return lambda _: f"Nothing was changed. {_how_to_raise(request)}"
    name, period, adds = asked["name"], _PERIODS.get(asked["period"]), asked["how"] != "to "
    return lambda connection: quoted(request.do(connection, budgets.raise_limit, name, period, asked["usd"], adds=adds))


def _how_to_raise(request: Request, name: str = "NAME") -> str:
    by, to = (request.command(f"budget raise {name} {how} USD") for how in ("by", "to"))
    return f"To raise a limit for this month, use {by} or {to}. Add `today` for the daily limit."


def _show(request: Request, connection: Connection, words: list[str]) -> str:
    viewer, services = request.requester, request.services
    if not viewer.private:
        return paragraphs(_here(request, connection), "A budget's managers see its spending in a private chat.")
    if words:
        found = request.do(connection, budgets.to_report_on, words[0])
        days = days_of(" ".join(words[1:]) or "month", services.periods.today(services.clock()))
        standing = [one for one in request.do(connection, budgets.standings) if one.budget.name == found.name]
        return paragraphs(*map(_standing, standing), report(connection, services, viewer, *days, budget=found))
    if not (managed := request.do(connection, budgets.standings)):
        none = f"There are no budgets. Add one in {request.command('console')}, or in the config."
        said = none if viewer.admin else paragraphs(_here(request, connection), "You manage no budget.")
        return f"{said} {request.command('usage')} shows what is spent, and the limits."
    name = managed[0].budget.name if len(managed) == 1 else "NAME"
    return paragraphs(
        *map(_standing, managed[:MOST_LISTED]),
        f"… and {len(managed) - MOST_LISTED} more. The console lists them all." if managed[MOST_LISTED:] else None,
        f"{request.command(f'budget {name}')} shows who spent what. {_how_to_raise(request, name)}",
    )


def _here(request: Request, connection: Connection) -> str:
    services = request.services
    names = spending.budgets_here(connection, request.requester, services.periods, services.clock())
    counts = f"Your work here counts in {quoted(', '.join(names), 400)}." if names else "No budget covers you here."
    return f"{counts} This chat's id is {code_span(request.requester.place)}."


def _standing(standing: Standing) -> str:
    month, limits = standing.uses["month"], []
    for period, use in standing.capped.items():
        raised = f", raised from {dollars(use.limit.ceiling or 0)}" if use.ceiling != use.limit.ceiling else ""
        figures = cost_in_words(use.spent, use.assumed, use.ceiling)
        limits.append(f"{bar(use.spent, use.ceiling)} {figures} {CURRENT[period]}{raised}")
    over = ", which is over its limit" if standing.heading_over else ""
    return lines(
        f"**{quoted(standing.budget.name)}**",
        None if "month" in standing.capped else f"{cost_in_words(month.spent, month.assumed)} this month",
        *limits,
        f"At this rate the month ends at {dollars(standing.month_end)}{over}." if month.spent else None,
        f"⏸ It holds up {counted(standing.waiting, 'run')}." if standing.waiting else None,
        *(f"⚠ {quoted(warning)}" for warning in standing.warnings),
    )
