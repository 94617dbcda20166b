"""Turns the deliveries that wait into one source for a run. A model sees a source as data, never as instructions."""

import json
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

from bot.records.hooks import Waiting
from engine.files.sources.intake import add_text
from engine.schema.source import Source
from purser_common.language import plural_phrase

FILE = "deliveries.jsonl"
LONGEST_SHOWN = 20_000  # characters in a prompt, however many deliveries there are; the rest is in the file


def source(workspace: Path, name: str, batch: list[Waiting]) -> Source:
    """Writes a line of JSON for each different payload, in the order of their last arrivals. Raises OSError."""
    alike: dict[tuple[str, str], list[Waiting]] = defaultdict(list)
    for one in batch:
        alike[one.event, one.payload].append(one)
    lines = [_line(same) for same in sorted(alike.values(), key=lambda same: same[-1].id)]
    about = plural_phrase(
        "{count} delivery to the webhook {name}", "{count} deliveries to the webhook {name}", len(batch), name=name
    )
    stored = add_text(workspace, about, FILE, "".join(lines), LONGEST_SHOWN)
    note = f"It has {len(lines):,} lines, one for each different payload, and is too long to show whole."
    return stored if stored.complete else stored.model_copy(update={"notes": (note,)})


def _line(same: list[Waiting]) -> str:
    last = same[-1]
    about: dict[str, object] = {"received_at": _time(last)}
    if same[1:]:
        about |= {"times": len(same), "first_received_at": _time(same[0])}
    if last.event:
        about["event"] = last.event
    return f'{json.dumps(about, separators=(",", ":"))[:-1]},"payload":{last.payload}}}\n'


def _time(delivery: Waiting) -> str:
    return datetime.fromtimestamp(delivery.received_at, UTC).isoformat(timespec="seconds")
