"""Ways to cut one block that is too long, from the least harmful to the most."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise

from channels.markdown.document import (
    Code,
    Heading,
    Leaf,
    Paragraph,
    Row,
    Rule,
    Span,
    Spans,
    Table,
    merged,
    without_link,
)

_SLICES = 64  # a word is cut into this many parts at a time
_WORD = re.compile(r"\S+\s*|\s+")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_ZERO_WIDTH_JOINER = "\u200d"
_FLAG = "[\U0001f1e6-\U0001f1ff]{2}"
_SKIN_TONES = "\U0001f3fb-\U0001f3ff"


def cut(leaf: Leaf, fits: Callable[[Leaf], bool]) -> list[Leaf]:
    """Cuts a leaf into smaller or simpler ones, which `joined` can put together. Returns none if it can't be cut."""
    if isinstance(leaf, Rule):
        return []
    if isinstance(leaf, Table):
        return _cut_table(leaf, fits)
    spans = merged(leaf.spans)
    for cutter in (_lines, _words, _single_spans, _unlinked, _words_of_code, _slices):
        if (parts := list(cutter(spans))) != [spans]:
            return [replace(leaf, spans=part) for part in parts]
    return []


def joined(leaves: list[Leaf]) -> Leaf:
    """Joins neighbouring parts of one leaf, which must all be of one type."""
    first = leaves[0]
    if isinstance(first, Rule):
        return first
    if isinstance(first, Table):
        return replace(first, rows=tuple(row for leaf in leaves if isinstance(leaf, Table) for row in leaf.rows))
    texts = (leaf.spans for leaf in leaves if isinstance(leaf, Paragraph | Heading | Code))
    return replace(first, spans=merged(chain.from_iterable(texts)))


def _cut_table(table: Table, fits: Callable[[Leaf], bool]) -> list[Leaf]:
    if len(table.rows) > 1 and fits(replace(table, rows=(table.header,))):
        return [replace(table, rows=(row,)) for row in table.rows]
    if len(table.rows) == 1:  # a row too long for a table reads best as a record
        fields = zip(table.header, table.rows[0], strict=True)
        return [Paragraph((*name, Span(": " if name else ""), *value, Span("\n"))) for name, value in fields]
    return [_as_line(row) for row in (table.header, *table.rows)]  # repeating this header would leave no room


def _as_line(row: Row) -> Paragraph:
    return Paragraph((*[span for cell in row for span in (Span(" | "), *cell)][1:], Span("\n")))


def _gathered(spans: Spans, part: re.Pattern[str], ends: Callable[[str], bool]) -> Iterator[Spans]:
    """Groups the parts of the prose, with links and code kept whole."""
    group: list[Span] = []
    for span in spans:
        for text in part.findall(span.text) if span.is_prose else [span.text]:
            group.append(span.saying(text))
            is_indent = len(group) == 1 and text.isspace() and "\n" not in text
            if span.is_prose and ends(text[-1]) and not is_indent:
                yield merged(group)
                group = []
    if group:
        yield merged(group)


def _lines(spans: Spans) -> Iterator[Spans]:
    return _gathered(spans, _LINE, "\n".__eq__)


def _words(spans: Spans) -> Iterator[Spans]:
    return _gathered(spans, _WORD, str.isspace)


def _single_spans(spans: Spans) -> Iterator[Spans]:
    return ((span,) for span in spans)


def _unlinked(spans: Spans) -> Iterator[Spans]:
    yield without_link(spans[0])


def _words_of_code(spans: Spans) -> Iterator[Spans]:
    return ((spans[0].saying(word),) for word in _WORD.findall(spans[0].text))


def _slices(spans: Spans) -> Iterator[Spans]:
    text = spans[0].text
    starts = _character_starts(text)
    if len(starts) == 1:  # one letter under a pile of accents
        starts = range(len(text))
    edges = [*starts[:: max(1, len(starts) // _SLICES)], len(text)]
    return ((spans[0].saying(text[start:end]),) for start, end in pairwise(edges))


def _character_starts(text: str) -> Sequence[int]:
    """Returns the positions where a cut leaves accents on their letters, and emoji and flags whole."""
    # A huge word comes here again with each of its slices, so a pattern does the work that a loop would be slow at.
    marks = "".join(sorted(char for char in set(text) if unicodedata.category(char) in ("Mn", "Mc", "Me", "Cf")))
    character = f"(?s)(?:{_FLAG}|.)(?:[{marks}{_SKIN_TONES}]|(?<={_ZERO_WIDTH_JOINER}).)*+"
    return [0, *accumulate(map(len, re.findall(character, text)[:-1]))]
