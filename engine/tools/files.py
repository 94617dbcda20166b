"""Reading, editing and handing over the files of a workspace."""

import asyncio
import hashlib
import io
import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal, TextIO

from pydantic import BaseModel, ConfigDict, Field

from engine.capacity import Share
from engine.files import paths
from engine.files.encodings import encoding_notes
from engine.files.sources.images import image_size
from engine.files.sources.intake import READ_SECONDS, document_in, text_and_notes
from engine.schema.provenance import Literals, Provenance
from engine.tools.base import Result, Tool, ToolContext, ToolError
from engine.tracing import literals
from engine.values import Refusal, Settings

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
MAX_EDIT_BYTES = 10_000_000
MAX_LISTED = 200
KEPT_CHARS = 5_000_000  # of the latest document's text


class PageOptions(Settings):
    page_chars: int = Field(8000, ge=200)


class _Viewer:
    """Shows folders, images, text and documents. It keeps the latest document's text, for turning its pages."""

    def __init__(self, page_chars: int) -> None:
        self._page_chars = page_chars
        self._latest: tuple[bytes, tuple[str, list[str]]] | None = None

    async def view(self, context: ToolContext, name: str, line: int, column: int, *, raw: bool = False) -> Result:
        """With `raw`, a document that is text in itself, such as a mail, is shown as it is stored."""
        shown = await asyncio.to_thread(_view, context.workspace, name, line, column, self._page_chars, raw=raw)
        provenance = Provenance(kind="computed", read=(paths.relative_name(context.workspace, name),))
        if isinstance(shown, Result):
            return replace(shown, provenance=provenance)
        text, notes = await self._read(name, shown, context.share)
        page = await asyncio.to_thread(lambda: _page(io.StringIO(text), line, column, self._page_chars))
        return Result(_with_notes(page, notes), provenance=provenance)

    async def _read(self, name: str, data: bytes, share: Share) -> tuple[str, list[str]]:
        digest = (await asyncio.to_thread(hashlib.sha256, data)).digest()
        if self._latest and self._latest[0] == digest:
            return self._latest[1]
        try:
            read = await text_and_notes(name, data, share)
        except Refusal as refusal:
            raise ToolError(str(refusal)) from None
        self._latest = (digest, read) if len(read[0]) <= KEPT_CHARS else None
        return read


class ReadArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    path: str
    line: int = Field(1, ge=1)
    column: int = Field(1, ge=1)


class ReadFile(Tool[ReadArguments]):
    name = "read_file"
    description = "Shows a workspace file or document (one page, from `line`), an image or a folder."
    arguments = ReadArguments
    deadline = READ_SECONDS + 10  # so that the reader names its own limit
    read_only = True
    Options = PageOptions

    def __init__(self, options: PageOptions) -> None:
        self._viewer = _Viewer(options.page_chars)

    async def run(self, arguments: ReadArguments, context: ToolContext) -> Result:
        return await self._viewer.view(context, arguments.path, arguments.line, arguments.column)


class EditArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: Literal["view", "create", "replace", "insert"]
    path: str
    text: str | None = None
    old: str | None = None
    line: int | None = Field(None, ge=0)
    column: int = Field(1, ge=1)


class Editor(Tool[EditArguments]):
    name = "edit_file"
    description = (
        "Workspace files. view: a page from `line`, an image or a folder. create: write `text` as the whole file. "
        "replace: change the one exact match of `old` to `text`. insert: add `text` after `line` (0: at the top)."
    )
    arguments = EditArguments
    Options = PageOptions

    def __init__(self, options: PageOptions, only: str | None = None) -> None:
        self._viewer = _Viewer(options.page_chars)
        self._only = only
        self._editing = threading.Lock()  # two edits of one file, side by side, would lose one
        if only:
            self.description += f" Only {only} may be changed."

    def risky(self, arguments: EditArguments, context: ToolContext) -> bool:
        return False

    async def run(self, arguments: EditArguments, context: ToolContext) -> Result:
        if arguments.action == "view":
            return await self._viewer.view(context, arguments.path, arguments.line or 1, arguments.column, raw=True)
        return await asyncio.to_thread(self._edit, context.workspace, arguments)

    def _edit(self, root: Path, arguments: EditArguments) -> Result:
        paths.resolve(root, arguments.path, writing=True)
        name = paths.relative_name(root, arguments.path)
        if self._only and name != self._only:
            raise ToolError(f"Only {self._only} may be changed here.")
        if arguments.text is None:
            raise ToolError(f"{arguments.action} needs `text`.")
        with self._editing:
            if arguments.action == "create":
                content, report = arguments.text, f"Wrote {name}."
            else:
                before = _editable_text(root, name)
                mark = "\ufeff" if before.startswith("\ufeff") else ""
                before = before.removeprefix(mark)
                if arguments.action == "replace":
                    after, line = _replace(before, arguments.old, arguments.text)
                else:
                    after, line = _insert(before, arguments.line, arguments.text)
                content, report = mark + after, f"Changed {name} at line {line}."
            try:
                paths.write_bytes(root, name, content.encode())
            except UnicodeEncodeError:
                raise ToolError("`text` is not valid Unicode.") from None
        # A script's numbers are sorted when it is run.
        numbers = Literals() if name.lower().endswith(literals.SCRIPTS) else literals.in_data(arguments.text)
        read = () if arguments.action == "create" else (name,)
        return Result(report, provenance=Provenance(kind="typed", read=read, wrote=(name,), literals=numbers))


