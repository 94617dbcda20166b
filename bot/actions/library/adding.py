"""Adds files and links. `prepare` does the slow part in many short transactions, and the action `publish` ends it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self, TypeVar

from sqlalchemy import Connection

from bot.actions.context import EngineContext
from bot.actions.library import documents, owners
from bot.actions.standalone import engine_context
from bot.records import audit
from engine.library import shelves
from engine.library.reading import Reading, Upload, document_name, link_name, read_some
from engine.library.shelves import Document
from engine.requester import Requester
from engine.services import Services
from engine.store.base import StoreUnavailable
from engine.values import Refusal, new_id

T = TypeVar("T")

PASSAGES_AT_ONCE = 25  # in one transaction
FILES_AT_ONCE, BYTES_AT_ONCE = 200, 4 * 2**20  # in memory, for one reader

State = Literal["added", "replaced", "unchanged", "refused"]


@dataclass(frozen=True)
class Wanted:
    """A file or a link, which is loaded only when its turn has come."""

    name: str
    load: Callable[[], Awaitable[Upload]]  # raises Refusal

    @classmethod
    def file(cls, name: str, content: Callable[[], Awaitable[bytes]]) -> Self:
        async def load() -> Upload:
            return Upload.of_file(name, await content())

        return cls(document_name(name), load)

    @classmethod
    def link(cls, services: Services, by: Requester, link: str) -> Self:
        share = services.toolbox.capacity.share(by.person)
        return cls(link_name(link), partial(Upload.of_link, link, services.settings.internet, share))


@dataclass(frozen=True)
class Outcome:
    name: str
    state: State
    document: Document | None = None  # unless it was refused
    reason: str = ""  # if it was


@dataclass(frozen=True)
class Draft:
    """A document whose passages are all stored, and which no search finds until it is published."""

    document: Document


async def add(services: Services, by: Requester, owner: str, wanted: Iterable[Wanted]) -> AsyncIterator[Outcome]:
    """Prepares and publishes each. One that is refused doesn't stop the others."""
    async for one in prepare(services, by, owner, wanted):
        yield one if isinstance(one, Outcome) else await _write(services, partial(_publish, services, by, one))


async def prepare(
    services: Services, by: Requester, owner: str, wanted: Iterable[Wanted]
) -> AsyncIterator[Draft | Outcome]:
    """Yields a draft for each that has something new, and an outcome for any other."""
    owners.require_editor(by, owner)
    seen, waiting = set[str](), list[Upload]()
    for one in wanted:
        try:
            if one.name.casefold() in seen:
                raise Refusal("Another one here has the same name, and would be lost. Rename one of them.")
            seen.add(one.name.casefold())
            upload = await one.load()
        except StoreUnavailable:
            raise
        except Refusal as refusal:
            yield Outcome(one.name, "refused", reason=str(refusal))
            continue
        old = await services.store.read(partial(shelves.named, owner=owner, name=upload.name))
        if old and old.digest == upload.digest:
            yield Outcome(old.name, "unchanged", old)
            continue
        waiting.append(upload)
        while len(waiting) >= FILES_AT_ONCE or sum(len(file.data) for file in waiting) >= BYTES_AT_ONCE:
            async for draft in _draft_some(services, by, owner, waiting):
                yield draft
    while waiting:
        async for draft in _draft_some(services, by, owner, waiting):
            yield draft


def publish(context: EngineContext, by: Requester, draft: Draft) -> Outcome:
    """Makes a draft searchable, in place of the document's earlier version."""
    connection, owner = context.connection, draft.document.owner
    owners.require_editor(by, owner)
    try:
        new = shelves.publish(connection, draft.document, context.services.settings.library)
    except Refusal as refusal:
        shelves.discard_draft(connection, draft.document.id)
        return Outcome(draft.document.name, "refused", reason=str(refusal))
    action = "added a document to the library of" if new.version == 1 else "replaced a document in the library of"
    audit.record(connection, by, action, owner, new.name)
    return Outcome(new.name, "added" if new.version == 1 else "replaced", new)


async def prune(
    services: Services, by: Requester, owner: str, folder: str, present: Iterable[str]
) -> AsyncIterator[Document]:
    """Removes the documents that came from the files in a folder, apart from those whose names are `present`."""
    owners.require_editor(by, owner)
    prefix, kept = f"{document_name(folder)}/".casefold(), {document_name(name).casefold() for name in present}

    def remove(document: Document, connection: Connection) -> Document:
        return documents.remove(engine_context(connection, services), by, document.id)

    for document in await services.store.read(partial(shelves.listed, owner=owner, containing=prefix)):
        if (document.key or "").startswith(prefix) and document.key not in kept and not document.link:
            yield await _write(services, partial(remove, document))


def _publish(services: Services, by: Requester, draft: Draft, connection: Connection) -> Outcome:
    return publish(engine_context(connection, services), by, draft)


async def _draft_some(
    services: Services, by: Requester, owner: str, waiting: list[Upload]
) -> AsyncIterator[Draft | Outcome]:
    """Reads and stores at least the first upload, and takes those that it has dealt with off the list."""
    for reading in await read_some(waiting, services.toolbox.capacity.share(by.person)):
        upload = waiting.pop(0)
        if isinstance(reading, Refusal):
            yield Outcome(upload.name, "refused", reason=str(reading))
        else:
            yield await _draft(services, _described(upload, reading, owner, by, services.clock()), reading.passages)


def _described(upload: Upload, reading: Reading, owner: str, by: Requester, now: float) -> Document:
    return Document(
        id=new_id(12),
        owner=owner,
        name=upload.name,
        digest=upload.digest,
        link=upload.link,
        passages=len(reading.passages),
        characters=reading.characters,
        notes=list(reading.notes),
        added_by=by.person,
        added_at=now,
    )


async def _draft(services: Services, document: Document, passages: Sequence[tuple[str, str, str]]) -> Draft | Outcome:
    def store(first: int, connection: Connection) -> None:
        if not first:
            shelves.require_room(connection, document, services.settings.library)
            shelves.begin_draft(connection, document)
        shelves.extend_draft(connection, document, first, passages[first : first + PASSAGES_AT_ONCE])

    try:
        for first in range(0, len(passages), PASSAGES_AT_ONCE):
            await _write(services, partial(store, first))
    except StoreUnavailable:
        raise
    except Refusal as refusal:
        return Outcome(document.name, "refused", reason=str(refusal))
    return Draft(document)


async def _write(services: Services, work: Callable[[Connection], T]) -> T:
    """Writes, and then rests for as long, so that a gateway in another process finds the database free."""
    began = time.monotonic()
    result = await services.store.write(work)
    await asyncio.sleep(time.monotonic() - began)
    return result
