"""A query's result as a CSV, XLSX or DOCX file, in which text never becomes a formula."""

import csv
import io
import math
import re
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from engine.values import Refusal

Row = tuple[Any, ...]

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# The blanks and quotes before a sign that starts a formula. Each run of them is looked at once, from its beginning.
_BEFORE_A_SIGN = re.compile(r"(?<![\s\"])[\s\"]*+(?=[=+\-@＝＋－＠])")
_MAX_XLSX_CHARS = 32_767


def export(suffix: str, columns: list[str], rows: list[Row], title: str) -> bytes:
    if suffix == ".csv":
        return _csv(columns, rows)
    return _xlsx(columns, rows, title) if suffix == ".xlsx" else _docx(columns, rows, title)


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def spelled(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.15g}"
        case Decimal():
            return f"{value:f}"
        case list() | tuple():
            return f"[{', '.join(map(_spelled_inside, value))}]"
        case dict():
            pairs = (f"{_spelled_inside(key)}: {_spelled_inside(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
    return str(value)


def _spelled_inside(value: object) -> str:
    """Spells a member of a list or a struct, where Python would write `datetime.date(2030, 1, 2)`."""
    if value is None:
        return "NULL"
    return repr(value) if isinstance(value, str) else spelled(value)


def _csv(columns: list[str], rows: list[Row]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(
        [spelled(value) if is_number(value) else _BEFORE_A_SIGN.sub(_defused, spelled(value)) for value in row]
        for row in [columns, *rows]
    )
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel reads it in the local code page


def _defused(blanks: re.Match[str]) -> str:
    """Puts an apostrophe before a formula's sign, at each place in these blanks where a cell could start.

    In locales that separate cells with semicolons, a spreadsheet starts a cell after one even inside quotes.
    """
    starts_a_cell = blanks.start() == 0 or blanks.string[blanks.start() - 1] == ";"
    return ("'" if starts_a_cell else "") + re.sub(r"(?<=[\t\r\n])", "'", blanks[0])


def _xlsx(columns: list[str], rows: list[Row], title: str) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet(re.sub(r"[\\/?*:\[\]']", " ", _NOT_XML.sub("", title))[:31].strip() or "Result")
    sheet.freeze_panes = "A2"
    for index, name in enumerate(columns):
        longest = max([len(name), *(len(spelled(row[index])) for row in rows[:200])])
        sheet.column_dimensions[get_column_letter(index + 1)].width = min(longest + 3, 60)

    def cell(value: object, *, bold: bool = False) -> object:
        if _fits_a_cell(value):
            return value
        text = _NOT_XML.sub("", spelled(value))
        if len(text) > _MAX_XLSX_CHARS:
            raise Refusal(f"An XLSX cell holds at most {_MAX_XLSX_CHARS:,} characters. Save it as CSV.")
        written = WriteOnlyCell(sheet, text)
        written.data_type = "s"  # openpyxl takes a leading = for a formula
        if bold:
            written.font = Font(bold=True)
        return written

    sheet.append([cell(name, bold=True) for name in columns])
    for row in rows:
        sheet.append([cell(value) for value in row])
    book.save(file := io.BytesIO())
    return file.getvalue()


def _fits_a_cell(value: object) -> bool:
    """Whether a spreadsheet holds this value exactly. It has no time zones or infinity, and rounds past 15 digits."""
    match value:
        case int():
            return abs(value) < 10**15
        case float() | Decimal():
            return math.isfinite(value)
        case datetime() | time() if value.tzinfo:
            return False
        case date():
            return value.year >= 1900
    return value is None or isinstance(value, time)


def _docx(columns: list[str], rows: list[Row], title: str) -> bytes:
    import docx
    from docx.enum.text import WD_ALIGN_PARAGRAPH

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    if title:
        document.add_heading(_NOT_XML.sub("", title), level=1)
    table = document.add_table(rows=0, cols=len(columns), style="Light List Accent 1")
    for row in [columns, *rows]:
        for cell, value in zip(table.add_row().cells, row, strict=True):
            cell.text = _NOT_XML.sub("", spelled(value))
            if is_number(value):
                cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.RIGHT
    document.save(file := io.BytesIO())
    return file.getvalue()
