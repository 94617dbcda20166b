"""The document library: a person's own and everyone's, and for an admin every other."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from urllib.parse import urlencode

from aiohttp import web

from bot.actions.library import documents, owners
from bot.actions.library.adding import Wanted
from bot.cards.text import counted
from bot.web import library
from bot.web.console.visit import Route, Visit
from engine.files.sources.intake import MAX_SOURCE_BYTES
from engine.library import vectors
from engine.library.passages import without_headings
from engine.library.search import LONGEST_QUERY
from engine.library.shelves import EVERYONE, GROUP
from engine.values import Refusal

PAGE = 50
NAMED_REFUSALS = 5


async def listed(visit: Visit) -> web.Response:
    owner, words = await visit.ask(owners.find, visit["owner"]), visit["q"].strip()[:LONGEST_QUERY]
    shelf, found = await visit.ask(documents.listed, owner, containing=words, after=visit["after"], limit=PAGE + 1)
    names, here = await visit.names(), {"owner": owner} | ({"q": words} if words else {})
    sizes = {one.owner: one.documents for one in (*await visit.ask(owners.readable), shelf)}
    return await visit.page(
        "library.html",
        shelf=shelf,
        documents=found[:PAGE],
        hits=await visit.ask(documents.search, owner, words) if words and not visit["after"] else [],
        words=words,
        without_headings=without_headings,
        labels={one: _label(visit, names, one) for one in sizes},
        sizes=sizes,
        names=names,
        may_change=owners.may_change(visit.viewer, owner),
        first=visit["after"] and f"?{urlencode(here)}",
        next=found[PAGE:] and f"?{urlencode(here | {'after': found[PAGE - 1].name})}",
        most_megabytes=MAX_SOURCE_BYTES >> 20,
    )


async def show(visit: Visit) -> web.Response:
    first = (visit.number("passage") or 0) // PAGE * PAGE
    document, passages = await visit.ask(documents.read, visit["document"], first, PAGE)
    names, model = await visit.names(), visit.services.settings.library.model
    return await visit.page(
        "library_document.html",
        document=document,
        passages=passages,
        without_headings=without_headings,
        first=first,
        page_size=PAGE,
        whose=_label(visit, names, document.owner),
        names=names,
        may_change=owners.may_change(visit.viewer, document.owner),
        unembedded=model and await visit.read(partial(vectors.missing, document=document, model=model)),
    )


async def add(visit: Visit) -> web.Response:
    uploads = [upload for upload in visit.form.getall("files", ()) if isinstance(upload, web.FileField)]
    files = [Wanted.file(one.filename, partial(asyncio.to_thread, one.file.read)) for one in uploads]
    # The files have been spooled to disk. An upload slot is held for as long as they are in memory.
    async with visit.services.toolbox.capacity.share(visit.viewer.person).turn("uploads") if files else nullcontext():
        whose = visit["other"].strip() or visit["owner"]
        owner, outcomes = await library.add(visit.gateway, visit.viewer, whose, files, visit["links"].split())
    counts = Counter(one.state for one in outcomes if one.document)
    done = " ".join(f"{counted(count, 'document')} {state}." for state, count in counts.items())
    if refused := [f"{one.name} was not added. {one.reason}" for one in outcomes if not one.document]:
        more = [f"Neither were {len(refused) - NAMED_REFUSALS} more."] if refused[NAMED_REFUSALS:] else []
        raise Refusal("\n".join(filter(None, [*refused[:NAMED_REFUSALS], *more, done])))
    return visit.go(f"/library?{urlencode({'owner': owner})}", done)


async def remove(visit: Visit) -> web.Response:
    removed = await visit.do(documents.remove, visit["document"])
    return visit.go(f"/library?{urlencode({'owner': removed.owner})}", f"Removed {removed.name}.")


def _label(visit: Visit, names: Mapping[str, str], owner: str) -> str:
    if owner.startswith(GROUP):
        return f"Chat {owner.removeprefix(GROUP)}"
    return "Everyone's" if owner == EVERYONE else "Yours" if owner == visit.viewer.person else names.get(owner, owner)


ROUTES = (
    Route("GET", "/library", listed, "member"),
    Route("POST", "/library", add, "member"),
    Route("GET", "/library/{document}", show, "member"),
    Route("POST", "/library/{document}/remove", remove, "member"),
)
