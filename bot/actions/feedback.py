"""Accepting, discarding and revising a run that has ended."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection

from bot.actions import runs
from bot.actions.context import Context, EngineContext
from bot.cards import answers
from bot.cards import run as cards
from bot.records import audit, chats, outbox
from channels.messages import Address
from engine.money import dollars
from engine.requester import Requester
from engine.run import feedback, listing
from engine.run.lifecycle import Order
from engine.run.state import RunState
from engine.services import Services
from engine.store import jobs
from engine.values import id_for
from purser_common.language import phrase


@dataclass(frozen=True)
class Revised:
    run_id: str  # of the new run
    notice: str  # for the person, if the new run's cap is lower than the original's


def accept(context: Context, by: Requester, run_id: str) -> None:
    run = runs.to_act_on(context.connection, run_id, by)
    feedback.accept(context.connection, run.id, by)
    _audit_and_show(context, by, run.id, "accept")


def discard(context: Context, by: Requester, run_id: str) -> None:
    run = runs.to_act_on(context.connection, run_id, by)
    feedback.discard(context.connection, run.id, by)
    _audit_and_show(context, by, run.id, "discard")


async def prepare_revision(services: Services, by: Requester, run_id: str, comment: str, key: str) -> Order:
    """Copies the original's sources, and returns the order for `revise`.

    The same person, run, comment and `key` lead to the same revision, so a request that is sent twice is paid once.
    """
    run = await services.store.read(lambda connection: runs.to_act_on(connection, run_id, by))
    revision_id = id_for(ascii(("revise", by.person, run.id, comment.strip(), key)))
    return await feedback.revision(services, run.id, comment, by, revision_id)


def revise(context: EngineContext, by: Requester, order: Order, chat: Address | None = None) -> Revised:
    """Starts a revision, with its card if `chat` is given."""
    assert order.revises
    connection, original_id, order = context.connection, order.revises.run_id, replace(order, requester=by)
    if not jobs.find(connection, order.id):
        if chat:
            runs.start_with_card(context, chat, order)
        feedback.revise(connection, context.services, order)
        _audit_and_show(context, by, original_id, "revise")
    return Revised(order.id, _cap_notice(connection, original_id, order.id))


def _cap_notice(connection: Connection, original_id: str, revision_id: str) -> str:
    cap, original_cap = (listing.get(connection, run_id).cap for run_id in (revision_id, original_id))
    if cap >= original_cap:
        return ""
    is_held_down = cap < RunState.load(connection, original_id).start.blueprint.budget.cap
    why = (
        phrase("only an admin can set a higher one") if is_held_down else phrase("an approved raise holds for one run")
    )
    return phrase(
        "The revision's cap is {cap}, not the original's {original_cap}: {why}.",
        cap=dollars(cap),
        original_cap=dollars(original_cap),
        why=why,
    )


def _audit_and_show(context: Context, by: Requester, run_id: str, choice: feedback.Choice) -> None:
    """Only the finish line in the run's own chat changes, because a notification's copy also holds the answer."""
    connection = context.connection
    audit.record(connection, by, "gave feedback on a run", run_id, choice)
    line = outbox.in_slot(connection, slot := cards.finish_slot(run_id))
    if line and line.state != "failed":
        run, state = listing.get(connection, run_id), RunState.load(connection, run_id)
        with chats.speaking_in(connection, context, line.address):
            judged = cards.with_feedback(cards.finish(run, state), choice, by.label)
            if line.message.answer:
                judged = answers.with_answer(judged, run, state, line.message.files)
        outbox.progress(connection, line.address, judged, slot, first_is_urgent=False)
