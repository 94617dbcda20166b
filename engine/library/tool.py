"""`search_library`, and when an agent is offered it."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pydantic import BaseModel, Field

from engine.agent.consent import permission
from engine.agent.delegate import Delegate, with_delegate
from engine.agent.session import Assignment, Session
from engine.budget.job_budget import OutOfBudget, Purpose
from engine.files.sources.intake import safe_name
from engine.library import search, shelves, vectors
from engine.library.search import Hit
from engine.library.settings import LibrarySettings
from engine.model.catalog import Model
from engine.model.embeddings import Texts
from engine.model.messages import ModelError
from engine.schema.provenance import Passage, Provenance
from engine.store.base import read_by_key
from engine.tools.base import Result, Tool, ToolContext, ToolError

NAME = "search_library"
EMBEDDING_SECONDS = 15
FUSED = 20  # of each ranking
NOTHING = "Nothing was found. Try other words, in the documents' own language."
WORDS_ONLY = "The search by meaning is not available just now, so this went by words alone."

_HEADING = re.compile(r"^\[Document: ([^\n]+)\]$", re.MULTILINE)


class Query(BaseModel):
    query: str = Field(max_length=search.LONGEST_QUERY)


class SearchLibrary(Tool[Query]):
    name = NAME
    arguments = Query
    read_only = True

    def __init__(self, session: Session, purpose: Purpose, model: Model | None, examples: Sequence[str]) -> None:
        self._session, self._purpose, self._model = session, purpose, model
        self._store, self._owners = session.journal.store, shelves.searched_by(session.requester)
        self.description = (
            f"Search the documents that are kept here, such as {', '.join(map(safe_name, examples))}. Use it first for "
            "anything that they may cover. Give a few distinctive words, and cite the document and page."
        )

    async def run(self, arguments: Query, context: ToolContext) -> Result:
        if not (query := arguments.query.strip()):
            raise ToolError("The query is empty.")
        by_words = await self._store.read(partial(search.by_words, owners=self._owners, query=query, most=FUSED))
        try:
            found, notes = search.fused(by_words, await self._by_meaning(query)), []
        except (ModelError, OutOfBudget, TimeoutError):
            found, notes = search.fused(by_words), [WORDS_ONLY]
        passages = tuple(Passage(where=f"{hit.where} (library)", text=_text_of(hit)) for hit in found)
        shown = [f"[Document: {hit.where}]\n{passage.text}" for hit, passage in zip(found, passages, strict=True)]
        return Result(
            "\n\n".join([*notes, *(shown or [NOTHING])]),
            fetched=tuple(dict.fromkeys(hit.link for hit in found if hit.link)),
            provenance=Provenance(passages=passages),
        )

    async def _by_meaning(self, query: str) -> list[Hit]:
        if not (self._model and (signs := await vectors.signs_of(self._store, self._owners, self._model))):
            return []
        meter = replace(self._session.meter, retry_delays=())  # someone is waiting, and the words have found something
        async with asyncio.timeout(EMBEDDING_SECONDS):
            [vector] = await meter.embed(Texts(self._model, [query]), self._purpose)
        return await vectors.nearest(self._store, self._owners, signs, vector, FUSED)


async def examples_for(session: Session) -> list[str]:
    """The names of some documents that this job may search. There are none if it has nothing to search."""
    if permission(session.policy, session.requester, NAME, risky=False) == "deny":
        return []
    owners = shelves.searched_by(session.requester)
    return await read_by_key(session.journal.store, lambda connection: shelves.newest_names(connection, owners))


def with_search(
    session: Session, assignment: Assignment, settings: LibrarySettings, depth: int, examples: Sequence[str]
) -> Assignment:
    """Adds the tool where there is something to search. `depth` is that of the agent's helpers, which get it too."""
    if not (assignment.model.calls_tools and examples):
        return assignment
    others = [tool for tool in assignment.tools if not isinstance(tool, Delegate)]
    tool = SearchLibrary(session, assignment.purpose, settings.model, examples)
    return with_delegate(session, replace(assignment, tools=[*others, tool]), depth)


def _text_of(hit: Hit) -> str:
    """With its link, if it came from one, so that an answer may cite that."""
    text = _HEADING.sub(r"(Document: \1)", hit.text)  # or a part of it could pass for another document's
    return text if hit.link in text else f"{hit.link}\n{text}"
