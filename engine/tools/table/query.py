"""Answers one query, in an isolated process.

We load the files that the query names into a database in memory, and then shut DuckDB off from every file, extension
and host. Only after that does it run the model's SQL.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path, PurePosixPath

import duckdb

from engine.files import folders
from engine.files.encodings import encoding_notes
from engine.files.paths import SOURCES, read_bytes, relative_name, resolve, write_bytes
from engine.files.sources.containers import opened
from engine.files.sources.extracted import Tally
from engine.files.sources.formats import CONTAINERS, WORKBOOKS, decoded, identify
from engine.files.sources.sheets import Sheet, as_csv
from engine.files.sources.tables import Table, find_table
from engine.files.sources.workbooks import text_sheets, workbook_sheets
from engine.files.table_export import Row, export, spelled
from engine.tools.base import ToolError
from engine.tools.table.charts import draw
from engine.tools.table.tool import Query, TableOptions
from engine.values import Refusal

MAX_FILE_BYTES = 50 * 2**20
_MAX_SAVED_ROWS = {".csv": 1_000_000, ".xlsx": 200_000, ".docx": 1000, ".png": 50_000}
_MAX_CELL_CHARS = 300
_MAX_SHOWN_CHARS = 20_000
_MAX_NOTES = 12
_QUOTED = re.compile(r"""--[^\n]*|/\*.*?(?:\*/|\Z)|'((?:[^']|'')*)'|"((?:[^"]|"")*)\"""", re.DOTALL)
_TABLES = ("csv", "tsv", "xlsm", *WORKBOOKS)
_FILE = re.compile(rf"(.+?\.(?:{'|'.join(('txt', *_TABLES, *CONTAINERS))}))(?:#(.+))?", re.IGNORECASE)


def answer(workspace: Path, query: Query, options: TableOptions) -> str:
    return answer_and_files(workspace, query, options)[0]


def answer_and_files(workspace: Path, query: Query, options: TableOptions) -> tuple[str, list[str]]:
    """The result as text, and the paths of the files that were read for it."""
    try:
        return _answer(workspace, query, options)
    except ToolError as error:
        raise Refusal(str(error)) from None
    except duckdb.OutOfMemoryException:
        raise Refusal("It needs too much memory. Filter or aggregate earlier.") from None
    except (duckdb.PermissionException, duckdb.CatalogException) as error:
        reason = "It names a file that can't be read." if isinstance(error, duckdb.PermissionException) else error
        files = ", ".join(f"'{name}'" for name in islice(_table_files(workspace), 30)) or "none"
        raise Refusal(f"{reason}\nName a file directly after FROM, in quotes. Files: {files}.") from None
    except duckdb.Error as error:
        raise Refusal(str(error)[:2000]) from None


def _answer(workspace: Path, query: Query, options: TableOptions) -> tuple[str, list[str]]:
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_persistent_secrets": False,
            "python_enable_replacements": False,
            "memory_limit": f"{options.memory_mb // 2}MiB",
            "temp_directory": "",
            "threads": 2,
        }
    )
    database.execute("SET TimeZone = 'UTC'")
    notes, read = [], []
    for name, path, table in _named_tables(workspace, query.sql):
        read.append(relative_name(workspace, path))
        _load(database, name, table)
        notes += [f"{name}: {note}" for note in table.notes[:_MAX_NOTES]]
        if len(table.notes) > _MAX_NOTES:
            notes.append(f"{name}: There are {len(table.notes) - _MAX_NOTES} more notes. DESCRIBE shows the types.")
    database.execute("SET enable_external_access = false; SET lock_configuration = true")
    _require_select(database, query.sql)

    suffix = PurePosixPath(query.save_as).suffix.lower()
    limit = _MAX_SAVED_ROWS[suffix] if suffix else options.max_rows
    database.execute(query.sql)
    columns = [column[0] for column in database.description or ()]
    rows = database.fetchmany(limit + 1)
    if suffix:
        if len(rows) > limit:
            raise Refusal(f"A {suffix} file takes at most {limit:,} rows. Aggregate or filter them.")
        chart = query.chart or "bar"
        data = (
            draw(chart, columns, rows, query.title) if suffix == ".png" else export(suffix, columns, rows, query.title)
        )
        write_bytes(workspace, query.save_as, data)
        notes.insert(0, f"Saved {query.save_as} from {len(rows):,} rows.")
    return "\n".join([_shown(columns, rows, options.max_rows), *notes]), read


def _require_select(database: duckdb.DuckDBPyConnection, sql: str) -> None:
    # This check only gives a clear error: the locked configuration is what protects the files. DuckDB reports a PIVOT
    # as a MULTI, or in older versions as several statements.
    bare = _QUOTED.sub("", sql).strip().rstrip("; \n\t")
    kinds = [statement.type for statement in database.extract_statements(sql)]
    if (
        not kinds
        or kinds[-1] not in (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI)
        or (len(kinds) > 1 and ";" in bare)
    ):
        raise Refusal("Give one SELECT statement. Files can't be changed; save_as writes a new one.")


