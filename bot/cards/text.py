"""Small pieces of Markdown that many messages share. Whatever a person or a model wrote goes through `quoted`."""

import unicodedata
from datetime import datetime, tzinfo

from channels.markdown import escape
from channels.messages import Address, Button
from engine.requester import Requester
from engine.values import shortened
from purser_common.language import translated

BAR_CELLS = 10
STATE_SIGNS = {"queued": "🕓", "running": "⏳", "waiting": "⏸", "succeeded": "✅", "failed": "❌", "stopped": "⏹"}


def quoted(text: str, length: int = 200) -> str:
    return escape(shortened(translated(text), length))


def visible(text: str) -> str:
    """Replaces each invisible character with its code."""
    return "".join(c if c in "\n\t" or unicodedata.category(c)[0] != "C" else f"\\u{ord(c):04x}" for c in text)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def lines(*parts: str | None) -> str:
    return "\n".join(part for part in parts if part)


def leaves_code_open(markdown: str) -> bool:
    """Whether text that is put after this might end up inside a code block."""
    return any(markdown.count(fence) % 2 for fence in ("```", "~~~"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def bar(part: int, whole: int) -> str:
    filled = min(BAR_CELLS, -(-part * BAR_CELLS // whole)) if whole else BAR_CELLS
    return "▰" * filled + "▱" * (BAR_CELLS - filled)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24} days"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def moment(timestamp: float, zone: tzinfo) -> str:
    when = datetime.fromtimestamp(timestamp, zone)
    return f"{when:%a} {when.day} {when:%b, %H:%M %Z}"


def address_of(requester: Requester) -> Address | None:
    """Returns the chat to report to, or None for work that was started outside a chat."""
    return Address.model_validate_json(requester.reply_to) if requester.reply_to else None


def stop_button(job_id: str) -> Button:
    return Button(label="Stop", payload=f"stop:{job_id}", style="danger")
