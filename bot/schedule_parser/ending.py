"""Reads when a repeating timing ends, as in "until 5 January" or "for two weeks"."""

import calendar
import re
from datetime import date, datetime, time, timedelta, tzinfo

from bot.schedule_parser import grammar
from bot.schedule_parser.grammar import COUNT, WORD_ENDS, TimingFields, spaced
from bot.schedule_parser.resolve import LONGEST_DAYS, Resolver, with_examples
from bot.schedule_parser.timing import Once, instant
from purser_common.language import phrase

_UNTIL = re.compile(spaced(r",? ?(?:until|till|through|thru|ending on|ending) (?:and including )?"), re.IGNORECASE)
_FOR = re.compile(spaced(rf",? ?for (?:the next )?(?P<count>{COUNT}) (?P<unit>day|week|month)s?") + WORD_ENDS, re.I)


def cut(rest: str, fields: TimingFields | None, now: float, zone: tzinfo) -> tuple[float | None, str]:
    """Reads an ending at the start of `rest`. Returns the moment from which no slot counts, and the text after it.

    `fields` are the timing's own, or None for a cron line. A named day is included.
    """
    if fields and not (fields.every or fields.implied_weekly):
        return None, rest
    if period := _FOR.match(rest):
        start = datetime.fromtimestamp(now, zone).replace(tzinfo=None)
        end = _later(start, grammar.count_of(period["count"].lower()), period["unit"].lower())
        return instant(end.replace(second=0, microsecond=0), zone) + 1, rest[period.end() :]
    if not (until := _UNTIL.match(rest)):
        return None, rest
    last, after = grammar.scan(rest[until.end() :])
    if last.every or not (last.date or last.weekdays or last.in_days is not None):
        return None, rest  # the caller refuses it as timing that can't be read
    if fields and fields.every != "minutes" and not (fields.times or fields.part):  # "daily until Friday at 9"
        fields.times, fields.part, last.times, last.part = last.times, last.part, [], ""
    if not (last.times or last.part):
        last.times = ["23:59"]
    moment = Resolver(last, now, zone).resolve().timing
    if not isinstance(moment, Once):
        return None, rest
    return moment.at + 1, after


def _later(start: datetime, count: int, unit: str) -> datetime:
    if count * {"day": 1, "week": 7, "month": 30}[unit] > LONGEST_DAYS:
        raise with_examples(phrase("That is more than ten years off."))
    if unit != "month":
        return start + timedelta(count * 7 if unit == "week" else count)
    years, month = divmod(start.month - 1 + count, 12)
    days = calendar.monthrange(start.year + years, month + 1)[1]
    return datetime.combine(date(start.year + years, month + 1, min(start.day, days)), time(start.hour, start.minute))
