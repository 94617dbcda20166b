"""Has documents embedded, if the config names a model for that. The person who adds them pays, within their limits."""

from collections.abc import Iterable
from contextlib import AsyncExitStack
from functools import partial

from bot.actions.library import owners
from engine.agent.state import JobState
from engine.budget.job_budget import OutOfBudget, Purpose
from engine.library import shelves, vectors
from engine.library.shelves import Document
from engine.model.catalog import Model
from engine.model.embeddings import Texts
from engine.model.messages import ModelError
from engine.model.meter import Meter
from engine.questions import name_of, no_room
from engine.requester import Requester
from engine.schema.blueprint import Policy
from engine.schema.limit import Limit
from engine.services import Services
from engine.store import jobs
from engine.store.journal import Journal
from engine.store.locks import with_locks
from engine.values import Refusal, new_id
from purser_common.language import phrase

PURPOSE = Purpose("library")


async def embed(services: Services, by: Requester, documents: Iterable[Document]) -> None:
    """Makes the embeddings that these documents lack. Raises Refusal, and keeps those that are paid for by then."""
    if (model := services.settings.library.model) is None:
        return
    meter = None
    try:
        for document in documents:
            owners.require_editor(by, document.owner)
            for first in await services.store.read(partial(vectors.missing, document=document, model=model)):
                meter = meter or await _new_meter(services, by)
                await _embed_batch(services, meter, model, document, first)
    except OutOfBudget as error:
        why: str = phrase(
            "The {limit} limit is reached: {no_room}.",
            limit=name_of(error.reached.limit),
            no_room=no_room(error.reached),
        )
    except ModelError as error:
        why = str(error)
    except jobs.Fenced:
        why = phrase("The person who was paying has been erased.")
    else:
        return
    raise Refusal(
        phrase("Not everything is embedded, so for now some of it is found only by its words. {why}", why=why)
    )


async def embed_all(services: Services, by: Requester) -> int:
    """Catches up on every library, as after a change of model. Returns how many documents needed it."""
    by.require_admin()
    if (model := services.settings.library.model) is None:
        raise Refusal("The config names no model for embeddings. Add one as [library.embeddings].")
    documents = await services.store.read(partial(vectors.unembedded, model=model))
    await embed(services, by, documents)
    return len(documents)


async def _embed_batch(services: Services, meter: Meter, model: Model, document: Document, first: int) -> None:
    read = partial(shelves.passages_of, document_id=document.id, first=first, count=vectors.BATCH)
    if passages := await services.store.read(read):  # there are none if it has been removed meanwhile
        texts = [services.mask(f"{document.name} {place}\n{text}") for place, text in passages]
        await meter.embed(Texts(model, texts), PURPOSE, partial(vectors.put, document, first, model))


async def _new_meter(services: Services, by: Requester) -> Meter:
    """The ledger enters each call under a job. This one has no steps and is never due, so no runner takes it."""
    job_id = new_id()
    await services.store.write(with_locks(lambda c: jobs.create(c, job_id, "library", services.process)))
    journal = Journal(services.store, jobs.Claim(job_id, "library", 0, 0, interrupted=False), JobState(), ())
    uncapped = Limit(scope="turn", account=f"turn:{job_id}:1", ceiling=None)  # the daily and monthly limits hold
    return services.session(journal, by, Policy(), lambda: uncapped, AsyncExitStack()).meter
