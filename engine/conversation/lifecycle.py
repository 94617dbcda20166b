"""Transactions on a conversation from outside."""

from sqlalchemy import Connection, select

from engine import questions
from engine.budget import ledger
from engine.conversation.state import THREAD, ConversationState
from engine.events import Dropped, Event, Heard, LeftOut, TurnEnded, TurnStarted
from engine.requester import Requester
from engine.run.lifecycle import require_short
from engine.services import Services
from engine.store import jobs, tables


def hear(connection: Connection, services: Services, conversation_id: str, heard: Heard) -> None:
    require_short(services, heard.text)
    masked = heard.model_copy(update={"text": services.mask(heard.text), "sources": services.masked(heard.sources)})
    jobs.tell(connection, conversation_id, "conversation", services.process, masked)


def stop(connection: Connection, conversation_id: str, by: Requester | None, failure: str = "") -> bool:
    """Ends the turn under way, if it is `by`'s to end, and says whether it did.

    Its speaker's waiting messages are dropped with it. When an admin stops it, everyone's are.
    """
    state = ConversationState.load(connection, conversation_id)
    pending = state.unanswered
    if not pending or (by and not by.admin and by.person != pending[0].speaker.person):
        return False
    jobs.revoke(connection, conversation_id)
    ledger.settle_job(connection, conversation_id)
    turn = state.turn.number if state.turn else state.turns + 1
    ended = TurnEnded(
        turn=turn, speaker=pending[0].speaker, state="stopped", text=failure, spares_others=not (by and by.admin)
    )
    jobs.append(connection, conversation_id, [*questions.withdraw_all(connection, conversation_id), ended])
    return True


def unanswered(connection: Connection) -> dict[str, list[Heard]]:
    """The messages that are being answered or wait for it, by their conversation."""
    # A conversation with such a message is due, or has a time at which it will be.
    busy = select(tables.jobs.c.id).where(jobs.WILL_WAKE, tables.jobs.c.kind == "conversation")
    return {job: ConversationState.load(connection, job).unanswered for job in connection.scalars(busy).all()}


def drop(connection: Connection, conversation_id: str, person: str) -> None:
    """Ends a person's turn and forgets their waiting messages. Everyone else's turn and messages go on."""
    turn = ConversationState.load(connection, conversation_id).turn
    if turn and turn.speaker.person == person:
        stop(connection, conversation_id, None)
        if turn.prompted:  # or the model would answer it together with the next person's message
            jobs.append(connection, conversation_id, [LeftOut(thread=THREAD, what="task")])
        return
    if not turn:
        # Its worker may be about to start a turn with messages that it counted before this. It has no call open.
        jobs.revoke(connection, conversation_id)
    jobs.append(connection, conversation_id, [Dropped(person=person)])


def set_aside(connection: Connection, conversation_id: str, reason: str) -> None:
    """Fails the turn that is due, and keeps its messages out of later prompts. Those that wait behind it go on."""
    state = ConversationState.load(connection, conversation_id)
    if not (pending := state.unanswered):
        return
    jobs.revoke(connection, conversation_id)
    ledger.settle_job(connection, conversation_id)
    number = state.turn.number if state.turn else state.turns + 1
    events: list[Event] = questions.withdraw_all(connection, conversation_id)
    if not state.turn:
        events.append(TurnStarted(turn=number, heard=1))
    elif state.turn.prompted:
        events.append(LeftOut(thread=THREAD, what="task"))
    ended = TurnEnded(turn=number, speaker=pending[0].speaker, state="failed", text=reason)
    jobs.append(connection, conversation_id, [*events, ended])
