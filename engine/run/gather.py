"""The sources that a run fetches for itself before it plans."""

import asyncio
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from sqlalchemy import Connection, select

from engine.events import Gathered, RunStarted
from engine.files.disk import copy_file, new_file, worth_waiting
from engine.files.sources.intake import safe_name
from engine.links import links
from engine.memory import curated
from engine.requester import hook_named
from engine.run import follow_up, recurring
from engine.run.state import RunState
from engine.schema.source import MOST_SOURCES, Source
from engine.services import Services
from engine.store import jobs
from engine.store.tables import runs
from engine.tools.web.fetch import add_link
from engine.values import Refusal

MOST_LINKS = 5
MOST_INHERITED = 10
LONGEST_INLINE_ANSWER = 12_000
EARLIER = PurePosixPath("sources/earlier")
ANSWER = EARLIER / "previous-answer.md"


async def gather(services: Services, run_id: str, start: RunStarted) -> Gathered:
    earlier = await services.store.read(lambda connection: _runs_before(connection, start))
    sources: list[Source] = []
    background: list[Source] = []
    last_answers: tuple[Source, ...] = ()
    if earlier and start.allowance:
        [(last_id, last)] = earlier.items()
        last_answers = recurring.last_answers(last, services.periods.zone)
        background = await asyncio.to_thread(_from_last_slot, services, run_id, last_id)
    elif earlier:
        sources = await asyncio.to_thread(_inherit, services, run_id, earlier) if start.conversation_id else []
        background = await asyncio.to_thread(_follow_up, services, run_id, start, earlier)

    given = links("\n".join([start.objective, *start.own_words[-1:]])) if start.blueprint.fetch_links else []
    fetched = [source.name for source in start.sources if source.name in links(start.objective)]
    addresses, problems = [address for address in given if address not in fetched][:MOST_LINKS], []
    for address, result in zip(
        addresses, await asyncio.gather(*(_read(services, run_id, start, a) for a in addresses)), strict=True
    ):
        if isinstance(result, Source):
            sources.append(result.model_copy(update={"name": address}))
            fetched.append(address)
        else:
            sources.append(Source(name=address, text=f"This link could not be read: {result}"))
            problems.append(f"{address}: {result}")
    if caveat := _about_older_files(start):
        sources.append(Source(name="a note about the files", text=caveat))
    return Gathered(
        sources=services.masked(sources),
        fetched=tuple(fetched),
        problems=tuple(problems),
        caveat=caveat,
        background=services.masked(background),
        last_answers=services.masked(last_answers),
        traced=tuple(dict.fromkeys(one for state in earlier.values() for one in follow_up.traced(state))),
        typed_files=tuple(path for state in earlier.values() for path in follow_up.typed_files(state)),
    )


def was_made_earlier(source: Source) -> bool:
    """Whether a source is an earlier run's answer or one of the files that it made, and so a model's own words."""
    return source.path == str(ANSWER) or source.name.endswith(" made by the previous run")


def copy_sources(sources: Iterable[Source], origin: Path, workspace: Path) -> None:
    """Copies sources into a run's workspace, all or none.

    Raises FileNotFoundError if one is gone, and Refusal if the disk is full.
    """
    names = [name for source in sources for name in source.files]
    new = [workspace / name for name in names if not (workspace / name).exists()]
    for name in names:
        try:
            copy_file(origin / name, workspace / name)
        except OSError as error:
            for path in new:
                path.unlink(missing_ok=True)
            if isinstance(error, FileNotFoundError) or worth_waiting(error):
                raise
            raise Refusal(f"Can't make a copy of {PurePosixPath(name).name} for the run: {error.strerror}.") from None


def _about_older_files(start: RunStarted) -> str:
    """A note that older files may be missing, for a run that got as many sources as a conversation keeps."""
    if not start.conversation_id or start.revises or len(start.sources) < MOST_SOURCES:
        return ""
    oldest = start.sources[0].name
    return f"A run takes a chat's latest {MOST_SOURCES} files. Any that were sent before {oldest} are left out."


async def _read(services: Services, run_id: str, start: RunStarted, address: str) -> Source | str:
    share = services.toolbox.capacity.share(start.requester.person)
    try:
        return await add_link(services.workspaces.of(run_id), address, services.settings.internet, share)
    except Refusal as refusal:
        return str(refusal)


