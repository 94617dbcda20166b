"""What was spent, by day, person, run or stage."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, case, func, select

from engine.store.tables import calls

Grouping = Literal["day", "person", "run", "stage", "model", "node"]


@dataclass(frozen=True)
class Spending:
    key: str | None  # None for chat turns when grouped by run
    cost: int
    assumed: int  # the part of `cost` that is calls counted at their reservation
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int


def spending(connection: Connection, by: Grouping, *, since: str = "", **equal: str) -> list[Spending]:
    """`since` is an ISO date. Days come newest first, and everything else dearest first."""
    key, cost = calls.c["run_id" if by == "run" else by], func.sum(calls.c.cost)
    query = (
        select(
            key,
            cost,
            func.sum(case((calls.c.state.in_(("open", "at_most")), calls.c.cost), else_=0)),
            func.count(),
            *(func.sum(calls.c[name]) for name in ("input_tokens", "output_tokens", "cached_tokens")),
        )
        .where(calls.c.day >= since, *(calls.c[name] == value for name, value in equal.items()))
        .group_by(key)
        .order_by(key.desc() if by == "day" else cost.desc(), key)
    )
    return [Spending(row[0], *map(int, row[1:])) for row in connection.execute(query)]
