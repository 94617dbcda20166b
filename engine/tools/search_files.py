"""Finding files by name and by content. Run as a program, this module does one search for `Grep`."""

import asyncio
import faulthandler
import io
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TextIO

from pydantic import BaseModel, ConfigDict, Field

from engine.files import paths
from engine.files.folders import Found
from engine.files.paths import Entry
from engine.files.processes import running
from engine.files.sources.intake import READ_SECONDS, document_in, text_of
from engine.schema.provenance import Passage, Provenance
from engine.tools.base import Result, Tool, ToolContext, ToolError
from engine.values import Refusal, Settings, Value

UNSEARCHED = (".git", "__pycache__", "node_modules", ".venv")  # unless the pattern or the path names them
SHOWN_CHARS = 300
LONGEST_LINE = 4_000_000  # a longer one is searched in pieces
MAX_ALTERNATIVES = 64
START_SECONDS = 30
_MATCH = re.compile(r"^(.+?):[0-9]+: (.*)", re.MULTILINE)


class SearchOptions(Settings):
    max_results: int = Field(100, ge=1)
    timeout: float = Field(10, gt=0, le=600)


class GlobArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    pattern: str = Field(min_length=1, max_length=500)


class Glob(Tool[GlobArguments]):
    name = "glob"
    description = "Lists workspace files that match a pattern, such as **/*.csv."
    arguments = GlobArguments
    read_only = True
    needs = "file_searches"
    Options = SearchOptions

    def __init__(self, options: SearchOptions) -> None:
        self._options = options
        self.deadline = options.timeout + START_SECONDS

    async def run(self, arguments: GlobArguments, context: ToolContext) -> Result:
        return Result(await asyncio.to_thread(self._find, context.workspace, arguments.pattern))

    def _find(self, root: Path, text: str) -> str:
        pattern = _Pattern(text)
        stop_at = time.monotonic() + self._options.timeout
        rows: list[str] = []
        for entry, _ in _walk(root, ".", text):
            if time.monotonic() > stop_at:
                return "\n".join([*rows, "[Stopped at the time limit: there may be more.]"])
            if pattern.matches(entry.name):
                if len(rows) == self._options.max_results:
                    return "\n".join([*rows, "[There are more. Narrow the pattern.]"])
                rows.append(str(entry))
        return "\n".join(rows) or "No files match."


class GrepArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    pattern: str = Field(min_length=1, max_length=2000)
    path: str = "."
    glob: str = Field("*", max_length=500)
    ignore_case: bool = False


class _Search(Value):
    root: Path
    arguments: GrepArguments
    options: SearchOptions
    text: str | None = None  # of the document that the path names


class Grep(Tool[GrepArguments]):
    """Searches in a process of its own: a regular expression can run for years, and holds the interpreter meanwhile."""

    name = "grep"
    description = "Finds lines that match a Python regular expression in text files, or in the document at `path`."
    arguments = GrepArguments
    read_only = True
    needs = "file_searches"
    Options = SearchOptions

    def __init__(self, options: SearchOptions) -> None:
        self._options = options
        self.deadline = options.timeout + START_SECONDS + READ_SECONDS

    async def run(self, arguments: GrepArguments, context: ToolContext) -> Result:
        text = await _document_text(arguments.path, context)
        search = _Search(root=context.workspace, arguments=arguments, options=self._options, text=text)
        environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), "PYTHONIOENCODING": "utf-8:replace"}
        async with running(sys.executable, "-P", "-Wignore", "-m", __name__, env=environment) as process:
            output, errors = await process.communicate(search.model_dump_json().encode())
        found = output.decode(errors="replace").replace("\r\n", "\n").removesuffix("\n")
        if process.returncode == 0:
            return Result(found or "No matches.", provenance=_by_file(found))
        if process.returncode == 2:
            raise ToolError(found)
        if not errors.startswith(b"Timeout"):
            raise ToolError("The search failed.")
        advice = f"The search was stopped after {self._options.timeout:g} s. Simplify the pattern or narrow the path."
        if not found:
            raise ToolError(advice)
        return Result(f"{found}\n[{advice}]", provenance=_by_file(found))


