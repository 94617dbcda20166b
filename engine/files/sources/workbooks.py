"""The cells of a workbook, as a person sees them in a spreadsheet."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from typing import Any

from engine.files.sources.formats import LOCKED, Format
from engine.files.sources.marks import Look, marked, spelled_out
from engine.files.sources.markup import markup_sheets
from engine.files.sources.office import odf_text, parsed, related
from engine.files.sources.sheets import Number, Sheet, csv_sheet, trimmed
from engine.values import Refusal
from purser_common.language import phrase

_HIDDEN_ROWS = "Some rows are hidden or filtered out. They are included here."
_BARE = "In this format, number formats are not read, errors are empty, and hidden rows and struck text aren't marked."
_NO_COMMENTS = "Any comments are left out."
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_MARKUP = re.compile(r"\s*<(?:[?!]|(?:html|head|meta|style|body|div|table|workbook)\b)", re.IGNORECASE)
# openpyxl reports these only if it loads every cell into memory, so they are looked for in the sheet's XML.
_NOTES = {
    re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'): (
        "Some formulas were saved without their results, and read as empty."
    ),
    re.compile(rb'<row [^>]*hidden="(?:1|true)"'): _HIDDEN_ROWS,
    re.compile(rb"<vertAlign |<strike\b"): "Text that is raised or struck out within a cell is not marked here.",
    re.compile(rb'<col [^>]*hidden="(?:1|true)"'): "Some columns are hidden. They are included here.",
}
_MERGED_DOWN = re.compile(rb'<mergeCell ref="([A-Z]{1,3})(\d+):\1(\d+)"')


def workbook_sheets(kind: Format, data: bytes) -> list[Sheet]:
    return xlsx_sheets(data) if kind == "xlsx" else _calamine_sheets(kind, data)


def text_sheets(text: str) -> list[Sheet]:
    """The sheets of a text export, which is CSV, or else HTML or XML under a spreadsheet's name."""
    if not _MARKUP.match(text):
        return [csv_sheet(text)]
    if not (sheets := markup_sheets(text)):
        raise Refusal(phrase("It is a web page with no table, and not really a spreadsheet."))
    return sheets


def xlsx_sheets(data: bytes) -> list[Sheet]:
    """The sheets that hold something, the visible ones first."""
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.utils import column_index_from_string

    reader: Any = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False, rich_text=True)
    reader.read()
    parts = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
    any_struck = any(font.strike for font in reader.wb._fonts)  # asking each cell is slow
    sheets = []
    for worksheet in sorted(reader.wb.worksheets, key=lambda sheet: sheet.sheet_state != "visible"):
        worksheet.reset_dimensions()  # some programs state a wrong size
        struck: list[str] = []
        rows = trimmed(_xlsx_row(row, struck if any_struck else None) for row in worksheet.iter_rows())
        if not any(rows):
            continue
        xml = reader.archive.read(parts[worksheet.title])
        notes = [note for sign, note in _NOTES.items() if sign.search(xml)]
        if struck:
            listed = ", ".join(struck[:20]) + (f" and {len(struck) - 20} more" if struck[20:] else "")
            notes.append(f"These cells are struck out, and are still included: {listed}.")
        merged = (
            (column_index_from_string(letters.decode()) - 1, int(first) - 1, int(last))
            for letters, first, last in _MERGED_DOWN.findall(xml)
        )
        comments = _xlsx_comments(reader.archive, parts[worksheet.title])
        sheets.append(_sheet(worksheet.title, rows, notes, merged, comments, worksheet.sheet_state == "visible"))
    return _required(sheets)


def _xlsx_row(cells: Iterable[Any], struck: list[str] | None) -> list[str]:
    row = []
    for cell in cells:
        row.append("" if cell.value is None else _spelled(cell.value, cell))
        if struck is not None and row[-1] and cell.font.strike:
            struck.append(f"{cell.coordinate} ({row[-1][:30]!r})")
    return row


def _xlsx_comments(archive: zipfile.ZipFile, sheet: str) -> Iterator[tuple[int, int, str]]:
    """Each comment's row and column, counted from 0, and its text."""
    from openpyxl.utils import coordinate_to_tuple

    parts, threaded = dict(related(archive, sheet).values()), set()
    # Excel stores a thread a second time as a plain comment, behind a notice for older versions.
    for kind, tag in (("threadedComment", "{*}threadedComment"), ("comments", "{*}comment")):
        for comment in parsed(archive.read(parts[kind])).iter(tag) if parts.get(kind) in archive.namelist() else ():
            place = comment.get("ref", "A1").partition(":")[0]
            if kind == "threadedComment":
                threaded.add(place)
            elif place in threaded:
                continue
            row, column = coordinate_to_tuple(place)
            yield row - 1, column - 1, "".join(comment.find("{*}text").itertext())


