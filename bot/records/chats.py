"""Which conversation, blueprint, model and language each chat or thread has."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

from sqlalchemy import Connection, bindparam, delete, select, update

from channels.messages import Address
from engine.library import shelves
from engine.memory import curated
from engine.store import facts
from engine.store.base import ensure_row, insert_new
from engine.store.locks import exclude_all, lock, of_chat
from engine.store.prepared import Prepared, Query
from engine.store.tables import chats, hooks, outbox, runs, schedules
from engine.values import new_id
from purser_common.language import speaking

_CHAT = Prepared(select(chats).where(chats.c.key == bindparam("chat")))
_CHANGE = Prepared(update(chats).where(chats.c.key == bindparam("chat")))


class HasLanguage(Protocol):
    """A config, or an action's context."""

    @property
    def language(self) -> str: ...


def conversation(connection: Connection, address: Address) -> str | None:
    row = _row(connection, address)
    return row.conversation_id if row else None


def ensure_conversation(connection: Connection, address: Address, new: str | None = None) -> str:
    lock(connection, of_chat(address.chat_key))
    return conversation(connection, address) or begin(connection, address, new)


def begin(connection: Connection, address: Address, conversation_id: str | None = None) -> str:
    conversation_id = conversation_id or new_id()
    _set(connection, address, conversation_id=conversation_id)
    return conversation_id


def blueprint_id(connection: Connection, address: Address) -> str | None:
    """Returns the id of the blueprint chosen here."""
    return _chosen(connection, address, "blueprint_id")


def model(connection: Connection, address: Address) -> str | None:
    """Returns the name of the model chosen for the chat agent here."""
    return _chosen(connection, address, "model")


def use_model(connection: Connection, address: Address, name: str) -> None:
    _set(connection, address, model=name)


def use(connection: Connection, address: Address, blueprint: str) -> None:
    _set(connection, address, blueprint_id=blueprint)


def language(
    connection: Connection, default: HasLanguage, address: Address, platform_language: str | None = None
) -> str:
    """The language that was chosen for the chat, else its person's on the platform, else the config's."""
    row = _row(connection, whole_chat(address))
    return (row and row.language) or platform_language or (row and row.platform_language) or default.language


def speaking_in(connection: Connection, default: HasLanguage, address: Address) -> AbstractContextManager[None]:
    """Has the block word its messages in the language of the chat that they go to."""
    return speaking(language(connection, default, address))


def use_language(connection: Connection, address: Address, code: str | None) -> None:
    _set(connection, whole_chat(address), language=code)


def platform_language(connection: Connection, address: Address) -> str | None:
    row = _row(connection, whole_chat(address))
    return row.platform_language if row else None


def note_platform_language(connection: Connection, address: Address, code: str) -> None:
    _set(connection, whole_chat(address), platform_language=code)


def query(address: Address) -> Query:
    """What the functions above read about a chat or a thread, for `read_ahead`."""
    return _CHAT, {"chat": address.key}


def whole_chat(address: Address) -> Address:
    return address.model_copy(update={"thread": None})


def moved(connection: Connection, old: Address, new: Address) -> None:
    """Moves a group's conversations, runs, schedules, webhooks, memory, library and admission to its new id."""
    exclude_all(connection)
    for row in connection.execute(
        select(chats).where(chats.c.key.startswith(f"{old.chat_key}:", autoescape=True))
    ).all():
        key = new.chat_key + row.key.removeprefix(old.chat_key)
        insert_new(connection, chats, **{**row._mapping, "key": key})
    for table in (runs, schedules, hooks):
        connection.execute(update(table).where(table.c.place == old.chat_key).values(place=new.chat_key))
    curated.move_group(connection, old.chat_key, new.chat_key)
    shelves.move_group(connection, old.chat_key, new.chat_key)
    facts.put(connection, f"moved_from:{new.chat_key}", old.chat)


def has_moved(connection: Connection, old: Address, new: Address) -> bool:
    return old.channel == new.channel and facts.get(connection, f"moved_from:{new.chat_key}") == old.chat


def discard_messages(connection: Connection, chat_key: str) -> None:
    """Deletes everything in the outbox for a chat that is gone for good."""
    connection.execute(delete(outbox).where(outbox.c.chat == chat_key))


def _chosen(connection: Connection, address: Address, column: str) -> str | None:
    """A thread without a choice of its own follows its chat."""
    for place in [address, whole_chat(address)] if address.thread else [address]:
        if (row := _row(connection, place)) and (choice := getattr(row, column)):
            return str(choice)
    return None


def _row(connection: Connection, address: Address) -> Any:
    return _CHAT.recall_first(connection, chat=address.key)


def _set(connection: Connection, address: Address, **values: str | None) -> None:
    ensure_row(connection, chats, key=address.key)
    _CHANGE.send(connection, chat=address.key, **values)
