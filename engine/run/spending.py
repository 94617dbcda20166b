"""What was spent over a period, broken down by day, person, blueprint, model, stage, chat and budget."""

import csv
import io
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, partial
from typing import Any, Literal, Self, get_args

from sqlalchemy import ColumnElement, Connection, case, func, literal, select

from engine.budget.forecast import Forecast
from engine.budget.usage import SUMS, Spending
from engine.money import DOLLAR
from engine.requester import Requester
from engine.store.base import Store
from engine.store.tables import blueprints, calls

Grouping = Literal["day", "person", "blueprint", "model", "stage", "chat", "budget"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)
_INDEXED = ("day", "person", "chat", "budget", "blueprint", "model", "stage")  # as in `ix_calls_spending`
CALLS_IN_A_READ = 20_000  # a read also takes the rest of the day on which it reaches this number

Figures = Sequence[int]  # one for each of `SUMS`


class Grouped(ABC):
    """A period's spending, which can be listed by a grouping."""

    @property
    @abstractmethod
    def _figures(self) -> list[Figures]:
        """Parts that add up to the total."""

    @abstractmethod
    def _grouped(self, grouping: Grouping) -> dict[str | None, list[Figures]]:
        """For each of the grouping's values, parts that add up to its figures."""

    @property
    def total(self) -> Spending:
        return _summed(None, self._figures)

    def by(self, grouping: Grouping) -> list[Spending]:
        """Days come oldest first, and every other grouping costliest first.

        A call is in the row of each budget that it counted in, so the budgets' rows may add up to more than the total.
        """
        summed = (_summed(key, figures) for key, figures in self._grouped(grouping).items())
        return sorted(summed, key=lambda group: (0 if grouping == "day" else -group.cost, group.key or ""))

    def daily(self, since: date, until: date) -> list[tuple[date, int]]:
        """The cost of each day, including the days on which nothing was spent."""
        return [(day, spent.cost) for day, spent in self.each_day(since, until)]

    def each_day(self, since: date, until: date) -> list[tuple[date, Spending]]:
        """All the figures of each day, including the days on which nothing was spent."""
        spent, nothing = {day.key: day for day in self.by("day")}, _summed(None, ())
        days = (since + timedelta(days=offset) for offset in range((until - since).days + 1))
        return [(day, spent.get(day.isoformat(), nothing)) for day in days]


@dataclass(frozen=True)
class Breakdown(Grouped):
    """The calls of a period, summed into one row for each combination of the groupings' values.

    A blueprint goes by its current name, and is None outside a run. An admin gets everyone's calls, and a member their
    own. With `budget`, only the calls that counted in that budget are read.
    """

    rows: Sequence[Any]

    @classmethod
    def read(
        cls,
        connection: Connection,
        viewer: Requester,
        since: date,
        until: date,
        groupings: Sequence[Grouping] = GROUPINGS,
        budget: str | None = None,
    ) -> Self:
        """Reads the whole period in one statement."""
        # Grouping by the leading columns of the index needs no sorting, so only the far fewer sums are sorted.
        leading = _INDEXED[: max(map(_INDEXED.index, groupings), default=0) + 1]
        columns = [calls.c.budgets.label(name) if name == "budget" else calls.c[name] for name in leading]
        in_period = select(*columns, *(figure.label(f"sum_{number}") for number, figure in enumerate(SUMS)))
        selected = _selected(since, until, None if viewer.admin else viewer.person, budget)
        sums = in_period.where(*selected).group_by(*columns).subquery()
        keys = [sums.c[name] for name in groupings]
        shown = (_as_shown(key, budget) for key in keys)
        query = select(*shown, *map(func.sum, list(sums.c)[len(columns) :]))
        return cls(connection.execute(query.group_by(*keys).order_by(*keys)).all())

    @classmethod
    async def load(
        cls,
        store: Store,
        viewer: Requester,
        since: date,
        until: date,
        groupings: Sequence[Grouping] = GROUPINGS,
        budget: str | None = None,
    ) -> Self:
        """Reads the period in several short reads."""

        def rows_of(connection: Connection, first: date, last: date) -> Sequence[Any]:
            return cls.read(connection, viewer, first, last, groupings, budget).rows

        return cls([row async for rows in read_in_steps(store, since, until, rows_of) for row in rows])

    @cached_property
    def _figures(self) -> list[Figures]:
        return [row[-len(SUMS) :] for row in self.rows]

    def _grouped(self, grouping: Grouping) -> dict[str | None, list[Figures]]:
        column = self.rows[0]._fields.index(grouping) if self.rows else 0
        groups = defaultdict(list)
        for row, figures in zip(self.rows, self._figures, strict=True):
            key = row[column]
            for one in key.split() if key and grouping == "budget" else (key,):
                groups[one].append(figures)
        return groups

    def as_csv(self, names: Mapping[str, str], forecast: Forecast | None = None, budget: str | None = None) -> str:
        """Writes a line for each row of a breakdown by all groupings. `names` has people's names by their ids.

        With a forecast, each line of the current month also has its share of where the month will end.
        """
        out = io.StringIO()
        writer = csv.writer(out)
        tokens = ("input_tokens", "output_tokens", "cached_tokens")
        figures = ("spent_usd", "assumed_usd", "calls", *tokens, "billed_usd", "written_off_usd", "paid_calls")
        writer.writerow(
            ["day", "person", "name", *GROUPINGS[2:5], *figures, "own_key_usd", "chat", "budgets", "month_end_usd"]
        )
        for row, sums in zip(self.rows, self._figures, strict=True):
            (day, person, blueprint, model, stage), spent = row[:5], Spending(None, *map(int, sums))
            places = (_as_text(getattr(row, name, None) or "") for name in ("chat", "budget"))
            month_end = ""
            if forecast and day >= str(forecast.first_day):
                month_end = f"{forecast.month_end(spent.cost, budget) / DOLLAR:.6f}"
            texts = map(_as_text, (person, names.get(person, ""), blueprint or "", model, stage))
            amounts = (spent.cost, spent.assumed, spent.billed, spent.written_off, spent.own_key)
            cost, assumed, billed, written_off, own_key = (f"{amount / DOLLAR:.6f}" for amount in amounts)
            counts = (spent.calls, *(getattr(spent, name) for name in tokens))
            later = (billed, written_off, spent.paid_calls, own_key, *places, month_end)
            writer.writerow([day, *texts, cost, assumed, *counts, *later])
        return out.getvalue()


