"""Adds files and links. `prepare` does the slow part in many short transactions, and the action `publish` ends it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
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
from engine.store.locks import with_locks
from engine.values import Refusal, new_id
from purser_common.language import phrase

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


Prepared = Sequence[Draft | Outcome]
Read = tuple[Upload, Reading | Refusal]


async def add(services: Services, by: Requester, owner: str, wanted: Iterable[Wanted]) -> AsyncIterator[Outcome]:
    """Prepares and publishes each. One that is refused doesn't stop the others."""

    def finish(prepared: Prepared, connection: Connection) -> list[Outcome]:
        return publish(engine_context(connection, services), by, prepared)

    async for prepared in prepare(services, by, owner, wanted):
        for outcome in await _write(services, partial(finish, prepared)):
            yield outcome


async def prepare(services: Services, by: Requester, owner: str, wanted: Iterable[Wanted]) -> AsyncIterator[Prepared]:
    """Stores a draft of each that has something new. It yields them in groups, each of which suits one transaction."""
    owners.require_editor(by, owner)
    share = services.toolbox.capacity.share(by.person)
    async for uploads, refused in _loaded(wanted):
        names = [upload.name for upload in uploads]
        held = await services.store.read(partial(shelves.by_names, owner=owner, names=names))
        same = {one.name: old for one in uploads if (old := held.get(one.name)) and old.digest == one.digest}
        if refused or same:
            yield [*refused, *(Outcome(old.name, "unchanged", old) for old in same.values())]
        uploads = [upload for upload in uploads if upload.name not in same]
        while uploads:
            readings = await read_some(uploads, share)
            for group in _grouped(zip(uploads, readings, strict=False)):
                yield await _store(services, by, owner, group)
            del uploads[: len(readings)]


def publish(context: EngineContext, by: Requester, prepared: Prepared) -> list[Outcome]:
    """Makes the drafts searchable, each in place of its document's earlier version."""
    return [_publish(context, by, one.document) if isinstance(one, Draft) else one for one in prepared]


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


def _publish(context: EngineContext, by: Requester, draft: Document) -> Outcome:
    owners.require_editor(by, draft.owner)
    try:
        new = shelves.publish(context.connection, draft, context.services.settings.library)
    except Refusal as refusal:
        shelves.discard_draft(context.connection, draft.id)
        return Outcome(draft.name, "refused", reason=str(refusal))
    action = "added a document to the library of" if new.version == 1 else "replaced a document in the library of"
    audit.record(context.connection, by, action, new.owner, new.name)
    return Outcome(new.name, "added" if new.version == 1 else "replaced", new)


async def _loaded(wanted: Iterable[Wanted]) -> AsyncIterator[tuple[list[Upload], list[Outcome]]]:
    """Loads as many at a time as may be in memory. With them come the outcomes of those that can't be loaded."""
    seen, uploads, refused = set[str](), list[Upload](), list[Outcome]()
    for one in wanted:
        try:
            if one.name.casefold() in seen:
                raise Refusal(phrase("Another one here has the same name, and would be lost. Rename one of them."))
            seen.add(one.name.casefold())
            uploads.append(await one.load())
        except Refusal as refusal:
            refused.append(Outcome(one.name, "refused", reason=str(refusal)))
        if len(uploads) >= FILES_AT_ONCE or sum(len(upload.data) for upload in uploads) >= BYTES_AT_ONCE:
            yield uploads, refused
            uploads, refused = [], []
    yield uploads, refused


def _grouped(files: Iterable[Read]) -> Iterator[list[Read]]:
    """Puts small documents together, up to a transaction's worth of passages. A large one stays alone."""
    group, held = list[Read](), 0
    for upload, reading in files:
        size = len(reading.passages) if isinstance(reading, Reading) else 0
        if group and held + size > PASSAGES_AT_ONCE:
            yield group
            group, held = [], 0
        group.append((upload, reading))
        held += size
    yield group


async def _store(services: Services, by: Requester, owner: str, group: Sequence[Read]) -> Prepared:
    now, failed = services.clock(), {upload.name: why for upload, why in group if isinstance(why, Refusal)}
    drafts = [(_described(upload, one, owner, by, now), one) for upload, one in group if isinstance(one, Reading)]

    def store(first: int, connection: Connection) -> dict[str, Refusal]:
        refusals = {}
        for draft, reading in drafts:
            try:
                if not first:
                    shelves.require_room(connection, draft, services.settings.library)
                    shelves.begin_draft(connection, draft)
                shelves.extend_draft(connection, draft, first, reading.passages[first : first + PASSAGES_AT_ONCE])
            except Refusal as refusal:
                refusals[draft.name] = refusal
        return refusals

    for first in range(0, max((draft.passages for draft, _ in drafts), default=0), PASSAGES_AT_ONCE):
        if refusals := await _write(services, partial(store, first)):
            failed |= refusals
            break  # only a document that is alone in its group takes several rounds
    stored = [Draft(draft) for draft, _ in drafts if draft.name not in failed]
    return [*stored, *(Outcome(name, "refused", reason=str(why)) for name, why in failed.items())]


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


async def _write(services: Services, work: Callable[[Connection], T]) -> T:
    """Writes, and then rests for as long, so that a gateway in another process finds the database free."""
    began = time.monotonic()
    result = await services.store.write(with_locks(work))
    await asyncio.sleep(time.monotonic() - began)
    return result
