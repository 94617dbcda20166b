"""Where the month will end if spending goes on at its rate so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Self

from sqlalchemy import Connection, func, select

from engine.store.tables import accounts

DAY = 86_400


@dataclass(frozen=True)
class Forecast:
    now: float
    zone: tzinfo
    began: Mapping[str, date] = field(default_factory=dict)  # the day of each budget's first call

    @classmethod
    def read(cls, connection: Connection, now: float, zone: tzinfo) -> Self:
        # Every run and turn has an account too. A range keeps to the index, which LIKE alone would not.
        days = accounts.c.key.between("budget_daily:0", "budget_daily:9") & accounts.c.key.startswith("budget_daily:")
        # A key is budget_daily:DAY:NAME. There is one for each day of each budget, so the database finds the first.
        keys = select(func.substr(accounts.c.key, 25).label("name"), accounts.c.key).where(days).subquery()
        first_keys = connection.scalars(select(func.min(keys.c.key)).group_by(keys.c.name))
        return cls(now, zone, {name: date.fromisoformat(day) for _, day, name in (k.split(":") for k in first_keys)})

    @property
    def today(self) -> date:
        return datetime.fromtimestamp(self.now, self.zone).date()

    @property
    def first_day(self) -> date:
        return self.today.replace(day=1)

    def is_about(self, since: date, until: date) -> bool:
        """Whether a period's spending is this month's so far."""
        return since == self.first_day and until >= self.today

    def month_end(self, spent: int, budget: str | None = None) -> int:
        """The month's total, given what is spent in it so far. A new budget's rate is taken from its first day."""
        start = self._midnight(max(self.first_day, self.began.get(budget or "", date.min)))
        end = self._midnight((self.first_day + timedelta(days=32)).replace(day=1))
        # Less than a day counts as a whole one, or the first run of the month would be multiplied by thousands.
        elapsed = max(self.now - start, DAY)
        return round(spent * max((end - start) / elapsed, 1))

    def _midnight(self, day: date) -> float:
        return datetime.combine(day, time(), self.zone).timestamp()
