"""Describes a cron line for the languages other than English, in which cronsim can't explain it."""

import re
from datetime import date, datetime, time

from purser_common.language import Phrase, date_in_words, joined, phrase, plural_phrase

_NUMBERS = r"\d+(?:,\d+)*"
_A_SUNDAY = date(2023, 1, 1).toordinal()
_LEAP_YEAR = 2024
MOST_TIMES = 24


def described(line: str) -> Phrase:
    """Puts into words every line that the grammar makes. One that a person wrote may be shown as it is."""
    minutes, hours, *rest = line.upper().split()
    days, period = _days(*rest), _period(minutes, hours)
    if period and rest == ["*", "*", "*"]:
        return period
    if period and days:
        return joined([period, days], ", ")
    if days and (times := _times(minutes, hours)):
        # Translators: such as "every day at 09:00, 17:00".
        return phrase("{days} at {times}", days=days, times=times)
    # Translators: when a schedule runs, as in "Runs by the cron line 30 9-17 * * 1-5".
    return phrase("by the cron line {line}", line=line)


def weekday(day: date, english: str) -> Phrase:
    """Other languages get the short name, which needs no ending."""
    return date_in_words(datetime.combine(day, time()), "E", english)


def _period(minutes: str, hours: str) -> Phrase | None:
    if (step := re.fullmatch(r"\*/(\d+)", minutes)) and hours == "*" and 60 % int(step[1]) == 0:
        return plural_phrase("every {count} minute", "every {count} minutes", int(step[1]))
    if (step := re.fullmatch(r"\*/(\d+)", hours)) and minutes == "0" and 24 % int(step[1]) == 0:
        return plural_phrase("every {count} hour", "every {count} hours", int(step[1]))
    return phrase("every hour") if (minutes, hours) == ("0", "*") else None


def _times(minutes: str, hours: str) -> str | None:
    if not (re.fullmatch(_NUMBERS, minutes) and re.fullmatch(_NUMBERS, hours)):
        return None
    times = [f"{hour:02}:{minute:02}" for hour in _numbers(hours) for minute in _numbers(minutes)]
    return ", ".join(times) if len(times) <= MOST_TIMES else None


def _days(dates: str, months: str, weekdays: str) -> Phrase | None:
    if dates == months == "*":
        return _weekdays(weekdays)
    if weekdays != "*":
        return None
    if dates.isdecimal() and months.isdecimal():
        day = datetime.combine(date(_LEAP_YEAR, int(months), int(dates)), time())
        return phrase("every year on {date}", date=date_in_words(day, "MMMMd", f"{day.day} {day:%B}"))
    if months != "*" or not all(one == "L" or one.isdecimal() for one in dates.split(",")):
        return None
    numbered = ", ".join(one for one in dates.split(",") if one != "L")
    # Translators: {dates} is a number or a list of them, such as "1, 15".
    on_dates = phrase("on day {dates} of every month", dates=numbered) if numbered else None
    return joined([on_dates, phrase("on the last day of every month") if "L" in dates else None], ", ")


def _weekdays(field: str) -> Phrase | None:
    if field == "*":
        return phrase("every day")
    if field == "1-5":
        return phrase("from Monday to Friday")
    if re.fullmatch(_NUMBERS, field):
        # Translators: {weekdays} is one or more short names, such as "Mon, Thu".
        return phrase("every {weekdays}", weekdays=joined(map(_named, _numbers(field)), ", "))
    if last := re.fullmatch(r"(\d)L", field):
        return phrase("on the last {weekday} of every month", weekday=_named(int(last[1])))
    if nth := re.fullmatch(r"(\d)#(\d)", field):
        # Translators: such as "on the 2nd Tue of every month". {number} is a digit from 1 to 5.
        return phrase("on {weekday} number {number} of every month", weekday=_named(int(nth[1])), number=nth[2])
    return None


def _named(number: int) -> Phrase:
    day = date.fromordinal(_A_SUNDAY + number)
    return weekday(day, f"{day:%a}")


def _numbers(field: str) -> list[int]:
    return sorted({int(number) for number in field.split(",")})
