"""Small pieces of Markdown that many messages share. Whatever a person or a model wrote goes through `quoted`.

`counted`, `duration`, `moment` and `STATE_NAMES` give phrases, since the command line and models read them too.
"""

import unicodedata
from datetime import datetime, tzinfo

from channels.markdown import escape
from channels.messages import Address, Button
from engine.requester import Requester
from engine.values import shortened
from purser_common.language import date_in_words, joined, pgettext, phrase, plural_phrase, translated

BAR_CELLS = 10
STATE_SIGNS = {"queued": "🕓", "running": "⏳", "waiting": "⏸", "succeeded": "✅", "failed": "❌", "stopped": "⏹"}
STATE_NAMES = {
    # Translators: this and the next five are states of a run, in a list such as "queued · $0.20 of $1.00".
    "queued": phrase("queued"),
    "running": phrase("running"),
    "waiting": phrase("waiting"),
    "succeeded": phrase("succeeded"),
    "failed": phrase("failed"),
    "stopped": phrase("stopped"),
}


def quoted(text: str, length: int = 200) -> str:
    return escape(shortened(translated(text), length))


def escaped(text: str) -> str:
    """Like `quoted`, for a text that is shown whole and keeps its lines."""
    return escape(translated(text))


def visible(text: str) -> str:
    """Replaces each invisible character with its code."""
    return "".join(c if c in "\n\t" or unicodedata.category(c)[0] != "C" else f"\\u{ord(c):04x}" for c in text)


def bold(markdown: str) -> str:
    return f"**{markdown}**"


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def lines(*parts: str | None) -> str:
    return "\n".join(part for part in parts if part)


def leaves_code_open(markdown: str) -> bool:
    """Whether text that is put after this might end up inside a code block."""
    return any(markdown.count(fence) % 2 for fence in ("```", "~~~"))


def counted(count: int, noun: str) -> str:
    """A count that stands alone, as in a list of figures. Only the nouns named here are translated.

    Inside a sentence the noun's form depends on its place, so mark the whole sentence as a plural instead.
    """
    match noun:
        case "call":
            return plural_phrase("{count} call", "{count} calls", count)
        case "case":
            # Translators: test cases.
            return plural_phrase("{count} case", "{count} cases", count)
        case "document":
            return plural_phrase("{count} document", "{count} documents", count)
        case "passage":
            # Translators: the pieces that a document is cut into for searching.
            return plural_phrase("{count} passage", "{count} passages", count)
        case "repeat":
            # Translators: how often work had to be done again.
            return plural_phrase("{count} repeat", "{count} repeats", count)
        case "use":
            # Translators: how often a skill was used.
            return plural_phrase("{count} use", "{count} uses", count)
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def bar(part: int, whole: int) -> str:
    filled = min(BAR_CELLS, -(-part * BAR_CELLS // whole)) if whole else BAR_CELLS
    return "▰" * filled + "▱" * (BAR_CELLS - filled)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        # Translators: a length of time. It also stands inside sentences, so a short form without endings is best.
        return plural_phrase("{count} day", "{count} days", hours // 24)
    if hours:
        return phrase("{hours} h {minutes} min", hours=hours, minutes=minutes)
    if minutes:
        return phrase("{minutes} min {seconds} s", minutes=minutes, seconds=seconds)
    return phrase("{seconds} s", seconds=seconds)


def moment(timestamp: float, zone: tzinfo, *, with_year: bool = False) -> str:
    when = datetime.fromtimestamp(timestamp, zone)
    day = f"{when:%a} {when.day} {when:%b}"
    date = date_in_words(when, "yMMMEd", f"{day} {when:%Y}") if with_year else date_in_words(when, "MMMEd", day)
    return joined([date, f"{when:%H:%M %Z}"], ", ")


def address_of(requester: Requester) -> Address | None:
    """Returns the chat to report to, or None for work that was started outside a chat."""
    return Address.model_validate_json(requester.reply_to) if requester.reply_to else None


def stop_button(job_id: str) -> Button:
    return Button(label=pgettext("button", "Stop"), payload=f"stop:{job_id}", style="danger")
