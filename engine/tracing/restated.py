"""Accounts for what a text says about the work itself: a query's conditions, a title, and shares that make 100%.

No source holds these. None of them is a result, so none vouches for another claim or for a calculation.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

from engine.tracing.claims import Claim, DateClaim, NumberClaim, TextClaim
from engine.tracing.dates import Moment
from engine.tracing.evidence import Evidence
from engine.tracing.figures import Figure
from engine.tracing.literals import is_date
from engine.tracing.numbers import last_place
from engine.tracing.quotations import folded
from purser_common.language import phrase

_REACH = 40  # characters on each side of a claim that show how it is meant

_GAP = r"[\s*_`(]{0,4}"
_BOUND_BEFORE = re.compile(
    r"(?:\b(?:over|above|under|below|than|least|most|up to|exceed\w*|beyond|within|between|last|past|next|first|bottom"
    r"|top|(?:limit|threshold|cut-?off|minimum|maximum|bands?)(?: of| is| was|:)?|between \S+(?: \w+)? and"
    r"|über|unter|ab|als|mindestens|höchstens|(?:plus|moins) de|(?:más|menos) de|более|менее|свыше)"
    rf"|[<>≤≥]=?|超过|大于|小于|低于|高于|[0-9][%kKM]? ?(?:[-–—]|to|bis)){_GAP}\Z",
    re.IGNORECASE,
)
_BOUND_AFTER = re.compile(
    r"[*_`]{0,2}(?:\+|以上|以下| ?(?:[-–—]|to|bis) ?[$€£¥]?[0-9]"
    r"|(?: \w+)? (?:or|and) (?:more|less|fewer|over|above|under|below|up|higher|lower|greater|older|longer)\b"
    r"|(?:-\w+)? (?:limit|threshold|cut-?off|window"
    r"|largest|biggest|highest|lowest|smallest|latest|oldest|most|best)\b)",
    re.IGNORECASE,
)
_QUANTILE_AFTER = re.compile(r" of(?: \w+){1,3} (?:are|were|fall|lie) (?:under|below|over|above)\b")
_PERIOD_BEFORE = re.compile(
    r"(?:\b(?:since|from|after|before|until|till|to|through|between|and|by|as (?:of|at)|(?:start|end|beginn)(?:ing|ed)"
    rf"|seit|ab|vom|bis|vor|nach|depuis|du|au|desde|hasta|с|до|по)(?: on| the)?|[<>≤≥]=?|[-–—自从至到]){_GAP}\Z",
    re.IGNORECASE,
)
_PERIOD_AFTER = re.compile(r" ?(?:[-–—至到起]|以[来后前]|(?:to|through|until|onwards?|(?:or|and) (?:later|earlier))\b)")
_FACTOR_BEFORE = re.compile(rf"(?:[×÷*/]|\b(?:x|by|per|times)){_GAP}\Z")
_UNIT_AFTER = re.compile(r"[ -](?:second|minute|hour|day|week|month)s?\b")
_SPEECH = re.compile(r"\b(?:said|says|wrote|writes|stated|states|told \w+|according to [\w ]+)\W{0,4}\Z")


class Restated(NamedTuple):
    role: str
    where: str
    literal: str = ""  # as the work wrote it


class Work:
    """What the calls that count have used, each with the first call that did."""

    def __init__(self, evidence: Sequence[Evidence]) -> None:
        self._limits: dict[Decimal | Moment, Restated] = {}
        self._constants: dict[Decimal, Restated] = {}
        self._titles: dict[bytes, Restated] = {}
        for one in reversed(evidence):
            self._titles |= {folded(title): _restated("title", one, title) for title in one.titles}
            for literal in one.literals.conditions if one.literals and not one.needs_inputs else ():
                self._limits |= dict.fromkeys(_limits(literal), _restated("condition", one, literal))
            for literal in one.literals.constants if one.literals else ():
                self._constants[Decimal(literal)] = _restated("constant", one, literal)

    def restated(self, text: str, claim: Claim) -> Restated | None:
        """What a claim restates, if its wording shows that. "The total is 5,000" is no filter's limit."""
        before, after = text[max(claim.start - _REACH, 0) : claim.start], text[claim.end : claim.end + _REACH]
        if isinstance(claim, TextClaim):
            return None if claim.kind == "link" or _SPEECH.search(before) else self._titles.get(folded(claim.text))
        if condition := self.condition(claim):
            if isinstance(claim, DateClaim):
                is_period = not any(moment.day for moment in claim.moments)
                if is_period or _PERIOD_BEFORE.search(before) or _PERIOD_AFTER.match(after):
                    return condition
            elif (
                claim.kind == "date"
                or _BOUND_BEFORE.search(before)
                or _BOUND_AFTER.match(after)
                or (claim.kind == "percentage" and _QUANTILE_AFTER.match(after))
            ):
                return condition
        if isinstance(claim, NumberClaim) and not (figure := claim.wanted.figure).is_money:
            value = figure.values[0].scaleb(figure.scale)
            is_factor = value % 1 if value.adjusted() < 20 else False
            if is_factor or _FACTOR_BEFORE.search(before) or _UNIT_AFTER.match(after):
                return self._constants.get(value)
        return None

    def condition(self, claim: Claim) -> Restated | None:
        """The condition that has a claim's value, however the claim is worded."""
        keys: Sequence[Decimal | Moment] = claim.moments if isinstance(claim, DateClaim) else ()
        if isinstance(claim, NumberClaim):
            keys = list(_meanings(claim.wanted.figure))
        return next((self._limits[key] for key in keys if key in self._limits), None)


