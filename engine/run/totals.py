"""A period's spending by each grouping, from the stored sums of past days and months and the calls of the other days.

A stored sum is used only if none of its calls has changed since, so the figures are always those of the calls
themselves. `engine.run.summing` stores the sums.
"""

import json
from calendar import monthrange
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from functools import partial
from itertools import groupby
from typing import Any, Self

from sqlalchemy import Connection, func, select

from engine.requester import Requester
from engine.run.spending import GROUPINGS, Figures, Grouped, Grouping, by_every_grouping, read_in_steps
from engine.store.base import Store
from engine.store.tables import blueprints, calls, spending_sums

EVERYONE = "total"

Period = tuple[date, date]  # both days are included


class Totals(Grouped):
    """Spending by each grouping alone. Unlike a `Breakdown`, it is about as large for a year as for a day.

    An admin gets everyone's calls, and a member their own. With `budget`, it is all the calls that counted in that
    budget, whoever made them: the caller checks that the viewer may see those.
    """

    def __init__(self) -> None:
        self._parts: dict[Grouping, dict[str | None, list[Figures]]] = {name: defaultdict(list) for name in GROUPINGS}
        self._blueprint_names: dict[str | None, str] = {}

    @classmethod
    def read(
        cls, connection: Connection, viewer: Requester, since: date, until: date, budget: str | None = None
    ) -> Self:
        totals, unsummed = cls._from_sums(viewer, since, until, budget, connection)
        for first, last in unsummed:
            totals.add_calls(by_every_grouping(connection, first, last, *_only(viewer, budget)), budget)
        return totals

    @classmethod
    async def load(cls, store: Store, viewer: Requester, since: date, until: date, budget: str | None = None) -> Self:
        """The same in several short reads, however many of the days have no sums."""

        def rows_of(connection: Connection, first: date, last: date) -> Sequence[Any]:
            return by_every_grouping(connection, first, last, *_only(viewer, budget))

        totals, unsummed = await store.read(partial(cls._from_sums, viewer, since, until, budget))
        for period in unsummed:
            async for rows in read_in_steps(store, *period, rows_of):
                totals.add_calls(rows, budget)
                totals._add_up()  # or a year without sums would be held in memory row by row
        return totals

    @classmethod
    def _from_sums(
        cls, viewer: Requester, since: date, until: date, budget: str | None, connection: Connection
    ) -> tuple[Self, list[Period]]:
        """Adds up the fewest stored sums that cover the period. Also returns the stretches that they leave out."""
        current = current_spans(connection, since, until)
        spans, unsummed = set(), []
        for summed, run in groupby(days_with_calls(connection, since, until), lambda d: bool({d, d[:7]} & current)):
            days = list(run)
            if summed:
                spans |= {day[:7] if day[:7] in current else day for day in days}
            else:
                unsummed.append((date.fromisoformat(days[0]), date.fromisoformat(days[-1])))
        totals, whose = cls(), of_budget(budget) if budget else EVERYONE if viewer.admin else of_person(viewer.person)
        stored = select(spending_sums.c.figures).filter_by(whose=whose).where(spending_sums.c.span.in_(spans))
        for figures in connection.scalars(stored):
            totals.add_stored(figures)
        totals._blueprint_names = {row.id: row.name for row in connection.execute(select(*blueprints.c["id", "name"]))}
        return totals, unsummed

    def add_calls(self, rows: Iterable[Any], budget: str | None = None) -> None:
        """Adds rows of `by_every_grouping`. One budget's totals don't tell of the others that its calls counted in."""
        keyed = [(row[: len(GROUPINGS)], tuple(map(int, row[len(GROUPINGS) :]))) for row in rows]
        for column, grouping in enumerate(GROUPINGS):
            parts = self._parts[grouping]
            for keys, figures in keyed:
                key = keys[column]
                if grouping == "budget" and key:
                    for name in (budget,) if budget else key.split():
                        parts[name].append(figures)
                else:
                    parts[key].append(figures)

    def add_stored(self, stored: str) -> None:
        for grouping, rows in json.loads(stored).items():
            parts = self._parts[grouping]
            for row in rows:
                parts[row[0]].append(row[1:])

    def as_stored(self) -> str:
        self._add_up()
        rows = {name: [[key, *figures] for key, [figures] in parts.items()] for name, parts in self._parts.items()}
        return json.dumps(rows, separators=(",", ":"))

    def _add_up(self) -> None:
        for parts in self._parts.values():
            for key, figures in parts.items():
                parts[key] = [tuple(map(sum, zip(*figures, strict=True)))]

    @property
    def _figures(self) -> list[Figures]:
        return [figures for part in self._parts["model"].values() for figures in part]

    def _grouped(self, grouping: Grouping) -> dict[str | None, list[Figures]]:
        if grouping != "blueprint":
            return self._parts[grouping]
        # Sums hold a blueprint's id, so that they outlast its renaming.
        named: dict[str | None, list[Figures]] = defaultdict(list)
        for key, figures in self._parts[grouping].items():
            named[self._blueprint_names.get(key, key)] += figures
        return named


