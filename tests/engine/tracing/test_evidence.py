"""Where a finding points, what a tool's result vouches for, and quotations and links."""

import json

import pytest

from engine.tracing.literals import in_query
from engine.tracing.trace import Evidence, trace

FEES = Evidence("fees.csv", "port,ships,fee\nSkagen,12,4170\nVisby,170,385\n", is_table=True)


def wheres(text: str, *evidence: Evidence) -> list[str]:
    return [finding.where for finding in trace(text, evidence)]


def calculation(expression: str, result: str) -> Evidence:
    return Evidence("calculate", result, arguments=json.dumps({"expression": expression}), needs_inputs=True)


def test_a_cell_is_named_and_shown_under_its_header() -> None:
    [finding] = trace("Skagen charges 4,170.", [FEES])
    assert (finding.where, finding.passage) == ("fees.csv, row 2, column fee", "port | ships | fee\nSkagen | 12 | 4170")


def test_two_cells_are_not_one_number() -> None:
    assert wheres("170,385 or 385", FEES) == ["", "fees.csv, row 3, column fee"]


@pytest.mark.parametrize(
    ("text", "where"),
    [
        ('port,fee\n"Skagen,\nnorth","4,170.5"\n', "a, row 2, column fee"),
        ("Fees\nport;fee\nSkagen;4.170,5\n", "a, row 3, column fee"),
        ("fee\n12,5\n4170,5\n", "a, row 3, column fee"),
        (
            "[Sheet A]\nx,y\n1,2\n\n[Sheet B]\nA note.\nport,fee\nSkagen,4170.5\n",
            "a, sheet B, row “Skagen”, column fee",
        ),
    ],
)
def test_tables_of_any_dialect(text: str, where: str) -> None:
    assert wheres("4,170.50", Evidence("a", text, is_table=True)) == [where]


def test_the_page_is_the_one_that_speaks_of_the_same_thing() -> None:
    report = Evidence("report.pdf", "[Page 1]\nVisby has 417 cranes.\n\n[Page 2]\nSkagen has 417 berths.")
    assert wheres("Skagen's berths number 417.", report) == ["report.pdf, page 2"]


def test_an_exact_figure_is_preferred_to_a_rounded_one() -> None:
    assert wheres("417", Evidence("a.txt", "416.8\n\n417")) == ["a.txt, line 3"]


def test_a_passage_is_short_and_cut_between_words() -> None:
    [finding] = trace("417", [Evidence("a", "123456 " * 500 + "417 " + "123456 " * 500)])
    assert len(finding.passage) < 320
    assert set(finding.passage.strip("…").split()) == {"123456", "417"}


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        ('{"sql": "SELECT 7431 AS total"}', "total\n7431"),
        ("SELECT 7431.0 AS total FROM 'fees.csv'", "total\n7431"),
        ("SELECT 74.31 * 100 FROM 'fees.csv'", "total\n7431"),
        ("SELECT round(7430.8) FROM 'fees.csv'", "total\n7431"),
        ("SELECT 7000 + 431", "total\n7431"),
        ("SELECT '74' || '31'", "total\n7431"),
        ("echo 7431", "7431"),
        ("echo 7,431", "7,431"),
        ("echo $((7000 + 431))", "7431"),
        ('{"command": "printf \'total\\n7_431\'"}', "7431"),
        ("python -c 'print(7.431e3)'", "7431.0"),
    ],
)
def test_an_echo_is_no_evidence(arguments: str, result: str) -> None:
    assert wheres("The total is 7,431.", FEES, Evidence("tool", result, arguments=arguments)) == [""]


def test_a_value_that_a_query_filters_on_is_traced_to_the_source() -> None:
    query = Evidence("table", "fee,n\n4170,5", arguments="SELECT fee, count(*) n FROM 'f.csv' WHERE fee = 4170 LIMIT 5")
    assert wheres("4,170 was paid 5 times.", query, FEES) == ["fees.csv, row 2, column fee", "table"]


def test_a_querys_result_keeps_the_scale_of_its_table() -> None:
    table = Evidence("a.csv", "port,fee (in thousands)\nSkagen,4170\nVisby,2385", is_table=True)
    query = Evidence("table", "sum(fee)\n6555", arguments="SELECT sum(fee) FROM 'a.csv'")
    assert wheres("$6.6 million, not $6.6 billion", table, query) == ["table", ""]


