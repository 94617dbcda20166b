"""Builds the bodies of Discord's messages, forms and command menu, within their limits."""

import re
from collections.abc import Sequence
from typing import TypeVar

from channels import markdown
from channels.commands import Commands
from channels.discord.api import Json
from channels.discord.markup import literal, to_discord
from channels.fitting import pieces, shortened, utf16_length
from channels.messages import Button, Form, Outgoing
from purser_common.language import phrase, speaking, translated

T = TypeVar("T")

MAX_LENGTH = 2000
NO_WORDS = "…"  # Discord has no empty messages
ROW_BUTTONS, MOST_BUTTONS = 5, 25
TEXT_FIELD = "text"  # the name of a command's one option, and of a form's one field

_NO_PREVIEWS, _EPHEMERAL, _NO_SOUND = 1 << 2, 1 << 6, 1 << 12
_NO_PINGS = {"parse": [], "replied_user": False}
_ROW, _BUTTON, _TEXT_INPUT, _LABEL = 1, 2, 4, 18
_BUTTON_STYLES = {"primary": 1, "plain": 2, "danger": 4}
_PARAGRAPH = 2
_STRING_OPTION = 3
_IN_SERVERS_AND_THE_BOTS_DM = {"contexts": [0, 1], "integration_types": [0]}
_LOCALES = {"de": "de", "en-GB": "en", "en-US": "en", "es-419": "es", "es-ES": "es", "ru": "ru", "zh-CN": "zh"}


def split(message: Outgoing) -> list[Outgoing]:
    texts = markdown.split(message.markdown, MAX_LENGTH, lambda text: utf16_length(to_discord(text)))
    texts = texts or ([NO_WORDS] if message.buttons else [])
    first, *further = _in_groups(message.buttons, MOST_BUTTONS) or [()]
    parts = pieces(message.model_copy(update={"buttons": first}), texts)
    more = [Outgoing(markdown=NO_WORDS, buttons=buttons, quiet=message.quiet) for buttons in further]
    return [*parts[: len(texts)], *more, *parts[len(texts) :]]


def text_and_buttons(piece: Outgoing) -> Json:
    """Returns the fields that an edit replaces. Without `allowed_mentions`, an edit could ping too."""
    content = to_discord(piece.markdown)
    return {
        "content": content if content.strip() or piece.files else NO_WORDS,
        "components": _rows(piece.buttons),
        "allowed_mentions": _NO_PINGS,
    }


def shows(message: Json, piece: Outgoing) -> bool:
    """Says whether a message from Discord has this piece's text and buttons, whatever Discord trimmed or added."""

    def seen(body: Json) -> tuple[str, list[tuple[str, str]]]:
        buttons = [button for row in body.get("components", ()) for button in row["components"]]
        return body["content"].strip(), [(button["label"], button["custom_id"]) for button in buttons]

    return seen(message) == seen(text_and_buttons(piece))


def new_message(piece: Outgoing) -> Json:
    return text_and_buttons(piece) | {"flags": _NO_PREVIEWS | (_NO_SOUND if piece.quiet else 0)}


def notice(text: str) -> Json:
    """Returns a message that only the person who pressed or typed sees."""
    content = literal(shortened(text, MAX_LENGTH // 3))  # Escaping may double its length.
    return {"content": content, "flags": _NO_PREVIEWS | _EPHEMERAL, "allowed_mentions": _NO_PINGS}


def unseen_wait() -> Json:
    return {"flags": _EPHEMERAL}


def modal(form: Form) -> Json:
    field = {"type": _TEXT_INPUT, "custom_id": TEXT_FIELD, "style": _PARAGRAPH}
    labelled = {"type": _LABEL, "label": shortened(form.label, 45), "component": field}
    return {"custom_id": form.command, "title": shortened(form.title, 45), "components": [labelled]}


def menu(commands: Commands) -> list[Json]:
    def described(text: str) -> Json:
        def said_in(language: str) -> str:
            with speaking(language):
                return shortened(translated(text).strip(), 100)

        localized = {locale: said_in(language) for locale, language in _LOCALES.items()}
        return {"description": said_in(commands.language), "description_localizations": localized}

    option = {"type": _STRING_OPTION, "name": TEXT_FIELD} | described(phrase("What follows the command, if anything"))
    entries = [
        {"name": name, "options": [option]} | described(description if description.strip() else name)
        for name, description in commands.items()
        if re.fullmatch("[a-z0-9_-]{1,32}", name)  # Discord refuses the whole menu for one invalid name
    ]
    return [entry | _IN_SERVERS_AND_THE_BOTS_DM for entry in entries[:100]]


def payload_of(custom_id: str) -> str:
    return custom_id.partition(":")[2]


def _rows(buttons: tuple[Button, ...]) -> list[Json]:
    # The number keeps two buttons with one payload apart, which Discord would refuse.
    keys = [
        {
            "type": _BUTTON,
            "style": _BUTTON_STYLES[button.style],
            "label": shortened(button.label.strip() or NO_WORDS, 80),
            "custom_id": f"{number}:{button.payload}",
        }
        for number, button in enumerate(buttons)
    ]
    return [{"type": _ROW, "components": row} for row in _in_groups(keys, ROW_BUTTONS)]


def _in_groups(items: Sequence[T], size: int) -> list[tuple[T, ...]]:
    return [tuple(items[start : start + size]) for start in range(0, len(items), size)]
