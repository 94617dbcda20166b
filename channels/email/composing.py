"""Turns an outgoing message into mail."""

import mimetypes
import re
from datetime import UTC, datetime
from email.headerregistry import Address as Mailbox
from email.message import EmailMessage
from email.policy import SMTP
from pathlib import Path

from channels.email.threads import ReplyTo
from channels.email_settings import header_text
from channels.errors import Undeliverable
from channels.fitting import shortened
from channels.messages import File, Outgoing
from channels.transfers import MB

MAX_SUBJECT = 200
MAX_FILE_NAME = 200
MAX_ATTACHED_BYTES = 17 * MB  # in base64 that stays under 25 million bytes, a common limit

_POLICY = SMTP.clone(cte_type="7bit")  # not every server takes 8-bit mail
_IS_A_REPLY = re.compile(r"(?:re|aw)\s?:", re.IGNORECASE)


def split(message: Outgoing) -> list[Outgoing]:
    """Keeps the text and the files in one mail as far as they fit. Each file that doesn't gets a mail of its own."""
    fitting: list[File] = []
    others: list[File] = []
    room = MAX_ATTACHED_BYTES
    for file in message.files:
        if (size := size_of(file)) is not None and size <= room:
            fitting.append(file)
            room -= size
        else:
            others.append(file)
    first = message.model_copy(update={"files": tuple(fitting)})
    rest = [Outgoing(title=message.title, files=(file,)) for file in others]
    return [first, *rest] if first.markdown or first.files or not rest else rest


def size_of(file: File) -> int | None:
    try:
        return file.path.stat().st_size
    except OSError:
        return None


def compose(sender: Mailbox, recipient: Mailbox, message: Outgoing, message_id: str, reply: ReplyTo | None) -> bytes:
    from channels.markdown import to_plain, to_web_html

    text = to_plain(message.markdown)
    mail = EmailMessage(_POLICY)
    mail["From"] = sender
    mail["To"] = recipient
    mail["Subject"] = shortened(_subject(message, text, reply), MAX_SUBJECT)
    mail["Date"] = datetime.now(UTC)
    mail["Message-ID"] = message_id
    mail["Auto-Submitted"] = "auto-replied" if reply else "auto-generated"  # keeps out-of-office replies away
    if reply:
        mail["X-Auto-Response-Suppress"] = "All"  # the same for Exchange
    mail.set_content(text)
    mail.add_alternative(f"<!DOCTYPE html>\n<html><body>\n{to_web_html(message.markdown)}</body></html>", "html")
    for file in message.files:
        _attach(mail, file)
    return _thread_headers(reply) + mail.as_bytes()


def _thread_headers(reply: ReplyTo | None) -> bytes:
    """Writes these two by hand: the library would encode an id that is longer than a line, and so break the thread."""
    if not (reply and reply.references):
        return b""
    references = "\r\n ".join(reply.references)
    return f"In-Reply-To: {reply.references[-1]}\r\nReferences: {references}\r\n".encode()


def _subject(message: Outgoing, text: str, reply: ReplyTo | None) -> str:
    if reply and (subject := header_text(reply.subject)):
        return subject if _IS_A_REPLY.match(subject) else f"Re: {subject}"
    return header_text(message.title) or header_text(text.partition("\n")[0]) or "A message from Purser"


def _attach(mail: EmailMessage, file: File) -> None:
    name = header_text(file.name).replace("/", "_").replace("\\", "_")[-MAX_FILE_NAME:] or "file"
    try:
        content = file.path.read_bytes()
    except OSError as error:
        raise Undeliverable(f"the file {name} can't be read: {error.strerror}") from None
    media_type, compression = mimetypes.guess_type(f"file{Path(name).suffix}")
    if not media_type or compression or media_type.startswith(("message/", "multipart/")):
        media_type = "application/octet-stream"  # those two families may not be sent as base64
    maintype, subtype = media_type.split("/")
    mail.add_attachment(content, maintype=maintype, subtype=subtype, filename=name)
