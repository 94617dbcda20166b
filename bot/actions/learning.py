"""Passes of learning, which make drafts and their reports. Only one pass runs at a time, across all processes."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import structlog
from sqlalchemy import Connection

from bot.actions import skills
from bot.actions.context import EngineContext
from bot.actions.standalone import engine_context
from bot.cards import skills as cards
from bot.config.schema import Config
from bot.records import audit, chats, learning_passes, outbox
from bot.records.learning_passes import Pass
from channels.markdown import escape
from channels.messages import Address
from engine.budget import ledger
from engine.presence import Presence
from engine.requester import Requester
from engine.services import Services
from engine.store.locks import with_locks
from engine.values import Refusal, id_for
from purser_common.language import joined, phrase, translated

if TYPE_CHECKING:
    from engine.learning.learner import Learnt

log = structlog.get_logger()


@dataclass(frozen=True)
class Requested:
    """The pass that serves a request. It has a task only if this request started it."""

    record: Pass
    task: "asyncio.Task[Learnt] | None" = None

    async def outcome(self) -> str:
        """Says what the pass did, first waiting for it if this request started it."""
        if self.task is None:
            return self.record.outcome or cards.ALREADY_UNDER_WAY
        try:
            return cards.pass_outcome(await self.task)
        except Refusal as refusal:
            return str(refusal)


async def start(config: Config, services: Services, by: Requester, *, drafting: bool, key: str = "") -> Requested:
    """Starts a pass for an admin, unless `request_pass` finds one that serves. The caller must await the task."""

    def request(connection: Connection, pass_id: str) -> Pass:
        return request_pass(engine_context(connection, services), by, pass_id, drafting=drafting, key=key)

    return await _start(config, services, request, drafting=drafting)


def request_pass(context: EngineContext, by: Requester, pass_id: str, *, drafting: bool, key: str = "") -> Pass:
    """Records a new pass, or returns the pass that is under way or that this idempotency key has had.

    A pass without `drafting` only makes reports, and also tries again the safety reviews that gave no verdict.
    """
    by.require_admin()
    connection, keys = context.connection, (id_for(ascii((by.person, drafting, key))),) if key else ()
    earlier = learning_passes.with_key(connection, keys[0]) if keys else None
    if earlier and earlier.outcome is not None:
        return earlier
    if running := under_way(context, by):
        return learning_passes.save(connection, running.model_copy(update={"keys": (*running.keys, *keys)}))
    if not earlier:  # otherwise the request's first pass was cut off, and this one resumes it
        audit.record(connection, by, "started learning" if drafting else "had drafts checked")
        if not drafting:
            skills.reopen_unreadable(context, by)
    return learning_passes.save(connection, Pass(id=pass_id, keys=keys))


def under_way(context: EngineContext, by: Requester) -> Pass | None:
    """Returns the pass that is running in any process. Members are told of none."""
    return learning_passes.under_way(context.connection, context.services.workspaces.data_dir) if by.admin else None


async def report_in_chat(services: Services, requested: Requested, asked_in: Address) -> None:
    """Waits for a pass, and tells the chat whatever the drafts' own cards don't."""
    try:
        if requested.task is None:
            text = await requested.outcome()
        elif (learnt := await requested.task).problems or learnt.for_review:
            text = joined(learnt.problems, "\n")
        else:
            text = phrase("No draft is waiting for its reports.")
    except Refusal as refusal:
        text = str(refusal)

    def tell(connection: Connection) -> None:
        with chats.speaking_in(connection, engine_context(connection, services).config, asked_in):
            outbox.put(connection, asked_in, escape(translated(text)))

    if text:
        await services.store.write(with_locks(tell))


async def start_unasked(config: Config, services: Services, *, drafting: bool) -> Requested:
    """Starts a pass that no person asked for, and so is not audited, unless one is under way."""

    def claim(connection: Connection, pass_id: str) -> Pass:
        running = learning_passes.under_way(connection, services.workspaces.data_dir)
        return running or learning_passes.save(connection, Pass(id=pass_id))

    return await _start(config, services, claim, drafting=drafting)


async def learn_once(config: Config, services: Services, *, drafting: bool = True) -> "Learnt":
    """Makes one pass and waits for it. Raises Refusal if the learning model is not configured."""
    from engine.learning.learner import Learnt

    task = (await start_unasked(config, services, drafting=drafting)).task
    return await task if task else Learnt(problems=[cards.ALREADY_UNDER_WAY])


async def keep_learning(config: Config, services: Services) -> None:
    """Makes passes until cancelled. If that is turned off, it only settles calls that a killed pass left open."""
    first_settings = services.settings
    while True:
        if services.settings is not first_settings:  # the config was reloaded
            config = cast("Config", services.settings)
        await services.store.write(with_locks(lambda connection: ledger.settle_overdue(connection, services.clock())))
        try:
            problems = (await learn_once(config, services)).problems if config.learning.background else []
        except Refusal as refusal:
            problems = [str(refusal)]
        for problem in problems:
            log.warning("some learning is left for later", reason=problem)
        await asyncio.sleep(config.learning.every_minutes * 60)


async def _start(
    config: Config, services: Services, claim: Callable[[Connection, str], Pass], *, drafting: bool
) -> Requested:
    # The lock is taken before the pass is recorded, so that no other process can mistake the pass for a dead one.
    lock, task = Presence(services.workspaces.data_dir), None
    try:
        record = await services.store.write(with_locks(lambda connection: claim(connection, lock.id)))
        if record.id == lock.id:
            task = asyncio.create_task(_run(config, services, record.id, drafting=drafting))
            task.add_done_callback(lambda _: lock.leave())
    finally:
        if task is None:
            lock.leave()
    return Requested(record, task)


async def _run(config: Config, services: Services, pass_id: str, *, drafting: bool) -> "Learnt":
    from engine.learning.learner import Learnt, learn  # most gateways never learn

    def finish(connection: Connection) -> None:
        learning_passes.finish(connection, pass_id, cards.pass_outcome(learnt), left_work=bool(learnt.problems))
        cards.announce(connection, config, services)

    try:
        learnt = await learn(services, drafting=drafting)
    except Refusal as refusal:
        learnt = Learnt(problems=[str(refusal)])
        await services.store.write(with_locks(finish))
        raise
    await services.store.write(with_locks(finish))
    return learnt
