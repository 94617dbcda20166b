"""What a model passed to a tool, which the result may only echo."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import cached_property

from engine.tracing import literals, numbers
from engine.tracing.characters import hidden, simplified
from engine.tracing.dates import Moment, find_dates
from engine.tracing.evidence import Evidence
from engine.tracing.figures import Figure

_LITERAL = re.compile(literals.NUMBER)
# Numbers that shape a result and can't appear in it: a count of 5 is no echo of LIMIT 5.
_SHAPING = re.compile(
    r"\b(?:limit|offset|(?:group|order) by|head -n?|tail -n?) ?[0-9]{1,4}(?:, ?[0-9])*\b|, ?[0-9]\)|https?://[^\s?\"']+",
    re.IGNORECASE,
)
_QUERY = re.compile(r"select\s+(?:[-0-9'(]|\w+\()", re.IGNORECASE)
_ARITHMETIC = re.compile(r"(?:\$\(\(|print\(|\bexpr |\becho )[\s\"'(]*[0-9.]+\s*[-+*/^][\s(*]*[0-9]")
_READS_DATA = re.compile(r"\bfrom\s+(?!\(|values\b)\S|\w\.[a-z]{2,7}\b(?!\()", re.IGNORECASE)


class Echoes:
    def __init__(self, evidence: Evidence) -> None:
        self.text = _unescaped(evidence.arguments)
        self._is_calculation = evidence.needs_inputs

    @cached_property
    def moments(self) -> set[Moment]:
        dates = find_dates(simplified(self.text))
        return {each for date in dates for moment in date.moments for each in moment.implied()}

    @cached_property
    def _values(self) -> set[Decimal]:
        text = hidden(simplified(self.text), _SHAPING)
        spellings = [*numbers.RUN.findall(text), *numbers.SPACED.findall(text)]
        values = {value for spelling in spellings for value in numbers.readings(spelling)[:1]}
        return values | {Decimal(literal) for literal in _LITERAL.findall(text)}

    @cached_property
    def _disguises(self) -> set[str]:
        """The digits of each value, whole and rounded. Fewer than three digits match by chance too often."""
        digits = {numbers.significant(value) for value in self._values}
        for value in self._values:
            places = range(-int(value.as_tuple().exponent))
            cuts = [int(value.scaleb(place)) + up for place in places[:6] for up in (0, 1)]
            digits |= {numbers.significant(Decimal(cut)) for cut in cuts}
        return {each for each in digits if len(each) >= 3}

    def has_number(self, figure: Figure) -> bool:
        if not self.text:
            return False
        if self._is_calculation:  # its inputs are traced, so turning them into thousands is honest work
            return figure.values[0] in self._values
        return any(
            value in self._values
            or value.scaleb(figure.scale) in self._values
            or numbers.significant(value) in self._disguises
            for value in figure.values
        )


def with_literals(evidence: Evidence) -> Evidence:
    """Fills in the literals of a tool that recorded none, if its result seems to come from the arguments alone.

    That is so with `SELECT 7000 + 431` or `echo $((7000 + 431))`, which an MCP server or a plug-in may run.
    """
    if evidence.literals or not (evidence.arguments or evidence.needs_inputs):
        return evidence
    text = _unescaped(evidence.arguments)
    if evidence.needs_inputs or (_QUERY.match(text.lstrip()) and not _READS_DATA.search(text)):
        return replace(evidence, needs_inputs=True, literals=literals.in_query(text))
    if _ARITHMETIC.search(text) and not _READS_DATA.search(text):
        return replace(evidence, needs_inputs=True, literals=literals.in_script(text))
    return evidence


def _unescaped(arguments: str) -> str:
    """The values of JSON arguments, one to a line. Other arguments stay as they are."""
    try:
        return "\n".join(_leaves(json.loads(arguments, parse_float=str, parse_int=str)))
    except (ValueError, RecursionError):
        return arguments


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    else:
        yield str(value)
