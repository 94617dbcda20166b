"""What was spent, by day, person, run or stage."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, case, func, select

from engine.money import dollars
from engine.store.tables import calls
from engine.values import Refusal

Grouping = Literal["day", "person", "run", "stage", "model", "node"]
ASSUMED = calls.c.state.in_(("open", "at_most"))  # calls that count at their reservation


@dataclass(frozen=True)
class Spending:
    key: str | None  # None for chat turns when grouped by run
    cost: int
    assumed: int  # the part of `cost` that is calls counted at their reservation
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int


# The figures of a Spending, in its order.
SUMS: tuple[ColumnElement[Any], ...] = (
    func.sum(calls.c.cost),
    func.sum(case((ASSUMED, calls.c.cost), else_=0)),
    func.count(),
    *(func.sum(calls.c[name]) for name in ("input_tokens", "output_tokens", "cached_tokens")),
)


def about_assumed(amount: int) -> str:
    return f"{dollars(amount)} of it is an upper bound, for calls whose outcome is not known."


def first_day(period: str, today: date) -> date:
    days = {"today": today, "day": today, "week": today - timedelta(days=6), "month": today.replace(day=1)}
    if (period := period.lower().removeprefix("this ")) not in days:
        raise Refusal("The period is today, week or month.")
    return days[period]


def spending(connection: Connection, by: Grouping, *, since: str = "", **equal: str) -> list[Spending]:
    """`since` is an ISO date. Days come newest first, and everything else dearest first."""
    key = calls.c["run_id" if by == "run" else by]
    query = select(key, *SUMS).filter_by(**equal).group_by(key)
    if since:
        query = query.where(calls.c.day >= since)
    rows = connection.execute(query.order_by(*([key.desc()] if by == "day" else [SUMS[0].desc(), key])))
    return [Spending(row[0], *map(int, row[1:])) for row in rows]
