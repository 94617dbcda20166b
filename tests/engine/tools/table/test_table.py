import csv
import io
from datetime import date, datetime
from decimal import Decimal

import docx
import openpyxl
import pytest
from PIL import Image

from engine.tools.base import ToolContext, ToolError
from engine.tools.table import Table, TableOptions
from engine.tools.table.charts import draw
from engine.tools.table.query import answer
from engine.tools.table.tool import Query
from engine.values import Refusal
from tests.fakes.documents import archive, xls

pytestmark = pytest.mark.slow

SALES = "Umsatz\r\n\r\ncity;year;amount\r\nKöln;2025;1.000,10\r\nKöln;2026;0,20\r\nBonn;2026;5,00\r\n"
TOTALS = "SELECT city, sum(amount) AS total FROM 'sources/sales.csv' GROUP BY 1 ORDER BY 1"


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    for folder in ("workspace/sources", "scratch"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "workspace/sources/sales.csv").write_bytes(SALES.encode("cp1252"))
    (tmp_path / "other.csv").write_text("word\nsecret\n")
    monkeypatch.chdir(tmp_path / "scratch")
    return tmp_path / "workspace"


async def call(workspace, options=None, **arguments):
    return await Table(options or TableOptions()).run(Query(**arguments), ToolContext(workspace, pay=None))


def ask(workspace, sql, **arguments):
    """What the tool's process does, without the time that it takes to start one."""
    return answer(workspace, Query(sql=sql, **arguments), TableOptions())


COSTS = "item\tcost\nrope\t40\ntar\t2\n"
PAGE = "<html><table><tr><th>item<th>cost<tr><td rowspan=2>rope<td>40<tr><td>2</table>"
EXCEL_XML = (
    '<?xml version="1.0"?><Workbook xmlns="{0}" xmlns:ss="{0}"><Worksheet ss:Name="A"><Table>'
    "<Row><Cell><Data>item</Data></Cell><Cell><Data>cost</Data></Cell></Row>"
    '<Row><Cell ss:Index="2"><Data ss:Type="Number">42</Data></Cell></Row></Table></Worksheet></Workbook>'
).format("urn:schemas-microsoft-com:office:spreadsheet")
OLD = xls([["item", "cost"], ["rope", 40], ["tar", 2]])


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("text.xls", COSTS.encode("utf-16")),
        ("text.xlsx", COSTS.encode()),
        ("page.xls", PAGE.encode()),
        ("xml.xls", EXCEL_XML.encode()),
        ("old.xls", OLD),
        ("one.zip", archive({"costs.tsv": COSTS, "photo.png": ""})),
        ("two.zip#q1/old.xls#Costs", archive({"a.csv": "cost\n1", "q1/old.xls": OLD})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_is_found_in_whatever_holds_it(workspace, name, data):
    (workspace / "sources" / name.partition("#")[0]).write_bytes(data)
    assert ask(workspace, f"SELECT sum(cost) AS s FROM '{name}'").splitlines()[:2] == ["s", "42"]


def test_an_archive_of_several_tables_lists_them(workspace):
    (workspace / "a.zip").write_bytes(archive({"a.csv": COSTS, "b.csv": COSTS}))
    with pytest.raises(Refusal, match=r"Its tables: a\.csv, b\.csv"):
        ask(workspace, "FROM 'a.zip'")


async def test_a_query_and_its_chart(workspace):
    result = await call(workspace, sql=TOTALS, save_as="/workspace/out/chart.png", chart="bar")
    assert result.text.startswith("city,total\nBonn,5.00\nKöln,1000.30\nSaved out/chart.png from 2 rows.")
    assert "Left out above the header: 'Umsatz'" in result.text
    assert result.deliver == result.images == ("out/chart.png",)
    with Image.open(workspace / "out/chart.png") as chart:
        assert chart.size == (1200, 660)


async def test_time_is_bounded(workspace):
    with pytest.raises(ToolError, match="limit of 1 seconds"):
        await call(workspace, TableOptions(seconds=1), sql="SELECT sum(hash(range)) FROM range(10000000000000)")


async def test_memory_is_bounded(workspace):
    with pytest.raises(ToolError, match="memory"):
        await call(workspace, TableOptions(memory_mb=512), sql="SELECT length(repeat('x', 2000000000))")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"save_as": "../a.csv"}, "outside"),
        ({"save_as": "sources/a.csv"}, "read-only"),
        ({"save_as": "a.exe"}, "must end in"),
        ({"chart": "pie"}, "needs save_as"),
        ({"save_as": "a.csv", "options": TableOptions(save=False)}, "can't be saved"),
    ],
)
async def test_where_it_cannot_save(workspace, arguments, error):
    with pytest.raises(ToolError, match=error):
        await call(workspace, sql="SELECT 1", **arguments)


