"""Reads a PDF: each page's text and comments, what was entered in its form, and pictures of its scanned pages."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, islice
from typing import Any

from engine.files.sources.extracted import Extracted, Tally
from engine.files.sources.formats import LOCKED
from engine.files.sources.images import MAX_SIDE, as_jpeg
from engine.files.sources.marks import spelled_out
from engine.files.sources.pdf_layout import page_text
from engine.files.sources.pdf_lines import Stroke, pieces_of
from engine.values import Refusal
from purser_common.language import joined, phrase

_STAMP_CHARS = 100  # a scanner's stamp or a page number doesn't make a scan a page of text
_MOST_OBJECTS = 20_000  # a map or a plot can have millions
_UNREADABLE = re.compile("[\ufffd\ue000-\uf8ff\x0e-\x1f]")
# Typesetting joins these letters into one character, which a search for the word would miss.
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


def read_pdf(data: bytes, tally: Tally) -> Extracted:
    """The text is empty if no page has any. PDFium places the letters; pypdf reads the form and the comments."""
    from pypdf import PdfReader
    from pypdf.errors import LimitReachedError, PyPdfError
    from pypdfium2 import PdfDocument, PdfiumError

    damaged = Refusal(phrase("It is damaged or cut short."))
    if b"startxref" not in data:  # pypdf would refuse this too, but only after seconds on a large file
        raise damaged
    try:
        reader = PdfReader(io.BytesIO(data))
        # A PDF that only forbids printing or editing opens with the empty password.
        if reader.is_encrypted and not reader.decrypt(""):
            raise Refusal(LOCKED)
        annotations = {number: _annotations(page) for number, page in enumerate(reader.pages, 1)}
        fields = reader.get_fields() or {}
        filled = [f"{name}: {value}" for name, field in fields.items() if (value := _field_value(field))]
        with closing(PdfDocument(data)) as document:
            document.init_forms()
            return _read_pages(document, annotations, filled, tally)
    except LimitReachedError:
        raise Refusal(phrase("It unpacks to more than the limit for a PDF.")) from None
    except (PyPdfError, PdfiumError):
        raise damaged from None


def _read_pages(document: Any, annotations: dict[int, list[Any]], filled: list[str], tally: Tally) -> Extracted:
    found, parts, has_text = Extracted(), [], bool(filled)
    shown: list[int] = []
    unshown: list[int] = []
    illustrated: list[int] = []
    recognised: list[int] = []
    for number, page in enumerate(document, 1):
        own = annotations.get(number, [])
        strokes, pictured, drawn, invisible = _survey(page)
        text = page_text(pieces_of(page, [*strokes, *_struck_by_hand(own)]))
        text = spelled_out(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")).translate(_LIGATURES)
        letters = len("".join(text.split()))
        if len(_UNREADABLE.findall(text)) * 3 > letters:  # its font doesn't say which letters it draws
            text, letters = "", 0
        if (drawn and not letters) or (pictured > 0.5 and letters < _STAMP_CHARS):
            (shown if tally.take_pictures(1) else unshown).append(number)
            if number in shown:
                picture = page.render(scale=MAX_SIDE / max(page.get_size())).to_pil()
                found.pictures.append((f"page-{number}.jpg", as_jpeg(picture)))
        elif pictured > 0.05:
            (recognised if invisible and pictured > 0.5 else illustrated).append(number)
        comments = list(_comments(own))
        has_text = has_text or bool(text or comments)
        heading = f"[Page {number}]\n{text}" if text else f"[Page {number} has no text: it is blank or scanned]"
        parts.append("\n".join([heading, *comments]))
        page.close()
    if filled:
        parts.append("\n".join(["[Form fields]", *filled]))
    found.text = "\n\n".join(parts) if has_text else ""
    remarks = (
        (shown, phrase("These pages are scans or pictures, and are given as images")),
        (unshown, phrase("These pages are scans or pictures, and are NOT read")),
        (recognised, phrase("The text of these pages was recognised from a scan, and may have mistakes")),
        (illustrated, phrase("Pictures are left out on these pages")),
    )
    found.notes = [joined([words, ": ", _ranges(numbers), "."], "") for numbers, words in remarks if numbers]
    if document.count_attachments():
        found.notes.append(phrase("The files that are attached to it are left out."))
    if document.get_formtype() == 2:
        found.notes.append(
            phrase("It is an XFA form, whose content only Adobe Reader shows. Print it to a new PDF there.")
        )
    return found


def _survey(page: Any) -> tuple[list[Stroke], float, bool, bool]:
    """A page's thin lines, the part of it that pictures cover, whether it has anything, and whether text is unseen."""
    from pypdfium2 import raw

    strokes, covered, drawn, invisible = [], 0.0, False, False
    for thing in islice(page.get_objects(), _MOST_OBJECTS):
        drawn = True
        if thing.type == raw.FPDF_PAGEOBJ_TEXT:
            invisible = invisible or raw.FPDFTextObj_GetTextRenderMode(thing) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
        elif thing.type in (raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH):
            (left, bottom, right, top), outer = thing.get_bounds(), thing.container
            while outer is not None:  # an object in a group is placed relative to it
                left, bottom, right, top = outer.get_matrix().on_rect(left, bottom, right, top)
                outer = outer.container
            if thing.type == raw.FPDF_PAGEOBJ_IMAGE:
                covered += (right - left) * (top - bottom)
            elif top - bottom < 2.5 and right - left > 4:
                strokes.append(Stroke((top + bottom) / 2, left, right))
    width, height = page.get_size()
    return strokes, covered / (width * height or 1), drawn, invisible


def _annotations(page: Any) -> list[Any]:
    listed = page.annotations if isinstance(page.annotations, list) else []
    return [one for reference in listed if isinstance(one := reference.get_object(), dict)]


def _struck_by_hand(annotations: list[Any]) -> Iterator[Stroke]:
    for one in annotations:
        if one.get("/Subtype") == "/StrikeOut" and "/QuadPoints" in one:
            corners = [float(value) for value in one["/QuadPoints"]]
            for start in range(0, len(corners) - 7, 8):
                xs, ys = corners[start : start + 8 : 2], corners[start + 1 : start + 8 : 2]
                yield Stroke(sum(ys) / 4, min(xs), max(xs))


def _comments(annotations: list[Any]) -> Iterator[str]:
    for one in annotations:
        if one.get("/Subtype") not in ("/Link", "/Widget", "/Popup") and (text := _entry(one, "/Contents")):
            author = _entry(one, "/T")
            yield f"[Comment{author and f' by {author}'}: {text}]"


def _entry(annotation: Any, key: str) -> str:
    value = annotation[key] if key in annotation else ""  # noqa: SIM401 (only indexing follows a reference)
    return " ".join(value.split()) if isinstance(value, str) else ""


def _field_value(field: Any) -> str:
    """A box's text, a list's choices, or the state of a tick box or radio button, such as Yes or Off."""
    value = field.value
    if field.field_type == "/Sig":
        return "signed" if value else ""
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value or "")
    return text.removeprefix("/") if field.field_type == "/Btn" else text


def _ranges(numbers: list[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    listed = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs[:30])
    return phrase("{listed} and more", listed=listed) if runs[30:] else listed
