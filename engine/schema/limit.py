"""A spending limit: whom it applies to, for which period, and who may raise it."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Literal, Self, cast

from engine.values import Value

SubjectKind = Literal["run", "turn", "learning", "user", "total", "schedule", "hook", "team", "budget"]
Period = Literal["day", "month"]

# The stored form of a subject's kind and a period. A scope without a period is the cap of one job.
Scope = Literal[
    "run",
    "turn",
    "learning",
    "user_daily",
    "user_monthly",
    "total_daily",
    "total_monthly",
    "schedule_monthly",
    "hook_monthly",
    "learning_monthly",
    "team_daily",
    "team_monthly",
    "budget_daily",
    "budget_monthly",
]
_SUFFIXES: dict[Period, str] = {"day": "daily", "month": "monthly"}
_PERIODS = {suffix: period for period, suffix in _SUFFIXES.items()}


@dataclass(frozen=True)
class Subject:
    """Whose spending a limit counts."""

    kind: SubjectKind
    id: str = ""  # which person, schedule, budget or job; empty where there is only one, as with "total"

    def scope(self, period: Period) -> Scope:
        return cast("Scope", f"{self.kind}_{_SUFFIXES[period]}")


class Limit(Value):
    scope: Scope
    account: str  # its key in the ledger: "run:ID", "total_daily:2030-01-31", "user_monthly:2030-01:PERSON"
    ceiling: int | None  # before any raise; None counts the spending and limits nothing
    ends_at: float | None = None  # when the next day or month begins
    pause_percent: int = 100  # the share of the ceiling that may be spent without asking
    # Once `hint` is spent, at most `open_past_hint` calls are open at once.
    hint: int | None = None
    open_past_hint: int = 1
    approvers: tuple[str, ...] = ()  # the people who may raise a daily or monthly limit, besides the admins

    @property
    def period(self) -> Period | None:
        return _PERIODS.get(self.scope.partition("_")[2])

    @property
    def subject(self) -> Subject:
        _, _, rest = self.account.partition(":")
        kind = cast("SubjectKind", self.scope.partition("_")[0])
        return Subject(kind, rest.partition(":")[2] if self.period else rest)

    @property
    def budget(self) -> str | None:
        """The name of the budget that this is a limit of, if it is one."""
        return self.subject.id if self.scope.startswith("budget_") else None

    def is_same_as(self, other: Self) -> bool:
        """Whether both have the same subject and period, whatever their dates and ceilings."""
        return (self.subject, self.period) == (other.subject, other.period)


class Allowance(Value):
    """A monthly cap that several runs share. If `id` is a schedule's, that schedule's current cap holds."""

    id: str
    monthly_cap: int


@dataclass(frozen=True)
class Spender:
    """What a source of limits is told about a call."""

    person: str
    allowance: Allowance | None = None
    place: str = ""  # the chat that the work was asked for in
    job_id: str = ""  # empty when limits are only being shown
    blueprint: str = ""  # only for showing the limits of a run that has not begun


@dataclass(frozen=True)
class Today:
    """The current day in the installation's time zone. It makes the limits for this day and this month."""

    day: date
    zone: tzinfo

    def limit(self, subject: Subject, period: Period, ceiling: int | None, approvers: tuple[str, ...] = ()) -> Limit:
        """`ceiling` is in micro-dollars."""
        return _limit(self, subject, period, ceiling, approvers)


@lru_cache(maxsize=512)  # every paid call asks for its limits
def _limit(today: Today, subject: Subject, period: Period, ceiling: int | None, approvers: tuple[str, ...]) -> Limit:
    if period == "day":
        label, end = today.day.isoformat(), today.day + timedelta(days=1)
    else:
        label, end = f"{today.day:%Y-%m}", (today.day.replace(day=1) + timedelta(days=32)).replace(day=1)
    scope = subject.scope(period)
    return Limit(
        scope=scope,
        account=":".join(filter(None, (scope, label, subject.id))),
        ceiling=ceiling,
        ends_at=datetime.combine(end, time(), today.zone).timestamp(),
        approvers=approvers,
    )
