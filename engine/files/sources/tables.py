"""Finds the table in a sheet: its header, its rows and each column's type. Whatever it leaves out, it notes."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

from engine.files.sources.columns import MISSING, Mark, Reading, decimal_mark, is_value, read_column
from engine.files.sources.sheets import MAX_CELLS, Sheet, as_csv
from engine.files.sources.totals import closing_total, possible_totals
from engine.values import Refusal
from purser_common.language import phrase

_MOST_COMMENTS = 5
_RULE = re.compile(r":?-{3,}:?")


@dataclass(frozen=True)
class Table:
    columns: dict[str, Reading]
    cells: list[list[str]]
    notes: list[str]

    def rows(self) -> Iterator[list[str]]:
        """The rows in standard spelling. A missing value is empty."""
        spellings = [reading.spelling for reading in self.columns.values()]
        for row in self.cells:
            yield [cell if known is None else known.get(cell, "") for cell, known in zip(row, spellings, strict=True)]

    def describe(self) -> str:
        columns = ", ".join(f'"{name}" {reading.type}' for name, reading in self.columns.items())
        first = as_csv([list(self.columns), *([cell[:100] for cell in row] for row in islice(self.rows(), 5))])
        return "\n".join([f"{len(self.cells):,} rows. Columns: {columns}", *self.notes, "First rows:", first])


def find_table(sheet: Sheet) -> Table:
    rows = [row for row in sheet.rows if row and not _is_markup(row)]
    if not rows:
        raise Refusal(phrase("It has no rows."))
    notes = list(sheet.notes)
    start = _start(rows)
    if start:
        notes.append(f"Left out above the header: {_quoted(rows[:start])}")
    header, body = rows[start], rows[start + 1 :]
    if _is_data(header):
        notes.append("There is no header, so the columns are numbered.")
        header, body = [], rows[start:]
    body = [row for row in body if row != header]  # joined exports repeat it
    if header and len(body) > 1 and _is_units(body[0], body[1]):
        notes.append(f"Left out below the header, as units: {_quoted([body.pop(0)])}")
    mark = _mark(body, sheet.delimiter)
    body = _without_summaries(body, header, _after_last_gap(sheet.rows), mark, notes)
    if header and (wide := next((row for row in body if len(row) > len(header)), None)):
        notes.append(f"Some rows have more cells than the header, so values may be shifted: {_quoted([wide])}")

    width = max(map(len, [header, *body]))
    if width * len(body) > MAX_CELLS:
        raise Refusal(phrase("It has more than the limit of {limit} cells.", limit=MAX_CELLS))
    header, *body = (row if len(row) == width else row + [""] * (width - len(row)) for row in [header, *body])
    used = [index for index in range(width) if header[index] or any(row[index] for row in body)]
    if len(used) < width:
        header, *body = ([row[index] for index in used] for row in [header, *body])

    columns = {name: read_column((row[index] for row in body), mark) for index, name in enumerate(_names(header))}
    notes += [f'"{name}" {reading.note}.' for name, reading in columns.items() if reading.note]
    notes += [comment[:300] for comment in sheet.comments[:_MOST_COMMENTS]]
    if more := len(sheet.comments[_MOST_COMMENTS:]):
        notes.append(f"The file's text has {more} more comments on cells.")
    return Table(columns, body, notes)


def _is_markup(row: list[str]) -> bool:
    """The fence around a pasted table, or the line under its header."""
    if len(row) == 1:
        return row[0].startswith("```")
    return all(_RULE.fullmatch(cell) for cell in row if cell)


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _start(rows: list[list[str]]) -> int:
    """The index of the header. Titles and `Label: value` lines above it are narrower than the table."""
    counts = Counter(filled for row in rows[:200] if (filled := _filled(row)) > 1)
    if not counts:
        return 0
    usual = max(counts, key=lambda filled: (counts[filled], filled))
    for index, row in enumerate(rows[:50]):
        first = next(filter(None, row))
        if first.startswith("# ") or (first.endswith(":") and _filled(row) <= 2 and any(map(is_value, row))):
            continue
        following = rows[index + 1 : index + (2 if len(row) >= usual else 20)]
        # A header may lack some names. If a fuller row of words follows, though, that is the header.
        outdone = any(_filled(later) > _filled(row) and not any(map(is_value, later)) for later in following)
        gaps = (len(row) >= usual and _filled(row) >= usual - 1) or _filled(row) > usual / 2
        if _filled(row) >= usual or (gaps and not outdone and not _is_data(row)):
            return index
    return 0


def _is_data(row: list[str]) -> bool:
    """Whether a row is data and not a header.

    Years and ranks are common headings, so only amounts or a leading value count.
    """
    values = [cell for cell in row if is_value(cell) and not re.fullmatch(r"(19|20)\d\d", cell)]
    amounts = any(re.fullmatch(r"-?\d+[.,]\d+|\d{3,}", cell) for cell in values)
    return bool(values) and (row[0] in values or amounts)


def _is_units(row: list[str], following: list[str]) -> bool:
    """Whether a row holds units: short words above numbers, and nothing above text."""
    pairs = [(cell, below) for cell, below in zip_longest(row, following, fillvalue="") if cell]
    if len(following) < 2 or all(cell.lower() in MISSING for cell in row):
        return False
    return all(len(cell) <= 12 and not is_value(cell) and is_value(below) for cell, below in pairs)


def _after_last_gap(rows: list[list[str]]) -> list[list[str]]:
    tail: list[list[str]] = []
    for row in reversed(rows):
        if row:
            tail.insert(0, row)
        elif tail:
            return tail
        if len(tail) > 10:
            break
    return []


def _without_summaries(
    body: list[list[str]], header: list[str], tail: list[list[str]], mark: Mark | None, notes: list[str]
) -> list[list[str]]:
    """Drops footnotes and a closing total, which would be counted twice."""
    end = len(body)
    if len(header) > 1 and len(tail) < end:
        while len(body) - end < len(tail) and _filled(body[end - 1]) == 1:
            end -= 1
    verdict = closing_total(body[:end], mark) if end > 2 else "no"
    if verdict == "yes":
        end -= 1
    kept = possible_totals(body[:end], mark)
    if verdict == "perhaps" and body[end - 1] not in kept:
        kept.append(body[end - 1])
    if kept:
        notes.append(f"Some rows look like totals, and are still in the table: {_quoted(kept)}")
    if end < len(body):
        notes.append(f"Left out below the table: {_quoted(body[end:])}")
    return body[:end]


def _mark(body: list[list[str]], delimiter: str) -> Mark | None:
    found = decimal_mark(cell for row in body[:500] for cell in row if "." in cell or "," in cell)
    return found or ("." if delimiter == "," else None)  # a file with decimal commas uses another delimiter


def _names(header: list[str]) -> list[str]:
    names: dict[str, str] = {}  # keyed in lower case, because SQL ignores case in names
    copies: Counter[str] = Counter()
    for position, cell in enumerate(header, 1):
        name = base = " ".join(cell.split()) or f"column{position}"
        while name.lower() in names:
            copies[base.lower()] += 1
            name = f"{base}_{copies[base.lower()] + 1}"
        names[name.lower()] = name
    return list(names.values())


def _quoted(rows: list[list[str]]) -> str:
    return repr(" / ".join(", ".join(filter(None, row)) for row in rows)[:300])
