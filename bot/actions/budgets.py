"""Named budgets. Admins add, change and remove them. A budget's managers may also see how it stands, and raise it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection

from bot.actions.context import EngineContext
from bot.actions.spending import LimitUse, uses_of
from bot.config import budgets as checks
from bot.config.errors import InvalidSettings, validated
from bot.config.schema import Config
from bot.errors import Conflict, Missing
from bot.records import audit, people
from engine import questions
from engine.blueprints import library
from engine.budget import ledger, named
from engine.budget.forecast import Forecast
from engine.budget.named import PERIODS, Budget
from engine.budget.settings import BudgetSettings, budget_name
from engine.money import DOLLAR, AmbiguousAmount, PositiveUsd, dollars, micro
from engine.requester import HOOK, Requester
from engine.schema.limit import Period, Today
from engine.store.locks import exclude_all, lock, of_account
from engine.values import Refusal, did_you_mean, id_for, shortened
from purser_common.language import joined, phrase

ADJECTIVES: dict[Period, str] = {"day": "daily", "month": "monthly"}
CURRENT: dict[Period, str] = {"day": "today", "month": "this month"}
_ROLES = {"chats": "chat", "people": "person", "blueprints": "blueprint", "managers": "manager"}


@dataclass(frozen=True)
class Standing:
    """How a budget stands now."""

    budget: Budget
    uses: dict[Period, LimitUse]
    month_end: int  # what the month will have cost, at its rate so far
    waiting: int  # the runs that it holds up
    overrides: bool  # whether it is the config's, and hides a stored budget of the same name
    warnings: tuple[str, ...]

    @property
    def capped(self) -> dict[Period, LimitUse]:
        return {period: use for period, use in self.uses.items() if use.limit.ceiling is not None}

    @property
    def heading_over(self) -> bool:
        return "month" in self.capped and self.month_end > self.uses["month"].ceiling


def managed(context: EngineContext, by: Requester) -> dict[str, Budget]:
    """The budgets that `by` manages, by name. An admin manages them all."""
    in_force = context.services.periods.budgets.in_force(context.connection)
    return {name: budget for name, budget in in_force.items() if budget.is_managed_by(by)}


def get(context: EngineContext, by: Requester, name: str) -> Budget:
    """A budget that `by` manages. Anyone else is told that there is no such budget."""
    theirs, name = managed(context, by), name.strip().lower()
    if name not in theirs:
        shown = shortened(name, 60)
        problem = (
            phrase("There is no budget named {name}.", name=shown)
            if by.admin
            else phrase("You manage no budget named {name}.", name=shown)
        )
        text = joined([problem, did_you_mean(name, theirs)], "")
        raise Missing(text, code="unknown_budget", name=name[:60])
    return theirs[name]


def to_report_on(context: EngineContext, by: Requester, name: str) -> Budget:
    """The same, but an admin also finds a budget that has been removed, since its spending stays."""
    name = name.strip().lower()
    if by.admin and name not in managed(context, by) and name in _forecast(context).began:
        return Budget(name)
    return get(context, by, name)


def standings(context: EngineContext, by: Requester, name: str | None = None) -> list[Standing]:
    """How the budgets that `by` manages stand, or the one with this name."""
    connection, today = context.connection, _today(context)
    shown = list(managed(context, by).values()) if name is None else [get(context, by, name)]
    if not shown:
        return []
    uses = iter(uses_of(connection, [budget.limit(today, period) for budget in shown for period in PERIODS]))
    forecast, waiting, stored = _forecast(context), questions.waiting_for(connection), named.stored(connection)
    found = []
    for budget in shown:
        own = {period: next(uses) for period in PERIODS}
        month_end = forecast.month_end(own["month"].spent, budget.name)
        overrides = budget.in_config and budget.name in stored
        doubts = warnings(connection, context.config, budget)
        found.append(Standing(budget, own, month_end, waiting[budget.subject], overrides, doubts))
    return found


def raise_limit(
    context: EngineContext, by: Requester, name: str, period: Period | None, usd: str | float, *, adds: bool = False
) -> str:
    """Raises a limit to `usd`, or with `adds` by that much, until its day or month ends. Returns the outcome.

    Without a period it is the monthly limit, unless the budget has only a daily one.
    """
    budget, amount = get(context, by, name), _amount(usd)
    period = period or ("day" if budget.monthly_cap is None and budget.daily_cap is not None else "month")
    limit = budget.limit(_today(context), period)
    if limit.ceiling is None:
        texts = {
            "day": phrase("The budget {budget} has no daily limit to raise.", budget=budget.name),
            "month": phrase("The budget {budget} has no monthly limit to raise.", budget=budget.name),
        }
        raise Refusal(texts[period], code="no_such_limit")
    lock(context.connection, of_account(limit.account))
    [balance] = ledger.balances(context.connection, [limit])
    before, after = balance.ceiling, balance.ceiling + amount if adds else amount
    already = phrase("The {limit} limit is {amount} already.", limit=questions.name_of(limit), amount=dollars(before))
    if after < before:
        text = joined([already, phrase("A raise can't lower it.")])
        raise Conflict(text, code="limit_changed", ceiling_usd=before / DOLLAR)
    if after == before:  # so that a repeated request raises nothing twice
        return already
    ledger.raise_limit(context.connection, limit, after - before)
    questions.recheck_limits(context.connection)
    terms = f"from {dollars(before)} to {dollars(after)}, for {CURRENT[period]} only"
    audit.record(context.connection, by, "raised a budget", budget.name, terms)
    values = {"limit": questions.name_of(limit), "before": dollars(before), "after": dollars(after)}
    if period == "day":
        return phrase("Raised the {limit} limit from {before} to {after}, for today only.", **values)
    return phrase("Raised the {limit} limit from {before} to {after}, for this month only.", **values)


def add(context: EngineContext, by: Requester, name: str, given: Mapping[str, Any]) -> Budget:
    """Stores a new budget. `given` has the keys of a budget in the config."""
    by.require_admin()
    try:
        name = budget_name(name)
    except ValueError as error:
        raise InvalidSettings({"name": f"{error}."}) from None
    exclude_all(context.connection)
    if taken := managed(context, by).get(name):
        where = " in the config" if taken.in_config else ""
        raise Conflict(f"There is already a budget named {name}{where}.", code="name_taken", name=name)
    budget = _checked(context, name, given)
    audit.record(context.connection, by, "added a budget", name, _summary(budget))
    for manager in budget.managers:
        audit.record(context.connection, by, "changed a budget", name, f"added the manager {manager}")
    _store(context, Budget(name), budget)
    return budget


def to_edit(context: EngineContext, by: Requester, name: str) -> Budget:
    by.require_admin()
    if (budget := get(context, by, name)).in_config:
        raise Conflict(f"The budget {budget.name} is set in the config. Change it there.", code="set_in_config")
    return budget


def version(budget: Budget) -> str:
    """Changes whenever the budget does."""
    return id_for(repr(budget))


def change(context: EngineContext, by: Requester, name: str, given: Mapping[str, Any], seen: str) -> Budget:
    """Replaces a stored budget. `seen` is the `version` that the admin looked at."""
    before = to_edit(context, by, name)
    exclude_all(context.connection)
    after = _checked(context, before.name, given)
    if after == before:
        return before
    if seen != version(before):
        raise Conflict("This budget has changed since you opened it. Load the page again.", code="budget_changed")
    for detail in _differences(before, after):
        audit.record(context.connection, by, "changed a budget", before.name, detail)
    _store(context, before, after)
    return after


def remove(context: EngineContext, by: Requester, name: str) -> Budget:
    """Removes a stored budget, even one that the config hides. What it has spent stays in the ledger."""
    by.require_admin()
    connection = context.connection
    exclude_all(connection)
    budget = named.stored(connection).get(name.strip().lower()) or to_edit(context, by, name)
    named.remove(connection, budget.name)
    audit.record(connection, by, "removed a budget", budget.name, _summary(budget))
    if budget.name not in context.services.periods.budgets.configured:
        named.end_raises(connection, {budget.name: budget}, {})
        questions.recheck_limits(connection)
    return budget


def _store(context: EngineContext, before: Budget, after: Budget) -> None:
    named.store(context.connection, after)
    named.end_raises(context.connection, {before.name: before}, {after.name: after})
    questions.recheck_limits(context.connection)


def _checked(context: EngineContext, name: str, given: Mapping[str, Any]) -> Budget:
    settings = validated(BudgetSettings, dict(given), form="json")
    problems = checks.problems(context.config, settings)
    for blueprint in settings.blueprints:
        if why := _unknown_blueprint(context.connection, blueprint):
            problems.setdefault("blueprints", why)
    if problems:
        raise InvalidSettings(problems)
    return Budget.of(name, settings)


def _unknown_blueprint(connection: Connection, name: str) -> str | None:
    try:
        library.named(connection, name)
    except Refusal as refusal:
        return str(refusal)
    return None


def unknown_names(connection: Connection, config: Config, budget: Budget) -> list[str]:
    """What a budget lists in vain. A blueprint or a hook may come and go, so an unknown one is not an error."""
    found = [why for name in budget.blueprints if (why := _unknown_blueprint(connection, name))]
    for hook in (person.removeprefix(HOOK) for person in budget.people if person.startswith(HOOK)):
        if hook not in config.hooks:
            found.append(f"There is no hook named {hook}.{did_you_mean(hook, config.hooks)}")
    return found


def warnings(connection: Connection, config: Config, budget: Budget) -> tuple[str, ...]:
    found = unknown_names(connection, config, budget)
    for manager in (people.find(connection, person) for person in budget.managers):
        if manager.role == "removed":
            found.append(f"Its manager {manager.label} has been removed, and is told nothing.")
    if not (budget.chats or budget.people or budget.blueprints):
        found.append("It covers nothing any more.")  # its only person was erased
    return tuple(found)


def _amount(usd: str | float) -> int:
    try:
        return micro(TypeAdapter(PositiveUsd).validate_python(usd))
    except ValidationError as error:
        if isinstance(why := error.errors()[0].get("ctx", {}).get("error"), AmbiguousAmount):
            raise Refusal(joined([str(why), "."], ""), code="invalid_amount") from None
        raise Refusal(
            phrase("The amount is in dollars and above zero, such as 50 or 12.50."), code="invalid_amount"
        ) from None


def _cap_in_words(cap: int | None) -> str:
    return "none" if cap is None else dollars(cap)


def _summary(budget: Budget) -> str:
    amounts = [f"{dollars(cap)} a {period}" for period in PERIODS if (cap := budget.cap(period)) is not None]
    counts = {key: len(getattr(budget, key)) for key in ("chats", "people", "blueprints")}
    covered = ", ".join(f"{count} {_ROLES[key] if count == 1 else key}" for key, count in counts.items() if count)
    return f"{' and '.join(amounts) or 'no limit'}, covering {covered or 'nothing'}"


def _differences(before: Budget, after: Budget) -> Iterator[str]:
    """An entry for each change. One about a person ends with their id, which is how erasure finds it."""
    for period in PERIODS:
        if (old := before.cap(period)) != (new := after.cap(period)):
            yield f"{ADJECTIVES[period]} limit from {_cap_in_words(old)} to {_cap_in_words(new)}"
    for key, role in _ROLES.items():
        were, are = set(getattr(before, key)), set(getattr(after, key))
        yield from (f"added the {role} {item}" for item in sorted(are - were))
        yield from (f"removed the {role} {item}" for item in sorted(were - are))


def _today(context: EngineContext) -> Today:
    periods = context.services.periods
    return Today(periods.today(context.now), periods.zone)


def _forecast(context: EngineContext) -> Forecast:
    return Forecast.read(context.connection, context.now, context.services.periods.zone)
