"""Cutting documents into passages."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from engine.library import extraction, passages
from engine.library.reading import document_name, link_name
from tests.fakes.documents import archive, picture
from tests.fakes.web import pdf


def read(name, data):
    [found] = extraction.extract_some([(name, name, data)])
    return found if isinstance(found, str) else [(place, text) for place, text, _ in found["passages"]]


def test_a_passage_keeps_to_its_page_section_or_file():
    assert read("a.pdf", pdf("One", "Two")) == [("page 1", "One"), ("page 2", "Two")]
    text = "# Guide\n## Leave\n17 weeks\n```\n# no heading\n```\n## Pay\nMonthly"
    assert [place for place, _ in read("a.md", text.encode())] == ["section “Leave”", "section “Pay”"]
    assert read("a.zip", archive({"b.pdf": pdf("One"), "c.txt": b"Two"}))[-2:] == [
        ("b.pdf, page 1", "One"),
        ("c.txt", "Two"),
    ]


def test_each_passage_of_a_table_has_its_header():
    rows = [("port", "fee"), *((f"Port number {n}", n) for n in range(200))]
    found = read("fees.csv", "".join(f"{port},{fee}\r\n" for port, fee in rows).encode("utf-16"))
    assert len(found) > 2
    assert all(text.startswith("port,fee\n") for _, text in found)
    place, text = found[1]
    assert text.splitlines()[1].startswith(f"Port number {int(place.removeprefix('from line ')) - 2},")

    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    assert {(place, text.splitlines()[0]) for place, text in read("f.xlsx", file.getvalue())} == {
        ("sheet Sheet", "port,fee")
    }


def test_a_saved_page_loses_its_markup():
    body = "<p>Parental leave is seventeen weeks, and it may be taken in two parts within the first year.</p>"
    [(_, text)] = read("a.html", f"<!doctype html><html><style>p {{}}</style><body>{body}</body></html>".encode())
    assert text.startswith("Parental leave")


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        ("a.txt", b" \n", "empty"),
        ("a.png", picture("PNG"), "It is an image"),
        ("a.pdf", pdf(""), "If it is a scan"),
        ("a.txt", b"word " * 700_000, "the limit is 3,000,000"),
        ("a.md", b"# A\nb\n" * 10_001, "10,000 passages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(name, data, why):
    assert why in read(name, data)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["word ", "語", "Done. ", "\n", "\n\n", "\n# H\n"]), st.integers(1, 500)), max_size=12
    )
)
def test_nothing_is_lost_and_no_passage_is_long(parts):
    text = "".join(part * times for part, times in parts)
    found = [passage.text for passage in passages.cut(text)]
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(0 < len(one) <= passages.LONGEST + passages.FULL for one in found)


def test_names_are_one_visible_line():
    assert document_name("..\\HR/ Staff\n[2030]\u202e.pdf") == "HR/Staff (2030).pdf"
    assert document_name("a" * 300 + "1") != document_name("a" * 300 + "2")
    assert link_name("https://example.org/a%20b/?id=7#top") == "example.org/a b/?id=7"
    assert link_name("https://me:hunter2@example.org/") == "example.org"
