"""The text of PDF and Word documents."""

import io
import re
from collections.abc import Iterator
from typing import Any

from engine.values import Refusal

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_SPACING = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
# Text that a reader doesn't see: tab stops, tracked removals, and the second copy of each text box.
_UNSEEN = ("}pPr", "}del", "}moveFrom", "}Fallback")


def pdf_text(data: bytes) -> str:
    from pypdf import PdfReader
    from pypdf.errors import LimitReachedError, PyPdfError

    try:
        reader = PdfReader(io.BytesIO(data))
        # A PDF that only forbids printing or editing opens with the empty password.
        if reader.is_encrypted and not reader.decrypt(""):
            raise Refusal("It is protected by a password. Save a copy without one.")
        pages = [page.extract_text().strip() for page in reader.pages]
        fields = reader.get_form_text_fields()
    except LimitReachedError:
        raise Refusal("It unpacks to more than the limit for a PDF.") from None
    except PyPdfError:
        raise Refusal("It is damaged or cut short.") from None
    if not any(pages):
        raise Refusal("It has no text, so it is probably scanned. Run OCR on it, or send its pages as images.")
    parts = [
        f"[Page {number}]\n{text}" if text else f"[Page {number} has no text: it is blank or scanned]"
        for number, text in enumerate(pages, 1)
    ]
    if filled := [f"{name}: {value}" for name, value in fields.items() if value]:
        parts.append("\n".join(["[Form fields]", *filled]))
    return "\n\n".join(parts)


def docx_text(data: bytes) -> str:
    """Markdown. It walks the XML, as python-docx's own text leaves out tracked insertions and content controls."""
    import docx
    from docx.oxml.parser import parse_xml

    document = docx.Document(io.BytesIO(data))
    styles = {style.style_id: style.name or "" for style in document.styles}
    blocks = list(_blocks(document.element.body, styles))
    if not blocks:
        raise Refusal("It has no text. If it holds scanned pages, run OCR on it or send them as images.")
    for relation in document.part.rels.values():
        kind = relation.reltype.rpartition("/")[2]
        if kind in ("header", "footer", "footnotes", "endnotes", "comments") and not relation.is_external:
            extra = list(_blocks(parse_xml(relation.target_part.blob), styles))
            blocks += [f"[{kind.capitalize()}]", *extra] if extra else []
    return "\n\n".join(blocks)


def _blocks(parent: Any, styles: dict[str, str]) -> Iterator[str]:
    for element in parent:
        if element.tag == f"{_W}p":
            if text := _text(element).strip():
                yield _marker(element, styles) + text
        elif element.tag == f"{_W}tbl":
            rows = [[cell for tc in _nearest(row, "tc") for cell in _cells(tc)] for row in _nearest(element, "tr")]
            if any(map(any, rows)):
                rows.insert(1, ["---"] * len(rows[0]))
                yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
        else:
            yield from _blocks(element, styles)


def _nearest(parent: Any, tag: str) -> Iterator[Any]:
    for element in parent:
        yield from [element] if element.tag == _W + tag else _nearest(element, tag)


def _cells(cell: Any) -> list[str]:
    span = cell.find(f"{_W}tcPr/{_W}gridSpan")
    width = 1 if span is None else int(span.get(f"{_W}val"))
    return [" ".join(_text(cell).split()).replace("|", "\\|"), *[""] * (width - 1)]


def _text(element: Any) -> str:
    if element.tag == f"{_W}t":
        return element.text or ""
    if str(element.tag).endswith(_UNSEEN):
        return ""
    return "".join(map(_text, element)) + ("\n" if element.tag == f"{_W}p" else _SPACING.get(element.tag, ""))


def _marker(paragraph: Any, styles: dict[str, str]) -> str:
    reference = paragraph.find(f"{_W}pPr/{_W}pStyle")
    style = "" if reference is None else styles.get(reference.get(f"{_W}val"), "")
    if heading := re.fullmatch(r"Title|Heading (\d)", style):
        return "#" * int(heading[1] or 1) + " "
    return "- " if style.startswith("List") or paragraph.find(f"{_W}pPr/{_W}numPr") is not None else ""
