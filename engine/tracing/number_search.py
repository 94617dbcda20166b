"""Looks for the wanted numbers in one document after another."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from engine.tracing import numbers
from engine.tracing.arguments import Echoes
from engine.tracing.characters import before
from engine.tracing.claims import NumberClaim
from engine.tracing.dates import find_dates
from engine.tracing.document import Document, Place
from engine.tracing.evidence import Evidence
from engine.tracing.figures import Figure, read_figure
from engine.tracing.matching import Setting, agreement
from engine.tracing.sieve import Sieve
from engine.tracing.spelled import spelled_figures
from engine.tracing.units import heading_scales

_BLOCK = 2000  # characters. A heading holds for its own block, the two that follow and the one before
_FIRST_STRETCH = 50_000
_RUN_BACKWARDS = re.compile(r"(?:[.,'’\u202f][0-9]+)+")
_CELL = re.compile(r"[0-9]+(?:\.[0-9]+)*")
_YEAR = re.compile(r"(?:19|20)[0-9]{2}(?![0-9])")
_PERCENTAGES = re.compile(r"%(?<![0-9]%)(?<![0-9][ )]%)|P(?i:er ?cent)|p(?<![0-9] p)er ?cent")
_SHORT_TABLE = 50  # rows. A report's table names its percentages in too many ways to tell them from other cells
_HEADING_LINES = 6
_PERCENT_UNIT = re.compile(r"%(?<![0-9]%)(?<![0-9][ )]%)|per ?cent", re.IGNORECASE)
_RATE_NAME = re.compile(
    r"%|pct|p(?:er ?|our|or)cent|pro[zc]ent|rat(?:e|io)|share|margin|growth|change|discount|yield|return|tax|vat"
    r"|interest|churn|inflation|anteil|quote|satz|rabatt|marge|taux|tasa|процент|доля|ставка|[率比]",
    re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"(?<![^\n])[ #]{0,8}([0-9]{1,2})[.)] +\S")


class NumberSearch:
    def __init__(self, claims: Sequence[NumberClaim], evidence: Sequence[Evidence]) -> None:
        self._open = list(claims)
        self._sieve = Sieve(claims)
        self._read, self._next_sieve = 0, _FIRST_STRETCH
        # A table's "in thousands" may stand in the notes that came with it, and holds for a query's result too.
        given = [one.text for one in evidence if claims and not one.arguments]
        self._scales = {scale for text in given for scale in heading_scales(text, 0, 2 * _BLOCK)}

    def look_in(self, document: Document, echoes: Echoes) -> None:
        text = document.plain
        settings = _Settings(document, frozenset(self._scales))
        at = 0
        while at < len(text) and self._open:
            end = min(len(text), at + self._next_sieve - self._read)
            # The pattern may look past the stretch, so that a number which lies across its end is seen whole.
            for hit in self._sieve.pattern.finditer(text, at, end + 2 * numbers.MAX_CHARS):
                if hit.start() < end:
                    for figure in _figures_at(document, hit.start()):
                        self._offer(document, figure, settings, echoes)
            self._read, at = self._read + end - at, end
            if self._read >= self._next_sieve:
                self._drop_settled()
        if missing := [span.value for claim in self._open if not claim.place for span in claim.wanted.spans]:
            for figure in spelled_figures(text, missing):
                self._offer(document, figure, settings, echoes)

    def _drop_settled(self) -> None:
        """Making a sieve takes time, so it is done each time that the amount read has doubled."""
        self._next_sieve *= 2
        if len(still_open := [claim for claim in self._open if not claim.is_settled]) < len(self._open):
            self._open, self._sieve = still_open, Sieve(still_open)

    def _offer(self, document: Document, figure: Figure, settings: "_Settings", echoes: Echoes) -> None:
        for claim in self._sieve.claims_near(figure.values):
            setting = settings.at(figure.start)
            if claim.wanted.figure.is_percentage and settings.is_plain_cell(figure):
                continue
            agreed = agreement(claim.wanted, figure, setting)
            if agreed and not echoes.has_number(figure) and not _is_no_quantity(document.plain, figure):
                claim.offer(Place(document, figure.start, figure.end), *agreed)
                if claim.wanted.is_input:
                    self._scales |= {figure.scale} if figure.scale > 0 else setting.headings


class _Settings:
    """Reads the headings of a document, in the parts where a wanted number stands."""

    def __init__(self, document: Document, inherited: frozenset[int]) -> None:
        self._document, self._inherited = document, inherited
        self._known: dict[tuple[int, int], Setting] = {}
        text = document.plain
        self._scales_from = cache(lambda start: heading_scales(text, start - 40, start + _BLOCK))
        self._is_long_table = document.evidence.is_table and text.count("\n") > _SHORT_TABLE
        call = document.evidence.arguments
        self._is_plain_result = (
            document.is_table and document.is_computed and "100" not in call and not _RATE_NAME.search(call)
        )
        self._is_headed_as_percentage = cache(self._read_heading)

    def at(self, at: int) -> Setting:
        document, block = self._document, at // _BLOCK
        key = (document.top(at), -1) if document.is_table and len(document.plain) > _FIRST_STRETCH else (-1, block)
        if key not in self._known:
            top = document.top(at)
            starts = [top] if key[1] < 0 else [each * _BLOCK for each in range(max(block - 2, 0), block + 2)]
            starts += [top] if document.is_table else []
            is_data = document.is_computed or document.is_table
            headings = frozenset().union(*map(self._scales_from, starts))
            inherited = self._inherited if is_data and not headings else frozenset()
            has_percentages = is_data or bool(_PERCENTAGES.search(document.plain, starts[0], (block + 1) * _BLOCK))
            self._known[key] = Setting(headings, inherited, has_percentages, document.is_computed)
        return self._known[key]

    def is_plain_cell(self, figure: Figure) -> bool:
        """Whether it is a bare number in a long table or a query's result, with no sign of being a percentage.

        Among many records nearly every small number stands somewhere, so 7 units must not bear out "7%".
        """
        is_count = self._is_plain_result and figure.spelling.isdigit()
        if not ((self._is_long_table or is_count) and figure.is_bare and figure.values[0] >= 1):
            return False
        text, top = self._document.plain, self._document.top(figure.start)
        start = text.rfind("\n", 0, figure.start) + 1
        if self._is_headed_as_percentage(top, text.count("\t", start, figure.start)):
            return False
        end = text.find("\n", figure.end)
        return not _PERCENT_UNIT.search(text, start, end if end >= 0 else len(text))

    def _read_heading(self, top: int, column: int) -> bool:
        """Reads the column's first cells, and any title above them."""
        for line in self._document.plain[top : top + 2 * _BLOCK].split("\n")[:_HEADING_LINES]:
            cells = line.rstrip("\t").split("\t")
            if _PERCENT_UNIT.search(cells[0]) or any(map(_RATE_NAME.search, cells[column : column + 1])):
                return True
        return False


