"""Turns Markdown into the content of a Matrix message, and splits it into pieces that fit an event."""

import re
from collections.abc import Sequence

from channels import markdown
from channels.fitting import pieces, shortened
from channels.markdown.mentions import WORD_JOINER
from channels.matrix.api import encoded
from channels.matrix.events import BUTTONS, EDIT, THREAD, Json
from channels.messages import Button, Outgoing

# Of the plain text and the HTML together. An event holds 65,536 bytes, and an edit repeats the plain text.
MAX_BYTES = 28_000
LONGEST_LABEL = 64
NO_WORDS = "…"

_ROOM_PING = re.compile(r"(?<!/)@(?=room\b)", re.IGNORECASE)


def split(message: Outgoing) -> list[Outgoing]:
    if message.draft:  # At one event in five seconds, a draft would only hold up the whole reply.
        return []
    texts = markdown.split(message.markdown, MAX_BYTES, lambda text: len(encoded(_bodies(text))))
    return pieces(message, texts or ([NO_WORDS] if message.buttons else []))


def content(piece: Outgoing) -> Json:
    # A notice makes no sound, and other bots don't answer one.
    return message("m.notice" if piece.quiet else "m.text", _bodies(piece.markdown), piece.buttons)


def message(kind: str, fields: Json, buttons: Sequence[Button] = ()) -> Json:
    # With an empty `m.mentions`, no name in the text notifies anyone.
    return {"msgtype": kind, **fields, "m.mentions": {}, BUTTONS: payloads(buttons)}


def payloads(buttons: Sequence[Button]) -> dict[str, str]:
    """Maps the key of each button's reaction to its payload. No two reactions of one sender can have the same key."""
    found: dict[str, str] = {}
    for number, button in enumerate(buttons, start=1):
        label = shortened(" ".join(button.label.split()), LONGEST_LABEL)
        while not label or label in found:
            label = f"{label} ({number})".strip()
        found[label] = button.payload
    return found


def edit_of(event_id: str, new: Json) -> Json:
    """The outer text is for clients that don't know edits, which show it as a new message."""
    outer = {"body": f"* {new['body']}", "m.new_content": new, "m.relates_to": {"rel_type": EDIT, "event_id": event_id}}
    return message("m.notice", outer)


def in_thread(content: Json, root: str) -> Json:
    relation = {"rel_type": THREAD, "event_id": root, "is_falling_back": True, "m.in_reply_to": {"event_id": root}}
    return content | {"m.relates_to": relation}


def defused(text: str) -> str:
    """Breaks up `@room`, since clients and servers from before `m.mentions` look for it in the text."""
    return _ROOM_PING.sub(f"@{WORD_JOINER}", text)


def _bodies(text: str) -> Json:
    return {
        "body": defused(markdown.to_plain(text)).strip("\n") or NO_WORDS,
        "format": "org.matrix.custom.html",
        "formatted_body": defused(markdown.to_web_html(text)).strip() or NO_WORDS,
    }
