"""Turns a file of any supported format into text. It runs in an isolated process."""

import base64
import io
import re
import zipfile
from contextlib import suppress
from typing import Literal, TypedDict, assert_never

from engine.files.encodings import encoding_notes
from engine.files.sources.containers import DEEPEST, TooMuch, count_parts, opened
from engine.files.sources.documents import docx_markdown
from engine.files.sources.extracted import MOST_PICTURES, Extracted, Tally
from engine.files.sources.formats import HEIC, WORKBOOKS, Format, decoded, identify
from engine.files.sources.images import downscale, frames
from engine.files.sources.office import read_office
from engine.files.sources.pages import HTML_START, page_markdown
from engine.files.sources.pdfs import read_pdf
from engine.files.sources.sheets import Sheet, as_csv
from engine.files.sources.tables import find_table
from engine.files.sources.workbooks import text_sheets, workbook_sheets
from engine.values import Refusal
from purser_common.language import joined, phrase

MAX_TEXT_CHARS = 50_000_000
MAIN_TEXT = "[The main text of the page. The original file has the rest, and the markup.]"
_PICTURE_PART = re.compile(r"(?:\w+/media|Pictures)/.+|.+/images?/.+", re.IGNORECASE)
_DRAWN_PART = re.compile(r"(?:word|xl)/charts/.+|word/diagrams/.+|(?:word|xl)/embeddings/.+|Object \d+/.+")


class Content(TypedDict):
    format: Format
    kind: Literal["text", "table", "image"]
    text: str
    summary: str  # of a table whose text is longer than `small`
    notes: list[str]
    pictures: list[tuple[str, str]]  # names, and contents in base64


class SourceContent(Content):
    is_original: bool  # the file is its own text, or has none, so no text is stored beside it


def read_source(name: str, data: bytes, small: int) -> SourceContent:
    """Reads a source. A long plain-text file is cut to just over `small` characters, since the caller has it whole."""
    content = read(name, data, small)
    is_original = content["text"].encode() in (b"", data, data.replace(b"\r\n", b"\n"))
    if is_original:
        content["text"] = content["text"][: small + 1]
    return {**content, "is_original": is_original}


def read_text(name: str, data: bytes) -> tuple[str, list[str]]:
    """The whole text and the notes on it, for a caller that takes no pictures."""
    content = read(name, data, pictures=0)
    if content["kind"] == "image":
        raise Refusal(phrase("It is an image, which has no text to read."))
    if not content["text"]:
        raise Refusal(phrase("It has no text, so it is probably scanned."))
    return content["text"], content["notes"]


def read(name: str, data: bytes, small: int = MAX_TEXT_CHARS, pictures: int = MOST_PICTURES) -> Content:
    found, tally = identify(name, data), Tally(pictures_left=pictures)
    got = _extract(found, data, small, tally, depth=1)
    if len(got.text) > MAX_TEXT_CHARS:
        raise Refusal(phrase("It holds more than the limit of {limit} characters.", limit=MAX_TEXT_CHARS))
    if pictures and not (got.text or got.pictures or found == "image"):
        raise Refusal(phrase("It has no text, and no picture that can be shown."))
    if pictures and not tally.pictures_left:
        got.notes.append(
            phrase("At most {pictures} pages or pictures of one file are given as images.", pictures=pictures)
        )
    return Content(
        format=found,
        kind="image" if found == "image" else "table" if found in ("csv", *WORKBOOKS) else "text",
        text=got.text.encode(errors="replace").decode(),  # a damaged file can yield half a surrogate pair
        summary=got.summary,
        notes=got.notes,
        pictures=[(name, base64.b64encode(picture).decode()) for name, picture in got.pictures],
    )


def _extract(found: Format, data: bytes, small: int, tally: Tally, depth: int) -> Extracted:
    match found:
        case "image":
            return _image(data, tally, is_inside=depth > 1)
        case "pdf":
            return read_pdf(data, tally)
        case "docx":
            return _with_pictures(Extracted(docx_markdown(data)), data, tally)
        case "pptx" | "odt" | "odp" | "epub":
            return _with_pictures(read_office(found, data), data, tally)
        case "doc" | "ppt" | "rtf":
            return read_office(found, data)
        case "xlsx" | "xlsb" | "ods":
            return _with_pictures(_workbook(workbook_sheets(found, data), small), data, tally)
        case "xls":
            return _workbook(workbook_sheets(found, data), small)
        case "text" | "csv":
            return _plain(found, data, small)
        case "zip" | "eml" | "msg":
            return _container(found, data, tally, depth)
        case _:
            assert_never(found)


def _image(data: bytes, tally: Tally, *, is_inside: bool) -> Extracted:
    pages, count = frames(data, tally.pictures_left)  # a bad one is refused now, and not in the middle of a run
    if count == 1 and not is_inside and not HEIC.match(data):
        return Extracted()  # a model can be shown the original
    notes: list[str] = (
        [phrase("Of its {count} page(s), {shown} are given as images.", count=count, shown=len(pages))]
        if len(pages) < count
        else []
    )
    tally.take_pictures(len(pages))
    return Extracted("", notes, [(f"page-{number}.jpg", page) for number, page in enumerate(pages, 1)])


