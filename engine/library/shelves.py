"""The SQL on documents. A shelf is all that one owner has: a person, a group or everyone.

A document is written as a draft, a few passages in each transaction, and then takes its name in a single one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from engine.library.settings import LibrarySettings
from engine.requester import Requester
from engine.store.base import insert_new
from engine.store.locks import lock
from engine.store.prepared import Prepared, read_ahead
from engine.store.tables import library_documents as documents
from engine.store.tables import library_passages as passages
from engine.store.tables import library_shelves as shelves
from engine.store.tables import library_vectors as vectors
from engine.values import Refusal, id_for
from purser_common.language import phrase, plural_phrase

EVERYONE = "everyone"
GROUP = "group:"
DRAFT_SECONDS = 86_400  # an older draft was left by a process that died

_PUBLISHED = documents.c.key.is_not(None)
_NEWEST = Prepared(
    select(documents.c.name)
    .where(documents.c.owner == bindparam("of"), _PUBLISHED)
    .order_by(documents.c.added_at.desc())
    .limit(3)
)
# A folder runs these for each of its thousands of files, while chats wait for the writer.
_THIS, _OWNERS = documents.c.id == bindparam("document"), documents.c.owner == bindparam("of")
_SHELF = Prepared(select(shelves).where(shelves.c.owner == bindparam("of")))
_NAMED = Prepared(select(documents).where(_OWNERS, documents.c.key == bindparam("named")))
_DRAFTS = Prepared(select(documents.c.id, documents.c.added_at).where(_OWNERS, documents.c.key.is_(None)))
_STORED = Prepared(select(documents.c.id).where(_THIS).with_for_update())
_INSERT_DOCUMENT, _INSERT_PASSAGE = Prepared(insert(documents)), Prepared(insert(passages))
_CHANGE = Prepared(update(documents).where(_THIS))
_COUNT = Prepared(
    update(shelves)
    .where(shelves.c.owner == bindparam("of"))
    .values({name: shelves.c[name] + bindparam(f"more_{name}") for name in ("documents", "passages", "characters")})
)


@dataclass(frozen=True)
class Shelf:
    owner: str
    documents: int = 0
    passages: int = 0
    characters: int = 0


@dataclass(frozen=True)
class Document:
    id: str
    owner: str
    name: str
    digest: str
    link: str
    passages: int
    characters: int
    notes: list[str]
    added_by: str
    added_at: float
    version: int = 1
    key: str | None = None


def owner_of(requester: Requester) -> str:
    """Whose documents a request works with: the person's in a private chat, and otherwise the group's."""
    return requester.person if requester.private else GROUP + requester.place


def searched_by(requester: Requester) -> list[str]:
    return [owner_of(requester), EVERYONE]


def tag(owner: str) -> str:
    """The term that each of an owner's passages has, by which the index keeps to a shelf."""
    return f"__{id_for(owner)}"


def shelf(connection: Connection, owner: str) -> Shelf:
    row = _SHELF.first(connection, of=owner)
    return Shelf(**row._asdict()) if row else Shelf(owner)


def every_shelf(connection: Connection) -> list[Shelf]:
    return [Shelf(**row._mapping) for row in connection.execute(select(shelves).order_by(shelves.c.owner))]


def newest_names(connection: Connection, owners: Sequence[str]) -> list[str]:
    """A few of each owner's latest documents. Every chat turn asks, so it reads no more than those."""
    read_ahead(connection, *((_NEWEST, {"of": owner}) for owner in owners))
    return [row.name for owner in owners for row in _NEWEST.all(connection, of=owner)]


def get(connection: Connection, document_id: str) -> Document | None:
    return next(iter(_where(connection, documents.c.id == document_id, _PUBLISHED)), None)


def named(connection: Connection, owner: str, name: str) -> Document | None:
    row = _NAMED.first(connection, of=owner, named=name.casefold())
    return Document(**row._asdict()) if row else None


def by_names(connection: Connection, owner: str, names: Sequence[str]) -> dict[str, Document]:
    keys = {name.casefold(): name for name in names}
    found = _where(connection, documents.c.owner == owner, documents.c.key.in_(keys))
    return {keys[document.name.casefold()]: document for document in found}


def listed(
    connection: Connection, owner: str, *, containing: str = "", after: str = "", limit: int | None = None
) -> list[Document]:
    """In the order of their names, from the one that follows the name `after`."""
    named_so = documents.c.key.contains(containing.casefold(), autoescape=True)
    return _where(connection, documents.c.owner == owner, documents.c.key > after.casefold(), named_so, limit=limit)


def meant_by(connection: Connection, owner: str, name: str) -> list[Document]:
    """The document of this name, or else those that have it apart from their folder and their ending."""
    if exact := named(connection, owner, name):
        return [exact]
    paths = ((PurePosixPath(one.key or ""), one) for one in listed(connection, owner, containing=name))
    return [one for path, one in paths if name.casefold() in (path.name, path.stem)]


