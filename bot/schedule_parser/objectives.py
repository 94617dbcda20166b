"""Finds where the objective begins, so that timing which the grammar missed is never taken for the objective."""

import re
from difflib import get_close_matches

from bot.schedule_parser.grammar import CLEAR_TIME, COUNT, DAY, DAY_NAMES, MONTH, TimingFields, spaced
from bot.schedule_parser.resolve import unreadable
from engine.values import Refusal
from engine.zones import zone_name
from purser_common.language import joined, phrase

OPENING = 200  # how many characters at the start of an objective are searched for leftover timing
_USE_A_COLON = phrase("If that is where the objective begins, put a colon before it.")

_WORD_END = r"(?![\w'’]|-(?!\d))"  # "today's news" and "day-trading tips" are objectives
_NAMED_TIME = rf"(?:{DAY}(?:-{DAY})?|week ?(?:days?|ends?|nights?)|today|tonight|tomorrow|noon|midnight|overnight)"
_PLAIN_TIMING = (
    rf"(?:{_NAMED_TIME}|{CLEAR_TIME}|[:+-]?\d+(?:st|nd|rd|th)?|[*?]|[ap]\.?m|p|o clock|{MONTH}\.? \d+(?:st|nd|rd|th)?)"
)
# No objective begins with these, and a timing often goes on with them.
_JOINING = (
    r"(?:except|excluding|but|unless|until|till|through|thru|between|starting|beginning|ending|only|or|and|then|every"
    r"|each|at|@\w*|around|after|before|during|not|apart from|other than|twice|thirty|fifteen|biweekly|fortnightly)"
)
# These begin objectives too, so what follows them decides.
_AMBIGUOUS = (
    r"(?:on|in|of|for|from|to|by|past|the|this|next|last|first|second|third|fourth|coming|rest|end|no|without|skip"
    rf"|save|skipping|working|business|{COUNT})"
)
_SPAN = r"(?:(?:minute|hour|day|week|month|year|morning|evening|night)s?|times|now)"
_MORE_TIMING = (
    rf"(?:{_JOINING}|(?:{_AMBIGUOUS} )*{_PLAIN_TIMING}|(?:{_AMBIGUOUS} )+{_SPAN}|(?:in|of) {MONTH}|(?:the )?day after)"
)
_A_ZONE = (
    r"(?:in )?(?:utc|gmt|[ecmp][sd]t|[cew]es?t|[bijk]st|ae[sd]t|(?-i:[ECMP]T|WET|MSK|SGT|HKT|Eastern|Pacific)"
    r"|(?-i:(?:[A-Z]\w+ ){1,2})time|(?:eastern|central|mountain|pacific|uk) time"
    r"|(?:africa|america|asia|atlantic|australia|europe|pacific|us)/\w+)"
)
_A_TIME = rf"(?:(?:at )?{CLEAR_TIME}|at \d\d?(?![\d,.]\d|%))"
_A_DAY = rf"(?:(?:every|each) (?:day|morning|evening|night|week|month|{_NAMED_TIME})|everyday|on {DAY}|tomorrow)"
_ADJECTIVES = r"(?:hourly|daily|nightly|weekly|monthly|yearly|morning|afternoon|evening|night)"


def after_timing(rest: str, fields: TimingFields | None) -> tuple[str, tuple[str, ...]]:
    """Returns the objective in the text that follows the timing, and notes on what was assumed. Raises Refusal.

    `fields` is None if the timing was a cron line.
    """
    if colon := re.match(r"\s*:(?!\d\d\b)", rest):
        return rest[colon.end() :].strip(), ()
    dash = re.match(r"\s+[-–—]\s", rest)
    objective = (rest[dash.end() :] if dash else rest.lstrip(",.;")).strip()
    opening = objective[:OPENING].lstrip("([")
    if _starts_with(opening, _A_ZONE) or _names_a_citys_time(opening):
        advice = phrase("Leave the time zone out. Times are in your own, which the timezone command shows and sets.")
        raise Refusal(joined([advice, _USE_A_COLON]))
    # A dash may be a separator, but also the middle of "9am - 5pm".
    if (
        _starts_with(opening, _PLAIN_TIMING if dash else _MORE_TIMING)
        or _misspells_a_day(opening)
        or _misspells_every(opening)
    ):
        raise unreadable(objective, _USE_A_COLON)
    if dash:
        return objective, ()
    if fields and (late := _timing_inside(objective, fields)):
        raise Refusal(
            phrase(
                "Put all of the timing first, also “{late}”. If that belongs to the objective, put a colon before "
                "the objective, as in: tomorrow at 8: prepare the call at 15:00.",
                late=late,
            )
        )
    if fields and fields.every and (ending := re.search(r"(?i)\b(?:until|till)\s.{1,40}$", objective)):
        return objective, (
            phrase(
                "I took “{words}” as part of the objective. To end the schedule then, put it with the timing.",
                words=ending[0],
            ),
        )
    if adjective := _starts_with(opening, _ADJECTIVES):
        return objective, (phrase("I took “{words}” as part of the objective, not of the timing.", words=adjective[0]),)
    if fields and fields.times and objective and re.fullmatch(_ADJECTIVES, fields.last, re.IGNORECASE):
        return objective, (phrase("I took “{words}” as part of the timing, not of the objective.", words=fields.last),)
    return objective, ()


def _starts_with(text: str, pattern: str) -> re.Match[str] | None:
    return re.match(spaced(pattern) + _WORD_END, text, re.IGNORECASE)


def _names_a_citys_time(opening: str) -> bool:
    found = re.match(r"(?i)in\s+(\w+)|(\w+)\s+time\b", opening)
    try:
        return bool(found and zone_name(found[1] or found[2]))
    except ValueError:
        return False


def _misspells_a_day(opening: str) -> bool:
    found = _starts_with(opening, r"(?:(?:on|next|this) )?(\w{5,9})")
    return bool(found and get_close_matches(found[1].lower(), (*DAY_NAMES, "tomorrow"), cutoff=0.85))


def _misspells_every(opening: str) -> bool:
    found = _starts_with(opening, rf"(e\w{{3,5}}) (?:{COUNT} )?(?:{_SPAN}|{_NAMED_TIME})")
    return bool(found and get_close_matches(found[1].lower(), ("every",), cutoff=0.8))


def _timing_inside(objective: str, fields: TimingFields) -> str | None:
    """Finds a time or a day in the objective that the timing lacks, as in "every day send the news at 8pm"."""
    lacks_day = not (fields.every or fields.weekdays or fields.date or fields.in_minutes or fields.in_days is not None)
    for lacking, pattern in ((fields.lacks_a_time, _A_TIME), (lacks_day, _A_DAY)):
        if lacking and (found := re.search(rf"(?<!\S){spaced(pattern)}{_WORD_END}", objective, re.IGNORECASE)):
            return found[0]
    return None
