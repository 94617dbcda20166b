"""Listing, reading, searching and removing documents."""

from bot.actions.context import Context
from bot.actions.library import owners
from bot.errors import Missing
from bot.records import audit
from engine.library import search as searching
from engine.library import shelves
from engine.library.reading import document_name, link_name
from engine.library.search import LONGEST_QUERY, Hit
from engine.library.shelves import EVERYONE, Document, Shelf
from engine.requester import Requester
from engine.store.text import mended
from engine.values import Refusal, nearest
from purser_common.language import joined, phrase, plural_phrase

NAMES_COMPARED = 2000  # for "Did you mean"


def listed(
    context: Context, by: Requester, owner: str, *, containing: str = "", after: str = "", limit: int | None = None
) -> tuple[Shelf, list[Document]]:
    """A library's totals, and its documents in the order of their names."""
    owners.require_reader(by, owner)
    found = shelves.listed(context.connection, owner, containing=mended(containing), after=mended(after), limit=limit)
    return shelves.shelf(context.connection, owner), found


def get(context: Context, by: Requester, document_id: str) -> Document:
    document = shelves.get(context.connection, mended(document_id))
    if document is None or not owners.may_read(by, document.owner):
        raise Missing(
            phrase("There is no such document. A newer version may have replaced it."), code="unknown_document"
        )
    return document


def read(
    context: Context, by: Requester, document_id: str, first: int, count: int
) -> tuple[Document, list[tuple[str, str]]]:
    """A document, and the place and the text of `count` passages from number `first` on."""
    document = get(context, by, document_id)
    return document, shelves.passages_of(context.connection, document.id, first, count)


def search(context: Context, by: Requester, owner: str, query: str) -> list[Hit]:
    """Searches by words what the owner's agents search: their own library and everyone's. It costs nothing."""
    owners.require_reader(by, owner)
    if not 0 < len(query.strip()) <= LONGEST_QUERY:
        raise Refusal(phrase("A query has 1 to {limit} characters.", limit=LONGEST_QUERY), code="invalid_query")
    return searching.by_words(context.connection, [owner, EVERYONE], query)


def remove(context: Context, by: Requester, document_id: str) -> Document:
    owner = get(context, by, document_id).owner
    owners.require_editor(by, owner)
    shelves.lock_shelves(context.connection, owner)
    document = get(context, by, document_id)  # again, since someone may have removed it before the lock was had
    shelves.remove(context.connection, document)
    audit.record(context.connection, by, "removed a document from the library of", document.owner, document.name)
    return document


def remove_named(context: Context, by: Requester, owner: str, given: str) -> Document:
    """Removes the document that has this name or link. Its folder and ending may be left out if no other fits."""
    owners.require_editor(by, owner)
    name = link_name(given) if "://" in given else document_name(given.strip("\"'`“” "))
    shelves.lock_shelves(context.connection, owner)
    found = shelves.meant_by(context.connection, owner, name)
    if found[1:]:
        text = plural_phrase(
            "{count} document has that name, such as {one} and {other}. Give it in full.",
            "{count} documents have that name, such as {one} and {other}. Give it in full.",
            len(found),
            one=found[0].name,
            other=found[1].name,
        )
        raise Refusal(text, code="ambiguous_document")
    if not found:
        names = {one.key or "": one.name for one in shelves.listed(context.connection, owner, limit=NAMES_COMPARED)}
        advice = (
            joined([" ", phrase("Did you mean {name}?", name=names[close])], "")
            if (close := nearest(name, names))
            else ""
        )
        raise Missing(
            joined([phrase("This library has no document named {name}.", name=name), advice], ""),
            code="unknown_document",
        )
    return remove(context, by, found[0].id)
