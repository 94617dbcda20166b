"""Collects what a figure may rest on: sources, tool results and a person's words, but never a model's own."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from engine.agent.thread import Exchange
from engine.events import Observed
from engine.files import paths
from engine.files.workspaces import OUTPUTS
from engine.run.recurring import NOTES
from engine.schema.messages import ToolCall
from engine.schema.source import Source
from engine.tools.base import ToolError
from engine.tracing.trace import Evidence
from engine.values import shortened

LONGEST_CALL = 300  # characters of a query or a command that name it as a figure's origin
# These give back what a model wrote, or nothing of substance. A sub-agent's own tool results count by themselves.
_NO_GROUNDS = frozenset(
    {"think", "tasks", "finish", "delegate", "send_file", "keep_note", "memory", "start_task", "stay_silent"}
    | {"submit_plan", "submit_verdict", "remind", "propose_schedule", "write_document"}
)
_WRITES = ("edit_file", "shell", "table", "keep_note", "write_document")
_READS_FILES = ("read_file", "edit_file", "shell", "table", "grep")
_FILE_NAME = re.compile(r"(?<![\w.-])[\w-]{1,100}\.[A-Za-z]\w{0,5}\b")
_REDIRECTED_TEXT = re.compile(r"\b(?:echo|printf)\b[^|;&>]{0,2000}+>>? *([\w./-]+)")
_LINE_NUMBER = re.compile(r"^(?:\d+\t|[^\s:]{1,300}:\d+:)", re.MULTILINE)  # as read_file and grep put them
_SAVED_WHOLE = re.compile(rf"characters are left out here; the whole output is in ({OUTPUTS}/[0-9a-f]{{16}}\.txt)\]")


def of_sources(workspace: Path, sources: Iterable[Source], mask: Callable[[str], str]) -> list[Evidence]:
    """Each source with all of its text, of which a prompt may have shown only the beginning.

    It is masked here, because a passage could cut a secret in two, and half of one is not recognised.
    """
    found = []
    for source in sources:
        file = None if source.complete or source.kind == "image" else source.text_path or source.path
        text = (file and _text_in(workspace, file)) or source.text
        found.append(Evidence(source.name, mask(text), is_table=source.kind == "table"))
    return found


def of_tools(
    workspace: Path, exchanges: Iterable[Exchange], sources: Sequence[Source] = (), made_earlier: Sequence[str] = ()
) -> list[Evidence]:
    """The tool results, oldest first. `made_earlier` are the paths of files that an earlier run's models wrote."""
    real = {PurePosixPath(path).name for source in sources for path in source.files}  # and those made from them
    written: dict[str, list[str]] = {}  # by a file's name, what the model wrote in the calls that name it
    unfounded = (*made_earlier, f"{NOTES}/")
    found = []
    for call, result in sorted(_answered(exchanges), key=lambda pair: pair[1].at):
        values = _values_of(call)
        own = "\n".join(values)
        names = {*_FILE_NAME.findall(own), *(PurePosixPath(path).name for path in _typed_paths(call))}
        if call.name in _READS_FILES and any(path in own for path in unfounded):
            continue
        if result.status == "said":
            found.append(Evidence("the person's answer", result.text))
        elif result.provenance and result.provenance.passages:
            found += (Evidence(passage.where, passage.text) for passage in result.provenance.passages)
        elif result.status == "ok" and call.name not in _NO_GROUNDS:
            reads_any = call.name == "grep" or (call.name == "shell" and "*" in own)
            read = {*written} if reads_any else (names | {own}) & written.keys() if call.name in _READS_FILES else set()
            if call.name == "grep":
                kept = (line for line in result.text.splitlines() if not line.startswith(unfounded))
                result = result.model_copy(update={"text": "\n".join(kept)})
            echoes = dict.fromkeys(text for name in read for text in written[name])
            found.append(_of_result(workspace, call, result, values, "\n".join([own, *echoes]), bool(read - real)))
        if call.name in _WRITES:
            made = {file.name for file in result.files} if call.name == "table" else names - real
            for name in made:
                written.setdefault(name, []).append(own)
            if call.name in ("shell", "table") and names & real:
                real |= made
    return found


def typed_files(exchanges: Iterable[Exchange]) -> list[str]:
    """The paths of the files whose content a model typed."""
    return [path for call, result in _answered(exchanges) if result.status == "ok" for path in _typed_paths(call)]


def _typed_paths(call: ToolCall) -> list[str]:
    given = _arguments_of(call)
    if call.name == "edit_file" and given.get("action") == "create":
        return [str(given.get("path"))]
    return _REDIRECTED_TEXT.findall(str(given.get("command"))) if call.name == "shell" else []


def _of_result(
    workspace: Path, call: ToolCall, result: Observed, values: Sequence[str], arguments: str, reads_own_file: bool
) -> Evidence:
    saved = _SAVED_WHOLE.search(result.text)
    text = (saved and _text_in(workspace, saved[1])) or result.text
    if call.name in ("read_file", "edit_file", "grep"):
        text = _LINE_NUMBER.sub("", text)
    if result.fetched:
        return Evidence(result.fetched[0], "\n".join([*result.fetched[1:], text]), arguments=arguments)
    # A query on no table, or on one that the model wrote, is only arithmetic on the model's own numbers.
    makes_up_rows = call.name == "table" and (reads_own_file or not _FILE_NAME.search(arguments))
    name = f"{call.name}: {shortened(values[0], LONGEST_CALL)}" if values else call.name
    return Evidence(name, text, arguments=arguments, needs_inputs=call.name == "calculate" or makes_up_rows)


def _answered(exchanges: Iterable[Exchange]) -> Iterator[tuple[ToolCall, Observed]]:
    for exchange in exchanges:
        yield from ((call, exchange.results[call.id]) for call in exchange.calls if call.id in exchange.results)


def _values_of(call: ToolCall) -> list[str]:
    """A call's arguments as text, without JSON's escapes. Those that only choose a page or a line are left out."""
    values = (value for key, value in _arguments_of(call).items() if key not in ("page", "line", "column", "action"))
    texts = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values)
    return [text.encode(errors="replace").decode() for text in texts]


def _arguments_of(call: ToolCall) -> dict[str, Any]:
    try:
        return dict(json.loads(call.arguments).items())
    except (ValueError, AttributeError, RecursionError):
        return {}


def _text_in(workspace: Path, name: str) -> str | None:
    with suppress(ToolError), paths.open_text(workspace, name) as file:
        return file.read()
    return None
