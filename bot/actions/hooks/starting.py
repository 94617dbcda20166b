"""Starts a hook's runs: one at a time, each with all the deliveries that wait.

No step here looks at the monthly cap. A run that reaches it waits with one question, and deliveries wait behind it.
"""

import math
from dataclasses import dataclass

from sqlalchemy import Connection

from bot.actions.context import EngineContext
from bot.actions.runs import start_with_card
from bot.cards import hooks as cards
from bot.config.hooks import HookSettings
from bot.config.schema import Config
from bot.records import audit, chats, hooks, outbox
from bot.records.hooks import Hook, Waiting
from engine import questions
from engine.blueprints import library
from engine.requester import HOOK, Requester, hook_label
from engine.run import listing
from engine.run.lifecycle import Order
from engine.run.listing import Run
from engine.schema.source import Source
from engine.services import DAY
from engine.store.locks import lock, of_chat, of_person
from engine.values import id_for

PAUSE_AFTER_FAILURE_SECONDS = 60  # a fault that fails runs at once would otherwise fill the chat during a storm


@dataclass(frozen=True)
class Batch:
    """The deliveries for one run, whose source is in its workspace."""

    hook: Hook  # as it stood when the deliveries were read
    deliveries: list[Waiting]
    run_id: str
    source: Source


def requester(hook: Hook) -> Requester:
    """A hook asks in its own name, and never in private, so its runs get nothing that belongs to a person."""
    return Requester(
        person=HOOK + hook.name,
        name=hook_label(hook.name),
        place=hook.place,
        private=False,
        reply_to=hook.address.model_dump_json(),
        remote=True,
    )


def last_run(connection: Connection, hook: Hook) -> Run | None:
    return listing.find(connection, hook.last_run_id) if hook.last_run_id else None


def free_at(settings: HookSettings, last: Run | None) -> float:
    """When the next run may start. That is not known while the last one is unfinished."""
    if last is None:
        return 0
    if last.ended_at is None:
        return math.inf
    after_pause = last.ended_at + PAUSE_AFTER_FAILURE_SECONDS if last.state == "failed" else 0
    return max(after_pause, last.created_at + settings.min_interval_seconds if settings.min_interval_seconds else 0)


def start(context: EngineContext, batch: Batch) -> None:
    """Starts a batch's run, unless the hook has changed or has started another run meanwhile. Raises Refusal."""
    connection, hook = context.connection, batch.hook
    lock(connection, of_chat(hook.address.chat_key), of_person(HOOK + hook.name))
    if (settings := context.config.hooks.get(hook.name)) is None or hooks.find(connection, hook.name) != hook:
        return
    by, blueprint = requester(hook), library.named(connection, settings.blueprint)
    start_with_card(context, hook.address, Order(settings.objective, by, batch.run_id, blueprint.id, (batch.source,)))
    hooks.hand_over(connection, hook.name, batch.deliveries, batch.run_id)
    audit.record(connection, by, "started a run", batch.run_id, f"on the blueprint {blueprint.name}")


def report_no_start(context: EngineContext, hook: Hook, why: str) -> None:
    """Tells the chat why no run can start, once a day for each reason."""
    why = context.mask(why)
    slot = cards.slot(hook.name, f"cannot:{id_for(why)}:{context.now // DAY}")
    with chats.speaking_in(context.connection, context, hook.address):
        outbox.put_once(context.connection, hook.address, cards.cannot_start(hook.name, why), slot)


def is_unreported_wait(connection: Connection, hook: Hook, last: Run) -> bool:
    """Whether the chat has yet to hear that an open question holds deliveries up. One about a limit says so itself."""
    asked = questions.open_in(connection, last.id)
    return any(one.kind != "limit" for one in asked) and not outbox.in_slot(connection, _wait_slot(hook))


def report_wait(connection: Connection, config: Config, hook: Hook) -> None:
    with chats.speaking_in(connection, config, hook.address):
        outbox.put_once(connection, hook.address, cards.held_up(hook.name, hook.last_run_id or ""), _wait_slot(hook))


def _wait_slot(hook: Hook) -> str:
    return cards.slot(hook.name, f"held:{hook.last_run_id}")
