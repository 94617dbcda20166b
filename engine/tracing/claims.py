"""What a text asserts that can be looked up, and the best evidence for each so far."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from engine.tracing.dates import Moment
from engine.tracing.document import Place
from engine.tracing.matching import Wanted

# A common figure stands in many places. After this many, a better one is not worth the search.
_ENOUGH_EXACT, _ENOUGH = 20, 60
_WORD = re.compile(r"[^\W\d_]{3,}|[\u3040-\u9fff]{2}|(?:19|20)[0-9]{2}")


@dataclass(eq=False)
class Claim:
    kind: str
    start: int
    end: int
    sentence: str = ""  # the words around it, which choose between places that hold the same figure
    place: Place | None = field(default=None, init=False)
    value: Decimal | None = field(default=None, init=False)  # a number as that place has it, in the claim's unit
    _rank: tuple[bool, int] = field(default=(False, -1), init=False)
    _offers: int = field(default=0, init=False)
    _exact_offers: int = field(default=0, init=False)

    @property
    def is_settled(self) -> bool:
        return self._exact_offers >= _ENOUGH_EXACT or self._offers >= _ENOUGH

    @cached_property
    def _words(self) -> set[str]:
        return set(_WORD.findall(self.sentence.casefold()))

    def offer(self, place: Place, is_exact: bool = True, value: Decimal | None = None) -> None:
        """Keeps the best place: an exact one, then one that shares most words with the claim, then the earliest."""
        self._offers += 1
        self._exact_offers += is_exact
        around = line_around(place.document.text, place.start, place.end).casefold()
        if (rank := (is_exact, len(self._words.intersection(_WORD.findall(around))))) > self._rank:
            self.place, self.value, self._rank = place, value, rank


@dataclass(eq=False, kw_only=True)
class NumberClaim(Claim):
    wanted: Wanted


@dataclass(eq=False, kw_only=True)
class DateClaim(Claim):
    moments: tuple[Moment, ...]


@dataclass(eq=False, kw_only=True)
class TextClaim(Claim):
    """A quotation or a link."""

    text: str


def line_around(text: str, start: int, end: int) -> str:
    return text[max(start - 100, 0) : start].rpartition("\n")[2] + " " + text[end : end + 50].partition("\n")[0]
