"""Starts a run from what a person gave: an objective, files and links, and perhaps an idempotency key."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from engine.blueprints import library
from engine.capacity import Share
from engine.files import folders
from engine.files.sources.intake import add_source
from engine.requester import Requester
from engine.run import lifecycle
from engine.run.lifecycle import Order
from engine.schema.source import Source
from engine.services import Services
from engine.store import facts, jobs
from engine.store.locks import lock, of_person
from engine.store.text import mended
from engine.tools.web.fetch import add_link
from engine.values import Refusal, id_for, new_id
from purser_common.language import phrase

MOST_FILES = 10  # in one request or message; links count too


@dataclass(frozen=True)
class NewRun:
    objective: str
    blueprint: str = library.DEFAULT
    cap_usd: float | None = None
    links: Sequence[str] = ()
    files: Sequence[tuple[str, bytes]] = ()  # names and contents
    place: str = ""  # the chat to answer in, if the request names one

    @property
    def digest(self) -> str:
        files = [(name, hashlib.sha256(data).hexdigest()) for name, data in self.files]
        request = ascii((self.objective, self.blueprint, self.cap_usd, list(self.links), files)) + self.place
        return hashlib.sha256(request.encode()).hexdigest()


@dataclass(frozen=True)
class PreparedRun:
    """A run whose sources are in its workspace, so that one transaction can start it."""

    order: Order
    digest: str = ""  # of the request, if that came with an idempotency key


@asynccontextmanager
async def prepared(
    services: Services, by: Requester, new_run: NewRun, key: str = "", *, most_sources: int | None = MOST_FILES
) -> AsyncIterator[PreparedRun]:
    """Puts the files and links into the run's workspace, and removes them again if the run is refused.

    The same `key` from the same person leads to the same run.
    """
    run_id = _id_for_key(by, key) if key else new_id()
    order = Order(mended(new_run.objective), by, run_id, cap_usd=new_run.cap_usd)
    ready = PreparedRun(order, new_run.digest if key else "")
    if await services.store.read(partial(is_repeat, ready)):
        yield ready
        return
    lifecycle.require_short(services, new_run.objective)
    if most_sources is not None and (count := len(new_run.files) + len(new_run.links)) > most_sources:
        text = phrase(
            "That is {count} sources, and the limit is {most_sources}.", count=count, most_sources=most_sources
        )
        raise Refusal(text, code="too_many_sources", count=count, limit=most_sources)
    blueprint = library.usable(await services.store.read(partial(library.named, name=mended(new_run.blueprint))))
    workspace, sources = services.workspaces.of(run_id), None
    try:
        sources = await _add_sources(services, workspace, new_run, services.toolbox.capacity.share(by.person))
        yield replace(ready, order=replace(ready.order, blueprint_id=blueprint.id, sources=sources))
    except Refusal:
        if not await services.store.read(lambda connection: jobs.find(connection, run_id)):
            await asyncio.to_thread(folders.remove, workspace, ignore_errors=True)
        raise
    except BaseException:
        # After the yield the start may still commit, and with a key a second request may share the workspace.
        if sources is None and not key:
            folders.remove(workspace, ignore_errors=True)
        raise


def start(connection: Connection, services: Services, ready: PreparedRun) -> bool:
    """Starts the run, and returns False if it had been started already."""
    if is_repeat(ready, connection):
        return False
    lifecycle.start(connection, services, ready.order)
    note_request(connection, ready)
    return True


def note_request(connection: Connection, ready: PreparedRun) -> None:
    """Stores what was asked for under an idempotency key, so that the key is refused with any other request."""
    if ready.digest:
        facts.put(connection, f"order:{ready.order.id}", ready.digest)


def _id_for_key(by: Requester, key: str) -> str:
    # Half a surrogate pair is spelled out and not replaced, so that keys that differ only there stay apart.
    spelled = f"http {by.person} {key}".encode(errors="backslashreplace")  # stored ids were made with this prefix
    return id_for(spelled.decode())


def is_repeat(ready: PreparedRun, connection: Connection) -> bool:
    """Says whether the run has been started. Raises Refusal if its key has been used for another request."""
    lock(connection, of_person(ready.order.requester.person))  # a key is one person's
    run_id = ready.order.id
    if ready.digest and facts.get(connection, f"order:{run_id}") not in (None, ready.digest):
        text = f"That key has already started the run {run_id}, with another request."
        raise Refusal(text, code="key_reused", run=run_id)
    return jobs.find(connection, run_id) is not None


async def _add_sources(services: Services, workspace: Path, new_run: NewRun, share: Share) -> tuple[Source, ...]:
    uploaded = [await add_source(workspace, name, data, share) for name, data in new_run.files]
    return *uploaded, *[await _fetch(services, workspace, link, share) for link in dict.fromkeys(new_run.links)]


def is_link(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


async def _fetch(services: Services, workspace: Path, link: str, share: Share) -> Source:
    shown = services.mask(link)
    if not is_link(link):
        raise Refusal(
            phrase("{shown} is not a link: it should begin with https:// or http://.", shown=shown[:80]),
            code="not_a_link",
        )
    try:
        source = await add_link(workspace, link, services.settings.internet, share)
    except Refusal as refusal:
        raise Refusal(services.mask(f"{shown[:200]}: {refusal}"), code="link_unreadable", link=shown[:200]) from None
    return source.model_copy(update={"name": shown})
