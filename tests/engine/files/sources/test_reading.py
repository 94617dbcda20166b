import io
import re
import tracemalloc
import zipfile
from datetime import date, timedelta

import docx
import openpyxl
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, TextStringObject

from engine.files.encodings import drop_language_models
from engine.files.sources.formats import MAX_UNPACKED_BYTES, decode
from engine.files.sources.pages import page_markdown
from engine.files.sources.reading import MAIN_TEXT, read
from engine.values import Refusal
from tests.fakes.documents import archive, compound, picture
from tests.fakes.web import pdf


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def zipped(name, megabytes=1, start=b""):
    with (
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(name, "w") as member,
    ):
        member.write(start)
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
        ("ime;grad\nAna Marić;Čakovec\nIvo Šimić;Đakovo\nŽeljka Kovačić;Križevci\n", "cp1250"),
        ("şehir;satış\nİstanbul;100\nMuğla;200\nŞanlıurfa;300\n", "cp1254"),
        ("城市,销售额\n苏州,100\n杭州,200\n", "gbk"),
        ("año,país\n2024,España\n2025,São Tomé\n", "cp1252"),
        ("temp °C;area m²\n1;2\n", "cp1252"),
        ("город;продажи\nМосква;100\nНовосибирск;200\nЕкатеринбург;300\n", "cp1251"),
        ("都市,売上\n東京,100\n大阪,200\nこれは日本語のテキストです,300\n", "cp932"),
    ],
)
def test_encodings(text, encoding):
    assert decode(text.replace("\n", "\r\n").encode(encoding)) == text


def test_the_models_for_guessing_are_freed_and_come_back():
    text = "город;продажи\nМосква;100\nНовосибирск;200\nЕкатеринбург;300\n"
    drop_language_models()
    tracemalloc.start()
    try:
        assert decode(text.encode("cp1251")) == text
        held = tracemalloc.get_traced_memory()[0]
        drop_language_models()
        assert tracemalloc.get_traced_memory()[0] < held / 10
    finally:
        tracemalloc.stop()


def test_a_guess_at_the_encoding_is_noted():
    assert "That is a guess" in read("a.csv", "item,price\ntea,£3\n".encode("cp1252"))["notes"][0]
    assert read("a.csv", "item,price\ntea,£3\n".encode())["notes"] == []


def test_a_late_accent_and_padding_do_not_mislead():
    assert decode(b"plain,1\n" * 99_999 + "Köln".encode()).endswith("Köln")
    assert decode(b"a,b\r\n\x1a") == decode(b"a,b\n" + bytes(99)) == "a,b\n"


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


def test_a_workbook_is_read_as_it_is_shown():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["North", 5, 1067, timedelta(hours=26, minutes=5)])
    sheet.append([None, None, 80331, "two_x000D_\nlines"])
    sheet["C1"].number_format = sheet["C2"].number_format = "00000"
    sheet.merge_cells("A1:A2")
    sheet.merge_cells("B1:B2")
    sheet.row_dimensions[2].hidden = True
    book.create_sheet("Old").append(["draft"])
    book["Old"].sheet_state = "hidden"
    assert read("a.xlsx", saved(book))["text"] == (
        "[Sheet Sheet]\nSome rows are hidden or filtered out. They are included here.\n"
        "A label that is merged over several rows is repeated in each.\n"
        'North,5,01067,26:05:00\nNorth,,80331,"two\nlines"\n\n'
        "[Sheet Old]\nThis sheet is hidden.\ndraft\n"
    )


def word(tag, inside="", attributes=""):
    return parse_xml(f"<w:{tag} {nsdecls('w', 'm')} {attributes}>{inside}</w:{tag}>")


def test_clauses_have_the_numbers_that_word_shows():
    document = docx.Document()
    shapes = [("decimal", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)"), ("upperRoman", "%4")]
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{kind}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for depth, (kind, text) in enumerate(shapes)
    )
    scheme = '<w:abstractNumId w:val="90"/>'
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    document.part.numbering_part.element.extend(
        [
            word("abstractNum", levels, 'w:abstractNumId="90"'),
            word("num", scheme, 'w:numId="91"'),
            word("num", scheme + restart, 'w:numId="92"'),
        ]
    )

    def clause(paragraph, depth, listing=91, more=""):
        numbering = f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{listing}"/></w:numPr>'
        paragraph._p.insert(0, word("pPr", numbering + more))

    for depth in (0, 1, 1, 2, 2, 3, 3, 3, 3):
        clause(document.add_paragraph("x"), depth)
    clause(document.add_paragraph(), 0, more="<w:rPr><w:del/></w:rPr>")
    clause(document.add_table(1, 1).cell(0, 0).paragraphs[0], 0)
    for depth, listing in ((1, 91), (0, 92), (0, 92), (0, 0)):
        clause(document.add_paragraph("x"), depth, listing)
    document.add_paragraph("x", style="List Number")

    assert read("a.docx", saved(document))["text"].split("\n\n") == [
        *(f"{label} x" for label in ("1.", "1.1", "1.2", "(a)", "(b)", "I", "II", "III", "IV")),
        "| 2. |\n| --- |",
        *("2.1 x", "7. x", "8. x", "x", "1. x"),
    ]


