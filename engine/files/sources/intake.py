"""Takes a person's file into a workspace, where it never changes, and reads it."""

import asyncio
import base64
import os
import re
import unicodedata
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from engine.capacity import UNLIMITED, Share
from engine.faults import patiently
from engine.files.disk import new_file, require_room, worth_waiting
from engine.files.paths import SNIFFED_BYTES, SOURCES, open_file, read_bytes
from engine.files.sources.formats import is_document
from engine.files.sources.isolation import run_isolated
from engine.schema.source import Source
from engine.values import Refusal, new_id
from purser_common.language import phrase

if TYPE_CHECKING:
    from engine.files.sources.reading import SourceContent

MAX_SOURCE_BYTES = 20 * 2**20
SMALL_CHARS = 8000  # a longer text is not put into prompts
BEGINNING_CHARS = 3000
READ_SECONDS = 90

_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


async def add_source(workspace: Path, name: str, data: bytes, share: Share = UNLIMITED) -> Source:
    """Stores and reads a file.

    Adding the same name and bytes again gives the same Source, and a refused file leaves nothing behind.
    """
    return await patiently(lambda: _take_in(workspace, safe_name(name), data, share))


def add_text(workspace: Path, name: str, file_name: str, text: str, shown: int) -> Source:
    """Stores text that needs no reader, of which prompts get `shown` characters. It blocks, and raises OSError."""
    path, data = f"{SOURCES}/{file_name}", text.encode()
    with new_file(workspace / path, len(data)) as file:
        file.write(data)
    return Source(name=name, text=text[:shown], complete=len(text) <= shown, path=path)


async def text_of(name: str, data: bytes, share: Share) -> str:
    """The whole text of a file of any kind, as an upload of it would be read. Raises Refusal if it has none."""
    return (await text_and_notes(name, data, share))[0]


async def text_and_notes(name: str, data: bytes, share: Share) -> tuple[str, list[str]]:
    """Like `text_of`, with the notes on what was left out or guessed."""
    text, notes = await patiently(lambda: _read("read_text", safe_name(name), data, share))
    return text, notes


def document_in(workspace: Path, name: str) -> bytes | None:
    """The content of a workspace's file, if it needs a reader to give its text. It blocks, and raises ToolError."""
    with open_file(workspace, name) as file:
        return read_bytes(workspace, name, MAX_SOURCE_BYTES) if is_document(name, file.read(SNIFFED_BYTES)) else None


async def _read(function: str, name: str, data: bytes, share: Share, *arguments: object) -> Any:
    try:
        if len(data) > MAX_SOURCE_BYTES:
            raise Refusal(phrase("It is larger than the limit of {limit} MB.", limit=MAX_SOURCE_BYTES >> 20))
        async with share.turn("readers"):
            reader = f"engine.files.sources.reading:{function}"
            return await run_isolated(reader, name, data, *arguments, seconds=READ_SECONDS)
    except Refusal as refusal:
        raise Refusal(
            phrase("Can't read {name}. {why}", name=name, why=refusal), code="unreadable_file", name=name
        ) from None


async def _take_in(workspace: Path, name: str, data: bytes, share: Share) -> Source:
    content = await _read("read_source", name, data, share, SMALL_CHARS)
    try:
        return await asyncio.to_thread(_store, workspace / SOURCES, name, data, content)
    except OSError as error:
        if worth_waiting(error):
            raise
        raise Refusal(phrase("Can't store {name}: {why}.", name=name, why=error.strerror)) from None


def safe_name(name: str) -> str:
    """A name that is valid on every system, and needs no escaping in a command, a query or a prompt."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", name)[-1])
    name = "".join(char if unicodedata.category(char)[0] in "LMN" or char in ".-" else "_" for char in name)
    stem, suffix = _split(re.sub(r"_+", "_", name).rstrip("._"))
    stem = stem.encode()[:100].decode(errors="ignore").strip("._-") or "file"
    return f"{'_' if _WINDOWS_DEVICE.match(stem) else ''}{stem}{suffix}"


def _split(name: str) -> tuple[str, str]:
    suffix = PurePosixPath(name).suffix
    return (name.removesuffix(suffix), suffix) if len(suffix) <= 10 else (name, "")


def _store(folder: Path, name: str, data: bytes, content: "SourceContent") -> Source:
    folder.mkdir(parents=True, exist_ok=True)
    if folder.is_symlink():
        raise Refusal(
            phrase(
                "Can't store {name}: the workspace's {sources} folder was replaced by a link.",
                name=name,
                sources=SOURCES,
            )
        )
    if content["format"] not in ("text", "csv", "image") and not name.lower().endswith(content["format"]):
        name += f".{content['format']}"
    text, is_original = content["text"], content["is_original"]
    encoded = b"" if is_original else text.encode()
    pictures = {own: base64.b64decode(picture) for own, picture in content["pictures"]}
    require_room(folder, len(data) + len(encoded) + sum(map(len, pictures.values())))
    name = _keep(folder, name, data)
    complete = len(text) <= SMALL_CHARS
    return Source(
        name=name,
        kind=content["kind"],
        text=text if complete else _beginning(content["summary"] or text),
        complete=complete,
        path=f"{SOURCES}/{name}",
        text_path=None if is_original else f"{SOURCES}/{_keep(folder, f'{name}.txt', encoded)}",
        notes=tuple(content["notes"]),
        images=tuple(f"{SOURCES}/{_keep(folder, f'{name}.{own}', picture)}" for own, picture in pictures.items()),
    )


def _beginning(text: str) -> str:
    if len(text) <= BEGINNING_CHARS:
        return text
    line_end = text.rfind("\n", BEGINNING_CHARS // 2, BEGINNING_CHARS)
    return text[: line_end if line_end > 0 else BEGINNING_CHARS]


def _keep(folder: Path, name: str, data: bytes) -> str:
    """Stores `data` as `name`, or as name-2 and so on if a different file has that name. Returns the name used."""
    stem, suffix = _split(name)
    draft = folder / f".draft-{new_id()}"
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        for number in count(1):
            path = folder / (name if number == 1 else f"{stem}-{number}{suffix}")
            try:
                os.link(draft, path)  # unlike a rename it replaces nothing, and unlike a write it is all or nothing
            except FileExistsError:
                if path.is_symlink() or not path.is_file() or path.read_bytes() != data:
                    continue
            break
        return path.name
    finally:
        draft.unlink(missing_ok=True)