def _runs_before(connection: Connection, start: RunStarted) -> dict[str, RunState]:
    """The runs that this one may build on, with their agents' steps.

    For a schedule, that is its last success: a failed run may have noted news that nobody was told.
    In a conversation, it is the last run, so that "try again" has its files, and the last one that had an answer.
    A webhook's run follows no other: the last one in its chat may have been a person's, with their files.
    """
    if hook_named(start.requester.person):
        return {}
    found = [start.revises.run_id] if start.revises else []
    if start.allowance or start.conversation_id:
        forgotten_at = curated.read(connection, curated.owner_of(start.requester)).forgotten_at
        ended = select(runs.c.id).where(runs.c.ended_at <= start.at, runs.c.created_at > forgotten_at)
        last = ended.order_by(runs.c.ended_at.desc()).limit(1)
        if start.allowance:
            queries = [last.where(runs.c.schedule_id == start.allowance.id, runs.c.state == "succeeded")]
        else:
            last = last.where(runs.c.conversation_id == start.conversation_id, runs.c.silent.is_(False))
            queries = [last, last.where(runs.c.state == "succeeded")]
        found += filter(None, map(connection.scalar, queries))
    return {run_id: RunState.of(event for _, event in jobs.read(connection, run_id)) for run_id in dict.fromkeys(found)}


def _from_last_slot(services: Services, run_id: str, last_id: str) -> list[Source]:
    workspace = services.workspaces.of(run_id)
    return [*follow_up.workspace(services.workspaces.of(last_id), workspace), *recurring.notes(workspace)]


def _follow_up(services: Services, run_id: str, start: RunStarted, earlier: dict[str, RunState]) -> list[Source]:
    last_id, last = next(iter(earlier.items()))
    if last.pruned:
        return []
    background = [] if start.revises else [follow_up.objective(last)]
    background += follow_up.unverified_work(last)
    # In a group, others saw the objective and the answer, but not what the work left behind.
    if last.start.requester.person == start.requester.person:
        background += follow_up.queries(last)
        origin, workspace = services.workspaces.of(last_id), services.workspaces.of(run_id)
        background += follow_up.workspace(origin, workspace, follow_up.still_in_use(last))
    return background


def _inherit(services: Services, run_id: str, earlier: dict[str, RunState]) -> list[Source]:
    """Copies the earlier runs' last answer and files into this run.

    The files are listed by name, without their text.
    """
    workspace = services.workspaces.of(run_id)
    inherited: list[Source] = []
    files: dict[str, tuple[Path, str]] = {}
    for earlier_id, state in earlier.items():
        if state.answer and state.end and state.end.state == "succeeded" and not inherited:
            inherited.append(_previous_answer(workspace, state.answer.text))
        origin = services.workspaces.of(earlier_id)
        made = [(file, "made by") for file in state.files]
        made += [(file, "unverified, made by") for work in state.unverified_work for file in work.files]
        found = [(safe_name(file.name), services.workspaces.path(file), how) for file, how in made]
        for source in state.sources:
            how = "made by" if was_made_earlier(source) else "from"
            found += [
                (PurePosixPath(name).name, origin / name, how) for name in (source.path, source.text_path) if name
            ]
        for name, file, how in found:
            if file.is_file() and name != ANSWER.name:
                files.setdefault(name, (file, how))
    left_out = list(files)[MOST_INHERITED:]
    for name, (file, how) in list(files.items())[:MOST_INHERITED]:
        try:
            copy_file(file, workspace / EARLIER / name)
        except OSError as error:
            if worth_waiting(error):
                raise
            left_out.append(f"{name} (it could not be copied: {error.strerror})")
        else:
            inherited.append(Source(name=f"{name}, {how} the previous run", complete=False, path=str(EARLIER / name)))
    if left_out:
        inherited.append(Source(name="files of the previous run that are not available", text="\n".join(left_out)))
    return inherited


def _previous_answer(workspace: Path, text: str) -> Source:
    data = text.encode()
    with new_file(workspace / ANSWER, len(data)) as file:
        file.write(data)
    return Source(
        name="the previous answer in this conversation (use it only if the objective refers to it)",
        text=text[:LONGEST_INLINE_ANSWER],
        complete=len(text) <= LONGEST_INLINE_ANSWER,
        path=str(ANSWER),
    )
