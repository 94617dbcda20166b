"""Parses the timing of a schedule. It notes every assumption, and refuses what it can't read."""

import re
from datetime import UTC, tzinfo
from itertools import islice, pairwise

from cronsim import CronSimError

from bot.schedule_parser import ending, grammar, objectives
from bot.schedule_parser.grammar import WORD_ENDS
from bot.schedule_parser.resolve import ParsedTiming, Resolver, unreadable
from bot.schedule_parser.timing import Cron, Timing
from engine.values import Refusal
from purser_common.language import phrase, plural_phrase

FEWEST_MINUTES_APART = 5
SLOTS_EXAMINED = 400  # more than a day of the densest schedule that is allowed

_NICKNAMES = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}
_FIELD = r"[\w*,/#?-]{1,200}"
_CRON = rf"(?:cron:?\s+)?[`\"'“]?(?P<line>@\w+|(?:[\d*][\d*,/-]{{0,200}}\s+){{2}}(?:{_FIELD}\s+){{2}}{_FIELD})[`\"'”]?"


def read(when: str, now: float, zone: tzinfo) -> ParsedTiming:
    """Parses a text that holds a timing and nothing else. Raises Refusal."""
    parsed, rest = split(when, now, zone)
    if rest:
        raise unreadable(rest)
    return parsed


def split(text: str, now: float, zone: tzinfo) -> tuple[ParsedTiming, str]:
    """Parses the timing at the start of a text, and returns it with the objective that follows. Raises Refusal."""
    text = re.sub(r"(?i)^once,?\s+(?!\s|an?\s|per)", "", text.strip())
    fields, rest = grammar.scan(text)
    if rest != text:
        ends_at, rest = ending.cut(rest, fields, now, zone)
        objective, notes = objectives.after_timing(rest, fields)
        parsed = Resolver(fields, now, zone).resolve()
    elif cron := re.match(_CRON + WORD_ENDS, text, re.IGNORECASE):
        ends_at, rest = ending.cut(text[cron.end() :], None, now, zone)
        objective, notes = objectives.after_timing(rest, None)
        parsed = _cron(" ".join(cron["line"].split()))
    else:
        raise unreadable(text, phrase("Say when first, and then what to do."))
    _require_slots(parsed.timing, now)
    if ends_at and next(parsed.timing.slots(now, zone)) >= ends_at:
        raise Refusal(phrase("That would end before its first time. Name a later end."), code="bad_timing")
    return ParsedTiming(parsed.timing, parsed.notes + notes, ends_at), objective


def _cron(line: str) -> ParsedTiming:
    if re.search(r"\d{10}", line):  # no field has such a number, and int() raises at a much longer one
        raise unreadable(line)
    if line.startswith("@"):
        if line[1:].lower() not in _NICKNAMES:
            raise unreadable(
                line, phrase("Cron's names are {names}.", names=", ".join(f"@{name}" for name in _NICKNAMES))
            )
        line = _NICKNAMES[line[1:].lower()]
    _, _, dates, _, weekdays = line.split()
    either = not (dates.startswith("*") or weekdays.startswith("*"))
    return ParsedTiming(
        Cron(lines=(line,)), (phrase("As in cron, a day counts if its date or its weekday fits."),) * either
    )


def _require_slots(timing: Timing, now: float) -> None:
    try:
        # In UTC, so that a clock change doesn't make two slots look close.
        slots = list(islice(timing.slots(now, UTC), SLOTS_EXAMINED if isinstance(timing, Cron) else 2))
    except CronSimError as error:
        raise Refusal(
            phrase(
                "That can never happen: {error}. A cron line is minute (0-59), hour (0-23), a day that the month "
                "has, month (1-12) and weekday (0-7, from Sunday), as in 0 9 * * 1-5.",
                error=str(error).lower(),
            ),
            code="bad_timing",
        ) from None
    if not slots:
        raise Refusal(
            phrase("That can never happen: no day fits. One that does is 0 9 1 * *, the 1st of every month."),
            code="bad_timing",
        )
    if any(later - earlier < FEWEST_MINUTES_APART * 60 for earlier, later in pairwise(slots)):
        raise Refusal(
            plural_phrase(
                "That is too often. A schedule's runs are at least {count} minute apart.",
                "That is too often. A schedule's runs are at least {count} minutes apart.",
                FEWEST_MINUTES_APART,
            ),
            code="schedule_too_frequent",
            minutes=FEWEST_MINUTES_APART,
        )
