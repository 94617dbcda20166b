"""The Budgets page, and the form for adding or changing a budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from aiohttp import web

from bot.actions import budgets, people, spending
from bot.config.errors import InvalidSettings
from bot.web.console.visit import Route, Visit
from engine.blueprints import library
from engine.budget.named import LISTS, PERIODS, Budget
from engine.budget.settings import OTHER_PLACES
from engine.values import Refusal

RECENT_DAYS = 30  # the form offers the chats that have spent in this time
_LABELS = {"daily_usd": "Dollars a day", "monthly_usd": "Dollars a month"}


async def show(visit: Visit) -> web.Response:
    standings = await visit.ask(budgets.standings)
    listed = {item for one in standings for key in LISTS for item in getattr(one.budget, key)}
    names = await visit.read(lambda connection: spending.names_of(connection, listed))
    return await visit.page("budgets.html", standings=standings, names=names, current=budgets.CURRENT)


async def new(visit: Visit) -> web.Response:
    return await _form(visit, Budget(""))


async def edit(visit: Visit) -> web.Response:
    return await _form(visit, await visit.ask(budgets.to_edit, visit["budget"]))


async def _form(visit: Visit, budget: Budget) -> web.Response:
    services, config = visit.services, visit.gateway.config
    today = services.periods.today(services.clock())
    since = today - timedelta(days=RECENT_DAYS)
    recent = await spending.report_in_steps(services.store, visit.viewer, since, today)
    everyone = await visit.ask(people.listed)
    admitted = [found.person for found, role in everyone if role in ("admin", "member")]
    active = {row.key for row in recent.spent.by("chat") if row.key} - {found.person for found, _ in everyone}
    groups = [chat for chat in active if chat.partition(":")[0] in config.channel_settings]
    groups += [f"{name}:{chat}" for name in config.channel_settings for chat in config.allow_list(name).allow_chats]
    offered = {
        "chats": [*groups, *OTHER_PLACES],
        "people": admitted,
        "blueprints": [revision.name for revision in await visit.read(library.listed)],
        "managers": admitted,
    }

    def choices(key: str) -> list[tuple[str, str]]:
        """The chosen ones come first, so that they are in sight in a long list."""
        chosen = getattr(budget, key)
        named = [
            (item, recent.chat_name(item) if key == "chats" else recent.labels.get(item, item))
            for item in {*chosen, *offered[key]}
        ]
        return sorted(named, key=lambda one: (one[0] not in chosen, one[0] in OTHER_PLACES, one[1].casefold()))

    return await visit.page(
        "budget_form.html", budget=budget, version=budgets.version(budget), choices={key: choices(key) for key in LISTS}
    )


async def add(visit: Visit) -> web.Response:
    with _in_the_forms_words():
        added = await visit.do(budgets.add, visit["name"], _given(visit))
    return visit.go("/budgets", f"Added {added.name}. It counts calls from now on.")


async def change(visit: Visit) -> web.Response:
    with _in_the_forms_words():
        changed = await visit.do(budgets.change, visit["budget"], _given(visit), visit["version"])
    return visit.go("/budgets", f"Saved {changed.name}.")


async def remove(visit: Visit) -> web.Response:
    removed = await visit.do(budgets.remove, visit["budget"])
    return visit.go("/budgets", f"Removed {removed.name}.")


async def raise_limit(visit: Visit) -> web.Response:
    period = next((period for period in PERIODS if period == visit["period"]), None)
    return visit.go("/budgets", await visit.do(budgets.raise_limit, visit["budget"], period, visit["limit"]))


def _given(visit: Visit) -> dict[str, Any]:
    """The form as a budget's keys. A list is its ticked boxes and the ids that were typed, all under one name."""
    lists = {key: " ".join(one for one in visit.form.getall(key, ()) if isinstance(one, str)) for key in LISTS}
    return lists | {key: visit[key].strip() or None for key in _LABELS}


@contextmanager
def _in_the_forms_words() -> Iterator[None]:
    try:
        yield
    except InvalidSettings as invalid:
        reasons = (
            f"{_LABELS.get(key, key.capitalize())}: {why}" if key else f"This budget {why}"
            for key, why in invalid.problems.items()
        )
        raise Refusal("\n".join(reasons), code=invalid.code) from None


ROUTES = (
    Route("GET", "/budgets", show, "member"),
    Route("GET", "/budgets/new", new, "admin"),
    Route("POST", "/budgets", add, "admin"),
    Route("GET", "/budgets/{budget}/edit", edit, "admin"),
    Route("POST", "/budgets/{budget}/edit", change, "admin"),
    Route("POST", "/budgets/{budget}/raise", raise_limit, "member"),
    Route("POST", "/budgets/{budget}/remove", remove, "admin"),
)
