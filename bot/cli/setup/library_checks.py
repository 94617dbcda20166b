"""`purser doctor` on the library's model for embeddings."""

from collections.abc import AsyncIterator
from functools import partial

from bot.cards.text import counted
from bot.cli.setup import trials
from bot.cli.setup.findings import Finding
from engine.budget.job_budget import JobBudget, OutOfBudget
from engine.library import vectors
from engine.model.embeddings import Texts
from engine.model.messages import ModelError
from engine.model.meter import Meter
from engine.services import Services

SUBJECT = "library"


async def findings(services: Services, budget: JobBudget) -> AsyncIterator[Finding]:
    if (model := services.settings.library.model) is None:
        return
    meter = Meter(services.provider, budget, services.mask, retry_delays=())
    try:
        await meter.embed(Texts(trials.on_its_own(model), ["ok"]), trials.PURPOSE)
    except (ModelError, OutOfBudget) as error:
        yield Finding("FAIL", SUBJECT, str(trials.no_room(error) if isinstance(error, OutOfBudget) else error))
        return
    yield Finding("ok", SUBJECT, f"{model.settings.model} makes embeddings.")
    if lacking := await services.store.read(partial(vectors.unembedded, model=model)):
        text = f"It has not embedded {counted(len(lacking), 'document')}. Run: purser library embed"
        yield Finding("warn", SUBJECT, text)
