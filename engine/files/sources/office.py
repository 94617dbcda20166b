"""Reads slides, OpenDocument text, DOC, RTF and EPUB as Markdown, with anydoc.

anydoc runs raised text into its neighbours, drops comments and doesn't say where a slide begins. So those are first
written into the file's own text.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from html.entities import name2codepoint
from typing import Any, Literal

from engine.files.sources.extracted import Extracted
from engine.files.sources.formats import LOCKED
from engine.files.sources.marks import Look, marked, spelled_out
from engine.files.sources.markup import look_of, wrap
from engine.values import Refusal
from purser_common.language import joined, phrase

Kind = Literal["doc", "odt", "rtf", "epub", "pptx", "ppt", "odp"]
Parts = dict[str, bytes]

_JOINED = phrase("Raised text, such as a footnote's number or a power, runs into its neighbours.")
_NOTES = {
    "doc": joined([phrase("Comments, headers, footers and pictures are left out."), _JOINED]),
    "ppt": joined([phrase("Comments, charts and pictures are left out, and struck text isn't marked."), _JOINED]),
    "rtf": phrase("Any headers, footers and pictures are left out."),
}
_DRAWING = "http://schemas.openxmlformats.org/drawingml/2006/main"
_SLIDES = "http://schemas.openxmlformats.org/presentationml/2006/main"
_RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_ODF = "{urn:oasis:names:tc:opendocument:xmlns:%s:1.0}%s"
_RTF_SHIFTED = re.compile(rb"(\\(super|sub|up(?=[1-9])|dn(?=[1-9]))\d*\b(?:\s|\\[a-z]+-?\d*)*+)([^\\{}]+)")
_SLIDE_MARK = re.compile(r"^[-#> *]*\\?\[(Slide \d+[^\]\\]*)\\?\]\**$", re.MULTILINE)


def read_office(kind: Kind, data: bytes) -> Extracted:
    import anydoc

    margins: list[str] = []
    if kind == "rtf":
        data = _prepared_rtf(data)
    elif kind not in ("doc", "ppt"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        {"pptx": _prepare_pptx, "epub": _prepare_epub}.get(kind, _prepare_odf)(parts)
        margins = list(_margins(parts)) if kind == "odt" else []
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, content in parts.items():
                archive.writestr(name, content)
        data = packed.getvalue()
    try:
        text = anydoc.to_markdown_bytes(data, kind, ocr="reject")  # the other choice would upload the file
    except anydoc.EncryptedError:
        raise Refusal(LOCKED) from None
    except anydoc.ResourceLimitError:
        raise Refusal(phrase("It is too large or too deeply nested to read.")) from None
    except anydoc.ConvertError:
        raise Refusal(
            phrase("It is damaged, has no text, or is in a version of its format that isn't supported.")
        ) from None
    text = _SLIDE_MARK.sub(r"[\1]", spelled_out(text)).replace("\\[Comment", "[Comment").strip()
    if not re.sub(r"\[Slide .*\]", "", text).strip():
        text = ""
    return Extracted("\n\n".join([text, *margins]) if text else "", [_NOTES[kind]] if kind in _NOTES else [])


def odf_text(annotation: Any) -> str:
    return " ".join(" ".join("".join(one.itertext()) for one in annotation.iter("{*}p")).split())


def parsed(xml: bytes) -> Any:
    from lxml import etree

    return etree.fromstring(xml, etree.XMLParser(resolve_entities=False, recover=True))


def related(parts: Parts | zipfile.ZipFile, name: str) -> dict[str, tuple[str, str]]:
    """The parts of an Office file that the part `name` refers to: by id, the kind of relation and the part's name."""
    folder, base = posixpath.split(name)
    listing = f"{folder}/_rels/{base}.rels"
    try:
        root = parsed(parts[listing] if isinstance(parts, dict) else parts.read(listing))
    except KeyError:
        return {}
    return {
        one.get("Id"): (
            one.get("Type", "").rpartition("/")[2],
            posixpath.normpath(posixpath.join("/", folder, one.get("Target", ""))).lstrip("/"),
        )
        for one in root.iter("{*}Relationship")
    }


def _written(root: Any) -> bytes:
    from lxml import etree

    return bytes(etree.tostring(root, encoding="utf-8"))


def _prepared_rtf(data: bytes) -> bytes:
    def mark(found: re.Match[bytes]) -> bytes:
        look = Look.RAISED if found[2] in (b"super", b"up") else Look.LOWERED
        opening, closing = (rb"{\uc1\u%d?}" % (ord(char) - 2**16) for char in look.value)
        return found[1] + opening + found[3] + closing

    return re.sub(rb"\{\\\*\\annotation\b ?", rb"{\\footnote {Comment: }", _RTF_SHIFTED.sub(mark, data))


