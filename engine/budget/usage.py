"""Sums over the ledger's calls: what was spent, by day, person, run, stage, model or node."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, case, func, select

from engine.money import dollars
from engine.store.tables import calls
from engine.values import Refusal
from purser_common.language import joined, phrase

Grouping = Literal["day", "person", "run", "stage", "model", "node"]
ASSUMED_STATES = ("open", "at_most")  # of the calls that count at their reservation
ASSUMED = calls.c.state.in_(ASSUMED_STATES)
_WRITTEN_OFF = calls.c.state == "written_off"
_UNPAID = (calls.c.state == "free") | (_WRITTEN_OFF & (calls.c.cost == 0))


@dataclass(frozen=True)
class Spending:
    """The sums over one group of calls."""

    key: str | None  # what the calls have in common; None for a total, and for the run or blueprint of a chat turn
    cost: int
    assumed: int  # the part of `cost` that is calls counted at their reservation
    calls: int  # every try, paid for or not
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    unpaid_calls: int = 0  # those that were refused, never sent, or written off in full
    written_off: int = 0  # not a part of `cost`
    own_key: int = 0  # the part of `cost` that went on people's own keys

    @property
    def billed(self) -> int:
        return self.cost - self.assumed

    @property
    def paid_calls(self) -> int:
        return self.calls - self.unpaid_calls


# The figures of a Spending, in the order of its fields. The index `ix_calls_spending` holds every column that they
# read, which keeps a long period quick.
SUMS: tuple[ColumnElement[Any], ...] = (
    func.sum(calls.c.cost),
    func.sum(case((ASSUMED, calls.c.cost), else_=0)),
    func.count(),
    *(func.sum(calls.c[name]) for name in ("input_tokens", "output_tokens", "cached_tokens")),
    func.sum(case((_UNPAID, 1), else_=0)),
    func.sum(case((_WRITTEN_OFF, calls.c.reserved - calls.c.cost), else_=0)),
    func.sum(case((calls.c.own_key, calls.c.cost), else_=0)),
)


def about_assumed(amount: int) -> str:
    return phrase("The assumed {amount} is an upper bound, for calls whose cost is not known.", amount=dollars(amount))


def own_key_in_words(amount: int, assumed: int) -> str:
    """Such as "$0.20 on own keys", for a cost that has `amount` on such keys and `assumed` in all. Empty for none."""
    if not amount:
        return ""
    if assumed:
        return phrase("at most {amount} on own keys", amount=dollars(amount))
    # Translators: spent on people's own API keys.
    return phrase("{amount} on own keys", amount=dollars(amount))


def summed(rows: Iterable[Spending], key: str | None = None) -> Spending:
    columns = zip(*(tuple(vars(row).values())[1:] for row in rows), strict=True)
    return Spending(key, *(list(map(sum, columns)) or [0] * len(SUMS)))


def by_model(connection: Connection, job_id: str) -> list[Spending]:
    """What a job paid each model. Empty unless it paid more than one."""
    paid = [row for row in spending(connection, "model", job_id=job_id) if row.paid_calls]
    return paid if len(paid) > 1 else []


def first_day(period: str, today: date) -> date:
    """The first day of a named period that ends today."""
    days = {"today": today, "day": today, "week": today - timedelta(days=6), "month": today.replace(day=1)}
    if (period := period.lower().removeprefix("this ")) not in days:
        raise Refusal(
            phrase("The period is {day}, {week} or {month}.", day="today", week="week", month="month"),
            code="unknown_period",
        )
    return days[period]


def days_of(period: str, today: date) -> tuple[date, date]:
    """The first and the last day of a named period: today, week, month or last month."""
    if period.lower().replace("-", " ").split() == ["last", "month"]:
        last = today.replace(day=1) - timedelta(days=1)
        return last.replace(day=1), last
    try:
        return first_day(period, today), today
    except Refusal as refusal:
        raise Refusal(
            joined([str(refusal), phrase("For the month before, say {words}.", words="last month")]), code=refusal.code
        ) from None


def spending(connection: Connection, by: Grouping, *, since: str = "", **equal: str) -> list[Spending]:
    """Sums the calls whose columns are `equal`. Days come newest first, and every other grouping costliest first."""
    return spending_between(connection, by, since, "", **equal)


def spending_between(connection: Connection, by: Grouping, since: str, until: str, **equal: str) -> list[Spending]:
    """The same for a period. `since` and `until` are ISO dates, both included; an empty one leaves that end open."""
    key = calls.c["run_id" if by == "run" else by]
    query = select(key, *SUMS).filter_by(**equal).group_by(key)
    if since:
        query = query.where(calls.c.day >= since)
    if until:
        query = query.where(calls.c.day <= until)
    rows = connection.execute(query.order_by(*([key.desc()] if by == "day" else [SUMS[0].desc(), key])))
    return [Spending(row[0], *map(int, row[1:])) for row in rows]
