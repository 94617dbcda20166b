"""Reads a reminder as people ask for one, as in "me to call the bank tomorrow at 9"."""

import re
from datetime import datetime, tzinfo

from bot.schedule_parser import ending, grammar, parse
from bot.schedule_parser.grammar import TimingFields
from bot.schedule_parser.resolve import ParsedTiming
from engine.values import Refusal

LONGEST_SEARCHED = 2000  # characters
# Inside a sentence, a timing begins with one of these. "Saturday", "daily" or "night" alone is a part of what to do.
_BEGINS_A_TIMING = re.compile(r"(?<=\s)(?:at|in|on|every|each|next|this|today|tonight|tomorrow)\b", re.IGNORECASE)
_WANTS_AN_OBJECT = re.compile(r"\b(?:for|until|till|by|before|after|of|from|about|the)\s+\Z", re.IGNORECASE)
_BARE_HOUR = re.compile(r"(?:today )?at ([1-9]|1[01])(?:[:.](\d\d))?", re.IGNORECASE)


def read(text: str, now: float, zone: tzinfo) -> tuple[ParsedTiming, str]:
    """Returns the timing, and what to say then. Raises Refusal."""
    text = re.sub(r"(?i)^(?:please\s+)?(?:me|us)\s+|,?\s+please[.!]?$", "", text.strip())
    fields, rest = _timing_at_start(text, now, zone)
    when, what = text[: len(text) - len(rest)], rest.lstrip(" ,:-–—")
    if not when and (span := _timing_inside(text, now, zone)):
        before, when, after = text[: span[0]].rstrip(" ,:"), text[span[0] : span[1]], text[span[1] :].lstrip(" ,")
        what = f"{before} {after}" if after.strip(".!") else before
    elif when and fields.lacks_a_time and not rest.startswith(":") and (span := _timing_inside(what, now, zone)):
        when += f" {what[span[0] : span[1]]}"  # its words stay in the text, in case they belong there too
    elif not when or not re.match(r"(?i)(?:to|that|about)\s", what):
        timing, what = parse.split(text, now, zone)  # it refuses timing that would be taken for a part of the text
        if not when:
            return timing, _tidied(what)
    return parse.read(_next_such_hour(when.strip(), now, zone), now, zone), _tidied(what)


def is_one(text: str, now: float, zone: tzinfo) -> bool:
    """Whether a sentence that begins with "remind" sets a reminder, unlike "me what we agreed on Friday"."""
    if re.match(r"(?i)(?:(?:me|us)\s+)?(?:what|who|wh(?:en|ere|y|ich)|how|of|again)\b", text):
        return False
    try:
        return bool(read(text, now, zone)[1])
    except Refusal:
        return False


def _timing_at_start(text: str, now: float, zone: tzinfo) -> tuple[TimingFields, str]:
    fields, rest = grammar.scan(text)
    return fields, rest if rest == text else ending.cut(rest, fields, now, zone)[1]


def _timing_inside(text: str, now: float, zone: tzinfo) -> tuple[int, int] | None:
    """Returns the span of the timing that ends the text, or else of the first one that can't be anything else."""
    first = None
    for start in (found.start() for found in _BEGINS_A_TIMING.finditer(text, endpos=LONGEST_SEARCHED)):
        fields, rest = _timing_at_start(text[start:], now, zone)
        if rest == text[start:] or _WANTS_AN_OBJECT.search(text[max(start - 20, 0) : start]):
            continue
        span = start, len(text) - len(rest)
        if not rest.strip(" .!"):
            return span
        if not any(written.isdecimal() for written in fields.times):  # "look at 3 flats" names no time
            first = first or span
    return first


def _next_such_hour(when: str, now: float, zone: tzinfo) -> str:
    """Said at two in the afternoon, "at 5" is three hours away and not fifteen."""
    if not (bare := _BARE_HOUR.fullmatch(when)):
        return when
    local, at = datetime.fromtimestamp(now, zone), (int(bare[1]), int(bare[2] or 0))
    return f"{when}pm" if at <= (local.hour, local.minute) < (at[0] + 12, at[1]) else when


def _tidied(what: str) -> str:
    return re.sub(r"(?i)^(?:to|that|about)\s+", "", what.strip())
