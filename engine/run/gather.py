"""The sources that a run fetches for itself before it plans."""

import asyncio
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path, PurePosixPath

from sqlalchemy import Connection, func, select

from engine.events import Gathered, RunStarted
from engine.files.disk import copy_file, worth_waiting
from engine.links import links
from engine.memory import curated
from engine.requester import hook_named
from engine.run import follow_up, recurring
from engine.run.state import RunState
from engine.schema.source import MOST_SOURCES, Source
from engine.schema.trace import passed_on
from engine.services import Services
from engine.store import jobs
from engine.store.base import read_by_key
from engine.store.tables import memories, runs
from engine.tools.web.fetch import add_link
from engine.values import Refusal
from purser_common.language import joined, phrase

MOST_LINKS = 5


async def gather(services: Services, run_id: str, start: RunStarted) -> Gathered:
    inherited = Gathered(sources=())
    # A schedule's runs have no index by their end, so finding its last one is no read by key.
    read = services.store.read if start.allowance else partial(read_by_key, services.store)
    if ids := await read(lambda connection: _runs_before(connection, start)):
        earlier = await services.store.read(lambda connection: {one: _with_steps(connection, one) for one in ids})
        inherited = await asyncio.to_thread(_from_earlier_runs, services, run_id, start, earlier)

    sources, in_objective = [], set(links(start.objective))
    given = links("\n".join([start.objective, *start.own_words[-1:]])) if start.blueprint.fetch_links else []
    fetched = [source.name for source in start.sources if source.name in in_objective]
    addresses, problems = [address for address in given if address not in fetched][:MOST_LINKS], []
    for address, result in zip(
        addresses, await asyncio.gather(*(_read(services, run_id, start, a) for a in addresses)), strict=True
    ):
        if isinstance(result, Source):
            sources.append(result.model_copy(update={"name": address}))
            fetched.append(address)
        else:
            sources.append(Source(name=address, text=f"This link could not be read: {result}"))
            problems.append(joined([address, result], ": "))
    if caveat := _about_older_files(start):
        sources.append(Source(name="a note about the files", text=caveat))
    own = {"fetched": (*inherited.fetched, *fetched), "problems": tuple(problems), "caveat": caveat, "at": time.time()}
    return inherited.model_copy(update={"sources": (*inherited.sources, *services.masked(sources)), **own})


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
            raise Refusal(
                phrase(
                    "Can't make a copy of {name} for the run: {why}.", name=PurePosixPath(name).name, why=error.strerror
                )
            ) from None


def _about_older_files(start: RunStarted) -> str:
    """A note that older files may be missing, for a run that got as many sources as a conversation keeps."""
    if not start.conversation_id or start.revises or len(start.sources) < MOST_SOURCES:
        return ""
    oldest = start.sources[0].name
    return phrase(
        "A run takes a chat's latest {limit} files. Any that were sent before {oldest} are left out.",
        limit=MOST_SOURCES,
        oldest=oldest,
    )


async def _read(services: Services, run_id: str, start: RunStarted, address: str) -> Source | str:
    share = services.toolbox.capacity.share(start.requester.person)
    try:
        return await add_link(services.workspaces.of(run_id), address, services.settings.internet, share)
    except Refusal as refusal:
        return str(refusal)


def _runs_before(connection: Connection, start: RunStarted) -> list[str]:
    """The ids of the runs that this one may build on.

    For a schedule, that is its last success: a failed run may have noted news that nobody was told.
    In a conversation, it is the last run, so that "try again" has its files, and the last one that had an answer.
    A webhook's run follows no other: the last one in its chat may have been a person's, with their files.
    """
    if hook_named(start.requester.person):
        return []
    found = [start.revises.run_id] if start.revises else []
    if start.allowance or start.conversation_id:
        forgotten_at = select(memories.c.forgotten_at).filter_by(owner=curated.owner_of(start.requester))
        since = func.coalesce(forgotten_at.scalar_subquery(), 0)
        ended = select(runs.c.id).where(runs.c.ended_at <= start.at, runs.c.created_at > since)
        last = ended.order_by(runs.c.ended_at.desc()).limit(1)
        if start.allowance:
            queries = [last.where(runs.c.schedule_id == start.allowance.id, runs.c.state == "succeeded")]
        else:
            last = last.where(runs.c.conversation_id == start.conversation_id, runs.c.silent.is_(False))
            queries = [last, last.where(runs.c.state == "succeeded")]
        found += filter(None, connection.execute(select(*(query.scalar_subquery() for query in queries))).one())
    return list(dict.fromkeys(found))


def _with_steps(connection: Connection, run_id: str) -> RunState:
    return RunState.of(event for _, event in jobs.read(connection, run_id))


def _from_earlier_runs(services: Services, run_id: str, start: RunStarted, earlier: dict[str, RunState]) -> Gathered:
    """Copies what this run may build on into its workspace. It blocks."""
    last_id, last = next(iter(earlier.items()))
    origin, workspace = services.workspaces.of(last_id), services.workspaces.of(run_id)
    sources: list[Source] = []
    background: list[Source] = []
    copies: list[follow_up.Copy] = []
    if start.conversation_id and not start.allowance:
        sources, copies = follow_up.inherit(services, run_id, earlier)
    if start.allowance:
        background = [*follow_up.workspace(origin, workspace), *recurring.notes(workspace)]
    elif not last.pruned:
        background = [*([] if start.revises else [follow_up.objective(last)]), *follow_up.unverified_work(last)]
        # In a group, others saw the objective and the answer, but not what the work left behind.
        if last.start.requester.person == start.requester.person:
            background += follow_up.queries(last)
            background += follow_up.workspace(origin, workspace, follow_up.still_in_use(last))
    return Gathered(
        sources=services.masked(sources),
        fetched=() if start.allowance else tuple(page for state in earlier.values() for page in follow_up.cited(state)),
        background=services.masked(background),
        last_answers=services.masked(recurring.last_answers(last, services.periods.zone) if start.allowance else ()),
        traced=passed_on(one for state in earlier.values() for one in follow_up.findings(state)),
        origins=follow_up.origins(services, run_id, earlier, copies),
    )
