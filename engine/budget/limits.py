"""Which daily and monthly limits apply to a call: those of the settings, of the budgets and of each source."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, tzinfo
from typing import Protocol, Self

from pydantic import Field
from sqlalchemy import Connection

from engine.budget.named import Budgets
from engine.money import Usd, micro
from engine.schema.limit import Allowance, Limit, Spender, Subject, Today
from engine.store.stored_caps import stored_caps
from engine.values import Settings

__all__ = ["LimitSettings", "LimitSource", "Periods", "Spender", "Subject", "Today", "run_account"]


class LimitSettings(Settings):
    user_daily_usd: Usd | None = None
    user_monthly_usd: Usd | None = None
    total_daily_usd: Usd | None = None
    total_monthly_usd: Usd | None = 100
    admin_above_usd: Usd | None = None  # for every blueprint that doesn't set its own
    max_text_chars: int = Field(32_000, ge=1)
    max_runs_per_user: int = Field(10, ge=1)  # unfinished at one time
    question_expiry_days: float = Field(7, gt=0, le=3650)  # also how long a run waits for a failing provider
    chat_wait_minutes: float = Field(60, ge=0, le=10_080)  # how long a chat turn waits for a failing provider


def run_account(run_id: str) -> str:
    return f"run:{run_id}"


class LimitSource(Protocol):
    def __call__(self, connection: Connection, spender: Spender, today: Today, /) -> Iterable[Limit]:
        """Gives the limits that this spender is under, each made with `today.limit`.

        It runs inside the transaction that reserves each call, so it must be quick and must change nothing.
        """


@dataclass(frozen=True, eq=False)
class Periods:
    """The daily and monthly limits, and the time zone that their days follow."""

    settings: LimitSettings
    zone: tzinfo
    sources: Sequence[LimitSource] = (stored_caps,)
    budgets: Budgets = field(default_factory=lambda: Budgets({}))

    def with_sources(self, *more: LimitSource) -> Self:
        return replace(self, sources=(*self.sources, *more))

    def today(self, now: float) -> date:
        return datetime.fromtimestamp(now, self.zone).date()

    def limits(self, connection: Connection, person: str, now: float, shared: Allowance | None = None) -> list[Limit]:
        """A person's limits, apart from any chat or job."""
        return self.limits_of(connection, Spender(person, shared), now)

    def limits_of(self, connection: Connection, spender: Spender, now: float) -> list[Limit]:
        """A source's limit replaces an earlier one with the same subject and period. All others apply together."""
        today = Today(self.today(now), self.zone)
        found = {limit.account: limit for limit in self._configured(spender, today)}
        for source in (self.budgets, *self.sources):
            found.update((limit.account, limit) for limit in source(connection, spender, today))
        return list(found.values())

    def _configured(self, spender: Spender, today: Today) -> Iterator[Limit]:
        usd, everyone, person = self.settings, Subject("total"), Subject("user", spender.person)
        yield today.limit(everyone, "month", _micro(usd.total_monthly_usd))
        yield today.limit(person, "month", _micro(usd.user_monthly_usd))
        yield today.limit(everyone, "day", _micro(usd.total_daily_usd))
        yield today.limit(person, "day", _micro(usd.user_daily_usd))
        if allowance := spender.allowance:
            yield today.limit(Subject("schedule", allowance.id), "month", allowance.monthly_cap)


def _micro(usd: float | None) -> int | None:
    return None if usd is None else micro(usd)