def test_a_footnote_is_tied_to_its_place_and_a_formula_is_kept():
    document = docx.Document()
    formula = "<m:oMath><m:r><m:t>x=2</m:t></m:r></m:oMath>"
    document.element.body.insert(0, word("p", formula + '<w:r><w:footnoteReference w:id="3"/></w:r>'))
    note = '<w:footnote w:id="3"><w:p><w:r><w:footnoteRef/><w:t> Roughly</w:t></w:r></w:p></w:footnote>'
    notes = f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    assert read("a.docx", saved(document))["text"] == "x=2[^3]\n\n[Footnotes]\n\n[^3]: Roughly"


def test_a_word_document_marks_struck_raised_and_hidden_text():
    document = docx.Document()
    document.styles.add_style("Up", WD_STYLE_TYPE.CHARACTER).font.superscript = True
    paragraph = document.add_paragraph()
    runs = [("Due in ", ""), ("3", "strike"), ("0", "strike"), ("60 days: 4,120", ""), ("3", "superscript")]
    runs += [(" on the 1", ""), ("st", "superscript"), (", 2", ""), ("1", "superscript"), ("/", ""), ("2", "subscript")]
    for text, look in [*runs, (" m ", ""), ("or 9", "hidden"), (" 10", "")]:
        font = paragraph.add_run(text).font
        if look:
            setattr(font, look, True)
    paragraph.add_run("6", style="Up")
    assert read("a.docx", saved(document))["text"] == (
        "Due in ~~30~~ 60 days: 4,120^3 on the 1st, 2 1/2 m [Hidden text: or 9] 10^6"
    )


def test_a_formula_keeps_its_fractions_and_powers():
    def run(text):
        return f"<m:r><m:t>{text}</m:t></m:r>"

    power = f"<m:sSup><m:e>{run(10)}</m:e><m:sup>{run(2)}</m:sup></m:sSup>"
    fraction = f"<m:f><m:num>{run(1)}</m:num><m:den>{run('n+4')}</m:den></m:f>"
    document = docx.Document()
    document.element.body.insert(0, word("p", f"<m:oMath>{power}{run('+3')}{fraction}</m:oMath>"))
    assert read("a.docx", saved(document))["text"] == "10^2+3 1/(n+4)"


def test_a_comment_in_word_is_tied_to_its_place():
    document = docx.Document()
    document.add_comment(document.add_paragraph("Rope costs 40").runs, "Per metre", author="Buyer")
    assert read("a.docx", saved(document))["text"] == "Rope costs 40[^c0]\n\n[Comments]\n\n[^c0]: (Buyer) Per metre"


def test_pictures_in_word_are_noted_or_shown_if_there_is_no_text():
    document = docx.Document()
    document.add_picture(io.BytesIO(picture("PNG")))
    assert [name for name, _ in read("a.docx", saved(document))["pictures"]] == ["picture-1.png"]
    document.add_paragraph("See above")
    content = read("a.docx", saved(document))
    assert (content["pictures"], content["notes"]) == ([], ["Pictures that are left out: 1."])


def test_a_workbook_gives_its_comments_and_names_struck_cells():
    book = openpyxl.Workbook()
    book.active.append(["rope", 40])
    book.active.append(["tar", 7])
    book.active["B1"].comment = Comment("Per metre", "Buyer")
    book.active["B2"].font = Font(strike=True)
    assert read("a.xlsx", saved(book))["text"] == (
        "[Sheet Sheet]\nThese cells are struck out, and are still included: B2 ('7').\n"
        "rope,40\ntar,7\n[Comment on B1 (rope, 40): Per metre]\n"
    )


