"""What a run gets from the run before it: the answer, the files, the objective, the queries and what was traced."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from engine.files import copying
from engine.files.disk import copy_file, new_file, require_room, worth_waiting
from engine.files.paths import SOURCES
from engine.files.sources.intake import safe_name
from engine.files.workspaces import OUTPUTS
from engine.links import same_page
from engine.run import grounds
from engine.run.evidence import threads_of
from engine.run.origins import calls_in
from engine.run.state import RunState
from engine.schema.provenance import Origin
from engine.schema.source import Source
from engine.schema.trace import Finding
from engine.services import DAY, Services

MOST_QUERIES = 8
LONGEST_QUERY = 2000
LONGEST_DRAFT = 6000
LONGEST_INLINE_ANSWER = 12_000
MOST_INHERITED = 10
MOST_ORIGIN_CHARS = 200_000
MOST_BYTES = 200 * 2**20  # of a workspace that is passed on
MOST_ENTRIES = 20_000
MOST_NAMED = 40
EARLIER = PurePosixPath(SOURCES, "earlier")
ANSWER = EARLIER / "previous-answer.md"
_NOT_PASSED_ON = (SOURCES, OUTPUTS, "PLAN.md")


def objective(earlier: RunState) -> Source:
    comments = earlier.start.revises.comments if earlier.start.revises else ()
    text = "\n".join([earlier.start.objective, *comments, *earlier.corrections])
    name = "the previous objective in this conversation (use it only if the objective refers to it)"
    return Source(name=name, text=text[:LONGEST_QUERY], complete=len(text) <= LONGEST_QUERY)


def unverified_work(earlier: RunState) -> list[Source]:
    return [
        Source(
            name=f"unverified work of the previous run, to be checked before it is used: {work.title}",
            text=f"{work.text[:LONGEST_DRAFT]}\n\n{work.feedback and f'Its reviewer said: {work.feedback}'}",
            complete=len(work.text) <= LONGEST_DRAFT,
        )
        for work in earlier.unverified_work
    ]


def findings(earlier: RunState) -> list[Finding]:
    """What was looked up for the earlier run's verified work, its answer's first, and for the runs before it."""
    traces = [earlier.answer.trace if earlier.answer else None, *(node.trace for node in earlier.verified)]
    return [*(one for trace in traces if trace for _, one in trace.everything), *earlier.traced_earlier]


def cited(earlier: RunState) -> list[str]:
    """The pages that the earlier run both read and cited, which a follow-up may cite again."""
    addresses = {same_page(one.text) for one in findings(earlier) if one.kind == "link"}
    return [address for address in sorted(earlier.fetched) if same_page(address) in addresses]


class Copy(NamedTuple):
    """A file that an earlier run made, and that this one has among its sources."""

    run_id: str
    was: str  # its path there, as that run's origins know it
    path: str


def inherit(services: Services, run_id: str, earlier: dict[str, RunState]) -> tuple[list[Source], list[Copy]]:
    """Copies the earlier runs' last answer and files into this run. The files are listed without their text."""
    to, inherited, copies = services.workspaces.of(run_id), [], []
    answers = [one.answer.text for one in earlier.values() if one.answer and one.end and one.end.state == "succeeded"]
    inherited += [_previous_answer(to, text) for text in answers[:1]]
    left: dict[str, _Left] = {}
    for earlier_id, state in earlier.items():
        for one in _left_by(services, earlier_id, state):
            if one.name != ANSWER.name and (one.folder / one.source.files[0]).is_file():
                left.setdefault(one.name, one)
    left_out = list(left)[MOST_INHERITED:]
    for one in list(left.values())[:MOST_INHERITED]:
        try:
            inherited.append(source := _copied(one, to))
        except OSError as error:
            if worth_waiting(error):
                raise
            left_out.append(f"{one.name} (it could not be copied: {error.strerror})")
        else:
            if source.earlier == "made":
                copies.append(Copy(one.run_id, one.source.files[0], source.files[0]))
    if left_out:
        inherited.append(Source(name="files of the previous run that are not available", text="\n".join(left_out)))
    return inherited, copies


class _Left(NamedTuple):
    run_id: str
    folder: Path  # where the source's paths begin
    source: Source
    name: str  # of its copy
    how: str


def _left_by(services: Services, run_id: str, state: RunState) -> Iterator[_Left]:
    made = [(file, "made by") for file in state.files]
    made += [(file, "unverified, made by") for work in state.unverified_work for file in work.files]
    for file, how in made:
        source = Source(name=file.name, path=file.path, earlier="made")
        yield _Left(run_id, services.workspaces.data_dir, source, safe_name(file.name), how)
    for source in state.sources:
        if source.path:
            how = "made by" if source.earlier == "made" else "from"
            yield _Left(run_id, services.workspaces.of(run_id), source, PurePosixPath(source.path).name, how)


