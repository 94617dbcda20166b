"""The document library over the API."""

from datetime import UTC, datetime
from functools import partial

from pydantic import Field

from bot.actions.library import documents, owners
from bot.actions.library.adding import State, Wanted
from bot.web import library
from bot.web.api.models import Upload
from bot.web.api.operation import Call, Operation
from engine.library.reading import MOST_PASSAGES
from engine.library.shelves import Document
from engine.values import Settings, Value


class InLibrary(Settings):
    owner: str = Field("me", description="me or everyone; for an admin also a person's id, or group: and a chat's")


class DocumentsQuery(InLibrary):
    name: str = Field("", description="Only those whose name holds this")
    after: str = Field("", description="The last name on the page before")
    limit: int = Field(100, ge=1, le=1000)


class NewDocuments(InLibrary):
    files: list[Upload] = []
    links: list[str] = []


class LibraryQuery(InLibrary):
    query: str


class PassagesQuery(Settings):
    first: int = Field(0, ge=0, le=MOST_PASSAGES, description="Passages are numbered from 0")
    limit: int = Field(100, ge=0, le=1000)


class LibraryDocument(Value):
    id: str = Field(description="Each version has its own")
    owner: str
    name: str
    version: int
    link: str
    passages: int
    characters: int
    notes: list[str] = Field(description="What the reader left out or guessed")
    added_at: datetime


class LibraryDocuments(Value):
    owner: str
    total: int = Field(description="In the whole library")
    documents: list[LibraryDocument]


class Addition(Value):
    name: str
    state: State
    document: LibraryDocument | None
    reason: str = Field(description="Why it was refused")


class Additions(Value):
    results: list[Addition]


class Passage(Value):
    number: int
    place: str = Field(description="Such as: page 3")
    text: str


class DocumentDetail(LibraryDocument):
    content: list[Passage]


class FoundPassage(Passage):
    document_id: str
    owner: str
    name: str
    link: str


class FoundPassages(Value):
    passages: list[FoundPassage]


async def list_documents(call: Call) -> LibraryDocuments:
    """List a library's documents, in the order of their names."""
    given, owner = call.given, await call.ask(owners.find, call.given.owner)
    shelf, found = await call.ask(documents.listed, owner, containing=given.name, after=given.after, limit=given.limit)
    return LibraryDocuments(owner=owner, total=shelf.documents, documents=[_summary(one) for one in found])


async def add_documents(call: Call) -> Additions:
    """Add files and links to a library.

    One that has the name of a document replaces it. One that is refused doesn't stop the others, so check each state.
    """

    async def content(file: Upload) -> bytes:
        return file.content_base64

    files = [Wanted.file(file.name, partial(content, file)) for file in call.given.files]
    _, outcomes = await library.add(call.gateway, call.by, call.given.owner, files, call.given.links)
    return Additions(
        results=[
            Addition(
                name=one.name, state=one.state, reason=one.reason, document=one.document and _summary(one.document)
            )
            for one in outcomes
        ]
    )


async def search_library(call: Call) -> FoundPassages:
    """Search a library and everyone's, by words. It calls no model."""
    found = await call.ask(documents.search, await call.ask(owners.find, call.given.owner), call.given.query)
    return FoundPassages(passages=[FoundPassage(**vars(hit)) for hit in found])


async def read_document(call: Call) -> DocumentDetail:
    """Read a document's passages."""
    document, found = await call.ask(documents.read, call["document"], call.given.first, call.given.limit)
    content = [Passage(number=n, place=place, text=text) for n, (place, text) in enumerate(found, call.given.first)]
    return DocumentDetail(**dict(_summary(document)), content=content)


async def remove_document(call: Call) -> LibraryDocument:
    """Remove a document."""
    return _summary(await call.do(documents.remove, call["document"]))


def _summary(document: Document) -> LibraryDocument:
    return LibraryDocument(**vars(document) | {"added_at": datetime.fromtimestamp(document.added_at, UTC)})


OPERATIONS = (
    Operation("GET", "/library", list_documents, DocumentsQuery, LibraryDocuments),
    Operation("POST", "/library", add_documents, NewDocuments, Additions),
    Operation("POST", "/library/search", search_library, LibraryQuery, FoundPassages),
    Operation("GET", "/library/{document}", read_document, PassagesQuery, DocumentDetail),
    Operation("DELETE", "/library/{document}", remove_document, None, LibraryDocument),
)