def _restated(role: str, evidence: Evidence, literal: str) -> Restated:
    places = {
        # Translators: where a figure comes from. {call} is a query, a command or a file's name.
        "condition": phrase("a condition of {call}", call=evidence.name),
        "constant": phrase("a constant in {call}", call=evidence.name),
        "title": phrase("the title of {call}", call=evidence.name),
    }
    return Restated(role, places[role], literal)


def _limits(literal: str) -> Iterator[Decimal | Moment]:
    """A limit and its neighbours, as "before 1 January" is also "up to 31 December", and "over 30" is "31 or more"."""
    if not is_date(literal):
        value = Decimal(literal)
        # What lies above the 0.9 quantile is the top 10%.
        yield from (value, value - 1, value + 1, value - Decimal("0.01")) if value > 1 else (value, 1 - value)
        return
    year, month, *day = map(int, literal.split("-"))
    yield from (Moment(year), Moment(year, month))
    with suppress(ValueError, OverflowError):
        for shift in (-1, 0, 1) if day else ():
            near = date(year, month, day[0]) + timedelta(shift)
            yield from (Moment(near.year), *Moment(near.year, near.month, near.day).implied())


def _meanings(figure: Figure) -> Iterator[Decimal | Moment]:
    for value in figure.values:
        yield value.scaleb(figure.scale)
        if figure.is_percentage:
            yield value.scaleb(figure.scale - 2)
    if figure.is_year:
        yield Moment(int(figure.spelling))


def whole_shares(text: str, claims: Sequence[Claim]) -> dict[Claim, Restated]:
    """Each 100% that the traced shares before it add up to, within their rounding."""
    found: dict[Claim, Restated] = {}
    runs: dict[int | None, list[NumberClaim]] = defaultdict(list)  # by a table's column; None has every percentage
    column = done = 0
    for claim in (claim for claim in claims if isinstance(claim, NumberClaim)):
        _, line_break, rest = text[done : claim.start].rpartition("\n")
        column, done = (0 if line_break else column) + rest.count("|"), claim.start
        figure = claim.wanted.figure
        if figure.is_money or figure.scale:
            continue
        for key in (column, None) if figure.is_percentage else (column,) if column else ():
            if figure.values[0] != 100:
                runs[key].append(claim)
            elif _make_a_whole(runs.pop(key, [])):
                found[claim] = Restated("total", phrase("the sum of the shares before it"))
    return found


def _make_a_whole(shares: list[NumberClaim]) -> bool:
    total = slack = Decimal(0)
    for count, share in enumerate(reversed(shares), 1):
        value = share.wanted.figure.values[0]
        total, slack = total + value, slack + last_place(value) / 2
        if not share.place or total > 100 + slack:
            return False
        if count > 1 and total >= 100 - slack:
            return True
    return False
