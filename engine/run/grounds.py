"""Collects what a figure may rest on: sources, tool results and a person's words, but never a model's own."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from engine.files import paths
from engine.run.origins import DATA, Call, Origins, calls_in
from engine.run.state import RunState
from engine.schema.provenance import Literals, Origin
from engine.schema.source import Source
from engine.schema.trace import Finding
from engine.services import Services
from engine.tools.base import ToolError
from engine.tracing.evidence import INTRODUCTIONS, Evidence
from engine.values import shortened
from purser_common.language import in_english, phrase

LONGEST_CALL = 300  # characters of a query or a command that name it as a figure's origin
_EARLIER = "an earlier run, which had it from "
_EARLIER_CALL = "an earlier run's "
_UNREAD = "which is only a glimpse of a page. Fetch the page, and take it from there"
_LINE_NUMBER = re.compile(r"^\d+\t", re.MULTILINE)  # as a file's viewer puts them
_ROW_COUNT = re.compile(r"^[\d,]+ rows(?=\. Columns: )", re.MULTILINE)  # as a long table is described to a model


class Grounds(NamedTuple):
    evidence: list[Evidence]
    origins: Origins

    def checked(self, paths: Iterable[str]) -> dict[str, Origin]:
        """The origins of some files. One that holds data keeps only those of its inputs that are not traced."""
        from engine.tracing.trace import traced_inputs  # here, since its patterns would slow every start

        origins = {path: self.origins.of(path) for path in paths}
        inputs = [literal for one in origins.values() if one.has_data for literal in one.literals.inputs]
        traced = traced_inputs(inputs, self.evidence) if inputs else set()
        for path, one in origins.items():
            if one.has_data:
                left = tuple(literal for literal in one.literals.inputs if literal not in traced)
                origins[path] = one.model_copy(update={"literals": one.literals.model_copy(update={"inputs": left})})
        return origins


def of_run(services: Services, run_id: str, state: RunState) -> Callable[[], Grounds]:
    """Takes what it needs from the state, which other nodes go on changing. What it returns reads files, and blocks."""
    workspace, told = services.workspaces.of(run_id), _what_it_was_told(services, state)
    workers = (thread for name, thread in state.threads.items() if not name.startswith(("verify", "check")))
    calls = calls_in(exchange for thread in workers for exchange in thread.task)
    # A source with no file that the run was not given is only a note, such as on a link that can't be read.
    given = [one for one in state.sources if (one.path or one in state.start.sources) and one.earlier != "made"]
    known = {path: Origin() for one in state.sources if one.earlier == "made" for path in one.files}
    known |= {skill.folder: DATA for skill in state.skills.values() if skill.folder}

    def read() -> Grounds:
        origins = Origins(known | state.origins_earlier)
        results = of_tools(workspace, calls, origins, previews_count=not state.blueprint.check_citations)
        return Grounds([*of_sources(workspace, given, services.mask), *told, *results], origins)

    return read


def _what_it_was_told(services: Services, state: RunState) -> list[Evidence]:
    start, blueprint = state.start, state.blueprint
    # An objective that the chat agent wrote is a model's words, so the person's own stand in for it.
    words = [*(start.own_words or [start.objective]), *state.corrections]
    words += start.revises.comments if start.revises else ()
    settings = [blueprint.context, blueprint.execute.context, *blueprint.criteria]
    settings += [skill.instructions for skill in state.skills.values()]
    remembered = [state.memory.curated, *state.memory.recalled] if state.memory else []
    return [
        Evidence(phrase("the person's message"), "\n\n".join(words)),
        *of_earlier_runs(state.traced_earlier),
        Evidence(phrase("the blueprint and its skills"), "\n\n".join(settings)),
        Evidence(phrase("memory"), "\n\n".join(remembered)),
        Evidence(phrase("today's date"), datetime.fromtimestamp(start.at, services.periods.zone).date().isoformat()),
    ]


def of_sources(workspace: Path, sources: Iterable[Source], mask: Callable[[str], str]) -> list[Evidence]:
    """Each source with all of its text, of which a prompt may have shown only the beginning.

    It is masked here, because a passage could cut a secret in two, and half of one is not recognised.
    """
    found = []
    for source in sources:
        file = None if source.complete or source.kind == "image" else source.text_path or source.path
        text = (file and _text_in(workspace, file)) or source.text
        name = PurePosixPath(source.path or in_english(source.name))
        found.append(Evidence(source.name, mask(text), source.kind == "table", titles=(name.name, name.stem)))
        if source.kind == "table" and not source.complete and (counts := _ROW_COUNT.findall(source.text)):
            found.append(
                Evidence(
                    phrase("the number of rows in {name}", name=source.name), "\n\n".join(counts), decimal_mark="."
                )
            )
    return found


def of_earlier_runs(findings: Iterable[Finding]) -> list[Evidence]:
    """What earlier runs traced. A number counts as its source had it, and a condition stays a condition."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for one in findings:
        groups[one.role, one.where].append(one.exact or one.text)
    found = []
    for (role, where), values in groups.items():
        if not role:
            name = (
                where
                if where.startswith(_EARLIER)
                else phrase("an earlier run, which had it from {source}", source=where)
            )
            found.append(Evidence(name, "\n\n".join(values), decimal_mark="."))
        elif role in INTRODUCTIONS:
            call = where.removeprefix(INTRODUCTIONS[role]).removeprefix(_EARLIER_CALL)
            # Translators: {call} is a query, a command or a file's name.
            name = phrase("an earlier run's {call}", call=call)
            own = {each: tuple(values) if each == role else () for each in INTRODUCTIONS}
            literals = Literals(conditions=own["condition"], constants=own["constant"])
            found.append(Evidence(name, "", literals=literals, titles=own["title"]))
    return found