def test_a_workbook_joins_a_csv_file(workspace):
    book = openpyxl.Workbook()
    book.active.append(["first"])
    for row in (["Rates"], [], ["city", 'the "rate"', "since"], ["Bonn", 1.125, date(2026, 1, 2)]):
        (book["Tax"] if "Tax" in book else book.create_sheet("Tax")).append(row)
    book.save(workspace / "b.xlsx")
    sql = '''SELECT amount * "the ""rate""" AS tax, year(since) y FROM 'sales.csv' JOIN "b.xlsx#tax" USING (city)'''
    assert ask(workspace, sql).startswith("tax,y\n5.62500,2026\n")
    assert "the sheet Tax, of Sheet, Tax" in ask(workspace, "FROM 'b.xlsx'")
    with pytest.raises(Refusal, match="Its sheets: Sheet, Tax"):
        ask(workspace, "FROM 'b.xlsx#Costs'")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("DESCRIBE 'sales.csv'", 'amount,"DECIMAL(38,2)"'),
        ("SUMMARIZE 'sales.csv'", "year,BIGINT,2025,2026"),
        ("PIVOT 'sales.csv' ON year USING sum(amount) ORDER BY city;", "city,2025,2026\nBonn,NULL,5.00"),
        ("-- it's a count\nSELECT count(*) FROM 'sales.csv' WHERE city <> 'no;such.csv'", "\n3\n"),
        ("FROM range(99)", "49\n(Only the first 50 rows are shown.)"),
        ("FROM range(0)", "(No rows.)"),
        ("SELECT repeat('x', 999)", "x…"),
        ("SELECT TIMESTAMPTZ '2026-01-01 12:00+02'", "2026-01-01 10:00:00+00:00"),
        ("SELECT [TIMESTAMPTZ '2026-01-01 12:00+02', NULL]", "[2026-01-01 10:00:00+00:00, NULL]"),
        ("SELECT list(amount ORDER BY amount) FROM 'sales.csv'", "[0.20, 5.00, 1000.10]"),
        ("SELECT {'city': 'Köln', 'days': [DATE '2026-01-02']}", "{'city': 'Köln', 'days': [2026-01-02]}"),
    ],
)
def test_queries(workspace, sql, expected):
    assert expected in ask(workspace, sql)


@pytest.mark.parametrize(
    "sql",
    [
        "FROM '../other.csv'",
        "FROM 'link.csv'",
        "FROM '{other}'",
        "FROM read_csv('{other}')",
        "FROM read_text('{other}')",
        "COPY (PIVOT 'sales.csv' ON year) TO '{other}'",
        "FROM glob('{other}*')",
        "FROM query('FROM read_blob(''{other}'')')",
    ],
)
def test_other_files_are_out_of_reach(workspace, sql):
    other = workspace.parent / "other.csv"
    (workspace / "link.csv").symlink_to(other)
    with pytest.raises(Refusal, match=r"can't be read(?s:.*)'sources/sales.csv'"):
        ask(workspace, sql.format(other=other))


@pytest.mark.parametrize(
    "sql",
    [
        "COPY (SELECT 1) TO 'made.csv'",
        "ATTACH 'made.db'",
        "DELETE FROM 'sales.csv'",
        "SET enable_external_access = true",
        "LOAD json",
        "CREATE TABLE t (a INT); SELECT 1",
        "-- nothing",
    ],
)
def test_only_a_select_runs(workspace, sql):
    with pytest.raises(Refusal, match="one SELECT"):
        ask(workspace, sql)