def _by_file(found: str) -> Provenance:
    """Each file's lines apart, as one file may be a source and the next a model's own."""
    lines: dict[str, list[str]] = {}
    for name, line in _MATCH.findall(found):
        lines.setdefault(name, []).append(line)
    passages = (Passage(where=f"grep: {name}", text="\n".join(own), path=name) for name, own in lines.items())
    return Provenance(kind="computed", passages=tuple(passages))


async def _document_text(name: str, context: ToolContext) -> str | None:
    def content() -> bytes | None:
        with suppress(OSError):  # the search itself will say what is wrong
            if paths.resolve(context.workspace, name).is_file():
                return document_in(context.workspace, name)
        return None

    data = await asyncio.to_thread(content)
    try:
        return await text_of(name, data, context.share) if data else None
    except Refusal as refusal:
        raise ToolError(str(refusal)) from None


class _Pattern:
    """`*`, `?`, `[a-z]`, `{a,b}` and `**`, matched without backtracking over folders."""

    def __init__(self, text: str) -> None:
        text = text.removeprefix(f"{paths.SANDBOX_PATH}/")
        if text.startswith("/") or ".." in text.split("/"):
            raise ToolError("A pattern can't leave the workspace. Write it relative to the workspace.")
        self._alternatives = [[part for part in one.split("/") if part not in ("", ".")] for one in _expand(text)]

    def matches(self, name: str) -> bool:
        return any(_parts_match(parts, name.split("/")) for parts in self._alternatives)


def _expand(text: str) -> list[str]:
    expanded = [""]
    for index, piece in enumerate(re.split(r"\{([^{}]*,[^{}]*)\}", text)):
        expanded = [start + end for start in expanded for end in (piece.split(",") if index % 2 else [piece])]
        if len(expanded) > MAX_ALTERNATIVES:
            raise ToolError("The pattern has too many alternatives.")
    return expanded


def _parts_match(patterns: list[str], names: list[str]) -> bool:
    reached = {0}  # how many of the names the patterns so far can stand for
    for pattern in patterns:
        if pattern == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {count + 1 for count in reached if count < len(names) and fnmatchcase(names[count], pattern)}
        if not reached:
            return False
    return len(names) in reached


def _walk(root: Path, folder: str, pattern: str) -> Iterator[tuple[Entry, Found]]:
    return paths.walk(root, folder, lambda found: found.name not in UNSEARCHED or found.name in pattern)


def _matches(root: Path, arguments: GrepArguments, document: str | None) -> Iterator[str]:
    try:
        expression = re.compile(arguments.pattern, re.IGNORECASE if arguments.ignore_case else 0)
    except (re.error, OverflowError, RecursionError) as error:
        raise ToolError(f"The pattern is not a regular expression: {error}.") from None
    start = paths.relative_name(root, arguments.path)
    if not paths.is_folder(root, start):
        with paths.open_text(root, start) if document is None else io.StringIO(document) as text:
            yield from _matches_in(text, start, expression)
        return
    wanted = _Pattern(arguments.glob if "/" in arguments.glob else f"**/{arguments.glob or '*'}")
    for entry, found in _walk(root, start, arguments.glob):
        if entry.kind == "file" and any(map(wanted.matches, (entry.name, entry.name.removeprefix(f"{start}/")))):
            # A file that is binary or unreadable is passed over.
            with (
                suppress(ToolError, OSError),
                os.fdopen(found.open(), "rb") as file,
                paths.as_text(file, entry.name) as text,
            ):
                yield from _matches_in(text, entry.name, expression)


def _matches_in(file: TextIO, name: str, expression: re.Pattern[str]) -> Iterator[str]:
    number = 1
    while piece := file.readline(LONGEST_LINE):
        line = piece.removesuffix("\n")
        if match := expression.search(line):
            start = max(0, min(match.start() - SHOWN_CHARS // 3, len(line) - SHOWN_CHARS))
            end = start + SHOWN_CHARS
            yield f"{name}:{number}: {'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"
        number += piece.endswith("\n")


def _main() -> int:
    search = _Search.model_validate_json(sys.stdin.buffer.read())
    # This timer needs neither the interpreter nor a living parent.
    faulthandler.dump_traceback_later(search.options.timeout, exit=True)
    try:
        for count, row in enumerate(_matches(search.root, search.arguments, search.text)):
            if count == search.options.max_results:
                print("[There are more. Narrow the search.]")
                break
            print(row, flush=True)
    except ToolError as error:
        print(error)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(_main())