def test_the_line_numbers_of_a_result_are_no_evidence() -> None:
    lines = Evidence("read_file", "41\tThe quay\n42\thas 17 cranes", arguments='{"path": "a.txt"}')
    assert wheres("42 or 17", lines) == ["", "read_file"]


@pytest.mark.parametrize(
    ("expression", "result", "text", "counts"),
    [
        ("4170 + 385", "4555", "4,555", True),
        ("round(385 / 4170 * 100, 2)", "9.23", "9.2%", True),
        ("385 / 4170", "0.0923261", "9.2%", True),
        ("max(385,170) / 12", "32.08333", "32.08", True),
        ("4170 * 1.07", "4461.9", "4,462", True),
        ("2500000 / 4170", "599.52", "599.52", True),
        ("2.5 * 3", "7.5", "7.5 million", True),
        ("date(2030,1,5) + 30", "2030-02-04, a Monday", "4 February 2030", True),
        ("date(2030,1,6) + 30", "2030-02-05, a Tuesday", "5 February 2030", False),
        ("4170 + 358", "4528", "4,528", False),
        ("4170 * 1.08", "4503.6", "4,503.60", False),
        ("7431", "7431", "7,431", False),
        ("8 * 1000 + 4 * 100", "8400", "8,400", False),
    ],
)
def test_a_calculation_counts_if_its_inputs_are_traced(expression: str, result: str, text: str, counts: bool) -> None:
    message = Evidence("the message", "Add 7% from 5 January 2030. We have $2.5 million.")
    assert wheres(text, FEES, message, calculation(expression, result)) == ["calculate" if counts else ""]


def test_a_calculation_may_rest_on_an_earlier_one_only() -> None:
    first, second = calculation("4170 / 385", "10.831168"), calculation("10.83 * 170", "1841.1")
    assert wheres("1,841", FEES, first, second) == ["calculate"]
    assert wheres("1,841", FEES, second, first) == [""]
    assert wheres("1,841", first, second) == [""]


NOTICE = (
    "[Page 1]\nIt is illegal to sail at night. The master said: the pilots won't\n\n[Page 2]\nsail be-\nfore the thaw."
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("He said “The pilots won’t sail before the thaw.”", [True]),
        ('He said "the pilots … before the **thaw**".', [True]),
        ("Er sagte „[they] won't sail before the thaw“.", [True]),
        ("> The pilots won't sail\n> before the thaw.\n> — The master", [True]),
        ("«the pilots will sail before the thaw»", [False]),
        ("“before the thaw … the pilots”", [False]),
        ("“legal to sail at night”", [False]),
        ('The "thaw" is what they call "spring time".\n\n> **Note:** this is my own remark.', []),
    ],
)
def test_quotations(text: str, expected: list[bool]) -> None:
    assert [finding.traced for finding in trace(text, [Evidence("notice.pdf", NOTICE)])] == expected


def test_a_late_quotation_has_its_passage() -> None:
    source = "Ünrelated — 字 filler. " * 5000 + "船长说，引航员在解冻之前不会出航。"
    [finding] = trace("他说「引航员在解冻之前不会出航」。", [Evidence("a", source)])
    assert not finding.is_figure
    assert finding.passage.endswith("船长说，引航员在解冻之前不会出航。")


def test_a_quotation_or_a_date_that_was_searched_for_is_an_echo() -> None:
    words = "the pilots will not sail on 5 March 2024"
    assert wheres(f"“{words}”", Evidence("search", f"No results for {words}", arguments=words)) == ["", ""]


@pytest.mark.parametrize(
    ("text", "is_traced"),
    [
        ("[the fees](https://example.com/fees/2024)", True),
        ("See http://www.example.com/fees/2024/#top.", True),
        ("<https://example.org/wiki/Quay_(port)>", True),
        ("**https://example.net/caf%C3%A9?utm_source=x**", True),
        ("https://example.com/fees", False),
        ("https://example.org/wiki/Quay", False),
        ("https://ample.org/wiki/Quay_(port)", False),
        ("https://example.com/guessed", False),
    ],
)
def test_links(text: str, is_traced: bool) -> None:
    page = Evidence("https://example.com/fees/2024", "[Quay](https://example.org/wiki/Quay_(port)), example.net/café.")
    echo = Evidence("shell", "https://example.com/guessed", arguments="echo https://example.com/guessed")
    assert [(finding.kind, finding.traced) for finding in trace(text, [page, echo])] == [("link", is_traced)]


