"""Plain text: the answer to a question, a correction to a run, or something for the chat agent."""

import asyncio
from functools import partial

from sqlalchemy import Connection

from bot import chats
from bot.commands import feedback
from bot.inbox import attachments
from bot.inbox.request import Effect, Request
from bot.outbox import rows as outbox
from channels.messages import Typing
from engine import questions
from engine.conversation import lifecycle as conversations
from engine.events import Heard, Question
from engine.run import lifecycle, listing
from engine.store import jobs
from engine.values import id_for

TYPING_SECONDS = 4.5  # Telegram shows it for five
MOST_TYPING_CUES = 40


async def handle(request: Request) -> Effect:
    services, address = request.services, request.address
    lifecycle.require_short(services, request.text)
    if request.text and (run_id := await services.store.read(partial(feedback.awaited, request))):
        return await feedback.start_revision(request, run_id, request.text)
    known, meant_for = await services.store.read(lambda c: (chats.conversation(c, address), _meant_for(request, c)))
    if meant_for:
        return meant_for
    if not (request.text or request.incoming.files or request.incoming.quoted):
        return lambda _: f"Tell me what you need, or try {request.command('help')}."

    conversation_id = known or id_for(request.key)
    request.hub.in_background(_keep_typing(request, conversation_id))
    # In a thread every message quotes its first one, which the conversation needs only once.
    with_quoted = not (known and request.quotes_its_thread)
    sources = await attachments.sources(request, conversation_id, with_quoted=with_quoted)
    voice = await attachments.voice(request, conversation_id)

    def hear(connection: Connection) -> None:
        if not known:
            chats.ensure_conversation(connection, address, conversation_id)
        blueprint_id = chats.blueprint_id(connection, address)
        heard = Heard(
            speaker=request.requester, text=request.text, sources=sources, voice=voice, blueprint_id=blueprint_id
        )
        conversations.hear(connection, services, conversation_id, heard)

    return hear


def steer(request: Request, run_id: str, connection: Connection) -> str:
    lifecycle.steer(connection, request.services, run_id, request.text, request.requester)
    return f"Noted. The next steps of `{run_id}` will see it."


def _stop(request: Request, run_id: str, connection: Connection) -> None:
    lifecycle.stop(connection, run_id, request.requester)


def _meant_for(request: Request, connection: Connection) -> Effect | None:
    """What the text does if it is not for the chat agent."""
    quoted, requester = request.incoming.quoted, request.requester
    if not request.text or request.incoming.files:
        return None
    shown = outbox.showing(connection, request.address, quoted.message_id) if quoted else None
    kind, _, rest = (shown.slot or "").partition(":") if shown else ("", "", "")
    if shown and shown.job_id and kind == "question":
        replied_to = [q for q in _awaiting_words(connection, shown.job_id) if rest.startswith(q.id)]
        return partial(_answer, request, replied_to[0]) if replied_to else None

    if conversation_id := chats.conversation(connection, request.address):
        live = [run.id for run in listing.search(connection, live=True, conversation_id=conversation_id)]
        asked = [q for job in (conversation_id, *live) for q in _awaiting_words(connection, job)]
        own = [question for question in asked if question.requester.person == requester.person]
        # In a thread there is no replying to one message, so its questions are answered in the order of asking.
        if (own and request.quotes_its_thread) or (len(own) == 1 and not quoted):
            return partial(_answer, request, min(own, key=lambda question: question.expires_at))
    if shown and shown.job_id and kind == "card":
        run = listing.get(connection, shown.job_id)
        if not run.ended_at and (requester.admin or requester.person == run.person):
            return partial(_stop if request.text.lower().rstrip(".!") == "stop" else steer, request, run.id)
    return None


def _awaiting_words(connection: Connection, job_id: str) -> list[Question]:
    return [question for question in questions.open_in(connection, job_id) if question.kind == "input"]


def _answer(request: Request, question: Question, connection: Connection) -> None:
    services = request.services
    questions.decide(connection, question.id, "reply", request.requester, services.clock(), services.mask(request.text))


async def _keep_typing(request: Request, conversation_id: str) -> None:
    """Every message gets a sign that it was taken. Only one of a conversation's goes on repeating it."""
    hub = request.hub
    if not await _show_typing(request) or conversation_id in hub.typing_in:
        return
    hub.typing_in.add(conversation_id)
    try:
        for _ in range(MOST_TYPING_CUES):
            await asyncio.sleep(TYPING_SECONDS)
            job = await hub.services.store.read(lambda connection: jobs.find(connection, conversation_id))
            if not (job and job.wake_at == jobs.AT_ONCE and await _show_typing(request)):
                return
    finally:
        hub.typing_in.discard(conversation_id)


async def _show_typing(request: Request) -> bool:
    """Says whether it is worth showing again."""
    hub = request.hub
    return hub.sender.pacer.silence(request.address.chat_key) > 0 or await hub.cue(request.incoming, Typing())
