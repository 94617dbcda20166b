"""Named budgets, such as a team's or a project's, as a source of limits.

They come from the settings and from the database. Where both have a name, the settings' budget holds.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from engine.budget import ledger
from engine.budget.settings import BudgetSettings
from engine.money import micro
from engine.requester import Requester
from engine.schema.limit import Limit, Period, Spender, Subject, Today
from engine.store.prepared import Prepared
from engine.store.tables import blueprints, budget_entries, budgets, facts, runs

PERIODS: tuple[Period, ...] = ("month", "day")
LISTS = ("chats", "people", "blueprints", "managers")

_ENTRY = budget_entries.c
_ANY_STORED = Prepared(select(budgets.c.name).order_by(budgets.c.name).limit(1))
_RUN = Prepared(
    select(runs.c.place, func.coalesce(blueprints.c.name, runs.c.blueprint).label("blueprint"))
    .outerjoin(blueprints, blueprints.c.id == runs.c.blueprint_id)
    .where(runs.c.id == bindparam("run"))
)
_FACT = Prepared(select(facts.c.value).where(facts.c.name == bindparam("fact")))
_LISTING = select(_ENTRY.budget).where(
    ((_ENTRY.list == "chats") & _ENTRY.entry.in_(bindparam("chats", expanding=True)))
    | ((_ENTRY.list == "people") & (_ENTRY.entry == bindparam("person")))
    | ((_ENTRY.list == "blueprints") & (_ENTRY.entry == bindparam("blueprint")))
)
_WITH_ENTRIES = select(budgets, _ENTRY.list, _ENTRY.entry)
_COVERING = Prepared(
    _WITH_ENTRIES.outerjoin(budget_entries, (_ENTRY.budget == budgets.c.name) & (_ENTRY.list == "managers"))
    .where(budgets.c.name.in_(_LISTING.correlate(None)))
    .order_by(budgets.c.name, _ENTRY.entry)
)


@dataclass(frozen=True)
class Budget:
    """A named budget. Its amounts are micro-dollars, and None is no limit."""

    name: str
    daily_cap: int | None = None
    monthly_cap: int | None = None
    chats: tuple[str, ...] = ()
    people: tuple[str, ...] = ()
    blueprints: tuple[str, ...] = ()
    managers: tuple[str, ...] = ()
    in_config: bool = False

    @classmethod
    def of(cls, name: str, settings: BudgetSettings, *, in_config: bool = False) -> Self:
        daily, monthly = (None if usd is None else micro(usd) for usd in (settings.daily_usd, settings.monthly_usd))
        lists: dict[str, Any] = {key: tuple(sorted(getattr(settings, key))) for key in LISTS}
        return cls(name, daily, monthly, **lists, in_config=in_config)

    @property
    def subject(self) -> Subject:
        return Subject("budget", self.name)

    def is_managed_by(self, by: Requester) -> bool:
        return by.admin or by.person in self.managers

    def cap(self, period: Period) -> int | None:
        return self.daily_cap if period == "day" else self.monthly_cap

    def limit(self, today: Today, period: Period) -> Limit:
        return today.limit(self.subject, period, self.cap(period), self.managers)


@dataclass(frozen=True)
class Budgets:
    """A `LimitSource` for the budgets of these settings and those in the database."""

    settings: Mapping[str, BudgetSettings]

    @cached_property
    def configured(self) -> dict[str, Budget]:
        return {name: Budget.of(name, given, in_config=True) for name, given in self.settings.items()}

    def __call__(self, connection: Connection, spender: Spender, today: Today) -> Iterator[Limit]:
        # A period without an amount is counted too, so that an amount which is set later finds what was spent.
        for budget in self._covering(connection, spender):
            yield from (budget.limit(today, period) for period in PERIODS)

    def in_force(self, connection: Connection) -> dict[str, Budget]:
        """Every budget, in the order of their names."""
        return dict(sorted((stored(connection) | self.configured).items()))

    def _covering(self, connection: Connection, spender: Spender) -> list[Budget]:
        """The budgets that a call counts in. A stored one comes with its amounts and its managers alone."""
        any_stored = bool(_ANY_STORED.recall(connection))
        if not (self.settings or any_stored):
            return []
        chats, blueprint = _chats_and_blueprint(connection, spender)
        found = [
            budget
            for budget in self.configured.values()
            if spender.person in budget.people or blueprint in budget.blueprints or not chats.isdisjoint(budget.chats)
        ]
        if any_stored:
            rows = _COVERING.recall(connection, chats=tuple(sorted(chats)), person=spender.person, blueprint=blueprint)
            found += [budget for name, budget in _from_rows(rows).items() if name not in self.settings]
        return found


def _chats_and_blueprint(connection: Connection, spender: Spender) -> tuple[set[str], str]:
    """Every id that the work's chat has had, and the name that its blueprint has now.

    Telegram gives a group a new id when it becomes a supergroup, and that must not take it out of its budgets.
    """
    run = _RUN.recall_first(connection, run=spender.job_id)
    place = run.place if run else spender.place
    chats = {spender.place, place}
    for former in _FACT.recall(connection, fact=f"moved_from:{place}"):
        chats.add(f"{place.partition(':')[0]}:{former.value}")
    return chats, run.blueprint if run else spender.blueprint


def stored(connection: Connection) -> dict[str, Budget]:
    """The budgets in the database, including any whose name the settings have too."""
    rows = connection.execute(_WITH_ENTRIES.outerjoin(budget_entries, _ENTRY.budget == budgets.c.name))
    return _from_rows(rows.all())


def store(connection: Connection, budget: Budget) -> None:
    """Adds a budget, or replaces the one with its name."""
    remove(connection, budget.name)
    amounts = {"daily_cap": budget.daily_cap, "monthly_cap": budget.monthly_cap}
    connection.execute(insert(budgets).values(name=budget.name, **amounts))
    if rows := [{"budget": budget.name, "list": key, "entry": one} for key in LISTS for one in getattr(budget, key)]:
        connection.execute(insert(budget_entries), rows)


def remove(connection: Connection, name: str) -> None:
    connection.execute(delete(budget_entries).filter_by(budget=name))
    connection.execute(delete(budgets).filter_by(name=name))


def end_raises(connection: Connection, before: Mapping[str, Budget], after: Mapping[str, Budget]) -> None:
    """Ends the raises of each limit that has another amount now, or whose budget is gone.

    The ledger would notice at the next call. But if the old amount came back before that, so would its raise.
    """
    for name, budget in before.items():
        for period in PERIODS:
            if budget.cap(period) != after.get(name, Budget(name)).cap(period):
                ledger.take_back_raises(connection, budget.subject, period)


def follow_rename(connection: Connection, blueprint: str, new_name: str) -> None:
    """Keeps a renamed blueprint in the stored budgets that list it."""
    connection.execute(update(budget_entries).filter_by(list="blueprints", entry=blueprint).values(entry=new_name))


def _from_rows(rows: Sequence[Any]) -> dict[str, Budget]:
    lists: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in rows:
        lists[row.name, row.list].append(row.entry)

    def budget(row: Any) -> Budget:
        # Sorted here, since databases don't agree on an order, and a limit's approvers are compared as a sequence.
        listed: dict[str, Any] = {key: tuple(sorted(lists[row.name, key])) for key in LISTS}
        return Budget(row.name, row.daily_cap, row.monthly_cap, **listed)

    return {name: budget(row) for name, row in {row.name: row for row in rows}.items()}
