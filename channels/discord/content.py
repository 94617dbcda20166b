"""Reads the words, files and enclosures of a Discord message."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Self

from channels.discord.api import Json
from channels.discord.places import CHANNEL_NAME
from channels.messages import Attachment, Enclosure, Quoted

HIDDEN = "(Discord doesn't show this message to the bot. Ask for its text to be pasted.)"

_PERSON = re.compile(r"<@!?([0-9]+)>")
_CUSTOM_EMOJI = re.compile(r"<a?(:\w+:)[0-9]+>")
_VOICE_MESSAGE = 1 << 13


class FileReference(NamedTuple):
    """An attachment's address, which expires, and the message that has a fresh one."""

    channel: str
    message: str
    attachment: str
    url: str

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*text.split(" ", 3))

    def __str__(self) -> str:
        return " ".join(self)


def name_of(user: Json) -> str:
    return str(user.get("global_name") or user.get("username") or "")


def names_of(users: Iterable[Json]) -> dict[str, str]:
    return {user["id"]: name_of(user) for user in users}


def without_mention(text: str, person: str) -> str:
    """Removes the mentions of one person, with the comma or colon after one that begins the text."""
    mention = f"<@!?{person}>"
    return re.sub(f" ?{mention}", "", re.sub(rf"^\s*{mention}[,:]?", "", text)).strip()


def without_mentions(text: str) -> str:
    return _PERSON.sub("", text)


def with_ids(text: str) -> str:
    """Writes each mention as Purser writes a person."""
    return _PERSON.sub(rf"{CHANNEL_NAME}:\1", text)


def readable(text: str, names: Mapping[str, str]) -> str:
    """Writes mentions and a server's own emoji as people see them."""
    named = _PERSON.sub(lambda mention: f"@{names.get(mention[1]) or mention[1]}", text)
    return _CUSTOM_EMOJI.sub(r"\1", named)


def files_of(message: Json, holder: Json | None = None) -> tuple[Attachment, ...]:
    """Returns a message's files. For a forwarded message, `holder` is the message that it came in."""
    holder, spoken = holder or message, message.get("flags", 0) & _VOICE_MESSAGE
    return tuple(
        Attachment(
            name=file["filename"],
            reference=str(FileReference(holder["channel_id"], holder["id"], file["id"], file["url"])),
            media_type=file.get("content_type", "").partition(";")[0],
            size=file.get("size"),
            voice_seconds=file.get("duration_secs", 0) if spoken else None,
        )
        for file in message.get("attachments", ())
    )


def all_files(message: Json) -> Iterator[Attachment]:
    yield from files_of(message)
    for enclosure in enclosures_of(message):
        yield from enclosure.files


def enclosures_of(message: Json) -> tuple[Enclosure, ...]:
    """Returns what the sender didn't type. The previews that Discord adds to their links are left out."""
    found = [
        Enclosure(
            about="a forwarded message",  # Discord doesn't say whose
            text=_words(snapshot["message"]),
            files=files_of(snapshot["message"], message),
            passed_on=True,
        )
        for snapshot in message.get("message_snapshots", ())
    ]
    if poll := message.get("poll"):
        answers = (f"- {answer['poll_media'].get('text', '')}" for answer in poll["answers"])
        found.append(Enclosure(about="a poll", text="\n".join([poll["question"].get("text", ""), *answers])))
    found += [Enclosure(about="a sticker", text=sticker["name"]) for sticker in message.get("sticker_items", ())]
    return tuple(found)


def quote_of(message: Json, bot_id: str) -> Quoted:
    """Returns a message as a quotation. In a server, most of other people's messages reach the bot empty."""
    text = "\n".join(filter(None, [_words(message), *(enclosure.text for enclosure in enclosures_of(message))]))
    files = tuple(all_files(message))
    return Quoted(
        message_id=message["id"],
        text=text or ("" if files else HIDDEN),
        files=files,
        author=name_of(message["author"]),
        by_bot=message["author"]["id"] == bot_id,
    )


def _words(message: Json) -> str:
    """Returns a message's text with that of its embeds, in which other bots write most of what they say."""
    parts = [readable(message.get("content", ""), names_of(message.get("mentions", ())))]
    for embed in message.get("embeds", ()):
        if embed.get("type") == "rich":
            fields = (f"{field['name']}: {field['value']}" for field in embed.get("fields", ()))
            parts += [embed.get("title", ""), embed.get("description", ""), *fields]
    return "\n".join(filter(None, parts))