def of_person(person: str) -> str:
    return f"user:{person}"


def of_budget(name: str) -> str:
    return f"budget:{name}"


def days_of_span(span: str) -> Period:
    """The first and the last day of a span, which is a day such as 2030-01-31 or a month such as 2030-01."""
    first = date.fromisoformat(f"{span}-01"[:10])
    return first, first if span[7:] else first.replace(day=monthrange(first.year, first.month)[1])


def current_spans(connection: Connection, since: date, until: date) -> set[str]:
    """The days and the whole months of the period that have stored sums, and whose calls have not changed since."""
    sums, left = spending_sums.c, changes_left(connection, since, until)
    near = select(sums.span, sums.changes_left).filter_by(whose=EVERYONE)
    found = connection.execute(near.where(sums.span >= str(since)[:7], sums.span <= str(until))).all()
    # As text, a month sorts before its days. Only the months at the two ends can reach past the period.
    ends = {str(day)[:7]: days_of_span(str(day)[:7]) for day in (since, until)}
    cut_short = {month for month, (first, last) in ends.items() if first < since or until < last}
    unchanged = {span for span, left_then in found if left[span] == left_then} - cut_short
    return {span for span in unchanged if span >= str(since) or not span[7:]}


def changes_left(connection: Connection, since: date, until: date) -> Counter[str]:
    """For each day and month, how many more times its calls can change at most.

    A call only moves forward: from open to assumed, to written off, to a known cost, and it may skip steps. Its figures
    change only with such a move. So while this number stays the same, so does every figure, and neither settling nor
    writing off has to know about the sums. Few calls are in these three states, and each state has an index.
    """
    left = Counter[str]()
    by_day, in_period = select(calls.c.day, func.count()), calls.c.day.between(str(since), str(until))
    # Only open calls have a deadline. A condition on the day, or grouping by it, would miss that index.
    open_calls = Counter(connection.scalars(select(calls.c.day).where(calls.c.deadline > 0)))
    assumed, written_off = (
        connection.execute(by_day.where(calls.c.state == state, in_period).group_by(calls.c.day)).all()
        for state in ("at_most", "written_off")
    )
    for steps, counts in ((3, open_calls.items()), (2, assumed), (1, written_off)):
        for day, count in counts:
            left[day] += steps * count
            left[day[:7]] += steps * count
    return left


def days_with_calls(connection: Connection, since: date, until: date) -> list[str]:
    """The period's days that have calls, oldest first. It jumps from day to day in the index; DISTINCT reads it all."""
    earliest = select(func.min(calls.c.day).label("day"))
    days = earliest.where(calls.c.day >= str(since)).cte("days", recursive=True)
    following = earliest.where(calls.c.day > days.c.day).correlate(days).scalar_subquery()
    days = days.union_all(select(following).where(days.c.day < str(until)))
    return sorted(connection.scalars(select(days.c.day).where(days.c.day <= str(until))))


def _only(viewer: Requester, budget: str | None) -> tuple[str | None, str | None]:
    """The person and the budget to which a report is limited."""
    return None if viewer.admin or budget else viewer.person, budget