def _figures_at(document: Document, at: int) -> Iterator[Figure]:
    text, mark = document.plain, document.decimal_mark
    for end in _ends(document, at):
        if figure := read_figure(text, at, end, mark):
            yield figure
        elif end - at == 4 and _YEAR.match(text, at):  # FY2019 does state a year
            yield Figure(at, end, text[at:end], tuple(numbers.readings(text[at:end])))


def _ends(document: Document, at: int) -> Iterator[int]:
    """Where a number that begins at `at` may end. Spaces and commas both join digits and part numbers."""
    text = document.plain
    run = numbers.RUN.match(text, at, at + numbers.MAX_CHARS + 1)
    assert run
    lead = before(text, at, _RUN_BACKWARDS)
    start, whole = at - len(lead), lead + run[0]
    if not lead:
        yield run.end()
        if spaced := numbers.SPACED.match(text, at):
            yield from (end for end in range(run.end() + 4, spaced.end(), 4) if text[end] == " ")
            yield spaced.end()
    if "," in whole and lead[-1:] in ",":
        is_listed = not document.is_table and (
            text[start - 1 : start] in (",", "[") or re.match(r",[^\s\"”]|\]", text[run.end() : run.end() + 2])
        )
        if (is_listed or not numbers.readings(whole)) and (cell := _CELL.match(text, at, run.end())):
            yield cell.end()


def _is_no_quantity(text: str, figure: Figure) -> bool:
    """Whether it numbers a list's item, or is part of a date, as the 12 of 2024-12-05 is."""
    if len(figure.spelling) > 2 or not figure.is_bare:
        return False
    start = max(figure.start - 20, 0)
    if any(item.start(1) == figure.start for item in _LIST_NUMBER.finditer(text, start, figure.end + 8)):
        return True
    dates = find_dates(text[start : figure.end + 20])
    return any(date.start < figure.end - start and figure.start - start < date.end for date in dates)
