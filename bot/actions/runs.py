"""Starting, stopping and steering runs, and who may see them."""

import asyncio
from dataclasses import replace

from sqlalchemy import Connection

from bot.actions.context import Context, EngineContext
from bot.actions.hook_runs import acting_on
from bot.cards import run as cards
from bot.errors import Conflict, Missing
from bot.records import audit, chats, outbox
from channels.messages import Address
from engine.requester import Requester
from engine.run import lifecycle, listing, starting
from engine.run.gather import copy_sources
from engine.run.lifecycle import Order
from engine.run.listing import Run
from engine.run.starting import PreparedRun
from engine.run.state import RunState
from engine.services import Services
from engine.store import jobs
from engine.values import Refusal, id_for
from purser_common.language import phrase


def start(context: EngineContext, by: Requester, ready: PreparedRun, chat: Address | None = None) -> str:
    """Starts a run, with its card if `chat` is given, and returns its id. Starting the same run again changes nothing.

    `engine.run.starting.prepared` makes `ready` from files, links and an idempotency key.
    """
    connection, order = context.connection, replace(ready.order, requester=by)
    if chat is None:
        is_new = starting.start(connection, context.services, replace(ready, order=order))
    elif is_new := not starting.is_repeat(ready, connection):
        blueprint_id = order.blueprint_id or chats.blueprint_id(connection, chat)
        start_with_card(context, chat, replace(order, blueprint_id=blueprint_id))
        starting.note_request(connection, ready)
    if is_new:
        blueprint = listing.get(connection, order.id).blueprint
        audit.record(connection, by, "started a run", order.id, f"on the blueprint {blueprint}")
    return order.id


def start_with_card(context: EngineContext, address: Address, order: Order) -> None:
    """Starts a run and posts its card. It writes no audit entry: that is for the action that calls it."""
    connection, opens = context.connection, start_in_chat(context, address, order)
    jobs.read_milestones_ahead(connection, order.id, listing.query(order.id))
    run = listing.get(connection, order.id)
    with chats.speaking_in(connection, context, address):
        card = cards.card(run, RunState.load(connection, run.id), run.created_at)
    outbox.put_once(connection, address, card, cards.card_slot(run.id), job_id=run.id, opens=opens)


def start_in_chat(context: EngineContext, address: Address, order: Order) -> str | None:
    """Starts a run and posts nothing. Returns its conversation's id, if that is to have a thread of its own."""
    # A slash command or a schedule has no message to reply under, so its first message opens a thread.
    threads = context.channels[address.channel].capabilities.threads
    in_a_new_thread = threads and address.thread is None and not order.requester.private
    opens = cards.thread_conversation(order.id) if in_a_new_thread else None
    conversation_id = opens or chats.ensure_conversation(context.connection, address)
    lifecycle.start(context.connection, context.services, replace(order, conversation_id=conversation_id))
    return opens


async def prepare_again(services: Services, by: Requester, run_id: str) -> PreparedRun:
    """Prepares a run with the objective, sources and blueprint of an earlier run. Each person can do so once."""

    def read(connection: Connection) -> tuple[str, Order]:
        run = visible(connection, run_id, by)
        earlier, again_id = RunState.load(connection, run.id), id_for(f"again {run.id} {by.person}")
        if earlier.pruned:
            raise Refusal(
                phrase("That run's journal has been removed. Start a new run."), code="run_pruned", run=run.id
            )
        if jobs.find(connection, again_id):
            raise Conflict(
                phrase("You have run this again already, as {again}.", again=again_id),
                code="already_repeated",
                run=again_id,
            )
        blueprint = lifecycle.blueprint_of(connection, run)
        return run.id, lifecycle.like(earlier.start, by, again_id, blueprint.id)

    earlier_id, order = await services.store.read(read)
    try:
        await asyncio.to_thread(copy_sources, order.sources, *map(services.workspaces.of, (earlier_id, order.id)))
    except FileNotFoundError:
        text = phrase("That run's files are gone. Start a new run with them.")
        raise Refusal(text, code="sources_gone", run=earlier_id) from None
    return PreparedRun(order)


def stop(context: Context, by: Requester, run_id: str) -> Run:
    """Stops a run, and returns it as it ended."""
    connection, run = context.connection, to_act_on(context.connection, run_id, by)
    lifecycle.stop(connection, run.id, acting_on(connection, by, run, stopping=True))
    audit.record(connection, by, "stopped a run", run.id)
    return listing.get(connection, run.id)


def steer(context: Context, by: Requester, run_id: str, text: str) -> Run:
    """Gives a working run a correction, which its next steps see."""
    run = to_act_on(context.connection, run_id, by)
    lifecycle.require_within(context.config.limits, text)
    lifecycle.add_correction(context.connection, run.id, context.mask(text), acting_on(context.connection, by, run))
    audit.record(context.connection, by, "steered a run", run.id)
    return run


def visible(connection: Connection, run_id: str, viewer: Requester) -> Run:
    """Returns a run if the viewer may see it: in the run's own chat, or in private as its requester or an admin."""
    run = listing.find(connection, run_id)
    if run and _is_in_a_chat(viewer) and run.place == viewer.place:
        return run
    if run and viewer.private and (viewer.admin or viewer.person == run.person):
        return run
    raise Missing(phrase("There is no run {run}.", run=run_id[:40]), code="unknown_run", run=run_id[:40])


def to_act_on(connection: Connection, run_id: str, by: Requester) -> Run:
    """Returns the run that an action names. The engine then checks that `by` is its requester or an admin.

    A notification shows a run's buttons in other chats, so whoever presses one is told who may. Elsewhere, someone
    else's run counts as missing.
    """
    return listing.get(connection, run_id) if _is_in_a_chat(by) else visible(connection, run_id, by)


def _is_in_a_chat(requester: Requester) -> bool:
    """The console and the API are places too, but people who use them don't see each other's runs."""
    return bool(requester.reply_to)
