"""Follows what went into each file of a workspace, from what the tools recorded."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from engine.agent.thread import Exchange
from engine.events import Observed
from engine.files.paths import SOURCES
from engine.schema.messages import ToolCall
from engine.schema.provenance import Origin, Provenance
from engine.tracing.literals import joined

# These give back what a model wrote, or nothing of substance. A sub-agent's own tool results count by themselves.
_OWN_WORDS = frozenset(
    {"think", "tasks", "finish", "delegate", "send_file", "keep_note", "memory", "start_task", "stay_silent"}
    | {"submit_plan", "submit_verdict", "remind", "propose_schedule", "write_document"}
)
_NO_CONTENT = ("page", "line", "column", "action", "old")  # arguments that only choose a place
DATA = Origin(has_data=True)


class Call(NamedTuple):
    """A tool call that has ended."""

    name: str
    values: tuple[str, ...]  # its arguments as text, without JSON's escapes
    result: Observed
    provenance: Provenance
    began_at: float


def calls_in(exchanges: Iterable[Exchange]) -> list[Call]:
    """The calls, in the order in which they ended."""
    return sorted((call for exchange in exchanges for call in _calls(exchange)), key=lambda call: call.result.at)


def _calls(exchange: Exchange) -> Iterator[Call]:
    for call in exchange.calls:
        if result := exchange.results.get(call.id):
            provenance = result.provenance or Provenance(kind="typed" if call.name in _OWN_WORDS else "found")
            yield Call(call.name, _values_of(call), result, provenance, exchange.opening.at)


def _values_of(call: ToolCall) -> tuple[str, ...]:
    try:
        given: dict[str, Any] = dict(json.loads(call.arguments).items())
    except (ValueError, AttributeError, RecursionError):
        return ()
    values = (value for key, value in given.items() if key not in _NO_CONTENT)
    texts = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values)
    return tuple(text.encode(errors="replace").decode() for text in texts)


class Origins:
    """A file holds data only if it is a source, or if a call is known to have made it from data."""

    def __init__(self, known: Mapping[str, Origin] | None = None) -> None:
        # By the path of a file or a folder in the workspace, or of a copy that was made for sending.
        self.by_path = {SOURCES: DATA, **(known or {})}
        self._writers: dict[str, Observed] = {}

    def of(self, path: str) -> Origin:
        nearest = (name for name in (path, *map(str, PurePosixPath(path).parents)) if name in self.by_path)
        return self.by_path.get(next(nearest, ""), Origin())

    def behind(self, call: Call) -> Origin:
        """What went into a call's result. Ask before `add`, as the call may have changed a file that it read."""
        provenance = call.provenance
        own = Origin(has_data=provenance.kind in ("found", "preview"), typed=call.values, literals=provenance.literals)
        return _merged([own, *map(self.of, provenance.read)])

    def add(self, call: Call) -> None:
        result, origin = call.result, self.behind(call)
        for path in (*call.provenance.wrote, *filter(None, [result.saved_as])):
            # Nodes share a folder, so a command may have seen a file change that another node's call wrote.
            other = self._writers.get(path)
            overlaps = other and other.thread != result.thread and other.at > call.began_at
            self.by_path[path] = _merged([origin, self.by_path[path]]) if overlaps else origin
            self._writers[path] = result
        for file in result.files:
            self.by_path[file.path] = self.of(file.origin)


def _merged(origins: list[Origin]) -> Origin:
    return Origin(
        has_data=any(one.has_data for one in origins),
        typed=tuple(dict.fromkeys(text for one in origins for text in one.typed)),
        literals=joined(one.literals for one in origins),
    )