def _named_tables(workspace: Path, sql: str) -> Iterator[tuple[str, str, Table]]:
    quoted = (single.replace("''", "'") or double.replace('""', '"') for single, double in _QUOTED.findall(sql))
    sheets_in = lru_cache(maxsize=1)(partial(_contents, workspace))  # a workbook is read once for all its sheets
    for name in sorted(set(quoted)):
        if (match := _FILE.fullmatch(name)) and (path := _existing(workspace, match[1])):
            try:
                sheets, sheet = sheets_in(path), match[2]
                if isinstance(sheets, dict):
                    sheets, sheet = _member(sheets, sheet)
                yield name, path, find_table(_chosen(sheets, sheet))
            except Refusal as refusal:
                raise Refusal(f"Can't read {path}. {refusal}") from None


def _existing(workspace: Path, name: str) -> str | None:
    """The file that a quoted name refers to, if it exists. If not, the text may be just a value in the query."""
    for path in (name, f"{SOURCES}/{name}"):
        try:
            if resolve(workspace, path).is_file():
                return path
        except (ToolError, OSError):
            break
    return None


def _contents(workspace: Path, path: str) -> list[Sheet] | dict[str, bytes]:
    """A file's sheets. For an archive or a mail, the tables in it by their names."""
    data = read_bytes(workspace, path, MAX_FILE_BYTES)
    if (found := identify(path, data)) not in CONTAINERS:
        return _sheets(path, data)
    tables: dict[str, bytes] = {}
    for name, content in opened(found, data, Tally()).members:
        if isinstance(content, bytes) and name.lower().endswith(("txt", *_TABLES)):
            tables[f"{len(tables) + 1}/{name}" if name in tables else name] = content
    return tables


def _member(tables: dict[str, bytes], wanted: str | None) -> tuple[list[Sheet], str | None]:
    """The sheets of the file that `costs.csv` or `book.xlsx#Costs` names, and the name of the sheet."""
    if wanted is None and len(tables) == 1:
        [wanted] = tables
    for name, data in tables.items():
        if wanted and (wanted == name or wanted.startswith(f"{name}#")):
            return _sheets(name, data), wanted[len(name) + 1 :] or None
    raise Refusal(f"Name a table in it after a #. Its tables: {', '.join(tables) or 'none'}.")


def _sheets(name: str, data: bytes) -> list[Sheet]:
    found = identify(name, data)
    if found in WORKBOOKS:
        return workbook_sheets(found, data)
    if found not in ("csv", "text"):
        raise Refusal("It is neither CSV nor a workbook.")
    text, encoding = decoded(data)
    return [replace(sheet, notes=[*sheet.notes, *encoding_notes(encoding)]) for sheet in text_sheets(text)]


def _chosen(sheets: list[Sheet], name: str | None) -> Sheet:
    names = ", ".join(sheet.name for sheet in sheets)
    if name is None or not names:
        # The first sheet with several columns, since a cover sheet is one column of text.
        first = next((sheet for sheet in sheets if any(len(row) > 1 for row in sheet.rows)), sheets[0])
        which = [f"This is the sheet {first.name}, of {names}."] if len(sheets) > 1 else []
        return replace(first, notes=[*first.notes, *which])
    for sheet in sheets:
        if sheet.name.strip().casefold() == name.strip().casefold():
            return sheet
    raise Refusal(f"It has no sheet {name!r} with data. Its sheets: {names}.")


def _load(database: duckdb.DuckDBPyConnection, name: str, table: Table) -> None:
    columns = ", ".join(f"{_identifier(column)} {reading.type}" for column, reading in table.columns.items())
    database.execute(f"CREATE TABLE {_identifier(name)} ({columns})")
    clean = Path("table.csv")  # in the process's scratch folder
    with clean.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(table.rows())
    dialect = "AUTO_DETECT false, HEADER false, DELIMITER ',', QUOTE '\"', ESCAPE '\"', NEW_LINE '\\n'"
    database.execute(f"COPY {_identifier(name)} FROM '{clean}' ({dialect})")
    clean.unlink()


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _table_files(workspace: Path) -> Iterator[str]:
    for found in islice(folders.walk(workspace), 10_000):
        if found.name.lower().rpartition(".")[2] in (*_TABLES, *CONTAINERS):
            yield found.path


def _shown(columns: list[str], rows: list[Row], max_rows: int) -> str:
    text, count = as_csv([columns])[:_MAX_SHOWN_CHARS], 0
    for row in rows[:max_rows]:
        cells = ("NULL" if value is None else spelled(value) for value in row)
        line = as_csv([[cell if len(cell) <= _MAX_CELL_CHARS else f"{cell[:_MAX_CELL_CHARS]}…" for cell in cells]])
        if len(text) + len(line) > _MAX_SHOWN_CHARS:
            break
        text, count = text + line, count + 1
    if count < len(rows):
        return f"{text}(Only the first {count} rows are shown.)"
    return text.rstrip("\n") if rows else f"{text}(No rows.)"
