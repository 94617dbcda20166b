"""The text of Word documents."""

import io
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from engine.files.sources.extracted import Tally
from engine.files.sources.marks import Look, marked, spelled_out
from engine.files.sources.numbering import Numbering, W, setting
from engine.files.sources.pdfs import read_pdf
from engine.values import Refusal
from purser_common.language import phrase

_MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_MATH_TEXT = f"{_MATH}t"
_MATH_LOOKS = {f"{_MATH}sup": Look.RAISED, f"{_MATH}sub": Look.LOWERED}
_SPACING = {f"{W}tab": "\t", f"{W}br": "\n", f"{W}cr": "\n", f"{W}noBreakHyphen": "-"}
_MARGINS = ("header", "footer", "footnotes", "endnotes", "comments")
_NOTE_PREFIXES = {f"{W}footnote": "", f"{W}endnote": "e", f"{W}comment": "c"}
# Text that a reader doesn't see: tab stops, tracked removals, and the second copy of each text box.
_UNSEEN = ("}pPr", "}del", "}moveFrom", "}Fallback")


def pdf_text(data: bytes) -> str:
    return _required(read_pdf(data, Tally(pictures_left=0)).text)


def docx_text(data: bytes) -> str:
    return _required(docx_markdown(data))


def _required(text: str) -> str:
    if not text:
        raise Refusal(phrase("It has no text, so it is probably scanned."))
    return text


def docx_markdown(data: bytes) -> str:
    """A Word document as Markdown, or nothing if its body has no text.

    It walks the XML, as python-docx leaves out tracked insertions and content controls.
    """
    import docx
    from docx.oxml.parser import parse_xml

    document = docx.Document(io.BytesIO(data))
    styles = {style.style_id: style.name or "" for style in document.styles}
    parts = [
        (kind, parse_xml(relation.target_part.blob))
        for relation in document.part.rels.values()
        if (kind := relation.reltype.rpartition("/")[2]) in ("numbering", *_MARGINS) and not relation.is_external
    ]
    style_elements = {style.style_id: style.element for style in document.styles}
    for root in (document.element.body, *(part for _, part in parts)):
        _mark_looks(root, style_elements)
    if (definitions := dict(parts).get("numbering")) is not None:
        _write_labels(document.element.body, Numbering(definitions, style_elements))
    blocks = list(_blocks(document.element.body, styles))
    if not blocks:
        return ""
    for kind, part in parts:
        if kind in _MARGINS and (extra := list(_blocks(part, styles))):
            blocks += [f"[{kind.capitalize()}]", *extra]
    return "\n\n".join(blocks)


def _mark_looks(root: Any, styles: dict[str, Any]) -> None:
    """Marks the text that is raised, lowered, struck or hidden, by its own settings or by its styles'."""

    @cache
    def of_style(name: str, depth: int = 0) -> dict[str, str]:
        style = styles.get(name) if depth < 20 else None
        return {} if style is None else {**of_style(setting(style, "basedOn"), depth + 1), **_settings(style)}

    for paragraph in root.iter(f"{W}p"):
        inherited = of_style(setting(paragraph, "pPr", "pStyle"))
        for run in _nearest(paragraph, "r"):
            own = _settings(run)
            for look in _looks({**inherited, **of_style(own.get("rStyle", "")), **own}):
                for text in run.iterfind(f"{W}t"):
                    text.text = marked(text.text or "", look)


def _settings(element: Any) -> dict[str, str]:
    return {str(one.tag).removeprefix(W): one.get(f"{W}val", "1") for one in element.iterfind(f"{W}rPr/*")}


def _looks(settings: dict[str, str]) -> Iterator[Look]:
    def is_on(name: str) -> bool:
        return settings.get(name, "0") not in ("0", "false", "off")

    # The position is in half points. Less than three points only lines text up with its neighbours.
    rise = int(position) if re.fullmatch(r"-?\d+", position := settings.get("position", "")) else 0
    if settings.get("vertAlign") == "superscript" or rise >= 6:
        yield Look.RAISED
    elif settings.get("vertAlign") == "subscript":
        yield Look.LOWERED
    if is_on("strike") or is_on("dstrike"):
        yield Look.STRUCK
    if is_on("vanish"):
        yield Look.HIDDEN


