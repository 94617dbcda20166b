"""Reads the words, files and mentions in a message's content."""

import html
import mimetypes
import re
from urllib.parse import unquote

from channels.matrix.events import Json, list_at, number_at, table_at, text_at
from channels.matrix.settings import CHANNEL_NAME, USER_ID
from channels.messages import Attachment

_FILE_KINDS = ("m.file", "m.image", "m.audio", "m.video")
_QUOTED_LINES = re.compile(r"> (?:\* )?<@[^\n]*\n(?:>[^\n]*\n)*\n")  # Older clients begin a reply with its original.
_LINK_TO_A_PERSON = r"https://matrix\.to/#/((?:@|%40)[^\s\"'?)]{1,765})"
_PILL = re.compile(rf"<a\s[^<>]{{0,200}}?href=[\"']{_LINK_TO_A_PERSON}[^<>]{{0,200}}>([^<]{{1,300}})</a>")
_MARKDOWN_PILL = re.compile(rf"\[([^\[\]\n]{{1,300}})\]\({_LINK_TO_A_PERSON}\)")
_MOST_PILLS = 50


def words_of(content: Json) -> str:
    body, kind = text_at(content, "body"), text_at(content, "msgtype")
    if kind in _FILE_KINDS and text_at(content, "filename") in ("", body):  # The body is then no caption.
        return ""
    if kind == "m.location":
        return f"Location: {text_at(content, 'geo_uri').removeprefix('geo:').partition(';')[0].replace(',', ', ')}"
    quotation = table_at(content, "m.relates_to", "m.in_reply_to") and _QUOTED_LINES.match(body)
    return body[quotation.end() if quotation else 0 :].strip()


def files_of(content: Json) -> tuple[Attachment, ...]:
    if text_at(content, "msgtype") not in _FILE_KINDS:
        return ()
    name = text_at(content, "filename") or text_at(content, "body") or "file"
    spoken = content["msgtype"] == "m.audio" and "org.matrix.msc3245.voice" in content
    attachment = Attachment(
        name=name,
        reference=text_at(content, "url"),
        media_type=text_at(content, "info", "mimetype") or mimetypes.guess_type(name)[0] or "",
        size=number_at(content, "info", "size"),
        voice_seconds=(number_at(content, "info", "duration") or 0) / 1000 if spoken else None,
    )
    return (attachment,)


def poll_in(content: Json) -> str:
    """Puts a poll into words, from the text that it carries for clients without polls."""
    texts = (text_at(one, "body") for one in list_at(content, "m.text"))
    return text_at(content, "org.matrix.msc1767.text") or next(texts, "")


def pings(content: Json, user: str) -> bool:
    """Says whether the sender's client lists the user as mentioned, as it also does for a reply to them."""
    return user in list_at(content, "m.mentions", "user_ids")


def without_mention(text: str, content: Json, user: str, name: str) -> str | None:
    """Returns the text with the user's mention taken out, or None if it has none.

    A client writes a mention that was picked from its list as the display name. One that is typed out is the id, or
    begins the message as `@name` or `Name:`.
    """
    local = re.escape(user.partition(":")[0])
    forms = [form for person, label in _pills(content) if person == user for form in _written_forms(label)]
    forms += [
        rf"{re.escape(user)}(?![\w-]|[.:]\w)",
        rf"^{local}(?![\w=/+-]|[.:]\w)",
        rf"(?i:^{re.escape(name)})(?=:\s)",
    ]
    for form in forms:
        if found := re.search(form, text):
            before, after = text[: found.start()], text[found.end() :]
            return (before.removesuffix(" ") + after if before else re.sub(r"^[,:]", "", after)).strip()
    return None


def with_ids(text: str, content: Json) -> str:
    """Writes each person who is mentioned as Purser names them, for a command that is about people."""
    for person, label in _pills(content):
        if USER_ID.fullmatch(person):
            named = f"{CHANNEL_NAME}:{person}".replace("\\", r"\\")
            text = re.sub("|".join(rf"(?<=\s){form}" for form in _written_forms(label)), named, text, count=1)
    return text


def with_names(text: str) -> str:
    """Writes each mention as its name alone. Purser would take the link in it for a page to read."""
    return _MARKDOWN_PILL.sub(r"\1", text)


def _pills(content: Json) -> list[tuple[str, str]]:
    """Returns the id and the label of each link to a person, leaving out the quotation that a reply may begin with."""
    source = text_at(content, "formatted_body").rpartition("</mx-reply>")[2]
    return [(unquote(person), html.unescape(label)) for person, label in _PILL.findall(source)[:_MOST_PILLS]]


def _written_forms(label: str) -> tuple[str, str]:
    """In the plain text, a mention is a Markdown link or only its label, depending on the client."""
    return rf"\[{re.escape(label)}\]\(https://matrix\.to/[^\s)]*\)", rf"(?<![\w@])@?{re.escape(label)}(?!\w)"
