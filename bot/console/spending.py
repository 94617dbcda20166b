"""What was spent over a period, for the charts, the export and the API."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

from sqlalchemy import Connection, case, func, select

from engine.budget.usage import Spending
from engine.money import DOLLAR
from engine.requester import Requester
from engine.store.tables import calls, runs

Grouping = Literal["day", "person", "blueprint", "model", "stage"]
GROUPINGS: tuple[Grouping, ...] = ("day", "person", "blueprint", "model", "stage")
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens")


@dataclass(frozen=True)
class Ledger:
    """One row for each day, person, blueprint, model and stage together. Outside a run the blueprint is None."""

    rows: Sequence[Any]

    @classmethod
    def load(cls, connection: Connection, viewer: Requester, since: date, until: date) -> "Ledger":
        keys = [runs.c.blueprint if name == "blueprint" else calls.c[name] for name in GROUPINGS]
        assumed = case((calls.c.state.in_(("open", "at_most")), calls.c.cost), else_=0)
        sums = [func.sum(calls.c.cost), func.sum(assumed), func.count(), *(func.sum(calls.c[n]) for n in _COUNTS)]
        query = (
            select(*keys, *sums)
            .select_from(calls.outerjoin(runs, runs.c.id == calls.c.run_id))
            .where(calls.c.day.between(since.isoformat(), until.isoformat()))
            .where(*([] if viewer.admin else [calls.c.person == viewer.person]))
        )
        return cls(connection.execute(query.group_by(*keys).order_by(*keys)).all())

    @property
    def total(self) -> Spending:
        return _summed(None, self.rows)

    def by(self, grouping: Grouping) -> list[Spending]:
        """Days in their order, and everything else dearest first."""
        groups: dict[str | None, list[Any]] = {}
        for row in self.rows:
            groups.setdefault(getattr(row, grouping), []).append(row)
        summed = [_summed(key, rows) for key, rows in groups.items()]
        return summed if grouping == "day" else sorted(summed, key=lambda group: -group.cost)

    def daily(self, since: date, until: date) -> list[tuple[date, int]]:
        """Also the days on which nothing was spent."""
        spent = {day.key: day.cost for day in self.by("day")}
        days = (since + timedelta(days=offset) for offset in range((until - since).days + 1))
        return [(day, spent.get(day.isoformat(), 0)) for day in days]

    def as_csv(self, names: dict[str, str]) -> str:
        out = io.StringIO()
        writer = csv.writer(out)
        writer.writerow(["day", "person", "name", *GROUPINGS[2:], "spent_usd", "assumed_usd", "calls", *_COUNTS])
        for day, person, blueprint, model, stage, cost, assumed, *counts in self.rows:
            texts = map(_as_text, (person, names.get(person, ""), blueprint or "", model, stage))
            writer.writerow([day, *texts, f"{cost / DOLLAR:.6f}", f"{assumed / DOLLAR:.6f}", *counts])
        return out.getvalue()


def _summed(key: str | None, rows: Iterable[Any]) -> Spending:
    columns = list(zip(*(row[len(GROUPINGS) :] for row in rows), strict=True))
    return Spending(key, *([int(sum(column)) for column in columns] or [0] * 6))


def _as_text(cell: str) -> str:
    """A spreadsheet would take a cell that begins with a sign for a formula, and one with a digit for a number."""
    return cell if not cell or cell[0].isalpha() else f"'{cell}"