def passages_of(connection: Connection, document_id: str, first: int, count: int) -> list[tuple[str, str]]:
    """The place and the text of each, in order."""
    wanted = (passages.c.document_id == document_id) & passages.c.number.between(first, first + count - 1)
    rows = connection.execute(select(passages.c.place, passages.c.text).where(wanted).order_by(passages.c.number))
    return [(row.place, row.text) for row in rows]


def lock_shelves(connection: Connection, *owners: str) -> None:
    """Keeps others from publishing or removing these owners' documents."""
    lock(connection, *(f"shelf {owner}" for owner in owners))


def require_room(connection: Connection, new: Document, settings: LibrarySettings) -> None:
    """Refuses a document that would take its shelf past a limit. A version that is no larger always fits."""
    held, old = shelf(connection, new.owner), named(connection, new.owner, new.name)
    grows_by = new.characters - (old.characters if old else 0)
    if not old and held.documents >= settings.max_documents:
        key, what = "max_documents", plural_phrase("{count} document", "{count} documents", settings.max_documents)
    elif grows_by > 0 and held.characters + grows_by > settings.max_characters:
        key, what = "max_characters", plural_phrase("{count} character", "{count} characters", settings.max_characters)
    else:
        return
    text = phrase(
        "This library would pass its limit of {what}. Remove something, or raise {key} under [library].",
        what=what,
        key=key,
    )
    raise Refusal(text, code="library_full", key=key)


def begin_draft(connection: Connection, draft: Document) -> None:
    for other in _DRAFTS.all(connection, of=draft.owner):
        if other.added_at < draft.added_at - DRAFT_SECONDS:
            _delete(connection, other.id)
    _INSERT_DOCUMENT.run(connection, **vars(draft))


def extend_draft(connection: Connection, draft: Document, first: int, more: Sequence[tuple[str, str, str]]) -> None:
    require_stored(connection, draft)
    own = tag(draft.owner)
    rows = [
        {"document_id": draft.id, "number": number, "place": place, "text": text, "terms": f"{own} {terms}".strip()}
        for number, (place, text, terms) in enumerate(more, first)
    ]
    _INSERT_PASSAGE.run_many(connection, rows)


def discard_draft(connection: Connection, draft_id: str) -> None:
    if get(connection, draft_id) is None:
        _delete(connection, draft_id)


def publish(connection: Connection, draft: Document, settings: LibrarySettings) -> Document:
    """Puts a whole draft in the place of the document that has its name, if there is one."""
    lock_shelves(connection, draft.owner)
    require_stored(connection, draft)
    require_room(connection, draft, settings)
    if old := named(connection, draft.owner, draft.name):
        remove(connection, old)
    new = replace(draft, key=draft.name.casefold(), version=old.version + 1 if old else 1)
    _CHANGE.run(connection, document=new.id, key=new.key, version=new.version)
    _count(connection, new, +1)
    return new


def remove(connection: Connection, document: Document) -> None:
    lock_shelves(connection, document.owner)
    if _delete(connection, document.id):
        _count(connection, document, -1)


def move_group(connection: Connection, old_place: str, new_place: str) -> None:
    """Gives a group's documents to its new id. Where that has one of the same name, it is the newer version."""
    old, new = GROUP + old_place, GROUP + new_place
    lock_shelves(connection, old, new)
    for document in listed(connection, old):
        if named(connection, new, document.name):
            remove(connection, document)
            continue
        retagged = func.replace(passages.c.terms, tag(old), tag(new))
        connection.execute(update(passages).filter_by(document_id=document.id).values(terms=retagged))
        _CHANGE.run(connection, document=document.id, owner=new)
        _count(connection, document, -1)
        _count(connection, replace(document, owner=new), +1)


def is_stored(connection: Connection, document: Document) -> bool:
    """For writes only. It locks the document, so that what is added to it can't outlive its removal."""
    return _STORED.first(connection, document=document.id) is not None


def require_stored(connection: Connection, draft: Document) -> None:
    if not is_stored(connection, draft):
        raise Refusal(phrase("It was erased while it was being added."))


def _where(connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Document]:
    query = select(documents).where(*conditions).order_by(documents.c.key).limit(limit)
    return [Document(**row._mapping) for row in connection.execute(query)]


def _delete(connection: Connection, document_id: str) -> bool:
    # The document goes first, which waits for whoever is adding passages or vectors to it.
    was_stored = connection.execute(delete(documents).filter_by(id=document_id)).rowcount > 0
    for table in (vectors, passages):
        connection.execute(delete(table).filter_by(document_id=document_id))
    return was_stored


def _count(connection: Connection, document: Document, sign: int) -> None:
    insert_new(connection, shelves, owner=document.owner)
    changes = {"documents": 1, "passages": document.passages, "characters": document.characters}
    _COUNT.run(connection, of=document.owner, **{f"more_{name}": sign * size for name, size in changes.items()})
    if sign < 0:
        connection.execute(delete(shelves).filter_by(owner=document.owner, documents=0))