def _plain(found: Format, data: bytes, small: int) -> Extracted:
    text, encoding = decoded(data)
    if not text.strip():
        raise Refusal(phrase("It is empty."))
    got = Extracted(text, encoding_notes(encoding))
    if found == "csv" and text.lstrip().startswith("<") and (sheets := text_sheets(text))[0].name:
        got = _workbook(sheets, small)
        got.notes += encoding_notes(encoding)
    elif found == "csv" and len(text) > small:
        with suppress(Refusal):  # it is still text; the table tool says what is wrong with it
            got.summary = find_table(text_sheets(text)[0]).describe()
    elif len(text) > small and HTML_START.match(data):  # its beginning would be only styles and scripts
        with suppress(Refusal):
            got.text = f"{MAIN_TEXT}\n\n{page_markdown(data, None, '', links=False)}"
    return got


def _workbook(sheets: list[Sheet], small: int) -> Extracted:
    got = Extracted("\n".join(map(_sheet_text, sheets)))
    if len(got.text) > small:
        shapes = "\n".join(f"[Sheet {sheet.name}]\n{find_table(sheet).describe()}" for sheet in sheets)
        got.summary = f"Sheets: {', '.join(sheet.name for sheet in sheets)}\n{shapes}"
    return got


def _sheet_text(sheet: Sheet) -> str:
    text = "\n".join([f"[Sheet {sheet.name}]", *sheet.notes, as_csv(filter(None, sheet.rows))])
    return text + "".join(f"{comment}\n" for comment in sheet.comments)


def _with_pictures(got: Extracted, data: bytes, tally: Tally) -> Extracted:
    """Notes the pictures in a zipped document. If it has no text they are probably scans, and are handed on."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = sorted(filter(_PICTURE_PART.fullmatch, archive.namelist()), key=lambda name: (len(name), name))
        for name in () if got.text else names:
            with suppress(Refusal):
                if tally.pictures_left:
                    media_type, picture = downscale(archive.read(name))
                    tally.take_pictures(1)
                    got.pictures.append((f"picture-{len(got.pictures) + 1}.{media_type.partition('/')[2]}", picture))
        if got.pictures:
            got.notes.append(phrase("It has no text. Its pictures are given as images."))
        if left_out := len(names) - len(got.pictures):
            got.notes.append(phrase("Pictures that are left out: {left_out}.", left_out=left_out))
        if any(map(_DRAWN_PART.fullmatch, archive.namelist())):
            got.notes.append(phrase("Its charts, diagrams and embedded objects are left out."))
    return got


def _container(found: Format, data: bytes, tally: Tally, depth: int) -> Extracted:
    if depth > DEEPEST:
        raise Refusal(phrase("It is past the limit of {limit} archives or mails inside each other.", limit=DEEPEST))
    inside = opened(found, data, tally)
    names = [" ".join(name.split()) for name, _ in inside.members]
    got, problems = Extracted(), []
    parts = [f"[Files in it: {', '.join(names)}]" if names else "", inside.text]
    for number, (name, (_, content)) in enumerate(zip(names, inside.members, strict=True), 1):
        member = _member(name, content, tally, depth + 1)
        if isinstance(member, Refusal):
            problems.append(joined([name, str(member)], ": "))
            parts.append(f"[File {name} is left out. {member}]")
            continue
        pictures = [(f"file-{number}-{own}", picture) for own, picture in member.pictures]
        shown = [f"Its images end in: {', '.join(own for own, _ in pictures)}."] if pictures else []
        parts.append("\n".join([f"[File {name}]", *(f"[{note}]" for note in (*member.notes, *shown)), member.text]))
        got.pictures += pictures
        if sum(map(len, parts)) > MAX_TEXT_CHARS:
            raise TooMuch(phrase("It holds more than the limit of {limit} characters.", limit=MAX_TEXT_CHARS))
    if not inside.text and len(problems) == len(names):
        raise Refusal(joined([phrase("It holds no file that can be read."), *problems[:3]]))
    if problems:
        got.notes.append(
            phrase(
                "Files in it that can't be read: {count} of {total}. The text says why.",
                count=len(problems),
                total=len(names),
            )
        )
    got.text = "\n\n".join(part.strip("\n") for part in parts if part)
    return got


def _member(name: str, content: bytes | Refusal, tally: Tally, depth: int) -> Extracted | Refusal:
    if isinstance(content, Refusal):
        return content
    try:
        if (found := identify(name, content)) != "zip" and content.startswith(b"PK\x03\x04"):
            count_parts(content, tally)
        got = _extract(found, content, MAX_TEXT_CHARS, tally, depth)
    except (TooMuch, MemoryError):
        raise
    except Refusal as refusal:
        return refusal
    except Exception:  # parsers raise anything at all on damaged input, and the other files may be sound
        return Refusal(phrase("It is damaged, or uses something that isn't supported."))
    return got if got.text or got.pictures or got.notes else Refusal(phrase("It has no text."))
