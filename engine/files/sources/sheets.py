"""A grid of cells, and the reading of a CSV file into one: no header is chosen and no text is interpreted."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from engine.values import Refusal
from purser_common.language import phrase

MAX_CELLS = 10_000_000
# How exports keep a spreadsheet from dropping leading zeros or rounding long numbers.
_GUARDED = re.compile(r"""="([^"]*)"|['`](-?\d[-\d.: ]*)""")
_GUARD_SIGN = re.compile(r"""="|['`]-?\d""")
_GUARDING_TABS = re.compile(r'(?<!\t)\t++(?="?(?:[,;]|$))|(?:^|(?<=[,;]))"?\t+', re.MULTILINE)


class Number(str):
    """A cell that the workbook stores as a number, so that its spelling is not in doubt."""


@dataclass
class Sheet:
    rows: list[list[str]]
    name: str = ""
    delimiter: str = ""
    notes: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)  # each as a line of text


def csv_sheet(text: str) -> Sheet:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    if hint := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):
        text, delimiter = "\n" + text[hint.end() :], hint[1]
    else:
        sample = text[:200_000]
        # Tabs that only stand at the edges of other cells guard numbers too.
        guards_only = "\t" not in _GUARDING_TABS.sub("", sample)
        delimiter = max(";,|" if guards_only else "\t;,|", key=lambda candidate: _fit(sample, candidate))
        if guards_only and "\t" in sample:
            text = re.sub(r'(?<=[,;\n])\t+(?=")|(?<=")\t+(?=[,;\n])', "", text)  # outside quotes they would undo them
    text = text.replace("\n\ufeff", "\n")  # files that were joined keep their byte order marks
    for quoting in _quotings(text, delimiter):
        with suppress(csv.Error):
            return Sheet(_rows(text, delimiter, strict=True, **quoting), delimiter=delimiter)
    # Without `strict`, a quote that is never closed silently swallows the rest of the file, and so this last row.
    rows = _rows(text + "\n\0", delimiter)
    if rows.pop() != ["\0"]:
        raise Refusal(phrase("A quotation mark in row {count} is never closed.", count=str(len(rows) + 1)))
    return Sheet(rows, delimiter=delimiter)


def _quotings(text: str, delimiter: str) -> Iterator[dict[str, Any]]:
    """The ways of quoting to try: the standard one, then those of database exports."""
    yield {}
    if '\\"' in text:
        yield {"escapechar": "\\"}
    if delimiter == "\t" and not text.startswith('"'):
        yield {"quoting": csv.QUOTE_NONE}


def _rows(text: str, delimiter: str, **dialect: Any) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, **dialect)
    read = _unguarded if _GUARD_SIGN.search(text) else str.strip
    return trimmed([read(cell) for cell in row] for row in reader)


def _unguarded(cell: str) -> str:
    return (guarded[1] or guarded[2] or "" if (guarded := _GUARDED.fullmatch(cell)) else cell).strip()


def _fit(sample: str, delimiter: str) -> tuple[float, bool]:
    """How well a delimiter explains the text. csv.Sniffer is misled by titles and by decimal commas."""
    rows = [row for row in islice(csv.reader(io.StringIO(sample), delimiter=delimiter), 200) if any(row)]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, delimiter == ";"  # the text has one column, so any delimiter that it lacks will do
    width, count = widths.most_common(1)[0]
    first = next(row for row in rows if len(row) == width)
    if delimiter == "," and len(rows[0]) == 1 and re.fullmatch(r"-?[\d.]+,\d+", ",".join(first)):
        return -1, False  # a single column of decimal commas
    return (count if count > 1 or len(rows[0]) > 1 else -1), delimiter != "|"


def trimmed(rows: Iterable[list[str]]) -> list[list[str]]:
    """The rows without their last empty cells. Too many cells are a Refusal."""
    kept, cells = [], 0
    for row in rows:
        while row and not row[-1]:
            row.pop()
        kept.append(row)
        cells += len(row) or 1
        if cells > MAX_CELLS:
            raise Refusal(phrase("It has more than the limit of {limit} cells.", limit=MAX_CELLS))
    return kept


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()
