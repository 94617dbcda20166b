"""The cells of CSV and XLSX files, as they stand: no header is chosen and no text is interpreted."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from itertools import islice
from typing import Any

from engine.values import Refusal

MAX_CELLS = 10_000_000
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


class Number(str):
    """A cell that the workbook stores as a number, so that its spelling is not in doubt."""


@dataclass
class Sheet:
    rows: list[list[str]]
    name: str = ""
    delimiter: str = ""
    notes: list[str] = field(default_factory=list)


def csv_sheet(text: str) -> Sheet:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    if hint := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):
        text, delimiter = "\n" + text[hint.end() :], hint[1]
    else:
        delimiter = max("\t;,|", key=lambda candidate: _fit(text[:200_000], candidate))
    # Without `strict`, a quote that is never closed silently swallows the rest of the file.
    reader = csv.reader(io.StringIO(text + "\n\0"), delimiter=delimiter, skipinitialspace=True)
    rows = _trimmed([cell.strip() for cell in row] for row in reader)
    if rows.pop() != ["\0"]:
        raise Refusal(f"A quotation mark in row {len(rows) + 1} is never closed.")
    return Sheet(rows, delimiter=delimiter)


def _fit(sample: str, delimiter: str) -> tuple[float, bool]:
    """How well a delimiter explains the text. csv.Sniffer is misled by titles and by decimal commas."""
    rows = [row for row in islice(csv.reader(io.StringIO(sample), delimiter=delimiter), 200) if any(row)]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, delimiter == ";"  # any that is absent will do
    width, count = widths.most_common(1)[0]
    first = next(row for row in rows if len(row) == width)
    if delimiter == "," and len(rows[0]) == 1 and re.fullmatch(r"-?[\d.]+,\d+", ",".join(first)):
        return -1, False  # a single column of decimal commas
    return (count if count > 1 or len(rows[0]) > 1 else -1), delimiter != "|"


def xlsx_sheets(data: bytes) -> list[Sheet]:
    """The sheets that hold something, the visible ones first."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    notes = ["Some formulas were saved without their results, and read as empty."] if _uncalculated(data) else []
    sheets = []
    worksheets: list[Any] = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
    for worksheet in worksheets:
        worksheet.reset_dimensions()  # some programs state a wrong size
        rows = _trimmed([_spelled(value) for value in row] for row in worksheet.iter_rows(values_only=True))
        if any(rows):
            sheets.append(Sheet(rows, worksheet.title, notes=list(notes)))
    if not sheets:
        raise Refusal("It has no cells with a value.")
    return sheets


def _uncalculated(data: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        return any(_UNCALCULATED.search(archive.read(name)) for name in parts)


def _spelled(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int():
            return Number(value)
        case float():
            return Number(f"{value:.15g}")  # the precision that a spreadsheet shows
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value).strip()


def _trimmed(rows: Iterable[list[str]]) -> list[list[str]]:
    kept, cells = [], 0
    for row in rows:
        while row and not row[-1]:
            row.pop()
        kept.append(row)
        cells += len(row) or 1
        if cells > MAX_CELLS:
            raise Refusal(f"It has more than the limit of {MAX_CELLS:,} cells.")
    return kept


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()
