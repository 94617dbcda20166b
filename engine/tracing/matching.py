"""Decides whether a figure in the evidence bears out a figure in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from engine.tracing.figures import Figure
from engine.tracing.numbers import last_place, significant

_HEDGE = re.compile(
    r"(?:\b(?:(?P<above>over|more than|above|at least|exceed(?:s|ed|ing)?"
    r"|über|mehr als|plus de|más de|более|свыше)"
    r"|(?P<below>nearly|almost|under|less than|fewer than|below|up to"
    r"|knapp|fast|près de|presque|casi|почти)"
    r"|about|around|approx(?:imately|\.)?|roughly|some|circa|ca?\.|close to|an estimated"
    r"|rund|etwa|environ|unos|cerca de|aproximadamente|около|примерно)"
    r"|[~≈约約近약]|(?P<more>超过|逾|>))[ *_]{0,4}\Z",
    re.IGNORECASE,
)


class Span(NamedTuple):
    """A value as it was written, and the values that may have been rounded to it."""

    value: Decimal
    low: Decimal
    high: Decimal


@dataclass(frozen=True)
class Wanted:
    figure: Figure
    spans: tuple[Span, ...]
    headings: frozenset[int] = frozenset()  # the scales that a heading above it may give it
    is_input: bool = False  # a calculation's input, which has lost its unit


class Setting(NamedTuple):
    """What a figure's surroundings in the evidence say about it."""

    headings: frozenset[int]
    inherited: frozenset[int]  # scales that other evidence names, which a table or a tool's result may share
    has_percentages: bool  # a bare number here may be a percentage
    is_computed: bool


def wanted(figure: Figure, text: str, headings: frozenset[int]) -> Wanted:
    found = _HEDGE.search(text, max(figure.start - 24, 0), figure.start)
    hedge = (found.lastgroup or "about") if found else ""
    if text[figure.end : figure.end + 1] == "+" or re.search("[多余]", text[figure.start : figure.end + 1]):
        hedge = "above"
    return Wanted(figure, tuple(_span(value, figure, hedge) for value in figure.values), headings)


def rounded_span(value: Decimal) -> Span:
    half = last_place(value) / 2
    return Span(value, value - half, value + half) if value else Span(value, value, value)


def _span(value: Decimal, figure: Figure, hedge: str) -> Span:
    # A year is never rounded, and "3 ports" is not borne out by 2.6 of something.
    if not value or (not hedge and (figure.is_year or (figure.is_bare and len(figure.spelling) < 2))):
        return Span(value, value, value)
    span = rounded_span(value)
    if not hedge or figure.is_year:
        return span
    # Only a word such as "about" makes the zeros of 4,200 a rounding.
    step = last_place(value) if last_place(value) < 1 else last_place(value.normalize())
    down = min(step if hedge == "below" else step / 2, value / 10)
    up = min(step if hedge in ("above", "more") else step / 2, value / 10)
    low = value if hedge in ("above", "more") else min(span.low, value - down)
    return Span(value, low, value if hedge == "below" else max(span.high, value + up))


class Agreement(NamedTuple):
    is_exact: bool  # if not, the claim is a rounding or a conversion
    value: Decimal  # the evidence's, in the claim's unit


def agreement(claim: Wanted, found: Figure, setting: Setting) -> Agreement | None:
    rounded = None
    if found.is_year and not setting.is_computed and len(claim.figure.spelling.strip("0")) < 4:
        # A column's 2019 is probably a year, and so no ground for "about 2,000" or "2.0 million".
        return Agreement(True, found.values[0]) if claim.figure.values[0] == found.values[0] else None
    for shift, may_round in _shifts(claim, found, setting):
        is_copy = claim.figure.spelling == found.spelling
        if is_copy and not shift:
            return Agreement(True, claim.figure.values[0])
        if is_copy:  # or 4,170 million could be read as 4.17 million, and so as 4,170 thousand
            continue
        for index, written in enumerate(found.values):
            value = written.scaleb(shift)
            for span in claim.spans:
                if not span.low <= value <= span.high:
                    continue
                if value == span.value and not shift and not index:
                    return Agreement(True, value)
                # Reading 1,200 as 1.2 is a long shot, which only several matching digits justify.
                if (value == span.value or may_round) and (not index or len(span.value.as_tuple().digits) > 3):
                    rounded = rounded or Agreement(False, value)
    return rounded


def _shifts(claim: Wanted, found: Figure, setting: Setting) -> Iterator[tuple[int, bool]]:
    """The powers of ten that may turn the evidence's number into the claim's, and whether it may then be rounded."""
    figure = claim.figure
    if figure.is_percentage:
        if found.is_percentage:
            yield found.scale - figure.scale, True
        elif found.is_bare:
            if setting.has_percentages:
                yield -figure.scale, True
                yield 0, True
            if setting.is_computed or found.values[0] < 1:
                yield 2 - figure.scale, setting.has_percentages or len(significant(figure.values[0])) > 1
        return
    if found.is_percentage:
        if not figure.scale:
            yield 0, claim.is_input  # the sign may stand in the heading of the claim's column
        if figure.is_bare:
            yield found.scale - 2, claim.is_input
        return
    theirs = {found.scale} if found.scale else {0, *setting.headings, *setting.inherited}
    if not figure.scale:
        yield 0, not found.scale or claim.is_input or len(figure.spelling) > 2  # the scale may be left unsaid
    elif not found.scale and not setting.headings and (setting.is_computed or not setting.inherited):
        yield 0, setting.is_computed  # nothing says what the evidence counts in
    for own in {figure.scale} if figure.scale else {0, *claim.headings}:
        for their in theirs:
            if own or their:
                yield their - own, bool(figure.scale) or not own or len(significant(figure.values[0])) > 1
