"""What counts as a figure, and which spellings in the evidence bear it out."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.tracing.trace import Evidence, trace, trace_all


def traced(text: str, source: str) -> list[bool]:
    return [finding.traced for finding in trace(text, [Evidence("notes", source)])]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It cost $4,170.50 for 12 ships, up 3.5%.", {"$4,170.50": "amount", "12": "count", "3.5%": "percentage"}),
        ("A loss of $(1,234), then -5.5 and (3.2)%.", {"$(1,234)": "amount", "-5.5": "amount", "(3.2)%": "percentage"}),
        ("EUR 4.2 million, or 4 170 000 €.", {"EUR 4.2 million": "amount", "4 170 000 €": "amount"}),
        ("From 5 March 2024 to 2025, at 14:30.", {"5 March 2024": "date", "2025": "date", "14:30": "date"}),
        ("5. März 2024 war es so weit.", {"5. März 2024": "date"}),
        ("收入为1亿2000万元，增长１２％。", {"1亿2000万元": "amount", "１２％": "percentage"}),
        ("A 10-year lease on 25km of _340_ piers.", {"10": "count", "25": "count", "340": "count"}),
        ("Between 10-20% of them.", {"10": "percentage", "20%": "percentage"}),
        ("In 2023/24, Skagen-4,170 and per item 120.", {"2023": "date", "4,170": "count", "120": "count"}),
        ("417.", {"417": "count"}),
        ("We sold part 4,170 times at a level 35% higher.", {"4,170": "count", "35%": "percentage"}),
        ("| # | Fee |\n|---|---|\n| 1 | 70 |\n| 2 | 85 |", {"70": "count", "85": "count"}),
        ("```\n11\n```\n22 and `33`\n~~~py\n44", {"11": "count", "22": "count", "33": "count"}),
        ("It is `$7,431`, or `total = 12%`.", {"$7,431": "amount", "12%": "percentage"}),
        ("```text\nport   sum(fee)\nVisby  7431\n```", {"7431": "count"}),
        ("```\nport,ships,fee\nVisby,170,385\n```", {"170": "count", "385": "count"}),
        ('```json\n{"the fee of the port": 7431}\n```', {"7431": "count"}),
        ("```console\n$ head -n 25 a.csv\n7431\n```", {"7431": "count"}),
    ],
)
def test_figures_are_found_with_their_kind(text: str, expected: dict[str, str]) -> None:
    assert {finding.text: finding.kind for finding in trace(text, [])} == expected


@pytest.mark.parametrize(
    "text",
    [
        "1. First\n2) Second\n   - 3. Third\n## 4. Fourth\n**5.** Fifth\n### 2.1 Scope\n1️⃣ Go",
        "Q3, GPT-4, GPT-4.5, A320, COVID-19, H2O, 5G, 3D, a 10-K, v2.1, the 3rd, #42 and 3f2a9c",
        "As shown[1], noted[^2], listed [3, 4] and marked<sup>5</sup> or raised⁶ or^7.",
        "See page 14, Table 2, section 4.2 and step 3: (1) the fees and (2) the dues.",
        "Python 3.11.7 on 192.168.0.1 wrote report_2024.pdf and 2023.csv for a12@example.com.",
        "The top 5 of the S&P 500 have ISO 9001, by invoice 0042 and INV-2024-0043.",
        "Run `head -n 25 a.csv`, `f(17)`, `timeout=30`, `localhost:8080` or `SELECT 15 FROM t`.",
        "```\nselect x\nfrom t limit 25\n```\n```\npip install x==25\nsleep(30)\n```\n```toml\nport = 8080\n```",
        "Call +44 20 7946 0958, 24/7. ![chart](charts/12.png)",
    ],
)
def test_other_digits_are_not_figures(text: str) -> None:
    assert trace(text, []) == []


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("1,234,567.89", "1.234.567,89"),
        ("1 234 567,89", "1'234'567.89"),
        ("12,34,567", "1234567"),
        ("1234", "1.234"),
        ("4170", "٤١٧٠"),
        ("4,170.00", "USD4170"),
        ("200", "Fees 100 200 300"),
        ("200", '{"fees": [100,200,300]}'),
        ("4,170", "Skagen,2023,4170,paid"),
        ("0.5", "a rate of .5"),
        ("0", "There were 0 errors."),
        ("12,000", "1.2e4"),
        ("$4.2 million", "4,170,000"),
        ("**4.2** million", "4,170,000"),
        ("$4.2bn", "4,170 million"),
        ("4,170,000", "4.17 Mio. €"),
        ("$4.2 million", "(in thousands)\nRevenue 4,170"),
        ("$4.2 million", "Revenue, $'000: 4,170"),
        ("£4.2 billion", "Revenue £m 4,170"),
        ("Revenue ($ millions): 4.2", "4,170,000"),
        ("$12.5 million", "Revenue 12.5"),
        ("2.5 crore", "25,000,000"),
        ("3.5万", "35,000"),
        ("1.2亿元", "单位：万元\n收入 12,034"),
        ("105 million", "1亿500万"),
        ("35,000", "共三万五千人"),
        ("3억 5천만", "350,000,000"),
        ("25 ports", "Twenty-five ports closed."),
        ("$2 million", "two million dollars"),
        ("-1,234", "(1,234)"),
        ("1,235", "1,234.56"),
        ("100", "99.96"),
        ("1.0 million", "999,700"),
        ("about 4,200", "4,170"),
        ("more than 4,100", "4,170"),
        ("nearly 5,000", "4,870"),
        ("12.5%", "0.12534"),
        ("13%", "12.7 per cent"),
        ("12.5%", "Margin (%) 12.5"),
        ("12.5%", "1250 bps"),
        ("25 basis points", "0.25%"),
        ("3 million", "3 to 5 million"),
        ("2019", "in FY2019"),
        ("March 5, 2024", "2024-03-05T10:00:00"),
        ("5 March 2024", "03/05/2024"),
        ("2024-03-05", "am 05.03.2024"),
        ("March 2024", "le 5 mars 2024"),
        ("5 March", "2024年3月5日"),
        ("December 31, 2019", "Year ended December 31,\nRevenue 2019 2018"),
        ("2:30 pm", "at 14:30:00"),
    ],
)
def test_a_right_figure_is_traced(text: str, source: str) -> None:
    assert traced(text, source) == [True]


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("2,835", "2,385"),
        ("417", "4170 and 1417 and 0.417 and 1,417"),
        ("170", "4,170"),
        ("4", "4,170"),
        ("4,200", "4,170"),
        ("about 4,000", "4,900"),
        ("more than 4,200", "4,170"),
        ("4,171,000", "4.17 million"),
        ("$4.3 million", "4,170,000"),
        ("$4.2 billion", "$4.2 million"),
        ("$4,170 million", "(in thousands)\nRevenue 4,170"),
        ("3.5亿", "3.5万"),
        ("1234", "Rates were 0.5, 2.25, 3.75 and 1.234."),
        ("12%", "12 ships and $12"),
        ("3 ports", "2.6 days"),
        ("2019", "2018.7"),
        ("320 seats", "The A320 and INV-320"),
        ("14 ships", "[Page 14]\nNothing here.[^14] See https://example.com/14"),
        ("12 ships", "On 2024-12-05, December 12, 12 May 2024, and at 12:30."),
        ("2 ships", "1. Load.\n2. Sail."),
        ("March 6, 2024", "March 5, 2024 and March 6, 2023"),
        ("5 March 2024", "March 2024"),
        ("2:30 pm", "02:30"),
    ],
)
def test_a_wrong_figure_is_not(text: str, source: str) -> None:
    assert traced(text, source) == [False]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.integers(1, 10**13),
    st.sampled_from([",.", ".,", " ,", "\u202f,", "'.", "\u00a0,"]),
    st.sampled_from([",.", ".,", "\u202f,", "’."]),
)
def test_any_locale_is_traced_to_any_other_and_a_changed_digit_is_caught(cents: int, ours: str, theirs: str) -> None:
    def spelled(amount: int, marks: str) -> str:
        return f"It was {amount // 100:,}.{amount % 100:02} in all".translate(str.maketrans(",.", marks))

    assert traced(spelled(cents, ours), spelled(cents, theirs)) == [True]
    assert traced(spelled(cents + 1, ours), spelled(cents, theirs)) == [False]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(10**5, 10**12), st.integers(1, 3))
def test_any_rounding_to_millions_is_traced(value: int, places: int) -> None:
    assert traced(f"{value / 10**6:.{places}f} million", f"{value:,}") == [True]


PIECES = [
    *'0159.,  \n\t-$%()"“”`|[]:/万亿月e\0\r',
    "000",
    "2024",
    "May",
    " million",
    "https://a.b/",
    "[Sheet a]\n",
    "one",
]
NOISE = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(NOISE, NOISE, st.booleans())
def test_any_text_gives_findings_that_point_into_it(text: str, other: str, flag: bool) -> None:
    evidence = [Evidence("a", text, is_table=flag), Evidence("b", other, arguments=text, needs_inputs=flag)]
    for finding in trace(text, evidence):
        assert finding.text == text[finding.start : finding.end] != ""
        assert bool(finding.where) == finding.traced


def test_a_figure_is_found_wherever_it_lies_in_a_long_source() -> None:
    values = range(1_000_003, 1_280_000, 7)
    source = " and ".join(f"{value:,}" for value in values)
    right = " and ".join(map(str, [*values[3560:3580], *values[::500], values[-1]]))
    found, missed = trace_all([right, "1,000,004"], [Evidence("long", source)])
    assert {finding.traced for finding in found} == {True}
    assert [finding.traced for finding in missed] == [False]
