"""Stores cursors in the `facts` table, so that a backup holds them together with the inbox.

Besides each channel's own, there are those that say what a conversation has read of its thread, and what a person
last wrote. One whose name ends in `:` and a person's id is exported and erased with that person's data.
"""

from collections.abc import Sequence
from functools import partial

from sqlalchemy import Connection, bindparam, select

from bot.records import outbox
from channels.messages import Address
from engine.store import facts, tables
from engine.store.base import Store, read_by_key
from engine.store.locks import with_locks
from engine.store.prepared import Prepared

_EVENT = Prepared(select(tables.events.c.seq).filter_by(job_id=bindparam("job"), seq=bindparam("number")))


def cursor_prefix(channel: str) -> str:
    return f"cursor:{channel}:"


def load(connection: Connection, channel: str, name: str) -> str | None:
    return facts.get(connection, cursor_prefix(channel) + name)


def save(connection: Connection, channel: str, name: str, value: str | None) -> None:
    """None removes the cursor."""
    facts.put(connection, cursor_prefix(channel) + name, value)


def has_event(connection: Connection, job_id: str, seq: int) -> bool:
    """Says whether a place in a journal is still there. Retention and erasure remove them."""
    return _EVENT.scalar(connection, job=job_id, number=seq) is not None


class StoredBookmarks:
    """The `Bookmarks` of one channel."""

    def __init__(self, store: Store, channel: str) -> None:
        self._store, self._channel = store, channel

    async def cursor(self, name: str) -> str | None:
        return await read_by_key(self._store, partial(load, channel=self._channel, name=name))

    async def save_cursor(self, name: str, value: str | None) -> None:
        work = partial(save, channel=self._channel, name=name, value=value)
        await self._store.write(with_locks(work, queue=cursor_prefix(self._channel) + name))

    async def recent_conversations(self, most: int) -> Sequence[Address]:
        return await self._store.read(partial(outbox.recent_addresses, channel=self._channel, most=most))
