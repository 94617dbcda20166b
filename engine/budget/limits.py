"""Which limits apply to a call."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Literal

from pydantic import Field
from sqlalchemy import Connection, bindparam, select

from engine.money import Usd, micro
from engine.store.tables import people, schedules
from engine.values import Settings, Value

Scope = Literal[
    "run",
    "turn",
    "learning",
    "user_daily",
    "user_monthly",
    "total_daily",
    "total_monthly",
    "schedule_monthly",
    "learning_monthly",
]

_OWN_DAILY_CAP = select(people.c.daily_cap).where(people.c.person == bindparam("person"))
_SCHEDULE_CAP = select(schedules.c.monthly_cap).where(schedules.c.id == bindparam("schedule"))


class LimitSettings(Settings):
    user_daily_usd: Usd | None = None
    user_monthly_usd: Usd | None = None
    total_daily_usd: Usd | None = None
    total_monthly_usd: Usd | None = 100
    max_text_chars: int = Field(32_000, ge=1)
    max_runs_per_user: int = Field(10, ge=1)  # live at once
    question_expiry_days: float = Field(7, gt=0, le=3650)


class Limit(Value):
    scope: Scope
    account: str
    ceiling: int | None  # before any raise; an account without one is only counted
    ends_at: float | None = None  # when the next day or month begins
    pause_percent: int = 100
    # Once `hint` is spent, at most `open_past_hint` calls are open at once.
    hint: int | None = None
    open_past_hint: int = 1


class Allowance(Value):
    """A monthly cap that several runs share. If `id` is a schedule's, that schedule's current cap holds."""

    id: str
    monthly_cap: int


def run_account(run_id: str) -> str:
    return f"run:{run_id}"


@dataclass(frozen=True)
class Periods:
    """The daily and monthly limits."""

    settings: LimitSettings
    zone: tzinfo

    def today(self, now: float) -> date:
        return datetime.fromtimestamp(now, self.zone).date()

    def limits(self, connection: Connection, person: str, now: float, shared: Allowance | None = None) -> list[Limit]:
        today, usd = self.today(now), self.settings
        day, month = today.isoformat(), f"{today:%Y-%m}"
        tomorrow = self._start_of(today + timedelta(days=1))
        next_month = self._start_of((today.replace(day=1) + timedelta(days=32)).replace(day=1))
        own = connection.scalar(_OWN_DAILY_CAP, {"person": person})
        rows: list[tuple[Scope, str, int | None, float]] = [
            ("total_monthly", month, _micro(usd.total_monthly_usd), next_month),
            ("user_monthly", f"{month}:{person}", _micro(usd.user_monthly_usd), next_month),
            ("total_daily", day, _micro(usd.total_daily_usd), tomorrow),
            ("user_daily", f"{day}:{person}", _micro(usd.user_daily_usd) if own is None else own, tomorrow),
        ]
        if shared:
            current = connection.scalar(_SCHEDULE_CAP, {"schedule": shared.id})
            cap = shared.monthly_cap if current is None else current
            rows.append(("schedule_monthly", f"{month}:{shared.id}", cap, next_month))
        return [
            Limit(scope=scope, account=f"{scope}:{key}", ceiling=ceiling, ends_at=ends_at)
            for scope, key, ceiling, ends_at in rows
        ]

    def _start_of(self, day: date) -> float:
        return datetime.combine(day, time(), self.zone).timestamp()


def _micro(usd: float | None) -> int | None:
    return None if usd is None else micro(usd)
