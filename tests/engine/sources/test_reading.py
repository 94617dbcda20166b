import io
import zipfile
from datetime import date

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from engine.sources.formats import MAX_UNPACKED_BYTES, decode
from engine.sources.reading import read
from engine.values import Refusal
from tests.fakes.web import pdf


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def zipped(name, megabytes=1):
    with (
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(name, "w") as member,
    ):
        for _ in range(megabytes):
            member.write(b" " * 2**20)
    return file.getvalue()


WESTERN = "name;city;price\nJosé;Köln;5 €\nZoë;Besançon;“7”\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((WESTERN, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")),
        ("café", "cp1252"),
        ("Größe,Maß\n1,2\n", "cp1252"),
        ("item,price\ntea,£3\n", "cp1252"),
        ("año,país\n2024,España\n2025,São Tomé\n", "cp1252"),
        ("temp °C;area m²\n1;2\n", "cp1252"),
        ("город;продажи\nМосква;100\nНовосибирск;200\nЕкатеринбург;300\n", "cp1251"),
        ("都市,売上\n東京,100\n大阪,200\nこれは日本語のテキストです,300\n", "cp932"),
    ],
)
def test_encodings(text, encoding):
    assert decode(text.replace("\n", "\r\n").encode(encoding)) == text


def test_a_pdf_says_which_pages_have_no_text():
    text = read("a.pdf", pdf("First", "", "Third", password=""))["text"]
    assert text == "[Page 1]\nFirst\n\n[Page 2 has no text: it is blank or scanned]\n\n[Page 3]\nThird"


def test_a_word_document_keeps_its_order_and_accepts_tracked_changes():
    document = docx.Document()
    document.add_heading("Terms", 2)
    paragraph = document.add_paragraph("The fee is ")._p
    paragraph.append(parse_xml(f"<w:del {nsdecls('w')}><w:r><w:delText>5</w:delText></w:r></w:del>"))
    paragraph.append(parse_xml(f"<w:ins {nsdecls('w')}><w:r><w:t>7</w:t></w:r></w:ins>"))
    for cell, text in zip(document.add_table(2, 2)._cells, ["Item", "Cost", "a|b", "3"], strict=True):
        cell.text = text
    document.add_paragraph("Sign it", style="List Bullet")
    document.sections[0].footer.paragraphs[0].text = "Draft"
    assert read("a.docx", saved(document))["text"].split("\n\n") == [
        "## Terms",
        "The fee is 7",
        "| Item | Cost |\n| --- | --- |\n| a\\|b | 3 |",
        "- Sign it",
        "[Footer]",
        "Draft",
    ]


def test_a_workbook_gives_every_sheet():
    book = openpyxl.Workbook()
    book.active.append(["day", "amount"])
    book.active.append([date(2026, 3, 1), 0.1 + 0.2])
    book.create_sheet("Empty")
    book.create_sheet("Notes").append(["checked"])
    assert (
        read("a.xlsx", saved(book))["text"] == "[Sheet Sheet]\nday,amount\n2026-03-01,0.3\n\n[Sheet Notes]\nchecked\n"
    )
    assert '1 rows. Columns: "day" DATE, "amount" DECIMAL(38,1)' in read("a.xlsx", saved(book), small=10)["summary"]

    book.active.append(["sum", "=SUM(B2:B2)"])
    assert "formulas were saved without their results" in read("a.xlsx", saved(book))["text"]


OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("scan.pdf", lambda: pdf("", ""), "scanned"),
        ("locked.pdf", lambda: pdf("text", password="pw"), "password"),
        ("cut.pdf", lambda: pdf("text")[:200], "damaged"),
        ("page.pdf", lambda: b"<html>Please sign in</html>", "not really a PDF"),
        ("locked.xlsx", lambda: OLE + "EncryptedPackage".encode("utf-16-le"), "password"),
        ("old.xls", lambda: OLE + bytes(99), "old Office format"),
        ("cut.docx", lambda: saved(docx.Document())[:999], "damaged"),
        ("blank.docx", lambda: saved(docx.Document()), "no text"),
        ("blank.xlsx", lambda: saved(openpyxl.Workbook()), "no cells"),
        ("bomb.xlsx", lambda: zipped("xl/workbook.xml", (MAX_UNPACKED_BYTES >> 20) + 1), "unpacks to more"),
        ("files.zip", lambda: zipped("a.txt"), "archive"),
        ("program", lambda: bytes(range(256)) * 9, "isn't supported"),
        ("cut.png", lambda: b"\x89PNG\r\n\x1a\n" + bytes(9), "damaged"),
        ("blank.txt", lambda: b"\xef\xbb\xbf \r\n", "empty"),
    ],
)
def test_a_refusal_names_the_cause(name, make, cause):
    with pytest.raises(Refusal, match=cause):
        read(name, make())
