"""What a schedule's runs pass on to each other: their last answers, and notes."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from engine.agent.builtin_tools import StaySilent
from engine.files import paths
from engine.run.state import RunState
from engine.schema.source import Source
from engine.tools.base import Result, Tool, ToolContext, ToolError

ANSWERS_KEPT = 3
LONGEST_ANSWER = 6000  # characters of each that later runs see
NOTES = "notes"  # the folder
LONGEST_NOTE = 4000
NOTES_SHOWN = 5


class Note(BaseModel):
    # With the length as a count in the pattern, it would compile to 4 MB: all of Unicode's letters, forty times.
    name: str = Field(pattern=r"^[\w-]+$", max_length=40, description="It replaces the note of this name")
    text: str = Field(max_length=LONGEST_NOTE)


class KeepNote(Tool[Note]):
    name = "keep_note"
    description = "Keep a note for this schedule's next runs, such as today's figures or what was already reported."
    arguments = Note
    repeatable = True

    def risky(self, arguments: Note, context: ToolContext) -> bool:
        return False

    async def run(self, arguments: Note, context: ToolContext) -> Result:
        name = f"{NOTES}/{arguments.name}.md"
        await asyncio.to_thread(paths.write_bytes, context.workspace, name, arguments.text.encode())
        return Result(f"Kept in {name}.")


def tools(stage: str) -> list[Tool[Any]]:
    """What a scheduled run's agents get on top of their blueprint's tools."""
    silence = StaySilent("if there is no news for the person")
    return [KeepNote(), silence] if stage == "execute" else [silence]


def last_answers(earlier: RunState, zone: tzinfo) -> tuple[Source, ...]:
    """The answers that a schedule has given, up to and including that of `earlier`."""
    if not (earlier.answer and earlier.answer.text):
        return earlier.last_answers
    text, at = earlier.answer.text, datetime.fromtimestamp(earlier.start.at, zone)
    name = f"what this schedule told the person on {at:%Y-%m-%d %H:%M %Z}"
    newest = Source(name=name, text=text[:LONGEST_ANSWER], complete=len(text) <= LONGEST_ANSWER)
    return (newest, *earlier.last_answers)[:ANSWERS_KEPT]


def notes(workspace: Path) -> Iterator[Source]:
    """The notes in a workspace. The newest few come with their text."""
    found: list[tuple[float, str]] = []
    with suppress(ToolError):
        for entry, file in paths.walk(workspace, NOTES, lambda folder: False):
            if file.kind == "file":
                found.append((file.status.st_mtime, entry.name))
    names = [name for _, name in sorted(found, reverse=True)]
    for name in names[:NOTES_SHOWN]:
        with suppress(ToolError), paths.open_text(workspace, name) as note:
            text = note.read(LONGEST_NOTE)
            yield Source(name="a note from an earlier run", text=text, complete=not note.read(1), path=name)
    if older := len(names[NOTES_SHOWN:]):
        yield Source(name="older notes", text=f"{older} more are in the folder {NOTES}/.")
