"""Turns the fields that the grammar found into a timing, and fills in the defaults."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

from bot.schedule_parser import grammar
from bot.schedule_parser.cron_words import weekday
from bot.schedule_parser.grammar import DAY_NAMES, MONTH_NAMES, TimingFields
from bot.schedule_parser.timing import Cron, EveryFewDays, Interval, Once, Timing, instant
from engine.values import Refusal, shortened
from purser_common.language import date_in_words, joined, phrase

LONGEST_DAYS = 3650
EXAMPLES = (
    "every weekday at 9",
    "every Monday and Thursday at 6:30pm",
    "every 2 hours",
    "on the 1st of every month",
    "tomorrow at 8",
    "in 20 minutes",
    "every day at 7 until 30 June",
    "0 9 * * 1-5",
)

_DEFAULT_HOUR = {"": 9, "morning": 9, "afternoon": 15, "evening": 18, "night": 21}


@dataclass(frozen=True)
class ParsedTiming:
    timing: Timing
    notes: tuple[str, ...] = ()  # what was assumed, or may surprise
    ends_at: float | None = None  # no slot counts from this moment on


class Resolver:
    """Resolves one set of fields at a given moment and in a given time zone."""

    def __init__(self, fields: TimingFields, now: float, zone: tzinfo) -> None:
        self._fields, self._now, self._zone = fields, now, zone
        self._today = datetime.fromtimestamp(now, zone).date()
        self._notes: list[str] = []

    def resolve(self) -> ParsedTiming:
        fields = self._fields
        one_day = fields.in_days is not None or fields.date is not None
        if fields.implied_weekly and not fields.every:
            fields.every = "week"
            self._notes.append(phrase("You didn't say how often, so I took every week."))
        if fields.every and one_day and not (fields.every == "year" and fields.date and fields.date[0] is None):
            raise with_examples(phrase("A schedule either repeats or has a date; it can't be given a day to begin on."))
        match fields.every:
            case None:
                timing = self._once()
            case "minutes":
                timing = self._by_minutes()
            case "days" | "week":
                timing = self._days_or_weeks()
            case "month":
                timing = self._monthly()
            case "year":
                timing = self._yearly()
        return ParsedTiming(timing, tuple(self._notes))

    def _once(self) -> Timing:
        fields = self._fields
        if (fields.in_minutes or 0) > LONGEST_DAYS * 1440:
            raise with_examples(phrase("That is more than ten years off."))
        if fields.in_minutes and not (fields.times or fields.part):
            return Once(at=self._now + fields.in_minutes * 60)
        if (fields.in_minutes and fields.in_days is None) or len(fields.times) > 1 or len(fields.weekdays) > 1:
            # Translators: "every" stays English, like each example of a time: only English times are read.
            raise with_examples(phrase("That names more than one time. To repeat, begin with “every”."))
        [at] = self._times()
        late = timedelta(self._past_midnight([at]))
        if fields.in_days is not None:
            days = [self._today + timedelta(fields.in_days)]
        elif fields.date:
            days = self._dates(*fields.date)
        elif fields.dates:
            coming = (self._today + timedelta(ahead) for ahead in range(93))
            if not (days := [day for day in coming if day.day == int(fields.dates[0])]):
                raise with_examples(phrase("That can never happen: a month's days go from 1 to 31."))
        else:
            days = self._coming_days()
        first = self._first_in_future([day + late for day in days], at)
        if fields.weekday_of_date not in (None, (named := first - late).weekday()):
            day = weekday(named, DAY_NAMES[named.weekday()].title())
            raise Refusal(
                phrase("{date} is a {weekday}. Which day do you mean?", date=f"{named:%Y-%m-%d}", weekday=day)
            )
        return Once(at=instant(first, self._zone))

    def _by_minutes(self) -> Timing:
        fields, minutes = self._fields, self._fields.step
        if fields.times or fields.part:
            raise with_examples(phrase("For certain hours or minutes only, use a cron line, such as 30 9-17 * * 1-5."))
        if minutes < 60 and 60 % minutes == 0:
            return Cron(lines=(f"*/{minutes} * * * {self._weekdays()}",))
        if minutes % 60 == 0 and minutes < 1440 and 1440 % minutes == 0:
            return Cron(lines=(f"0 {'*' if minutes == 60 else f'*/{minutes // 60}'} * * {self._weekdays()}",))
        if fields.weekdays:
            raise with_examples(phrase("On certain days only, the period has to divide an hour or a day evenly."))
        return Interval(minutes=minutes, since=self._now // 60 * 60)

    def _days_or_weeks(self) -> Timing:
        fields = self._fields
        if fields.every == "week" and not fields.weekdays:
            fields.weekdays = [0]
            self._notes.append(phrase("You named no day, so I took Monday."))
        times = self._times()
        if self._past_midnight(times):
            fields.weekdays = sorted((day + 1) % 7 for day in fields.weekdays)
        if fields.step == 1:
            return _cron(times, f"* * {self._weekdays()}")
        days = fields.step * (7 if fields.every == "week" else 1)
        if len(fields.times) > 1 or len(fields.weekdays) > (fields.every == "week") or days > LONGEST_DAYS:
            raise with_examples(
                phrase("A period of several days or weeks takes one day and one time, and is ten years at most.")
            )
        return EveryFewDays(days=days, first=self._first_in_future(self._coming_days(), times[0]))

    def _monthly(self) -> Timing:
        fields = self._fields
        if fields.rank:
            if fields.rank not in ("#1", "#2", "#3", "#4", "#5", "L"):
                raise with_examples(phrase("That can never happen: a month has at most five of each weekday."))
            return self._at_times(f"* * {self._weekdays()}{fields.rank}")
        if fields.weekdays:
            raise with_examples(phrase("Say which one of the month, as in: on the first Monday of every month."))
        numbers = [int(day) for day in fields.dates if day != "L"]
        if not all(1 <= day <= 31 for day in numbers):
            raise with_examples(phrase("That can never happen: a month's days go from 1 to 31."))
        if any(day > 28 for day in numbers):
            self._notes.append(
                phrase("A month that lacks the day is left out. “The last day of every month” never is.")
            )
        if not fields.dates:
            self._notes.append(phrase("You named no day, so I took the 1st."))
        return self._at_times(f"{','.join(fields.dates) or 1} * *")

    def _yearly(self) -> Timing:
        if not self._fields.date:
            raise with_examples(phrase("Say which day, as in: every year on 5 January."))
        day = self._dates(*self._fields.date)[0]
        return self._at_times(f"{day.day} {day.month} *")

    def _times(self) -> list[time]:
        fields = self._fields
        if not fields.times:
            self._notes.append(
                phrase("You named no time, so I took {time}.", time=f"{_DEFAULT_HOUR[fields.part]:02}:00")
            )
            return [time(_DEFAULT_HOUR[fields.part])]
        times = {written: grammar.time_of(written, fields.part) for written in fields.times}
        for written, at in times.items():
            if not fields.part and 1 <= at.hour <= 6 and not re.search(r"^0|m\b", written):
                self._notes.append(
                    phrase("I took {written} as {at}. For the afternoon, add pm.", written=written, at=f"{at:%H:%M}")
                )
        return sorted(set(times.values()))

    def _past_midnight(self, times: list[time]) -> bool:
        """Whether the times belong to the day after the one named: "Friday night at 1" is on Saturday."""
        fields = self._fields
        if not (fields.weekdays or fields.date or fields.in_days is not None):
            return False
        at_night = fields.part in ("evening", "night") or (fields.in_days == 0 and times == [time(0)])
        late = {at_night and at.hour < 6 for at in times}
        if len(late) > 1:
            raise with_examples(
                phrase("Times before and after midnight are on different days. Make a schedule for each.")
            )
        if time(0) in times and not at_night:
            self._notes.append(phrase("I took midnight as the start of that day. For its end, say 23:59."))
        return late.pop()

    def _at_times(self, days: str) -> Cron:
        """Builds the cron lines for days of the month."""
        times = self._times()
        # Cron has no way to say "the day after the 31st".
        if self._fields.part in ("evening", "night") and times[0].hour < 6:
            raise with_examples(
                phrase("That is after midnight. Name the day that it falls on, and leave out the night.")
            )
        return _cron(times, days)

    def _weekdays(self) -> str:
        days = self._fields.weekdays
        return "1-5" if days == list(range(5)) else ",".join(str(day + 1) for day in days) or "*"

    def _coming_days(self) -> list[date]:
        days = (self._today + timedelta(ahead) for ahead in range(self._fields.not_today, 8))
        return [day for day in days if day.weekday() in (self._fields.weekdays or range(7))]

    def _dates(self, year: int | None, month: int, day: int) -> list[date]:
        """Returns the date, or without a year its next occurrences: 29 February can be eight years off."""
        if year is not None and abs(year - self._today.year) > LONGEST_DAYS // 365:
            raise with_examples(
                phrase("{year} is in the past.", year=str(year))
                if year < self._today.year
                else phrase("{year} is more than ten years off.", year=str(year))
            )
        found = []
        for candidate in [year] if year else range(self._today.year, self._today.year + 9):
            with suppress(ValueError):
                found.append(date(candidate, month, day))
        if not found:
            raise with_examples(_no_such_date(year, month, day))
        return found

    def _first_in_future(self, days: list[date], at: time) -> datetime:
        for day in days:
            if instant(wall := datetime.combine(day, at), self._zone) > self._now:
                return wall
        now = datetime.fromtimestamp(self._now, self._zone)
        raise with_examples(
            phrase(
                "{time} is in the past: it is {now} in {zone}.",
                time=f"{days[-1]} {at:%H:%M}",
                now=f"{now:%Y-%m-%d %H:%M}",
                zone=self._zone,
            )
        )


def _cron(times: list[time], days: str) -> Cron:
    hours: dict[int, list[str]] = {}
    for at in times:
        hours.setdefault(at.minute, []).append(str(at.hour))
    return Cron(lines=tuple(f"{minute} {','.join(listed)} {days}" for minute, listed in hours.items()))


def _no_such_date(year: int | None, month: int, day: int) -> str:
    if 1 <= month <= 12:
        name = date_in_words(
            datetime.combine(date.min.replace(month=month), time()), "MMM", MONTH_NAMES[month - 1].title()
        )
        named = phrase("{day} {month}", day=day, month=name)
    else:
        named = phrase("{day} of month {number}", day=day, number=month)
    if year:
        return phrase("That can never happen: there is no {date} in {year}.", date=named, year=str(year))
    return phrase("That can never happen: there is no {date}.", date=named)


def unreadable(text: str, advice: str = "") -> Refusal:
    return with_examples(joined([phrase("I can't read “{text}” as a time.", text=shortened(text, 40)), advice]))


def with_examples(why: str) -> Refusal:
    # Translators: the examples stay English. Say that times are read in English here, or can be asked for in words.
    return Refusal(joined([why, phrase("These work: {examples}.", examples="; ".join(EXAMPLES))]), code="bad_timing")