def test_extensions_and_the_network_are_off_and_locked(workspace):
    names = (
        "enable_external_access",
        "autoinstall_known_extensions",
        "autoload_known_extensions",
        "lock_configuration",
    )
    sql = "SELECT " + ", ".join(f"current_setting('{name}')" for name in names)
    assert ask(workspace, sql).endswith("\nfalse,false,false,true")


RISKY = (
    """SELECT '=1+1' AS "=a", ' @x;+y' b, -2.5 c, DATE '2026-01-02' d, 12345678901234567 e, 'é' || chr(7) f, NULL g"""
)


def test_text_stays_text_in_a_workbook(workspace):
    ask(workspace, RISKY, save_as="r.xlsx", title="Q1/Q2")
    header, row = openpyxl.load_workbook(workspace / "r.xlsx")["Q1 Q2"].iter_rows()
    assert [cell.value for cell in row] == [
        "=1+1",
        " @x;+y",
        -2.5,
        datetime.fromisoformat("2026-01-02"),
        "12345678901234567",
        "é",
        None,
    ]
    assert header[0].data_type == row[0].data_type == "s"


def test_text_stays_text_in_a_csv_file(workspace):
    ask(workspace, RISKY, save_as="r.csv")
    header, row = csv.reader(io.StringIO((workspace / "r.csv").read_text("utf-8-sig")))
    assert (header[0], row[:4]) == ("'=a", ["'=1+1", "' @x;'+y", "-2.5", "2026-01-02"])


def test_each_sheet_that_a_query_names_keeps_its_own_notes(workspace):
    book = openpyxl.Workbook()
    for sheet, amount in ((book.active, 1), (book.create_sheet("May"), 2)):
        sheet.append(["name", "amount"])
        sheet.append(["x", amount])
    book.save(workspace / "b.xlsx")
    sql = "SELECT sum(amount) AS s FROM (FROM 'b.xlsx#May' UNION ALL FROM 'b.xlsx' UNION ALL FROM 'b.xlsx#Sheet')"
    assert ask(workspace, sql) == "s\n4\nb.xlsx: This is the sheet Sheet, of Sheet, May."


def test_a_word_table(workspace):
    ask(workspace, TOTALS, save_as="r.docx", title="<Totals>")
    document = docx.Document(workspace / "r.docx")
    assert document.paragraphs[0].text == "<Totals>"
    cells = [[cell.text for cell in row.cells] for row in document.tables[0].rows]
    assert cells == [["city", "total"], ["Bonn", "5.00"], ["Köln", "1000.30"]]


def test_a_saved_file_is_whole_or_absent(workspace):
    ask(workspace, "FROM range(5000)", save_as="r.csv")
    assert ask(workspace, "SELECT count(*) n FROM 'r.csv'") == "n\n5000"
    with pytest.raises(Refusal, match="at most 1,000 rows"):
        ask(workspace, "FROM range(5000)", save_as="r.docx")
    assert not (workspace / "r.docx").exists()


@pytest.mark.parametrize(
    ("chart", "rows"),
    [
        ("line", [(date(2026, 1, day), name, day * len(name)) for day in (1, 2, 3) for name in ("a", "_bb")]),
        ("barh", [("$\\x{$", 1, Decimal(2)), (None, None, 3)]),
        ("scatter", [(1.5, 2, 3), (2, 4, 1)]),
        ("pie", [("a", 1), ("b", 3)]),
    ],
)
def test_a_chart_shows_two_series_in_two_colours(chart, rows):
    image = Image.open(io.BytesIO(draw(chart, ["x", "y", "z"][: len(rows[0])], rows, "$5 ^ _ $"))).convert("RGB")
    colours = {colour for _, colour in image.getcolors(10**6)}
    assert {(31, 119, 180), (255, 127, 14)} <= colours


@pytest.mark.parametrize(
    ("chart", "rows", "error"),
    [
        ("bar", [], "at least one row"),
        ("bar", [(1, "a")], "not numeric"),
        ("pie", [("a", -1)], "positive"),
        ("bar", [(number, 1) for number in range(101)], "at most 100"),
    ],
)
def test_a_chart_that_cannot_be_drawn(chart, rows, error):
    with pytest.raises(Refusal, match=error):
        draw(chart, ["x", "y"], rows, "")
