"""Shows a chat reply while it is being written, as edits of the one message that will hold the whole of it."""

import asyncio
from functools import partial

import structlog
from sqlalchemy import Connection

from bot.cards.text import address_of, paragraphs
from bot.records import outbox
from channels.messages import Address, Outgoing
from engine import questions
from engine.conversation.turns import turns_ended
from engine.services import Draft
from engine.store import jobs
from engine.store.base import Store, read_by_key
from engine.store.locks import with_locks

log = structlog.get_logger()

DRAFT_SECONDS = 1.0  # a reply that is quicker than this is simply sent
LONGEST_DRAFT = 2500  # characters; it fits one message everywhere
MORE_TO_COME = " …"


def reply_slot(conversation_id: str, turn: int) -> str:
    return f"reply:{conversation_id}:{turn}:"


def leave(connection: Connection, slot: str, notice: str | None = None) -> None:
    """Turns a draft that no reply will replace into an ordinary message, with the text that it has so far."""
    if draft := outbox.in_slot(connection, slot):
        # The notice goes first: a draft that ends inside a code block would swallow it.
        text = paragraphs(notice, draft.message.markdown.removesuffix(MORE_TO_COME))
        outbox.revise(connection, slot, draft.message.model_copy(update={"markdown": text, "draft": False}))
        outbox.vacate(connection, slot)


def leave_last(connection: Connection, conversation_id: str) -> None:
    """Ends the draft of the turn under way, so that the reply comes below a question and not above it."""
    leave(connection, reply_slot(conversation_id, turns_ended(connection, conversation_id) + 1))


def replace_last(connection: Connection, conversation_id: str, address: Address, notice: Outgoing) -> None:
    """Shows a notice in place of a draft that broke off, if there is one. The reply will be a new message."""
    slot = reply_slot(conversation_id, turns_ended(connection, conversation_id) + 1)
    outbox.put(connection, address, notice, slot, job_id=conversation_id)
    outbox.vacate(connection, slot)


class Drafts:
    """Stores each conversation's newest draft in the outbox, at most once in DRAFT_SECONDS."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._newest: dict[str, Draft] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def show(self, draft: Draft) -> None:
        if draft.conversation_id not in self._newest:
            task = asyncio.create_task(self._store_soon(draft.conversation_id))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._newest[draft.conversation_id] = draft

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _store_soon(self, conversation_id: str) -> None:
        await asyncio.sleep(DRAFT_SECONDS)
        draft = self._newest.pop(conversation_id)
        try:
            if await read_by_key(self._store, partial(turns_ended, conversation_id=conversation_id)) < draft.turn:
                await self._store.write(with_locks(partial(_put, draft)))
        except Exception:
            log.exception("can't store a draft")


def _put(draft: Draft, connection: Connection) -> None:
    job_id = draft.conversation_id
    jobs.lock(connection, job_id)  # so that a draft can't land on top of the whole reply
    overtaken = turns_ended(connection, job_id) >= draft.turn or questions.open_in(connection, job_id)
    if not overtaken and draft.text.strip() and (address := address_of(draft.speaker)):
        # Not quiet: the whole reply will be an edit, which makes no sound of its own.
        message = Outgoing(markdown=draft.text[:LONGEST_DRAFT].rstrip() + MORE_TO_COME, answer=True, draft=True)
        outbox.progress(
            connection, address, message, reply_slot(job_id, draft.turn), first_is_urgent=False, job_id=job_id
        )
