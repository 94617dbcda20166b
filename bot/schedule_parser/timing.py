"""The kinds of timing. A slot is a moment at which a schedule is due, and `slots` yields them in order.

A timing is stored without its `words`, which are a phrase, so it is listed in the language of whoever reads it.
"""

import heapq
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count, groupby
from typing import Annotated, Literal

from cronsim import CronSim
from pydantic import Field

from bot.schedule_parser import cron_words
from engine.values import Value
from purser_common.language import joined, phrase, plural_phrase
from purser_common.language.phrases import in_other_words


class Cron(Value):
    """Cron lines, read as in Debian's cron.

    A fixed time that a clock change skips runs right after the change. A time that the change repeats runs once.
    """

    kind: Literal["cron"] = "cron"
    lines: tuple[str, ...]  # times with different minutes, such as 09:00 and 17:30, need a line each

    def slots(self, after: float, zone: tzinfo) -> Iterator[float]:
        start = datetime.fromtimestamp(after, zone)
        merged = heapq.merge(*(map(datetime.timestamp, CronSim(line, start)) for line in self.lines))
        # When `after` is in an hour that a clock change repeats, cronsim can yield times from its first occurrence.
        return (slot for slot, _ in groupby(merged) if slot > after)

    @property
    def words(self) -> str:
        start = datetime.fromtimestamp(0, UTC)
        explained = [CronSim(line, start).explain().replace("31th", "31st") for line in self.lines]
        english = ", and ".join(text[0].lower() + text[1:] for text in explained)
        return in_other_words(english, joined(map(cron_words.described, self.lines), "; "))


class Interval(Value):
    """A fixed period of elapsed time, for periods that don't divide an hour or a day."""

    kind: Literal["interval"] = "interval"
    minutes: int
    since: float

    def slots(self, after: float, zone: tzinfo) -> Iterator[float]:
        seconds = self.minutes * 60
        return (self.since + step * seconds for step in count(max(int((after - self.since) // seconds), 0) + 1))

    @property
    def words(self) -> str:
        if self.minutes % 60:
            return plural_phrase("every {count} minute", "every {count} minutes", self.minutes)
        return plural_phrase("every {count} hour", "every {count} hours", self.minutes // 60)


class EveryFewDays(Value):
    """The same local time every few days. Cron can't express this, since `*/3` starts again with each month."""

    kind: Literal["days"] = "days"
    days: int
    first: datetime  # on the wall clock

    def slots(self, after: float, zone: tzinfo) -> Iterator[float]:
        passed = (datetime.fromtimestamp(after, zone).date() - self.first.date()).days // self.days
        every = (instant(self.first + timedelta(step * self.days), zone) for step in count(max(passed, 0)))
        return (slot for slot in every if slot > after)

    @property
    def words(self) -> str:
        at = f"{self.first:%H:%M}"
        if self.days % 7:
            return plural_phrase("at {time} every {count} day", "at {time} every {count} days", self.days, time=at)
        return plural_phrase(
            "at {time} every {count} week on {weekday}",
            "at {time} every {count} weeks on {weekday}",
            self.days // 7,
            time=at,
            weekday=cron_words.weekday(self.first, f"{self.first:%A}"),
        )


class Once(Value):
    kind: Literal["once"] = "once"
    at: float

    def slots(self, after: float, zone: tzinfo) -> Iterator[float]:
        return iter([self.at] if self.at > after else [])

    @property
    def words(self) -> str:
        # Translators: how often a schedule runs, as in "Runs once".
        return phrase("once")


Timing = Annotated[Cron | Interval | EveryFewDays | Once, Field(discriminator="kind")]


def instant(wall: datetime, zone: tzinfo) -> float:
    """Returns the timestamp at which the local clock first shows this time, or jumps past it."""
    while datetime.fromtimestamp(wall.replace(tzinfo=zone).timestamp(), zone).replace(tzinfo=None) != wall:
        wall += timedelta(minutes=1)
    return wall.replace(tzinfo=zone).timestamp()
