"""Reads the text and files of a Telegram message."""

import mimetypes
from typing import Any

from aiogram.types import Chat, Message, MessageEntity
from pydantic import ValidationError, create_model

from channels.messages import Attachment

_FIELDS_READ = frozenset(
    {"message_id", "date", "chat", "from", "sender_chat", "is_topic_message", "message_thread_id", "media_group_id"}
    | {"text", "entities", "caption", "caption_entities", "quote", "forum_topic_created", "is_automatic_forward"}
    | {"document", "photo", "voice", "audio", "video", "video_note", "sticker", "location", "venue", "animation"}
)
# Without one of these, the message would be taken for another sender's or another topic's.
_WHO_AND_WHERE = frozenset({"from", "sender_chat", "is_automatic_forward", "is_topic_message", "message_thread_id"})


class _Chat(Chat):
    pinned_message: Any = None  # As a Message, it would have pydantic build most of aiogram's models.


# With their own types, the fields that are never read would have pydantic build most of aiogram's models.
_UNREAD: dict[str, Any] = {
    name: (Any, None) for name, field in Message.model_fields.items() if (field.alias or name) not in _FIELDS_READ
}
_Message = create_model("Message", __base__=Message, chat=_Chat, sender_chat=(_Chat | None, None), **_UNREAD)


def read_message(raw: dict[str, Any]) -> Message:
    """Parses only the fields in use, so that a message isn't lost over a field that aiogram doesn't know."""
    fields = {name: value for name, value in raw.items() if name in _FIELDS_READ}
    if rich := raw.get("rich_message"):
        fields["text"] = _rich_words(rich)
    for name in fields.keys() & {"text", "caption"}:
        # Half a surrogate pair can't be encoded. Its replacement is as long, so the entities' offsets still hold.
        fields[name] = fields[name].encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    try:
        return _Message.model_validate(fields)
    except ValidationError as error:
        refused = {problem["loc"][0] for problem in error.errors() if problem["loc"]} - _WHO_AND_WHERE
        return _Message.model_validate({name: value for name, value in fields.items() if name not in refused})


def written_text(message: Message) -> str:
    return message.text or message.caption or ""


def entities_of(message: Message) -> list[MessageEntity]:
    return message.entities or message.caption_entities or []


def words_of(message: Message, without: tuple[MessageEntity, ...] = ()) -> str:
    """Returns the text, with each hidden link's address after its label, and without the entities in `without`."""
    if message.sticker:
        return message.sticker.emoji or ""
    if message.location and not message.venue:
        return f"Location: {message.location.latitude}, {message.location.longitude}"

    text = written_text(message)
    changes = [(entity.offset, entity.offset + entity.length, "") for entity in without]
    for entity in entities_of(message):
        if entity.type == "text_link" and entity.url != entity.extract_from(text):
            changes.append((entity.offset + entity.length, entity.offset + entity.length, f" ({entity.url})"))

    units = text.encode("utf-16-le")  # entities count UTF-16 units
    for start, end, replacement in sorted(changes, reverse=True):
        before, after = units[: 2 * start], units[2 * end :]
        if not replacement and not after.decode("utf-16-le")[:1].isalnum():
            before = before.removesuffix(" ".encode("utf-16-le"))
        units = before + replacement.encode("utf-16-le") + after
    return units.decode("utf-16-le").strip()


def files_of(message: Message) -> tuple[Attachment, ...]:
    if message.animation:  # It comes as a document too, in a format that no model reads.
        return ()
    if message.photo:
        largest = max(message.photo, key=lambda size: size.width * size.height)
        name = f"photo-{message.message_id}.jpg"
        return (Attachment(name=name, reference=largest.file_id, media_type="image/jpeg", size=largest.file_size),)

    spoken = message.voice or message.video_note
    for file, stem, suffix in (
        (message.document, "file", ""),
        (message.voice, "voice", ".ogg"),
        (message.audio, "audio", ".mp3"),
        (message.video, "video", ".mp4"),
        (message.video_note, "video", ".mp4"),
    ):
        if file:
            name = getattr(file, "file_name", None) or f"{stem}-{message.message_id}{suffix}"
            attachment = Attachment(
                name=name,
                reference=file.file_id,
                media_type=getattr(file, "mime_type", None) or mimetypes.guess_type(name)[0] or "",
                size=file.file_size,
                voice_seconds=spoken.duration if spoken else None,
            )
            return (attachment,)
    return ()


def _rich_words(node: Any) -> str:
    """Collects the text of a rich message, which is a tree of blocks and spans."""
    if isinstance(node, str):
        return node
    if isinstance(node, list):
        return "".join(map(_rich_words, node))
    if not isinstance(node, dict):
        return ""
    own = _rich_words(node.get("text") or node.get("summary") or node.get("expression") or node.get("alternative_text"))
    if node.get("url") and node["url"] != own:
        own += f" ({node['url']})"
    lines = [
        own,
        *map(_rich_words, node.get("blocks", [])),
        *(f"{item.get('label', '-')} {_rich_words(item)}" for item in node.get("items", [])),
        *(" | ".join(map(_rich_words, row)) for row in node.get("cells", [])),
        _rich_words(node.get("caption")),
    ]
    return "\n".join(filter(None, lines))