def _write_labels(body: Any, numbering: Numbering) -> None:
    """Puts each paragraph's number or bullet in front of its text."""
    for paragraph in list(body.iter(f"{W}p")):
        removed = paragraph.find(f"{W}pPr/{W}rPr/{W}del") is not None
        if removed or any(str(above.tag).endswith(_UNSEEN) for above in paragraph.iterancestors()):
            continue
        if (label := numbering.next_label(paragraph)) and (label != "-" or _text(paragraph).strip()):
            paragraph.insert(0, paragraph.makeelement(f"{W}t"))
            paragraph[0].text = f"{label} "


def _blocks(parent: Any, styles: dict[str, str]) -> Iterator[str]:
    for element in parent:
        if element.tag == f"{W}p":
            if text := spelled_out(_text(element)).strip():
                yield _heading_mark(element, styles) + text
        elif element.tag == f"{W}tbl":
            rows = [[cell for tc in _nearest(row, "tc") for cell in _cells(tc)] for row in _nearest(element, "tr")]
            if any(map(any, rows)):
                rows.insert(1, ["---"] * len(rows[0]))
                yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
        elif element.tag == f"{W}comment":
            author = element.get(f"{W}author")
            yield f"[^c{element.get(f'{W}id')}]: {f'({author}) ' if author else ''}{' '.join(_blocks(element, styles))}"
        else:
            yield from _blocks(element, styles)


def _nearest(parent: Any, tag: str) -> Iterator[Any]:
    for element in parent:
        yield from [element] if element.tag == W + tag else _nearest(element, tag)


def _cells(cell: Any) -> list[str]:
    width = int(setting(cell, "tcPr", "gridSpan") or 1)
    return [" ".join(spelled_out(_text(cell)).split()).replace("|", "\\|"), *[""] * (width - 1)]


def _text(element: Any) -> str:
    if element.tag in (f"{W}t", _MATH_TEXT):
        return element.text or ""
    if (note := str(element.tag).removesuffix("Reference")) in _NOTE_PREFIXES:
        return f"[^{_NOTE_PREFIXES[note]}{element.get(f'{W}id')}]"
    if (note := str(element.tag).removesuffix("Ref")) in _NOTE_PREFIXES:  # the same mark, at the start of the note
        return "".join(f"[^{_NOTE_PREFIXES[note]}{own.get(f'{W}id')}]:" for own in element.iterancestors(note))
    if str(element.tag).endswith(_UNSEEN):
        return ""
    if element.tag == f"{W}drawing" and element.find(".//{*}chart") is not None:
        # A chart's data is in a part of its own. Its description is all that is read, and Purser's own hold the data.
        described = element.find(".//{*}docPr[@descr]")
        return "" if described is None else f"[Chart: {described.get('descr')}]"
    if element.tag == f"{_MATH}f":
        above, below = (_operand(element.find(f"{_MATH}{part}")) for part in ("num", "den"))
        return f" {above}/{below} "
    if element.tag == f"{_MATH}rad":
        return f"{_operand(element.find(f'{_MATH}deg'), Look.RAISED)}√{_operand(element.find(f'{_MATH}e'))}"
    if element.tag in _MATH_LOOKS:
        return marked("".join(map(_text, element)), _MATH_LOOKS[element.tag])
    return "".join(map(_text, element)) + ("\n" if element.tag == f"{W}p" else _SPACING.get(element.tag, ""))


def _operand(element: Any, look: Look | None = None) -> str:
    text = "" if element is None else _text(element).strip()
    return marked(text, look) if look else text if text.isalnum() else f"({text})"


def _heading_mark(paragraph: Any, styles: dict[str, str]) -> str:
    heading = re.fullmatch(r"Title|Heading (\d)", styles.get(setting(paragraph, "pPr", "pStyle"), ""))
    return "#" * int(heading[1] or 1) + " " if heading else ""