def of_tools(
    workspace: Path, calls: Iterable[Call], origins: Origins, *, previews_count: bool = True
) -> list[Evidence]:
    """The results of the calls. It adds the files that they wrote to `origins`."""
    found: list[Evidence] = []
    for call in calls:
        if call.result.status == "said":
            found.append(Evidence(phrase("the person's answer"), call.result.text))
        elif call.result.status == "ok":
            doubt = _UNREAD if call.provenance.kind == "preview" and not previews_count else ""
            found += _of_result(workspace, call, origins, doubt)
        origins.add(call)
    return found


def _of_result(workspace: Path, call: Call, origins: Origins, doubt: str) -> Iterator[Evidence]:
    result, provenance = call.result, call.provenance
    if provenance.titles:
        yield Evidence(", ".join(provenance.wrote[:3]), "", titles=provenance.titles)
    for passage in provenance.passages:
        yield _made_from(origins.of(passage.path) if passage.path else DATA, passage.where, passage.text)
    if provenance.passages or provenance.kind == "typed":
        return
    text = (result.saved_as and _text_in(workspace, result.saved_as)) or result.text
    if call.name in ("read_file", "edit_file"):
        text = _LINE_NUMBER.sub("", text)
    name = f"{call.name}: {shortened(call.values[0], LONGEST_CALL)}" if call.values else call.name
    if result.fetched:
        name, text = result.fetched[0], "\n".join([*result.fetched[1:], text])
    if result.provenance:
        yield _made_from(origins.behind(call), name, text, doubt)
    else:
        yield Evidence(name, text, arguments="\n".join(call.values))


def _made_from(origin: Origin, name: str, text: str, doubt: str = "") -> Evidence:
    typed = "\n".join(origin.typed)
    return Evidence(
        name, text, arguments=typed, needs_inputs=not origin.has_data, literals=origin.literals, doubt=doubt
    )


def _text_in(workspace: Path, name: str) -> str | None:
    with suppress(ToolError), paths.open_text(workspace, name) as file:
        return file.read()
    return None
