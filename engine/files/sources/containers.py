"""Opens the files that hold other files: ZIP archives, and mail with its attachments."""

import io
import mimetypes
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from email import message_from_bytes, policy
from email.header import decode_header, make_header
from pathlib import PurePosixPath
from typing import Any

from engine.files.encodings import encoding_of
from engine.files.sources.extracted import Tally
from engine.files.sources.formats import MAX_UNPACKED_BYTES, Format, decode
from engine.files.sources.markup import html_text
from engine.values import Refusal
from purser_common.language import phrase

MOST_MEMBERS = 200
DEEPEST = 3  # such as a ZIP in a mail in a ZIP
_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_UTF8_NAME = 0x800


class TooMuch(Refusal):
    """A limit on the whole upload has been passed, so it is no use going on with the next file in it."""


@dataclass
class Opened:
    text: str  # a mail's headers and body
    members: list[tuple[str, bytes | Refusal]]


def opened(kind: Format, data: bytes, tally: Tally) -> Opened:
    if kind == "zip":
        return _archive(data, tally)
    found = _outlook_mail(data) if kind == "msg" else _mail(data)
    _count(tally, [len(content) if isinstance(content, bytes) else 0 for _, content in found.members])
    return found


def count_parts(document: bytes, tally: Tally) -> None:
    """Counts the size of an Office file in an archive, which is a ZIP itself."""
    with zipfile.ZipFile(io.BytesIO(document)) as archive:
        tally.unpacked_bytes += sum(entry.file_size for entry in archive.infolist())
    _count(tally, [])


def _count(tally: Tally, sizes: list[int]) -> None:
    tally.files += len(sizes)
    tally.unpacked_bytes += sum(sizes)
    if tally.files > MOST_MEMBERS:
        raise TooMuch(phrase("It holds more than the limit of {limit} files.", limit=MOST_MEMBERS))
    if tally.unpacked_bytes > MAX_UNPACKED_BYTES:
        raise TooMuch(phrase("It unpacks to more than the limit of {limit} MB.", limit=MAX_UNPACKED_BYTES >> 20))


def _archive(data: bytes, tally: Tally) -> Opened:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = [entry for entry in archive.infolist() if not (entry.is_dir() or _is_litter(entry.filename))]
        _count(tally, [entry.file_size for entry in entries])
        # Windows writes names in its own code page, and macOS in UTF-8. Neither says so, and zipfile assumes cp437.
        unsure = {entry: entry.filename.encode("cp437") for entry in entries if not entry.flag_bits & _UTF8_NAME}
        encoding = encoding_of(b"\n".join(unsure.values())) or "cp437"
        names = {entry: name.decode(encoding, errors="replace") for entry, name in unsure.items()}
        return Opened("", [(names.get(entry, entry.filename), _unpacked(archive, entry)) for entry in entries])


def _is_litter(name: str) -> bool:
    return name.startswith("__MACOSX/") or PurePosixPath(name).name in (".DS_Store", "Thumbs.db", "desktop.ini")


def _unpacked(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes | Refusal:
    try:
        with archive.open(entry) as file:
            return file.read(entry.file_size)
    except NotImplementedError:
        return Refusal(phrase("It is compressed in a way that isn't supported."))
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return Refusal(phrase("It is damaged or cut short."))


def _mail(data: bytes) -> Opened:
    message = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=policy.default)
    texts, members = [], list[tuple[str, bytes | Refusal]]()
    for part in _leaves(message):
        media_type, name = part.get_content_type(), part.get_filename()
        if media_type == "message/rfc822":
            members.append((name or "forwarded.eml", part.get_payload(0).as_bytes()))
            continue
        content = part.get_payload(decode=True) or b""
        if media_type in ("text/plain", "text/html") and not (name or part.is_attachment()):
            text = decode(content, part.get_content_charset())
            texts.append(html_text(text) if media_type == "text/html" else text)
        else:
            members.append((name or f"attachment{mimetypes.guess_extension(media_type) or ''}", content))
    return Opened(_letter(((name, message[name]) for name in _HEADERS), texts), members)


def _leaves(part: Any) -> Iterator[Any]:
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    children = list(part.iter_parts())
    if part.get_content_subtype() == "alternative":
        # The plain version loses tables and struck text, and may say only that the mail needs HTML.
        rich = [child for child in children if child.get_content_type() != "text/plain"]
        children = rich if any(child.get_body(("html",)) for child in rich) else children
    for child in children:
        yield from _leaves(child)


def _outlook_mail(data: bytes) -> Opened:
    from oxmsg import Message

    message = Message.load(data)
    recipients = ", ".join(f"{one.name} <{one.email_address}>" for one in message.recipients)
    sender = str(make_header(decode_header(message.sender or "")))
    headers = (("From", sender), ("To", recipients), ("Date", message.sent_date), ("Subject", message.subject))
    body = html_text(message.html_body or "") or (message.body or "").replace("\r\n", "\n")
    inner = Refusal(phrase("It is an Outlook item inside another. Save it as a file of its own."))
    members: list[tuple[str, bytes | Refusal]] = [
        (one.file_name or "attachment", one.file_bytes or b"" if one.attached_by_value else inner)
        for one in message.attachments
    ]
    return Opened(_letter(headers, [body or "[It has no body in plain text or HTML.]"]), members)


def _letter(headers: Iterable[tuple[str, object]], texts: list[str]) -> str:
    head = "\n".join(f"{name}: {value}" for name, value in headers if value)
    return "\n\n".join(filter(None, (head, *map(str.strip, texts))))
