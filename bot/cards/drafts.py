"""Shows a chat reply while it is being written, as edits of the one message that will hold the whole of it."""

import asyncio
from functools import partial

import structlog
from sqlalchemy import Connection, select

from bot.cards.text import address_of
from bot.outbox import rows
from channels.messages import Outgoing
from engine.events import TurnEnded
from engine.services import Draft
from engine.store.base import Store
from engine.store.tables import events

log = structlog.get_logger()

DRAFT_SECONDS = 1.0  # a reply that is quicker than this is simply sent
LONGEST_DRAFT = 2500  # characters; it fits one message everywhere


def reply_slot(conversation_id: str, turn: int) -> str:
    return f"reply:{conversation_id}:{turn}:"


class Drafts:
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
        try:
            await self._store.write(partial(_put, self._newest.pop(conversation_id)))
        except Exception:
            log.exception("can't store a draft")


def _put(draft: Draft, connection: Connection) -> None:
    last_ended = connection.scalar(
        select(events.c.data)
        .filter_by(job_id=draft.conversation_id, milestone=True, kind=TurnEnded.__name__)
        .order_by(events.c.seq.desc())
        .limit(1)
    )
    over = last_ended and TurnEnded.model_validate_json(last_ended).turn >= draft.turn
    if not over and draft.text.strip() and (address := address_of(draft.speaker)):
        message = Outgoing(markdown=f"{draft.text[:LONGEST_DRAFT].rstrip()} …", answer=True, quiet=True)
        slot = reply_slot(draft.conversation_id, draft.turn)
        rows.progress(connection, address, message, slot, first_is_urgent=False, job_id=draft.conversation_id)