def test_a_table_takes_its_scale_from_the_notes_unless_it_has_its_own() -> None:
    notes = Evidence("notes", "The fees were as follows (in thousands):")
    own = Evidence("own.csv", "port,fee ($m)\nSkagen,4170\n", is_table=True)
    assert wheres("$4.2 million, not $4,170 million", FEES, notes) == ["fees.csv, row 2, column fee", ""]
    assert wheres("$4.2 million", own, notes) == [""]


def test_a_file_in_an_archive_is_named() -> None:
    archive = Evidence("a.zip", "[File a.txt]\n417\n\n[File b.pdf]\n[Page 1]\nNone\n\n[Page 2]\n385")
    assert wheres("417 and 385", archive) == ["a.zip, a.txt", "a.zip, b.pdf, page 2"]
    assert [one.passage for one in trace("417", [archive])] == ["[File a.txt] 417…"]
    assert "417" not in trace("385", [archive])[0].passage


def test_a_search_result_is_read_as_prose_and_not_as_a_calculation() -> None:
    words = "The committee heard that the port of Skagen now has room for 12 ships."
    search = Evidence("web_search", words, arguments="select committee report 2023")
    assert wheres("12 ships, or 12%", search) == ["web_search", ""]


def test_a_result_that_looks_like_a_year_is_a_figure_too() -> None:
    assert wheres("It is 1.9 thousand.", FEES, calculation("170 * 11", "1870")) == ["calculate"]
    assert wheres("about 2,000", Evidence("a.csv", "port,2019\nSkagen,7\n", is_table=True)) == [""]


def test_a_spreadsheet_is_traced_cell_by_cell() -> None:
    findings = trace('port,ships,fee\nVisby,170,385\n"Skagen, on the north quay",12,"4,170"\n', [FEES])
    assert [(one.text, one.traced) for one in findings] == [(text, True) for text in ("170", "385", "12", "4,170")]


def query(sql: str, result: str, **more) -> Evidence:
    return Evidence("the query", result, arguments=sql, literals=in_query(sql), **more)


FILTERED = query("SELECT count(*) n FROM 'a.csv' WHERE fee > 5000 AND day >= '2024-01-01' AND share < 0.35", "n\n17")


@pytest.mark.parametrize(
    "text",
    [
        "invoices over 5,000 since 2024-01-01",
        "above **$5k**, from 1 January 2024",
        "of 5,001 or more, after 31 December 2023",
        "in 2024, with a share under 35%",
        "| > 5,000 |",
    ],
)
def test_a_restated_condition_is_shown_as_one(text: str) -> None:
    assert {(one.role, one.where) for one in trace(text, [FILTERED])} == {("condition", "a condition of the query")}


@pytest.mark.parametrize("text", ["The total is 5,000.", "It came to $5,000.", "It was signed on 1 January 2024."])
def test_a_condition_is_no_result(text: str) -> None:
    [finding] = trace(text, [FILTERED])
    assert (finding.traced, "word it as a limit" in finding.why) == (False, True)


def test_a_condition_vouches_for_no_calculation_and_needs_real_data() -> None:
    assert wheres("85,000", FILTERED, calculation("17 * 5000", "85000")) == [""]
    assert wheres("over 5,000", FEES, query("SELECT 4170 WHERE 4170 < 5000", "4170", needs_inputs=True)) == [""]


def test_an_invented_input_beside_real_columns_is_named() -> None:
    [finding] = trace("11,986", [FEES, query("SELECT sum(fee) + 7431 FROM 'fees.csv'", "n\n11986")])
    assert (finding.traced, "the result of the query, which uses 7431" in finding.why) == (False, True)
    assert wheres("4,940", FEES, query("SELECT sum(fee) + 385 FROM 'fees.csv'", "n\n4940")) == ["the query"]


def test_a_constant_may_divide_but_not_be_added() -> None:
    daily = calculation("4170 / 90", "46.3333")
    assert wheres("46.33 a day over 90 days, for $90", FEES, daily) == ["calculate", "a constant in calculate", ""]
    assert wheres("4,260", FEES, calculation("4170 + 90", "4260")) == [""]