def test_raised_text_in_a_cell_is_marked_or_noted():
    book = openpyxl.Workbook()
    book.active.append([CellRichText("4120", TextBlock(InlineFont(vertAlign="superscript"), "3"))])
    assert "raised or struck out within a cell is not marked" in read("a.xlsx", saved(book))["text"]

    # Excel itself keeps all texts in one shared list, and not in their cells.
    with zipfile.ZipFile(io.BytesIO(saved(book))) as file:
        parts = {name: file.read(name).decode() for name in file.namelist()}
    sheet = parts["xl/worksheets/sheet1.xml"]
    inline, runs = re.search('t="inlineStr"><is>(.*)</is>', sheet).group(0, 1)
    parts["xl/worksheets/sheet1.xml"] = sheet.replace(inline, 't="s"><v>0</v>')
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{SHEET_MAIN_NS}"><si>{runs}<r><t/></r></si></sst>'
    listed = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", listed)
    assert read("a.xlsx", archive(parts))["text"] == "[Sheet Sheet]\n4120^3\n"


def test_a_pdf_gives_what_was_typed_ticked_and_chosen():
    writer = PdfWriter(clone_from=io.BytesIO(pdf(r"Pro\256t")))  # the font's code for the ligature of f and i

    def field(name, kind, value):
        entries = {"/T": TextStringObject(name), "/FT": NameObject(kind), "/V": value}
        return writer._add_object(DictionaryObject({NameObject(key): entry for key, entry in entries.items()}))

    fields = [
        field("Name", "/Tx", TextStringObject("Ann")),
        field("Unused", "/Tx", TextStringObject("")),
        field("Agreed", "/Btn", NameObject("/Yes")),
        field("Size", "/Ch", TextStringObject("Large")),
    ]
    writer.root_object[NameObject("/AcroForm")] = DictionaryObject({NameObject("/Fields"): ArrayObject(fields)})
    writer.write(file := io.BytesIO())
    assert read("a.pdf", file.getvalue())["text"] == (
        "[Page 1]\nProfit\n\n[Form fields]\nName: Ann\nAgreed: Yes\nSize: Large"
    )


def test_a_long_saved_page_gives_its_text_and_a_short_one_its_markup():
    page = f"<!DOCTYPE html><html><style>{'p {color: red}' * 99}</style><body><p>Tea costs £3.</p></body></html>"
    assert read("a.html", page.encode(), small=999)["text"] == f"{MAIN_TEXT}\n\nTea costs £3."
    assert read("a.html", page.encode(), small=9999)["text"] == page


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("locked.pdf", lambda: pdf("text", password="pw"), "password"),
        ("cut.pdf", lambda: pdf("text")[:200], "damaged"),
        ("page.pdf", lambda: b"<html>Please sign in</html>", "not really a PDF"),
        ("locked.xlsx", lambda: compound({"EncryptedPackage": b"x"}), "password"),
        ("cut.xls", lambda: compound({"Workbook": b"x"})[:99], "damaged"),
        ("wrong.doc", lambda: compound({"WordDocument": b"x" * 99}), "damaged"),
        ("plan.vsd", lambda: compound({"VisioDocument": b"x"}), "isn't supported"),
        ("page.xlsx", lambda: b"<html>Please sign in</html>", "not really a spreadsheet"),
        ("files.rar", lambda: b"Rar!\x1a\x07\x00", "only ZIP archives"),
        ("plan.pages", lambda: zipped("Index/Document.iwa"), "Export it"),
        ("locked.odt", lambda: zipped("META-INF/manifest.xml", start=b"<manifest:encryption-data/>"), "password"),
        ("cut.docx", lambda: saved(docx.Document())[:999], "damaged"),
        ("blank.docx", lambda: saved(docx.Document()), "no text"),
        ("blank.xlsx", lambda: saved(openpyxl.Workbook()), "no cells"),
        ("bomb.xlsx", lambda: zipped("xl/workbook.xml", (MAX_UNPACKED_BYTES >> 20) + 1), "unpacks to more"),
        ("strict.xlsx", lambda: zipped("_rels/.rels", start=b"http://purl.oclc.org/ooxml/"), "Strict Open XML"),
        ("files.zip", lambda: zipped("a.txt"), "no file that can be read. a.txt: It is empty"),
        ("program", lambda: bytes(range(256)) * 9, "isn't supported"),
        ("cut.png", lambda: b"\x89PNG\r\n\x1a\n" + bytes(9), "damaged"),
        ("blank.txt", lambda: b"\xef\xbb\xbf \r\n", "empty"),
    ],
)
def test_a_refusal_names_the_cause(name, make, cause):
    with pytest.raises(Refusal, match=cause):
        read(name, make())


def test_a_page_keeps_raised_and_struck_text_apart():
    filler = "<p>The office posts this for all who use the quays.</p>" * 30
    fees = "<p>Fee 7,250<sup>2</sup>, due on the 1<sup>st</sup>, in <s>14</s>21 days.</p>"
    text = page_markdown(f"<article>{filler}{fees}</article>".encode(), None, "https://listed.test/", links=True)
    assert "Fee 7,250^2, due on the 1st, in ~~14~~21 days." in text
