"""Decides whether a worked-out result counts, which it does if what the model put into it is traced."""

from collections.abc import Iterable
from decimal import Decimal

from engine.schema.provenance import Literals
from engine.tracing import numbers
from engine.tracing.claims import Claim, DateClaim, NumberClaim
from engine.tracing.dates import Moment
from engine.tracing.figures import Figure
from engine.tracing.literals import is_date
from engine.tracing.matching import Span, Wanted, rounded_span

MOST_NAMED = 5


class Inputs:
    """The figures that calculations start from, each as claims to look for."""

    def __init__(self, literals: Iterable[str]) -> None:
        self._readings = {literal: _readings(literal) for literal in dict.fromkeys(literals)}

    @property
    def claims(self) -> list[Claim]:
        return [claim for readings in self._readings.values() for claim in readings]

    def is_traced(self, literal: str) -> bool:
        return any(claim.place for claim in self._readings[literal])

    def doubt(self, literals: Literals, *, has_data: bool) -> str:
        """Why a result doesn't count, or nothing."""
        if missing := [literal for literal in literals.inputs if not self.is_traced(literal)]:
            return (
                f"which uses {', '.join(missing[:MOST_NAMED])}, found in no source. "
                "Work it out again from figures that a source or the person gave"
            )
        # Any figure could be built from constants.
        if has_data or literals.inputs or any(map(self.is_traced, literals.constants)):
            return ""
        return "which rests on no source. Work it out again from the sources"


def _readings(literal: str) -> list[Claim]:
    if is_date(literal):
        return [DateClaim("date", 0, 0, moments=tuple(Moment(*map(int, literal.split("-"))).implied()[::2]))]
    value = Decimal(literal)
    # A rise of 7% is written as 1.07, and a fall as 0.93.
    rates = [_number(abs(value - 1) * 100, is_rate=True)] if 0 < value < 2 and value != 1 else []
    return [_number(value), *rates]


def _number(value: Decimal, is_rate: bool = False) -> NumberClaim:
    figure = Figure(0, 0, f"{value:f}", (value,), is_percentage=is_rate)
    span = rounded_span(value) if len(numbers.significant(value)) > 2 and not is_rate else Span(value, value, value)
    # A model may write 4.2 for 4,200,000, and give the result in millions.
    scales = frozenset((3, 6, 9) if len(numbers.significant(value)) > 1 else ())
    return NumberClaim("count", 0, 0, wanted=Wanted(figure, (span,), scales, is_input=True))