def by_every_grouping(
    connection: Connection, since: date, until: date, person: str | None = None, budget: str | None = None
) -> Sequence[Any]:
    """A row of `GROUPINGS` and `SUMS` for each kind of call in the period. Blueprints go by their ids."""
    columns = {name: calls.c["budgets" if name == "budget" else name] for name in _INDEXED}
    shown = (_as_shown(columns[name], None) if name == "chat" else columns[name].label(name) for name in GROUPINGS)
    query = select(*shown, *SUMS).where(*_selected(since, until, person, budget))
    return connection.execute(query.group_by(*columns.values())).all()


async def read_in_steps(
    store: Store, since: date, until: date, rows_of: Callable[[Connection, date, date], Sequence[Any]]
) -> AsyncIterator[Sequence[Any]]:
    """Reads a period some days at a time, so that chats get their turn at the store's few connections."""

    def some_days(first: date, connection: Connection) -> tuple[date, Sequence[Any]]:
        days = select(calls.c.day).where(calls.c.day.between(str(first), str(until))).order_by(calls.c.day)
        last = date.fromisoformat(connection.scalar(days.offset(CALLS_IN_A_READ).limit(1)) or str(until))
        return last, rows_of(connection, first, last)

    while True:
        last, rows = await store.read(partial(some_days, since))
        yield rows
        if last == until:
            return
        since = last + timedelta(days=1)


def held(connection: Connection, viewer: Requester, since: date, until: date, budget: str | None = None) -> int:
    """What is reserved for the period's open calls. That part of the assumed cost will be known in a moment."""
    # Only open calls have a deadline. There are few of them, and a condition on the day would miss that index.
    open_calls = connection.execute(
        select(*calls.c["day", "person", "budgets", "reserved"]).where(calls.c.deadline > 0)
    )
    return sum(
        call.reserved
        for call in open_calls
        if str(since) <= call.day <= str(until)
        and (viewer.admin or call.person == viewer.person)
        and (not budget or budget in (call.budgets or "").split())
    )


def _selected(since: date, until: date, person: str | None, budget: str | None) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = [calls.c.day.between(str(since), str(until))]
    if person is not None:
        conditions.append(calls.c.person == person)
    if budget:
        conditions.append((" " + calls.c.budgets + " ").contains(f" {budget} ", autoescape=True))
    return conditions


def _as_shown(key: ColumnElement[str], budget: str | None) -> ColumnElement[str]:
    match key.name:
        case "blueprint":
            return _current_name(key)
        case "chat":
            # Each session at a terminal and each evaluation has a place of its own, whose random id tells nothing.
            kinds = ((key.startswith(f"{kind}:"), kind) for kind in ("terminal", "evaluation"))
            return case(*kinds, else_=key).label("chat")
        case "budget" if budget:
            return literal(budget).label("budget")  # one budget's report doesn't tell of the others
    return key


def _current_name(blueprint: ColumnElement[str]) -> ColumnElement[str]:
    """The name that a call's blueprint has today. A call holds the name itself if its run has no blueprint id."""
    name = select(blueprints.c.name).where(blueprints.c.id == blueprint).scalar_subquery()
    return func.coalesce(name, blueprint).label("blueprint")


def _summed(key: str | None, figures: Sequence[Figures]) -> Spending:
    return Spending(key, *(list(map(int, map(sum, zip(*figures, strict=True)))) or [0] * len(SUMS)))


def _as_text(cell: str) -> str:
    """Keeps a spreadsheet from taking a cell for a formula or a number."""
    return cell if not cell or cell[0].isalpha() else f"'{cell}"