class SendOptions(Settings):
    max_mb: int = Field(50, ge=1)  # the most that Telegram takes from a bot


class SendArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    path: str


class SendFile(Tool[SendArguments]):
    name = "send_file"
    description = "Sends a workspace file to the person, with the answer."
    arguments = SendArguments
    read_only = True
    Options = SendOptions

    def __init__(self, options: SendOptions) -> None:
        self._max_mb = options.max_mb

    async def run(self, arguments: SendArguments, context: ToolContext) -> Result:
        name = await asyncio.to_thread(self._sendable, context.workspace, arguments.path)
        return Result(f"{name} will be sent with the answer.", deliver=(name,))

    def _sendable(self, root: Path, name: str) -> str:
        with paths.open_file(root, name) as file:
            size = os.fstat(file.fileno()).st_size
        if not size:
            raise ToolError(f"{name} is empty.")
        if size > self._max_mb * 1_000_000:
            raise ToolError(f"{name} is over the limit of {self._max_mb} MB. Compress or split it.")
        return paths.relative_name(root, name)


def _view(root: Path, name: str, line: int, column: int, page_chars: int, *, raw: bool) -> Result | bytes:
    """What to show, or the content of a document, which only a reader may parse."""
    if paths.is_folder(root, name):
        return Result(_listing(root, name, line))
    if name.lower().endswith(IMAGE_SUFFIXES):
        return _image(root, name)
    if not (raw and name.lower().endswith((".eml", ".rtf"))) and (document := document_in(root, name)):
        return document
    with paths.open_text(root, name) as text:
        return Result(_with_notes(_page(text, line, column, page_chars), encoding_notes(text.encoding)))


def _with_notes(page: str, notes: list[str]) -> str:
    return "\n".join([*(f"[{note}]" for note in notes), page])


def _listing(root: Path, name: str, first: int) -> str:
    entries = paths.list_folder(root, name)
    end = first - 1 + MAX_LISTED
    rows = [str(entry) for entry in entries[first - 1 : end]]
    if len(entries) > end:
        rows.append(f"[{len(entries) - end:,} more: continue with line={end + 1}]")
    return "\n".join(rows) or f"[The folder has {len(entries):,} entries.]"


def _image(root: Path, name: str) -> Result:
    with paths.open_file(root, name) as file:
        if not (size := image_size(file)):
            raise ToolError(f"{name} is damaged, too large or not an image.")
    width, height = size
    name = paths.relative_name(root, name)
    return Result(f"{name}: an image of {width}×{height} pixels.", images=(name,))


def _page(file: TextIO, line: int, column: int, page_chars: int) -> str:
    """Numbered lines from a place in the file. Only a line that is longer than a page is split."""
    rows: list[str] = []
    room, number = page_chars, 0
    for number, start, piece in _pieces(file, page_chars):
        skipped = max(column - start, 0) if number == line else 0
        if number < line or skipped >= len(piece):
            continue
        row = f"{number}\t" + piece[skipped:].removesuffix("\n")
        if rows and (len(row) >= room or start > 1):
            within = f", column={start}" if start > 1 else ""
            return "\n".join([*rows, f"[More: continue with line={number}{within}]"])
        rows.append(row)
        room -= len(row) + 1
    return "\n".join(rows) or (f"[The file ends at line {number}.]" if number else "[The file is empty.]")


def _pieces(file: TextIO, longest: int) -> Iterator[tuple[int, int, str]]:
    """The text in bounded pieces, each with its line and column."""
    line = column = 1
    while piece := file.readline(longest):
        yield line, column, piece
        line, column = (line + 1, 1) if piece.endswith("\n") else (line, column + len(piece))


def _editable_text(root: Path, name: str) -> str:
    try:
        return paths.read_bytes(root, name, MAX_EDIT_BYTES).decode()
    except UnicodeDecodeError:
        raise ToolError(f"{name} is not UTF-8 text, so an edit would damage it. Create it anew.") from None


def _replace(content: str, old: str | None, new: str) -> tuple[str, int]:
    if not old:
        raise ToolError("replace needs `old`, the exact text to change.")
    new = _with_line_ends_of(content, new)
    if (converted := _with_line_ends_of(content, old)) in content:
        old = converted
    first = content.find(old)
    if first < 0:
        raise ToolError("`old` is not in the file. View the file and copy the text exactly, without line numbers.")
    line = content.count("\n", 0, first) + 1
    if (second := content.find(old, first + 1)) >= 0:
        again = content.count("\n", 0, second) + 1
        raise ToolError(f"`old` matches at line {line} and again at line {again}. Include more of the text around it.")
    return content[:first] + new + content[first + len(old) :], line


def _insert(content: str, line: int | None, text: str) -> tuple[str, int]:
    lines = io.StringIO(content, newline="").readlines()  # splitlines() also splits where a view doesn't
    if line is None or line > len(lines):
        raise ToolError(f"insert needs `line`, from 0 to {len(lines)}.")
    if not text.endswith("\n"):
        text += "\n"
    if line and not lines[line - 1].endswith(("\n", "\r")):
        text = "\n" + text
    return "".join([*lines[:line], _with_line_ends_of(content, text), *lines[line:]]), line + 1


def _with_line_ends_of(content: str, text: str) -> str:
    """Gives `text` the file's line ends. The model is shown line feeds only, so it writes only those."""
    return text.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in content else text
