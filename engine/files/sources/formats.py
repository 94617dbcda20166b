"""What a file is, going by its content, and its bytes as text."""

import io
import re
import zipfile
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Literal

from engine.files.encodings import encoding_of
from engine.values import Refusal
from purser_common.language import phrase

Format = Literal[
    "text", "csv", "pdf", "image", "docx", "xlsx", "xls", "xlsb", "ods",
    "doc", "odt", "rtf", "epub", "pptx", "ppt", "odp", "eml", "msg", "zip",
]  # fmt: skip

MAX_UNPACKED_BYTES = 200 * 2**20
WORKBOOKS = ("xlsx", "xls", "xlsb", "ods")
CONTAINERS = ("zip", "eml", "msg")
LOCKED = phrase("It is protected by a password. Save a copy without one.")
HEIC = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", re.DOTALL)
_UNSUPPORTED = phrase(
    "It is a kind of file that isn't supported. Text, tables, PDF, Office and OpenDocument files,"
    " EPUB, mail, images and ZIP archives can be read."
)
_ZIP, _OLE, _RTF = (b"PK\x03\x04", b"PK\x05\x06"), b"\xd0\xcf\x11\xe0", b"{\\rtf"
_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0", re.DOTALL)
_OTHER_ARCHIVE = re.compile(rb"Rar!\x1a|7z\xbc\xaf|\x1f\x8b|\xfd7zXZ|BZh\d1AY|.{257}ustar[ \0]", re.DOTALL)
_MAIL_HEADERS = re.compile(rb"(?:[\w-]+:.*\n(?:[ \t].*\n)*){2,}")
_BINARY_SUFFIXES = (".pdf", ".docx", ".pptx", ".odt", ".zip", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".heic")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xls", ".xlsx")  # banks and shops give text exports a spreadsheet's name
_MAIN_PARTS: dict[str, Format] = {
    "xl/workbook.xml": "xlsx",
    "xl/workbook.bin": "xlsb",
    "word/document.xml": "docx",
    "word/document2.xml": "docx",
    "ppt/presentation.xml": "pptx",
}
_MEDIA_TYPES: dict[bytes, Format] = {b".text": "odt", b".spreadsheet": "ods", b".presentation": "odp", b"epub": "epub"}
_MAIN_STREAMS: dict[str, Format] = {
    "__properties_version1.0": "msg",
    "WordDocument": "doc",
    "PowerPoint Document": "ppt",
    "Workbook": "xls",
    "Book": "xls",
}


def identify(name: str, data: bytes) -> Format:
    suffix = PurePosixPath(name).suffix.lower()
    if not data:
        raise Refusal(phrase("It is empty."))
    if _is_pdf(name, data):
        return "pdf"
    if _IMAGE.match(data) or HEIC.match(data):
        return "image"
    if data.startswith(_ZIP):
        return _zipped_format(data)
    if data.startswith(_OLE):
        return _compound_format(data)
    if data.startswith(_RTF):
        return "rtf"
    if _OTHER_ARCHIVE.match(data):
        raise Refusal(phrase("It is an archive, and only ZIP archives can be read. Send it as one, or send its files."))
    if suffix in _BINARY_SUFFIXES:
        raise Refusal(phrase("It is damaged, or is not really a {kind} file.", kind=suffix[1:].upper()))
    if _is_mail(name, data):
        return "eml"
    return "csv" if suffix in _TABLE_SUFFIXES else "text"


def is_document(name: str, head: bytes) -> bool:
    """Whether a file that begins so needs a reader to give its text. It parses nothing, so any process may ask."""
    return head.startswith((*_ZIP, _OLE, _RTF)) or _is_pdf(name, head) or _is_mail(name, head)


def _is_pdf(name: str, data: bytes) -> bool:
    return data[:1024].lstrip().startswith(b"%PDF-") or (name.lower().endswith(".pdf") and b"%PDF-" in data[:1024])


def _is_mail(name: str, data: bytes) -> bool:
    headers = _MAIL_HEADERS.match(data[:64_000].removeprefix(b"\xef\xbb\xbf"))
    return name.lower().endswith(".eml") or bool(headers and b"\nmime-version:" in b"\n" + headers[0].lower())


def _zipped_format(data: bytes) -> Format:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except zipfile.BadZipFile:
        raise Refusal(phrase("It is damaged or cut short.")) from None
    members, names = archive.infolist(), set(archive.namelist())
    # The stated sizes can be trusted, because zipfile reads no further than them.
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise Refusal(phrase("It unpacks to more than the limit of {limit} MB.", limit=MAX_UNPACKED_BYTES >> 20))
    if any(member.flag_bits & 1 for member in members):
        raise Refusal(LOCKED)
    if "_rels/.rels" in names and b"//purl.oclc.org/ooxml/" in archive.read("_rels/.rels"):
        raise Refusal(phrase("It is in the Strict Open XML format. Save it as an ordinary XLSX, DOCX or PPTX file."))
    if "META-INF/manifest.xml" in names and b"encryption-data" in archive.read("META-INF/manifest.xml"):
        raise Refusal(LOCKED)
    if any(name.endswith(".iwa") for name in names):
        raise Refusal(phrase("It is a Pages, Numbers or Keynote file. Export it as DOCX, XLSX or PDF."))
    media_type = archive.read("mimetype") if "mimetype" in names else b""
    found = [kind for part, kind in _MAIN_PARTS.items() if part in names]
    found += [kind for sign, kind in _MEDIA_TYPES.items() if sign in media_type]
    return found[0] if found else "zip"


def _compound_format(data: bytes) -> Format:
    """Tells apart the formats of Office before 2007 and of Outlook, which share one kind of container."""
    import olefile

    try:
        container = olefile.OleFileIO(io.BytesIO(data))
    except (OSError, ValueError):
        raise Refusal(phrase("It is damaged or cut short.")) from None
    if container.exists("EncryptedPackage"):
        raise Refusal(LOCKED)
    if found := next((kind for stream, kind in _MAIN_STREAMS.items() if container.exists(stream)), None):
        return found
    raise Refusal(_UNSUPPORTED)


def decode(data: bytes, declared: str | None = None) -> str:
    """The text, with `\\n` for every kind of line end."""
    return decoded(data, declared)[0]


def decoded(data: bytes, declared: str | None = None) -> tuple[str, str]:
    """The text, and the encoding in which it was read. `declared` is what a server or a mail says of it."""
    # Senders say Latin-1 and ASCII by default, whatever they send.
    if declared and declared.lower() not in ("iso-8859-1", "latin1", "us-ascii"):
        with suppress(UnicodeError, LookupError):
            return _tidied(data.decode(declared)), declared
    # Old exports end in padding. Fewer than four zeros may be part of the last character.
    if not (encoding := encoding_of(data.rstrip(b"\0" if data.endswith(bytes(4)) else b"\x1a"))):
        raise Refusal(_UNSUPPORTED)
    return _tidied(data.decode(encoding, errors="replace")), encoding


def _tidied(text: str) -> str:
    return text.lstrip("\ufeff").rstrip("\0\x1a").replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
