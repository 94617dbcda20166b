"""Renders messages and views in Slack's Block Kit."""

import re
from enum import StrEnum
from html import escape

from channels import markdown
from channels.fitting import pieces, shortened, utf16_length
from channels.messages import Button, Form, Outgoing
from channels.slack.api import Json
from channels.slack.intake import FORM_ID
from channels.slack.places import FormState
from purser_common.language import pgettext

# A section's limit, which is the tightest: a piece that fits it can be posted and edited in every format.
PIECE_LIMIT = 3000
_EDIT_TEXT_BYTES = 4000  # of `text`; the limits of blocks count characters
_BUTTONS_PER_ROW, _LABEL_LIMIT, _TITLE_LIMIT, _BLOCKS_PER_VIEW = 25, 75, 24, 100


class Format(StrEnum):
    """The formats of a message, from the richest to the one that is always accepted."""

    MARKDOWN = "markdown"
    MRKDWN = "mrkdwn"
    PLAIN = "plain"


def split(message: Outgoing) -> list[Outgoing]:
    return pieces(message, _texts(message.markdown) or ([""] if message.buttons else []))


def message(piece: Outgoing, format_: Format, note: str = "", *, editing: bool = False) -> Json:
    """Returns the arguments for a post or an edit. `note` is trusted mrkdwn, shown in small print under the text."""
    plain = markdown.to_plain(piece.markdown)
    beside = literal(plain.strip() or ", ".join(button.label for button in piece.buttons))
    too_long = editing and len(beside["text"].encode(errors="replace")) > _EDIT_TEXT_BYTES
    blocks: list[Json] = []
    if plain.strip():
        if format_ is Format.MARKDOWN:
            blocks.append({"type": "markdown", "text": markdown.to_safe_markdown(piece.markdown)})
        elif format_ is Format.MRKDWN:
            blocks.append(_section(piece.markdown))
        elif piece.buttons or too_long:  # `text` shows only in a message without blocks
            blocks.append({"type": "section", "text": _plain_text(plain)})
    for start in range(0, len(piece.buttons), _BUTTONS_PER_ROW):
        row = enumerate(piece.buttons[start : start + _BUTTONS_PER_ROW], start)
        blocks.append({"type": "actions", "elements": [_button(button, number) for number, button in row]})
    if note and blocks:
        blocks.append({"type": "context", "elements": [{"type": "mrkdwn", "text": note}]})
    # Beside blocks, the text is what notifications and screen readers get.
    if too_long:
        beside["text"] = _cut_for_an_edit(beside["text"])
    return {**beside, "blocks": blocks}


def literal(text: str) -> Json:
    """Returns the arguments for a message that shows `text` as it is."""
    return {"text": escape(text, quote=False), "mrkdwn": False, "parse": "none"}


def home(source: str) -> Json:
    """Renders the Home tab. It uses mrkdwn, because a view takes no markdown blocks."""
    texts = markdown.split(source, PIECE_LIMIT, lambda text: utf16_length(markdown.to_mrkdwn(text)))
    return {"type": "home", "blocks": [_section(text) for text in texts[:_BLOCKS_PER_VIEW]]}


def modal(form: Form, state: FormState) -> Json:
    field = {"type": "plain_text_input", "action_id": FORM_ID, "multiline": True, "focus_on_load": True}
    return {
        "type": "modal",
        "callback_id": FORM_ID,
        "private_metadata": state.model_dump_json(),
        "title": _plain_text(shortened(form.title, _TITLE_LIMIT)),
        "submit": _plain_text(pgettext("button", "Submit")),
        "close": _plain_text(pgettext("button", "Cancel")),
        "blocks": [{"type": "input", "block_id": FORM_ID, "label": _plain_text(form.label), "element": field}],
    }


def _cut_for_an_edit(escaped: str) -> str:
    """Shortens a text to fit an edit, without cutting through a character or an escape such as `&amp;`."""
    beginning = escaped.encode(errors="replace")[: _EDIT_TEXT_BYTES - len("…".encode())].decode(errors="ignore")
    return re.sub(r"&\w*$", "", beginning) + "…"


def _section(source: str) -> Json:
    # Unless it is verbatim, Slack makes a mention of any @name.
    return {"type": "section", "text": {"type": "mrkdwn", "text": markdown.to_mrkdwn(source), "verbatim": True}}


def _button(button: Button, number: int) -> Json:
    label = _plain_text(shortened(button.label, _LABEL_LIMIT))
    style = {} if button.style == "plain" else {"style": button.style}
    return {"type": "button", "action_id": f"purser_{number}", "text": label, "value": button.payload, **style}


def _plain_text(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def _texts(source: str) -> list[str]:
    """Splits Markdown into pieces that fit in every format.

    Rendering each trial cut in three formats takes seconds. So this cuts by length first, and cuts again with a lower
    limit if rendering makes a piece too long.
    """
    texts = markdown.split(source, PIECE_LIMIT)
    sizes = [_longest_rendering(text) for text in texts]
    room = [len(text) * PIECE_LIMIT // size for text, size in zip(texts, sizes, strict=True) if size > PIECE_LIMIT]
    if not room:
        return texts
    shorter = markdown.split(source, max(min(room) * 9 // 10, PIECE_LIMIT // 2))
    return [piece for text in shorter for piece in markdown.split(text, PIECE_LIMIT, _longest_rendering)]


def _longest_rendering(source: str) -> int:
    renderings = (
        markdown.to_safe_markdown(source),
        markdown.to_mrkdwn(source),
        literal(markdown.to_plain(source))["text"],
    )
    return max(map(utf16_length, renderings))
