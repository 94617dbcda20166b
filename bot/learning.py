"""Learning, with its results shown to the admins: once, or in the background of a gateway."""

import asyncio

import structlog

from bot.cards import skills as cards
from bot.config.schema import Config
from bot.outbox import rows as outbox
from channels.markdown import escape
from channels.messages import Address
from engine.budget import ledger
from engine.learning.learner import Learnt, learn
from engine.services import Services
from engine.values import Refusal

log = structlog.get_logger()


async def learn_once(config: Config, services: Services, *, drafting: bool = True) -> Learnt:
    learnt = await learn(services, drafting=drafting)
    await services.store.write(lambda connection: cards.announce(connection, config, services))
    return learnt


async def check_drafts(config: Config, services: Services, asked_in: Address) -> None:
    try:
        learnt = await learn_once(config, services, drafting=False)
    except Refusal as refusal:
        learnt = Learnt(problems=[str(refusal)])
    if learnt.problems or not learnt.for_review:
        text = escape("\n".join(learnt.problems) or "No draft is waiting for its reports.")
        await services.store.write(lambda connection: outbox.put(connection, asked_in, text))


async def keep_learning(config: Config, services: Services) -> None:
    """Until cancelled. Where learning is off, it only closes the calls that a killed `purser learn` left open."""
    while True:
        await services.store.write(lambda connection: ledger.settle_overdue(connection, services.clock()))
        try:
            problems = (await learn_once(config, services)).problems if config.learning.background else []
        except Refusal as refusal:
            problems = [str(refusal)]
        for problem in problems:
            log.warning("some learning is left for later", reason=problem)
        await asyncio.sleep(config.learning.every_minutes * 60)
