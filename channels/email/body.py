"""Takes a mail apart into its text and its files."""

import mimetypes
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email import message_from_bytes, policy
from email.message import EmailMessage, Message

from channels.email import html_text
from channels.email_settings import header_text

MOST_PARTS = 500
LARGEST_DECORATION = 20_000  # bytes; a smaller picture inside the HTML is taken for a signature's logo

_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
# Clients that name one of these often use signs that only its larger successor has.
_SUCCESSORS = {"iso-8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030"}


class Unreadable(Exception):
    """The mail is encrypted, or has too many parts."""


@dataclass(frozen=True)
class Attached:
    name: str
    media_type: str
    content: bytes


@dataclass(frozen=True)
class Body:
    text: str
    files: list[Attached]


def read(raw: bytes) -> Body:
    # Counted before parsing, which is what would take the time.
    if raw.lower().count(b"\ncontent-type:") > MOST_PARTS:
        raise Unreadable
    mail = message_from_bytes(raw, policy=policy.default)
    if mail.get_content_type() in _ENCRYPTED:
        raise Unreadable
    texts, files = [], []
    for part, is_text in _parts(mail):
        if is_text:
            texts.append(_text(part))
        elif file := _file(part):
            files.append(file)
    return Body("\n".join(texts), files)


def _parts(part: Message, *, with_text: bool = True) -> Iterator[tuple[Message, bool]]:
    """Yields each part that matters, and whether it belongs to the text. Of alternative texts, only one does."""
    if part.get_content_maintype() == "multipart" and isinstance(part, EmailMessage) and part.is_multipart():
        children = list(part.iter_parts())
        chosen = _best(children) if part.get_content_subtype() == "alternative" else None
        for child in children:
            yield from _parts(child, with_text=with_text and (chosen is None or child is chosen))
    elif not _is_text(part):
        yield part, False
    elif with_text:
        yield part, True


def _best(alternatives: Sequence[Message]) -> Message | None:
    plain = (part for part in alternatives if part.get_content_type() == "text/plain" and _text(part).strip())
    others = (part for part in alternatives if part.is_multipart() or part.get_content_type() == "text/html")
    return next(plain, None) or next(others, None)


def _is_text(part: Message) -> bool:
    is_a_file = part.get_content_disposition() == "attachment" or part.get_filename()
    return part.get_content_type() in ("text/plain", "text/html") and not is_a_file


def _text(part: Message) -> str:
    text = _decoded(_content(part), part.get_content_charset("us-ascii"))
    text = text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\0", "")
    if part.get_content_subtype() == "html":
        return html_text.to_text(text)
    if str(part.get_param("format")).lower() == "flowed":
        return _unwrapped(text, drop_space=str(part.get_param("delsp")).lower() == "yes")
    return text


def _decoded(content: bytes, charset: str) -> str:
    """Where the charset is missing or unknown, tries the two that such a mail most often has."""
    if charset != "us-ascii":
        with suppress(LookupError, ValueError):
            return content.decode(_SUCCESSORS.get(charset, charset), errors="replace")
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def _unwrapped(text: str, *, drop_space: bool) -> str:
    """Joins the lines that the client has wrapped (RFC 3676). Quoted lines stay as they are."""
    pieces: list[str] = []
    for line in text.split("\n"):
        is_quoted = line.startswith(">")
        if is_quoted and pieces and not pieces[-1].endswith("\n"):
            pieces.append("\n")
        unstuffed = line.removeprefix(" ")
        goes_on = unstuffed.endswith(" ") and unstuffed != "-- " and not is_quoted
        pieces.append(f"{unstuffed}\n" if not goes_on else unstuffed[:-1] if drop_space else unstuffed)
    return "".join(pieces)


def _file(part: Message) -> Attached | None:
    media_type, content = part.get_content_type(), _content(part)
    is_shown_in_place = part["Content-ID"] is not None and part.get_content_disposition() != "attachment"
    is_decoration = is_shown_in_place and media_type.startswith("image/") and len(content) <= LARGEST_DECORATION
    if is_decoration or media_type in _SIGNATURES:
        return None
    name = header_text(part.get_filename("")) or f"attachment{mimetypes.guess_extension(media_type) or ''}"
    return Attached(name, media_type, content)


def _content(part: Message) -> bytes:
    if part.is_multipart():  # an attached mail
        inner = part.get_payload(0)
        return inner.as_bytes(policy=policy.SMTP.clone(refold_source="none")) if isinstance(inner, Message) else b""
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""