def _calamine_sheets(kind: Format, data: bytes) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

    sheets = []
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        comments, ods_merged = _ods_extras(data) if kind == "ods" else ({}, {})
        note = _BARE if kind == "ods" else f"{_BARE} {_NO_COMMENTS}"
        for about in sorted(book.sheets_metadata, key=lambda about: about.visible != SheetVisibleEnum.Visible):
            if about.typ != SheetTypeEnum.WorkSheet:
                continue
            sheet = book.get_sheet_by_name(about.name)
            if any(rows := trimmed(list(map(_spelled, row)) for row in sheet.to_python(skip_empty_area=False))):
                spans = sheet.merged_cell_ranges or ()
                merged = [(left, top, bottom + 1) for (top, left), (bottom, right) in spans if left == right]
                merged += ods_merged.get(about.name, [])
                visible = about.visible == SheetVisibleEnum.Visible
                sheets.append(_sheet(about.name, rows, [note], merged, comments.get(about.name, ()), visible))
    except PasswordError:
        raise Refusal(LOCKED) from None
    except CalamineError:
        raise Refusal(phrase("It is damaged, or is in a version of its format that isn't supported.")) from None
    return _required(sheets)


def _ods_extras(data: bytes) -> tuple[dict[str, list[tuple[int, int, str]]], dict[str, list[tuple[int, int, int]]]]:
    """Each sheet's comments, and its cells that are merged downwards. calamine reports neither."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        xml = archive.read("content.xml")
    comments: dict[str, list[tuple[int, int, str]]] = defaultdict(list)
    merged: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
    for table in parsed(xml).iter(f"{_TABLE}table") if b":annotation" in xml or b"rows-spanned" in xml else ():
        name, number = table.get(f"{_TABLE}name"), 0
        for row in table.iter(f"{_TABLE}table-row"):
            column = 0
            for cell in row.iterchildren("*"):
                comments[name] += [(number, column, odf_text(one)) for one in cell.iterchildren("{*}annotation")]
                height = int(cell.get(f"{_TABLE}number-rows-spanned", 1))
                if height > 1 and cell.get(f"{_TABLE}number-columns-spanned", "1") == "1":
                    merged[name].append((column, number, number + height))
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            number += int(row.get(f"{_TABLE}number-rows-repeated", 1))
    return comments, merged


def _sheet(
    name: str,
    rows: list[list[str]],
    notes: list[str],
    merged: Iterable[tuple[int, int, int]],
    comments: Iterable[tuple[int, int, str]],
    is_visible: bool,
) -> Sheet:
    from openpyxl.utils import get_column_letter

    if not is_visible:
        notes.append("This sheet is hidden.")
    if _repeat_merged_labels(rows, merged):
        notes.append("A label that is merged over several rows is repeated in each.")
    lines = []
    for row, column, text in comments:
        # Empty rows are not shown, so the cell's address alone would not lead a model to it.
        cells = rows[row] if row < len(rows) else []
        near = ", ".join(dict.fromkeys(cell[:40] for cell in (*cells[:1], *cells[column : column + 1]) if cell))
        place = f"{get_column_letter(column + 1)}{row + 1}{near and f' ({near})'}"
        lines.append(f"[Comment on {place}: {text}]".replace("\n", " "))
    return Sheet(rows, name, notes=notes, comments=lines)


def _required(sheets: list[Sheet]) -> list[Sheet]:
    if not sheets:
        raise Refusal(phrase("It has no cells with a value."))
    return sheets


def _repeat_merged_labels(rows: list[list[str]], merged: Iterable[tuple[int, int, int]]) -> bool:
    """Copies a merged label into each row that it spans, so that rows can be grouped by it.

    `merged` gives a column and a slice of the rows. A merged number is not copied, as it would be summed twice.
    """
    repeated = False
    for column, start, end in merged:
        top, *below = rows[start:end] or [[]]
        if column < len(top) and top[column] and not isinstance(top[column], Number):
            for row in filter(None, below):
                row += [""] * (column + 1 - len(row))
                row[column], repeated = top[column], True
    return repeated


def _spelled(value: Any, cell: Any = None) -> str:
    match value:
        case bool():
            return str(value).lower()
        case int():
            shape = cell.number_format if cell else ""  # 00000 gives a postcode its leading zero
            padded = str(value).zfill(0 if shape.strip("0") else len(shape))
            return Number(value) if padded == str(value) else padded
        case float():
            return Number(f"{value:.15g}")  # the precision that a spreadsheet shows
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case list():
            value = spelled_out("".join(map(_rich_text, value)))
    return str(value).replace("_x000D_", "").strip()  # how Excel stores a carriage return


def _rich_text(run: Any) -> str:
    if isinstance(run, str):
        return run
    look = {"superscript": Look.RAISED, "subscript": Look.LOWERED}.get(run.font.vertAlign)
    text = marked(run.text, look) if look else str(run.text)
    return marked(text, Look.STRUCK) if run.font.strike else text
