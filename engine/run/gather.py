"""The sources that a run fetches for itself before it plans."""

import asyncio
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from sqlalchemy import Connection, select

from engine.events import Gathered, RunStarted
from engine.run.evidence import links
from engine.run.state import RunState
from engine.services import Services
from engine.sources.intake import add_source, safe_name
from engine.sources.source import Source
from engine.store.tables import runs
from engine.tools.web.fetch import fetch_source
from engine.values import Refusal

MOST_LINKS = 5
MOST_INHERITED = 10
LONGEST_INLINE_ANSWER = 12_000
EARLIER = PurePosixPath("sources/earlier")


async def gather(services: Services, run_id: str, start: RunStarted) -> Gathered:
    sources: list[Source] = []
    fetched, problems = [], []
    if start.conversation_id and not start.allowance:
        earlier = await services.store.read(lambda connection: _run_before(connection, start))
        if earlier:
            sources += await asyncio.to_thread(_inherit, services, run_id, *earlier)
    addresses = links(start.objective)[:MOST_LINKS] if start.blueprint.fetch_links else []
    for address, result in zip(
        addresses, await asyncio.gather(*(_read(services, run_id, a) for a in addresses)), strict=True
    ):
        if isinstance(result, Source):
            sources.append(result.model_copy(update={"name": address}))
            fetched.append(address)
        else:
            sources.append(Source(name=address, text=f"This link could not be read: {result}"))
            problems.append(f"{address}: {result}")
    return Gathered(sources=tuple(sources), fetched=tuple(fetched), problems=tuple(problems))


def copy_sources(sources: Iterable[Source], origin: Path, workspace: Path) -> None:
    for source in sources:
        for name in filter(None, (source.path, source.text_path)):
            _copy(origin / name, workspace / name)


async def _read(services: Services, run_id: str, address: str) -> Source | str:
    try:
        return await add_source(
            services.workspaces.of(run_id), *await fetch_source(address, services.settings.internet)
        )
    except Refusal as refusal:
        return str(refusal)


def _run_before(connection: Connection, start: RunStarted) -> tuple[str, RunState] | None:
    answered = select(runs.c.id).filter_by(conversation_id=start.conversation_id, state="succeeded")
    run_id = connection.scalar(answered.where(runs.c.ended_at <= start.at).order_by(runs.c.ended_at.desc()).limit(1))
    return (run_id, RunState.load(connection, run_id)) if run_id else None


def _inherit(services: Services, run_id: str, earlier_id: str, earlier: RunState) -> list[Source]:
    """The last answer in this conversation, and by name only the files that it was made from or came with."""
    assert earlier.answer
    workspace, origin = services.workspaces.of(run_id), services.workspaces.of(earlier_id)
    answer, path = earlier.answer.text, str(EARLIER / "previous-answer.md")
    (workspace / EARLIER).mkdir(parents=True, exist_ok=True)
    (workspace / path).write_bytes(answer.encode())
    inherited = [
        Source(
            name="the previous answer in this conversation (use it only if the objective refers to it)",
            text=answer[:LONGEST_INLINE_ANSWER],
            complete=len(answer) <= LONGEST_INLINE_ANSWER,
            path=path,
        )
    ]
    used = [origin / name for s in earlier.sources if s.path != path for name in (s.path, s.text_path) if name]
    files = {safe_name(file.name): services.workspaces.path(file) for file in earlier.files}
    files |= {file.name: file for file in used if file.name not in files}
    for name, file in list(files.items())[:MOST_INHERITED]:
        if file.is_file() and str(EARLIER / name) != path:
            _copy(file, workspace / EARLIER / name)
            inherited.append(Source(name=f"{name}, from the previous run", complete=False, path=str(EARLIER / name)))
    return inherited


def _copy(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, to)
