"""The grammar of timings: a pattern for each phrase, and the fields that the phrase fills in."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import time
from typing import Literal

from engine.values import Refusal
from purser_common.language import phrase

# The calendar module's names follow the locale, and the grammar is English everywhere.
DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_HOURS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_NUMBERS = {word: number for number, word in enumerate(_HOURS, 1)} | {"fifteen": 15, "twenty": 20, "thirty": 30}
_RANKS = ("first", "second", "third", "fourth")
MINUTES_IN = {"m": 1, "h": 60, "d": 1440, "w": 10_080}

DAY = rf"(?:(?:{'|'.join(DAY_NAMES)})s?|mon|tues?|weds?|thu(?:rs?)?|fri|sat|sun)"
MONTH = rf"(?:{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in MONTH_NAMES)}|sept)"
COUNT = rf"(?:\d{{1,4}}|an?|other|{'|'.join(_NUMBERS)})"
UNIT = r"(?:min(?:ute)?s?|m|hours?|hrs?|h|days?|d|weeks?|w)"
_AND = r"(?:,? and |, ?| & )"
_TO = r"(?: ?[-–—] ?| to | through | thru | until | till )"
_DAY_SPAN = rf"(?:week ?days?|work(?:ing)? ?days?|business days?|weekends?|{DAY}(?:\.?{_TO}{DAY})?)"
# Every repeat is bounded, so that no text makes a match slow. Days with only spaces between them count as a list
# only if a time follows.
_DAYS = (
    rf"(?P<days>{DAY}(?: {DAY}){{1,6}}(?= (?:at |@|\d))|{_DAY_SPAN}(?:\.?(?:{_AND}| ?[/+] ?){_DAY_SPAN}){{0,6}})"
    r"(?:\.(?= (?:at |@|\d)))?"
)
_ORDINAL = rf"(?:\d\d?(?:st|nd|rd|th)|{'|'.join(_RANKS)}|last)"
_DATES = rf"(?P<dates>{_ORDINAL}(?:{_AND}(?:the )?{_ORDINAL}){{0,31}})(?: day)?"
_NTH_DAY = rf"(?P<rank>{_ORDINAL}) (?P<day>{DAY})"
_EVERY = "(?:every|each)"
_ONCE_A = "once (?:an?|per)"
_MONTHLY = rf"(?:(?:{_EVERY}|{_ONCE_A}) month|monthly)"
_OF_MONTH = r"(?:of (?:every|each|the) month|every month)"
_DAY_PART = r"(?P<part>morning|afternoon|evening|night)"
_BARE_DAY_PART = rf"{_DAY_PART}(?P<plural>s)?"
_MERIDIEM = r"[ap](?:m|\.m\.?)"
CLEAR_TIME = rf"(?:(?:12 )?(?:noon|midday|midnight)|\d\d?(?:[:.]\d\d)? ?{_MERIDIEM}|\d\d?:\d\d(?::00)?)"
_TIME = rf"(?:{CLEAR_TIME}|\d\d?(?:[.h]\d\d|h)|(?:\d\d?|{'|'.join(_HOURS)})(?: o['’]?clock)?(?: {_MERIDIEM})?)"
# After a comma, a bare number is a time only if an "and" is still to come.
_TIMES = rf"{_TIME}(?:(?:, ?{_TIME}){{0,24}}(?:,? and | & )(?:at )?{_TIME}|, ?{CLEAR_TIME}){{0,24}}"
_CLEAR_TIMES = rf"{CLEAR_TIME}(?:{_AND}{CLEAR_TIME}){{0,24}}"
_FILLER = "(?: sharp| my time| local time)?"
_WEEKDAY_FIRST = rf"(?:(?P<weekday>{DAY})\.?,? )?"
_YEAR = r"(?:,? (?P<year>\d{4}))?"
_NTH = r"(?P<date>\d\d?)(?:st|nd|rd|th)?"
WORD_ENDS = r"(?=\s|$|[,.:;](?:\s|$))"


@dataclass
class TimingFields:
    """What the phrases of one timing specify. `resolve` turns these fields into a timing."""

    every: Literal["minutes", "days", "week", "month", "year"] | None = None
    step: int = 1  # how many units of `every` lie between runs
    in_minutes: int | None = None
    in_days: int | None = None
    not_today: bool = False
    implied_weekly: bool = False  # "Mon-Fri", with no "every"
    weekdays: list[int] = field(default_factory=list)  # Monday is 0
    rank: str = ""  # which such weekday of the month, in cron's notation: "#2" or "L"
    dates: list[str] = field(default_factory=list)  # days of the month, in cron's notation
    date: tuple[int | None, int, int] | None = None  # year, month and day
    weekday_of_date: int | None = None  # as in "Friday, 23 October"
    times: list[str] = field(default_factory=list)  # as written, since "in the evening" may follow
    part: str = ""  # of the day, such as "evening"
    last: str = ""  # the final phrase, as written

    @property
    def lacks_a_time(self) -> bool:
        return not (self.times or self.every == "minutes" or (self.in_minutes and self.in_days is None))


def scan(text: str) -> tuple[TimingFields, str]:
    """Reads phrases from the start of `text` until none fits. Returns their fields and the rest of the text."""
    fields, settled = TimingFields(), set[str]()
    while True:
        for topics, pattern, fill in _PHRASES:
            # After the time, "morning briefing" is an objective.
            if settled.intersection(topics.split()) or (pattern == _BARE_DAY_PART and fields.times):
                continue
            if found := re.match(rf",?\s*+{spaced(pattern)}{WORD_ENDS}", text, re.IGNORECASE):
                fill(fields, {name: " ".join(words.lower().split()) for name, words in found.groupdict("").items()})
                settled.update(topics.split())
                fields.last, text = found[0].lstrip(",").strip(), text[found.end() :]
                break
        else:
            return fields, text


def spaced(pattern: str) -> str:
    """Makes each space in a pattern match any run of whitespace."""
    return pattern.replace(" ?", r"\s*+").replace(" ", r"\s++")


def time_of(written: str, part: str) -> time:
    """Converts a written time to a time of day. `part`, such as "evening", settles am or pm."""
    if written.endswith(("noon", "midday", "midnight")):
        return time(0 if written.endswith("midnight") else 12)
    hour, minute, *_ = [*map(int, re.findall(r"\d+", written) or [_NUMBERS[written.split()[0]]]), 0]
    meridiem = re.search(_MERIDIEM, written)
    if hour > 23 or minute > 59 or (meridiem and not 1 <= hour <= 12):
        raise Refusal(phrase("{written} is not a time of day. Write it as in 9, 9:30pm or 21:30.", written=written))
    if meridiem:
        hour = hour % 12 + (12 if meridiem[0].startswith("p") else 0)
    elif part in ("evening", "night") and hour == 12:
        hour = 0
    elif part not in ("", "morning") and (6 if part == "night" else 1) <= hour < 12:
        hour += 12
    return time(hour, minute)


Groups = dict[str, str]  # a match's named groups, in lower case


def count_of(word: str) -> int:
    number = int(word) if word.isdecimal() else _NUMBERS.get(word, 2 if word == "other" else 1)
    if not number:
        raise Refusal(phrase("An amount of time has to be more than zero, as in every 2 hours or in 20 minutes."))
    return number


def _weekday(word: str) -> int:
    return [name[:3] for name in DAY_NAMES].index(word[:3])


def _weekdays(text: str) -> list[int]:
    days: set[int] = set()
    for span in re.findall(_DAY_SPAN, text):
        if named := re.findall(rf"\b{DAY}\b", span):
            first, last = _weekday(named[0]), _weekday(named[-1])
            days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
        else:
            days.update((5, 6) if span.startswith("weekend") else range(5))
    return sorted(days)


def _ordinal(word: str) -> str:
    return "L" if word == "last" else str(_RANKS.index(word) + 1 if word in _RANKS else int(word[:-2]))


def _period(fields: TimingFields, groups: Groups) -> None:
    unit, count = groups["unit"][0], count_of(groups.get("count", ""))
    fields.every = "week" if unit == "w" else "days" if unit == "d" else "minutes"
    fields.step = count * 60 if unit == "h" else count


def _fortnightly(fields: TimingFields, groups: Groups) -> None:
    fields.every, fields.step = "week", 2


def _half_hourly(fields: TimingFields, groups: Groups) -> None:
    fields.every, fields.step = "minutes", 30


def _every_part(fields: TimingFields, groups: Groups) -> None:
    fields.every, fields.part = "days", groups["part"]


def _every_weekday(fields: TimingFields, groups: Groups) -> None:
    fields.every, fields.step, fields.weekdays = "week", count_of(groups.get("count", "")), _weekdays(groups["days"])


def _on_weekday(fields: TimingFields, groups: Groups) -> None:
    fields.weekdays, fields.not_today = _weekdays(groups["days"]), groups["lead"] == "next"
    if groups["lead"] in ("next", "this"):
        return
    if re.search(r"(days|ends)\b", groups["days"]):  # "on Mondays"
        fields.every = fields.every or "week"
    elif len(fields.weekdays) > 2 or re.search(_TO, groups["days"]):
        fields.implied_weekly = True
    elif fields.every == "days" and not groups["lead"]:
        raise Refusal(
            phrase(
                "Is “{days}” part of the timing? If so, write “on” before it, and if not, a colon.", days=groups["days"]
            )
        )


def _monthly(fields: TimingFields, groups: Groups) -> None:
    fields.every = "month"
    if groups.get("rank"):
        rank = _ordinal(groups["rank"])
        fields.weekdays, fields.rank = [_weekday(groups["day"])], rank if rank == "L" else f"#{rank}"
    fields.dates = [_ordinal(word) for word in re.findall(_ORDINAL, groups.get("dates", ""))]


def _yearly(fields: TimingFields, groups: Groups) -> None:
    fields.every = "year"


def _date(fields: TimingFields, groups: Groups) -> None:
    month = groups["month"]
    number = int(month) if month.isdecimal() else [name[:3] for name in MONTH_NAMES].index(month[:3]) + 1
    fields.date = int(groups["year"]) if groups["year"] else None, number, int(groups["date"])
    fields.weekday_of_date = _weekday(groups["weekday"]) if groups.get("weekday") else None
    fields.times = [groups["time"]] if groups.get("time") else fields.times


def _near_day(fields: TimingFields, groups: Groups) -> None:
    fields.in_days = 2 if "after" in groups["day"] else int(groups["day"] not in ("today", "tonight"))
    if groups["day"] == "tonight":
        fields.part = "night"


def _this_part(fields: TimingFields, groups: Groups) -> None:
    fields.in_days, fields.part = 0, groups["part"]


def _delay(fields: TimingFields, groups: Groups) -> None:
    amounts = re.findall(rf"({COUNT}) ?({UNIT})(?![a-z])", groups["delay"].replace(" and ", " "))
    minutes = 30 if "half" in groups["delay"] else sum(count_of(count) * MINUTES_IN[unit[0]] for count, unit in amounts)
    fields.in_minutes = minutes
    if all(unit[0] in "dw" for _, unit in amounts):
        fields.in_days = minutes // MINUTES_IN["d"]


def _and_a_half(fields: TimingFields, groups: Groups) -> None:
    fields.in_minutes = 30 + (0 if groups["hours"] == "0" else 60 * count_of(groups["hours"]))


def _next_week(fields: TimingFields, groups: Groups) -> None:
    fields.weekdays, fields.not_today = [0], True


def _day_of_month(fields: TimingFields, groups: Groups) -> None:
    fields.dates = [groups["date"]]


def _times(fields: TimingFields, groups: Groups) -> None:
    fields.times = re.findall(_TIME, groups["times"])


def _every_time(fields: TimingFields, groups: Groups) -> None:
    fields.every = "days"
    _times(fields, groups)


def _part(fields: TimingFields, groups: Groups) -> None:
    fields.part = groups["part"]
    if groups.get("plural") and not fields.every:  # "mornings", "Sunday evenings"
        fields.every = "week" if fields.weekdays else "days"


_AMOUNT = rf"(?:\d{{1,4}} ?|(?:an?|{'|'.join(_NUMBERS)}) ){UNIT}"

# Each row has the topics that the phrase settles, its pattern, and the function that fills in its fields.
# The first row that matches is used, and a topic can be settled only once.
_PHRASES: tuple[tuple[str, str, Callable[[TimingFields, Groups], None]], ...] = (
    ("repeat day", rf"(?:on )?(?:the )?(?:{_NTH_DAY}|{_DATES}) {_OF_MONTH}", _monthly),
    ("repeat day", rf"{_EVERY} (?:{_NTH_DAY}|{_DATES}) {_OF_MONTH}", _monthly),
    ("repeat day", rf"{_MONTHLY},? on (?:the )?(?:{_NTH_DAY}|{_DATES})", _monthly),
    ("repeat", _MONTHLY, _monthly),
    ("repeat", rf"(?:{_EVERY} year|yearly|annually)", _yearly),
    ("repeat day", rf"{_EVERY} (?:(?P<count>other) )?{_DAYS}", _every_weekday),
    ("repeat time", rf"{_EVERY} (?P<times>{_CLEAR_TIMES}){_FILLER}", _every_time),
    ("repeat", rf"(?:{_EVERY} fortnight|fortnightly)", _fortnightly),
    ("repeat", rf"{_EVERY} half (?:an )?hour", _half_hourly),
    ("repeat", rf"{_EVERY} (?:(?P<count>{COUNT}) ?)?(?P<unit>{UNIT})", _period),
    ("repeat", r"(?P<unit>hourly|daily|weekly)", _period),
    ("repeat", rf"(?:{_ONCE_A} |every)(?P<unit>hour|day|week)", _period),
    ("repeat part", rf"{_EVERY} {_DAY_PART}", _every_part),
    ("repeat part", r"(?P<part>night)ly", _every_part),
    ("repeat day", rf"in (?P<hours>{COUNT})(?: and a half hours| hours? and a half|\.5 ?(?:hours|hrs|h))", _and_a_half),
    ("repeat day", r"next week", _next_week),
    ("repeat day", rf"in (?P<delay>half an hour|{_AMOUNT}(?:(?: and | ?){_AMOUNT})?)", _delay),
    ("repeat day", r"(?P<day>today|tonight|(?:(?:the )?day after )?(?:tomorrow|tmrw?))", _near_day),
    ("repeat day part", rf"this {_DAY_PART}", _this_part),
    ("day time", r"(?:(?:on|at) )?(?P<year>\d{4})-(?P<month>\d\d)-(?P<date>\d\d)T(?P<time>\d\d:\d\d)(?::00)?", _date),
    ("day", r"(?:on )?(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<date>\d\d?)", _date),
    ("day", rf"(?:on )?{_WEEKDAY_FIRST}(?:the )?{_NTH} (?:of )?(?P<month>{MONTH}){_YEAR}", _date),
    ("day", rf"(?:on )?{_WEEKDAY_FIRST}(?P<month>{MONTH})\.? {_NTH}{_YEAR}", _date),
    ("repeat day", r"on the (?P<date>\d\d?)(?:st|nd|rd|th)", _day_of_month),
    ("day", rf"(?:(?P<lead>on|next|this) |from (?={DAY}{_TO}))?{_DAYS}", _on_weekday),
    ("time", rf"(?:at |@ ?)(?P<times>{_TIMES}){_FILLER}", _times),
    ("time", rf"(?P<times>{_CLEAR_TIMES}){_FILLER}", _times),
    ("part", rf"(?:in the |at ){_DAY_PART}", _part),
    ("part", _BARE_DAY_PART, _part),
)