def _copied(left: _Left, to: Path) -> Source:
    source = left.source
    moved = {name: str(EARLIER / PurePosixPath(name).name) for name in source.files}
    moved[source.files[0]] = str(EARLIER / left.name)
    for name, path in moved.items():
        copy_file(left.folder / name, to / path)
    return Source(
        name=f"{left.name}, {left.how} the previous run",
        kind=source.kind,
        complete=False,
        path=moved[source.files[0]],
        text_path=source.text_path and moved[source.text_path],
        images=tuple(moved[image] for image in source.images),
        earlier=source.earlier or "given",
    )


def _previous_answer(workspace: Path, text: str) -> Source:
    data = text.encode()
    with new_file(workspace / ANSWER, len(data)) as file:
        file.write(data)
    return Source(
        name="the previous answer in this conversation (use it only if the objective refers to it)",
        text=text[:LONGEST_INLINE_ANSWER],
        complete=len(text) <= LONGEST_INLINE_ANSWER,
        path=str(ANSWER),
        earlier="made",
    )


def origins(services: Services, run_id: str, earlier: dict[str, RunState], copies: list[Copy]) -> dict[str, Origin]:
    """What went into the files that this run has from earlier ones. A file that is left out counts for nothing."""
    to = services.workspaces.of(run_id)
    found: dict[str, Origin] = {}
    for index, (earlier_id, state) in enumerate(earlier.items()):
        moved = {copy.was: copy.path for copy in copies if copy.run_id == earlier_id}
        if index == 0:  # only the last run's workspace is passed on
            calls = calls_in(step for thread in state.threads.values() for step in thread.task)
            wrote = [*(path for call in reversed(calls) for path in call.provenance.wrote), *state.origins_earlier]
            moved |= {path: path for path in wrote if not path.startswith(f"{SOURCES}/") and os.path.lexists(to / path)}
        if moved:
            checked = grounds.of_run(services, earlier_id, state)().checked(moved)
            found |= {moved[was]: origin for was, origin in checked.items()}
    sizes = accumulate(len(path) + len(origin.model_dump_json()) for path, origin in found.items())
    return dict(entry for entry, size in zip(found.items(), sizes, strict=True) if size <= MOST_ORIGIN_CHARS)


def queries(earlier: RunState) -> list[Source]:
    """The latest searches and SQL queries of the tries that passed review. `earlier` must hold its agents' steps."""
    worked: dict[str, None] = {}
    for node in earlier.verified:
        for thread in threads_of(earlier, f"execute/{node.node.id}/{node.attempt}"):
            for call, result in thread.observations():
                if result.status == "ok" and (query := _query_in(call.arguments)):
                    worked[f"{call.name}: {query}"] = None
    name = f"queries that worked in the previous run, whose sources are now in {SOURCES}/earlier"
    return [Source(name=name, text="\n".join(list(worked)[-MOST_QUERIES:]))] if worked else []


def _query_in(arguments: str) -> str | None:
    given = json.loads(arguments)  # the call has succeeded, so this is an object
    query = given.get("sql") or given.get("query")
    return query if isinstance(query, str) and len(query) <= LONGEST_QUERY else None


def still_in_use(earlier: RunState) -> Callable[[str, float], bool]:
    """Picks the files and folders that the earlier run named, or that changed during it or in the day before.

    Any run in a conversation may be a follow-up. Without this, each would carry all that its chat has ever made.
    """
    named = "\n".join(call.arguments for thread in earlier.threads.values() for call, _ in thread.observations())
    return lambda name, changed_at: changed_at > earlier.start.at - DAY or name in named


def workspace(origin: Path, to: Path, wanted: Callable[[str, float], bool] = lambda name, at: True) -> list[Source]:
    """Copies an earlier run's files and folders, the smallest first, and returns a list of them for the model."""
    copied, left_out, size, entries = [], [], 0, 0
    for extent, name in sorted(_measured(origin), key=lambda each: each[0].size):
        if not wanted(name, extent.changed_at):
            continue
        if size + extent.size > MOST_BYTES or entries + extent.entries > MOST_ENTRIES:
            left_out.append(f"{name} (too large)")
            continue
        try:
            require_room(to, extent.size)
            copying.copy(origin, name, to)
        except OSError as error:
            if worth_waiting(error):
                raise
            left_out.append(f"{name} ({error.strerror})")
        else:
            copied.append(name)
            size, entries = size + extent.size, entries + extent.entries
    lists = {"files and folders that the previous run left in the workspace": copied}
    lists["files and folders of the previous run that could not be kept"] = left_out
    return [_listed(name, names) for name, names in lists.items() if names]


def _measured(origin: Path) -> Iterator[tuple[copying.Extent, str]]:
    for path in sorted(origin.iterdir())[:MOST_ENTRIES]:
        if path.name not in _NOT_PASSED_ON:
            with suppress(FileNotFoundError, PermissionError):
                yield copying.extent(origin, path.name, MOST_ENTRIES), path.name


def _listed(title: str, names: list[str]) -> Source:
    # A command can make a name that is not UTF-8, which the journal couldn't store.
    text = "\n".join(sorted(names)[:MOST_NAMED]).encode(errors="replace").decode()
    return Source(name=title, text=text, complete=len(names) <= MOST_NAMED)