@pytest.mark.parametrize(
    ("text", "is_traced"),
    [
        ("| a | 12 | 33.3% |\n| b | 12 | 33.3% |\n| c | 12 | 33.3% |\n| All | | **100%** |", True),
        ("| a | 61 | 7% |\n| b | 39 | 7% |\n| All | 100 | |", True),
        ("Skagen has 61% and Visby 39%, which makes 100%.", True),
        ("| a | 61% |\n| b | 33.3% |\n| All | 100% |", False),
        ("| a | 55% |\n| b | 45% |\n| All | 100% |", False),
        ("It is 100% certain.", False),
    ],
)
def test_traced_shares_vouch_for_their_whole(text: str, is_traced: bool) -> None:
    assert trace(text, [Evidence("a", "33.3%, 61%, 39%, 7% and 12 ships")])[-1].traced == is_traced


def test_a_title_may_be_quoted_but_not_as_speech() -> None:
    chart = Evidence("fees.png", "", titles=("Fees of the northern ports",))
    text = "See “Fees of the Northern Ports”. He said “fees of the northern ports”, and “of the northern ports”."
    assert wheres(text, chart) == ["the title of fees.png", "", ""]


def test_a_finding_keeps_the_number_as_its_source_had_it() -> None:
    source = Evidence("a.csv", "port,fee (in thousands),share\nSkagen,4170,0.12534\n", is_table=True)
    assert [one.exact for one in trace("$4.2 million, or 12.5%", [source])] == ["4,170,000", "12.534%"]


@pytest.mark.parametrize(
    ("sql", "text"),
    [
        ("SELECT floor(fee / 2500) * 2500, sum(fee) FROM 'a.csv'", "$0–$2,499, $2,500–$4,999, and 7,500 or more"),
        ("SELECT CASE WHEN age <= 30 THEN '0-30' ELSE '31+' END FROM 'a.csv'", "0–30 days, and 31+"),
        ("SELECT quantile_cont(fee, 0.9) FROM 'a.csv'", "the top 10%, as 90% of the fees are under that"),
        ("SELECT * FROM 'a.csv' LIMIT 150", "the top 150 in Q2 '26, with a 95% CI, by the 80/20 rule"),
    ],
)
def test_an_analyst_may_name_bands_quantiles_and_methods(sql: str, text: str) -> None:
    assert set(wheres(text, query(sql, "n\n17"))) == {"a condition of the query"}
    assert wheres("The total is 7,500, up 10%, with 95% confidence.", query(sql, "n\n17")) == ["", "", ""]


def test_a_page_that_could_not_be_read_may_be_reported() -> None:
    assert [one.text for one in trace("It gave a 404 error (HTTP 404), and a 401 error count.", [FEES])] == ["401"]


@pytest.mark.parametrize(
    ("heading", "row", "is_traced"),
    [
        ("port,units,discount", "Visby,7,3%", False),
        ("port,price,note", "Visby,7.04,", False),
        ("port,Margin,units", "Visby,7,3", True),
        ("port,wet (%),units", "Visby,7,3", True),
        ("All in percent,,\nport,wet,dry", "Visby,7,3", True),
        ("measure,value,unit", "Wet,7,%", True),
        ("port,wet,units", "Visby,0.0712,3", True),
    ],
)
def test_a_long_tables_cell_is_a_percentage_only_if_something_says_so(heading: str, row: str, is_traced: bool) -> None:
    table = Evidence("a.csv", "\n".join([heading, *["Skagen,20,30"] * 60, row]), is_table=True)
    assert trace("It rose 7%.", [table])[0].traced == is_traced


@pytest.mark.parametrize(
    ("sql", "is_traced"),
    [
        ("SELECT * FROM 'a.csv' LIMIT 5", False),
        ("SELECT port, count(*) n FROM 'a.csv' GROUP BY 1", False),
        ("SELECT port, round(100 * a / b) n FROM 'a.csv'", True),
        ("SELECT port, max(discount) n FROM 'a.csv' GROUP BY 1", True),
    ],
)
def test_a_count_in_a_result_is_no_percentage(sql: str, is_traced: bool) -> None:
    assert trace("It rose 7%.", [query(sql, "port,n\nVisby,7\n")])[0].traced == is_traced