def _prepare_pptx(parts: Parts) -> None:
    slides = related(parts, "ppt/presentation.xml")
    listed = parsed(parts["ppt/presentation.xml"]).iterfind("{*}sldIdLst/{*}sldId")
    for number, entry in enumerate(listed, 1):
        name = slides[entry.get(_RELATION)][1]
        slide = parsed(parts[name])
        for run in slide.iter(f"{{{_DRAWING}}}r"):
            settings, text = run.find("{*}rPr"), run.find("{*}t")
            if settings is not None and text is not None and (rise := settings.get("baseline", "0")).strip("0%"):
                text.text = marked(text.text or "", Look.LOWERED if rise.startswith("-") else Look.RAISED)
        shapes = slide.find("{*}cSld/{*}spTree")
        shapes.insert(0, _text_box(f"[Slide {number}{', hidden' if slide.get('show') in ('0', 'false') else ''}]"))
        for kind, part in related(parts, name).values():
            for comment in parsed(parts[part]).iter("{*}cm") if kind == "comments" and part in parts else ():
                words = " ".join(one.text or "" for one in comment.iter("{*}text", "{*}t"))
                shapes.append(_text_box(f"[Comment: {words}]"))
        parts[name] = _written(slide)


def _text_box(text: str) -> Any:
    inside = "<p:txBody><a:p><a:r><a:t/></a:r></a:p></p:txBody>"
    box = parsed(f'<p:sp xmlns:p="{_SLIDES}" xmlns:a="{_DRAWING}">{inside}</p:sp>'.encode())
    box.find(".//{*}t").text = text
    return box


def _prepare_odf(parts: Parts) -> None:
    root = parsed(parts["content.xml"])
    looks = {}
    for sheet in (parsed(parts.get("styles.xml", b"<none/>")), root):
        for settings in sheet.iter("{*}text-properties"):
            position = settings.get(_ODF % ("style", "text-position"), "0").split()[0]
            if position.strip("0%"):
                name = settings.getparent().get(_ODF % ("style", "name"))
                looks[name] = Look.LOWERED if position.startswith(("sub", "-")) else Look.RAISED
    for span in root.iter(_ODF % ("text", "span")):
        if (look := looks.get(span.get(_ODF % ("text", "style-name"), ""))) and span.find("{*}note") is None:
            wrap(span, look)
    for annotation in list(root.iter("{*}annotation")):
        comment, parent = f"[Comment: {odf_text(annotation)}]", annotation.getparent()
        if parent.tag == _ODF % ("drawing", "page"):
            parent.replace(annotation, _frame(parent, comment))
        elif annotation.tag == _ODF % ("office", "annotation"):
            annotation.clear(keep_tail=True)
            annotation.tag, annotation.text = _ODF % ("text", "span"), f" {comment} "
    for number, page in enumerate(root.iter(_ODF % ("drawing", "page")), 1):
        page.insert(0, _frame(page, f"[Slide {number}]"))
        page[0].set(_ODF % ("presentation", "class"), "title")  # anydoc puts titles first
    parts["content.xml"] = _written(root)


def _frame(page: Any, text: str) -> Any:
    names = (("drawing", "frame"), ("drawing", "text-box"), ("text", "p"))
    frame, box, paragraph = (page.makeelement(_ODF % name) for name in names)
    paragraph.text = text
    box.append(paragraph)
    frame.append(box)
    return frame


def _margins(parts: Parts) -> Iterator[str]:
    for kind in ("header", "footer"):
        found = parsed(parts.get("styles.xml", b"<none/>")).iter(_ODF % ("style", kind))
        if texts := list(dict.fromkeys(filter(None, map(odf_text, found)))):
            yield from (f"[{kind.capitalize()}]", *texts)


def _prepare_epub(parts: Parts) -> None:
    sheets = b"".join(content for name, content in parts.items() if name.endswith(".css")).decode(errors="replace")
    css = dict(re.findall(r"\.([\w-]++)\s*+\{([^{}]*+)\}", sheets))
    for name, content in parts.items():
        if (
            name.endswith((".xhtml", ".html", ".htm"))
            and (root := parsed(_without_named_entities(content))) is not None
        ):
            for element in root.iter("{*}sup", "{*}sub", "{*}span"):
                look = look_of(element, "".join(css.get(one, "") for one in element.get("class", "").split()))
                if look in (Look.RAISED, Look.LOWERED) and not len(element):  # anydoc marks struck text and links
                    wrap(element, look)
            parts[name] = _written(root)


def _without_named_entities(xhtml: bytes) -> bytes:
    """Spells `&nbsp;` and its like as numbers, since an XML parser drops the names that only HTML defines."""
    codes = {**name2codepoint, "apos": 0x27}

    return re.sub(rb"&(\w+);", lambda found: b"&#%d;" % codes.get(found[1].decode(), 0xFFFD), xhtml)
