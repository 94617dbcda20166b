"""Transactions on the outbox, the queue of messages to send.

A row may have a slot: a unique name, such as `card:RUN`. Storing the same message in a slot twice sends it once, and
storing another message there edits the one that was sent.
"""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, case, delete, func, select, update

from channels.messages import Address, Outgoing
from engine.store.base import Topic, insert_new, signal
from engine.store.prepared import Prepared
from engine.store.tables import outbox

KEPT_SECONDS = 30 * 86_400
UNEDITABLE = ""  # stored as the id of a message whose channel returned no id for it

# A row is "pending", "revised", "sent" or "failed". A "revised" row is dropped if its original was never sent.
_UNSENT = outbox.c.state.in_(("pending", "revised"))
_THIS = outbox.c.id == bindparam("row")
_BY_SLOT = Prepared(select(outbox).where(outbox.c.slot == bindparam("slot")))
_NEXT = Prepared(
    select(outbox)
    .where(_UNSENT, outbox.c.chat == bindparam("chat"))
    .order_by(outbox.c.urgent.desc(), outbox.c.position, outbox.c.id)
    .limit(1)
)
_PIECES_SENT = Prepared(select(outbox.c.pieces_sent).where(_THIS, outbox.c.version == bindparam("sent_version")))
_CHANGE = Prepared(update(outbox).where(_THIS))
_CHANGE_VERSION = Prepared(update(outbox).where(_THIS, outbox.c.version == bindparam("sent_version")))


@dataclass(frozen=True)
class Row:
    id: int
    slot: str | None
    address: Address
    message: Outgoing
    state: str
    urgent: bool
    version: int
    pieces_sent: int
    message_id: str | None
    job_id: str | None
    under: str | None
    opens: str | None
    error: str | None
    position: float = 0.0  # when this version was stored, which gives its place in the chat's queue
    used_codes: tuple[str, ...] = ()

    def idempotency_key(self, piece: int) -> str:
        """Names one piece of this version. It includes the time, because a restored backup gives out ids again."""
        # A card is one message in all its states. If it changes before its first send is recorded, it keeps its key.
        version = 0 if self.message.quiet and self.message_id is None else self.version
        identity = f"{self.id}:{version}:{self.position!r}:{self.address.chat_key}:{piece}"
        return hashlib.sha256(identity.encode()).hexdigest()[:32]

    @property
    def is_moot(self) -> bool:
        """Says whether this is only an edit, with no message in the chat that it could change."""
        if self.state == "revised":
            return not self.message_id
        # A card that changed while its first send was under way is still marked urgent.
        return self.message_id == UNEDITABLE and (self.message.quiet or not self.urgent)


def put(
    connection: Connection, address: Address, message: Outgoing | str, slot: str | None = None, **links: str | None
) -> None:
    """Stores a message that must arrive. If its slot shows a draft, it takes that message's place.

    `links` are `job_id`, `under` (the slot of the message to reply under) and `opens` (the conversation that will live
    in this message's thread).
    """
    message = Outgoing(markdown=message) if isinstance(message, str) else message
    if not _insert(connection, address, message, slot, urgent=True, **links):
        _replace(connection, _slot(connection, slot), message, state="pending", urgent=True, position=time.time())


def put_once(connection: Connection, address: Address, message: Outgoing, slot: str, **links: str | None) -> None:
    """Stores a message that must arrive, unless its slot is taken."""
    _insert(connection, address, message, slot, urgent=True, **links)


def progress(
    connection: Connection,
    address: Address,
    message: Outgoing,
    slot: str,
    *,
    first_is_urgent: bool,
    **links: str | None,
) -> None:
    """Stores the newest state of a card or draft. It waits for urgent messages, and replaces any state not yet sent."""
    row = _slot(connection, slot)
    if row is None:
        _insert(connection, address, message, slot, urgent=first_is_urgent, **links)
    elif row.state == "pending":
        _replace(connection, row, message)
    elif row.state != "failed":
        _replace(connection, row, message, state="pending", urgent=False, position=time.time())


def revise(connection: Connection, slot_prefix: str, message: Outgoing | Callable[[Address], Outgoing]) -> None:
    """Edits every message whose slot begins with `slot_prefix`, such as a question once it is answered.

    Where they may be in chats with different languages, `message` is a function that words it for each.
    """
    found = select(outbox).where(_slot_begins_with(slot_prefix), outbox.c.state != "failed")
    for row in connection.execute(found).all():
        revised = message(Address.model_validate_json(row.address)) if callable(message) else message
        if row.opens and row.state == "pending" and row.message_id is None:
            _replace(connection, row, revised)  # others are threaded under it, so it has to go out
        else:
            _replace(connection, row, revised, state="revised", urgent=False, position=time.time())


def in_slot(connection: Connection, slot: str) -> Row | None:
    row = _slot(connection, slot)
    return _parsed(row) if row else None


def rename(connection: Connection, slot: str, new_slot: str) -> None:
    """Moves a message to another slot. Those that wait to be threaded under it follow."""
    connection.execute(update(outbox).where(outbox.c.slot == slot).values(slot=new_slot))
    connection.execute(update(outbox).where(_UNSENT, outbox.c.under == slot).values(under=new_slot))


def vacate(connection: Connection, slot: str) -> None:
    """Frees a slot, so that the next message in it is sent as a new one."""
    connection.execute(update(outbox).where(outbox.c.slot == slot).values(slot=None))


def vacate_all(connection: Connection, slot_prefix: str) -> None:
    """Frees every slot that begins with `slot_prefix`."""
    connection.execute(update(outbox).where(_slot_begins_with(slot_prefix)).values(slot=None))


def showing(connection: Connection, address: Address, message_id: str) -> Row | None:
    """Finds the row of a message that was sent, by the platform's id for it."""
    row = connection.execute(select(outbox).filter_by(chat=address.chat_key, message_id=message_id)).first()
    return _parsed(row) if row else None


def with_codes(connection: Connection, address: Address, most: int) -> list[Row]:
    """Returns the chat's messages that have buttons or a used reply code, the latest first."""
    has_codes = outbox.c.message.contains('"payload":') | outbox.c.used_codes.is_not(None)
    found = (
        select(outbox)
        .where(outbox.c.chat == address.chat_key, has_codes)
        .order_by(outbox.c.position.desc())
        .limit(most)
    )
    return [_parsed(row) for row in connection.execute(found)]


def use_code(connection: Connection, row: Row, code: str) -> bool:
    """Marks one of a message's reply codes as used, and says whether it was unused until now."""
    used = func.coalesce(outbox.c.used_codes, "")
    unused = update(outbox).where(outbox.c.id == row.id, ~used.contains(code))
    return connection.execute(unused.values(used_codes=used + f"{code} ")).rowcount == 1


def next_for(connection: Connection, chat: str) -> Row | None:
    row = _NEXT.first(connection, chat=chat)
    return _parsed(row) if row else None


def waiting_chats(connection: Connection) -> list[str]:
    return list(connection.scalars(select(outbox.c.chat).where(_UNSENT).distinct()))


def recent_addresses(connection: Connection, channel: str, most: int) -> list[Address]:
    """Returns where a channel's stored messages went, and the threads that they opened, the latest first."""
    opened = case((outbox.c.opens.is_not(None), outbox.c.message_id)).label("opened")
    places = (
        select(outbox.c.address, opened)
        .where(outbox.c.chat.startswith(f"{channel}:", autoescape=True))
        .group_by(outbox.c.address, opened)
        .order_by(func.max(outbox.c.position).desc())
    )
    found: dict[str, Address] = {}
    for row in connection.execute(places).all():
        sent_to = Address.model_validate_json(row.address)
        address = Address(channel=channel, chat=sent_to.chat, thread=row.opened or sent_to.thread)
        found.setdefault(address.key, address)
        if len(found) >= most:
            break
    return list(found.values())


def undelivered(connection: Connection) -> list[Row]:
    """Returns the messages that were given up or are being tried again, oldest first."""
    return [
        _parsed(row)
        for row in connection.execute(select(outbox).where(outbox.c.error.is_not(None)).order_by(outbox.c.id))
    ]


def record(connection: Connection, row: Row, **values: Any) -> None:
    """Notes how far this version got. If the message has changed meanwhile, the new version is still to be sent."""
    _CHANGE_VERSION.run(connection, row=row.id, sent_version=row.version, **values)


def has_sent(connection: Connection, row: Row, index: int) -> bool:
    """Says whether this piece of this version is recorded as sent."""
    return (_PIECES_SENT.scalar(connection, row=row.id, sent_version=row.version) or 0) > index


def record_id(connection: Connection, row: Row, message_id: str | None) -> None:
    _CHANGE.run(connection, row=row.id, message_id=message_id)


def retry_failed(connection: Connection) -> int:
    failed = update(outbox).where(outbox.c.state == "failed").values(state="pending", error=None)
    chats = connection.scalars(failed.returning(outbox.c.chat)).all()
    for chat in chats:
        signal(connection, Topic.OUTBOX, chat)
    return len(chats)


def move(connection: Connection, old: Address, chat: str) -> None:
    """Readdresses a chat's messages, after the platform has given the chat a new id."""
    for row in connection.execute(select(outbox).where(outbox.c.chat == old.chat_key)).all():
        address = Address.model_validate_json(row.address).model_copy(update={"chat": chat})
        # Ids of messages don't carry over.
        _CHANGE.run(connection, row=row.id, chat=address.chat_key, address=address.model_dump_json(), message_id=None)
        signal(connection, Topic.OUTBOX, address.chat_key)


def forget_old(connection: Connection, now: float) -> None:
    connection.execute(delete(outbox).where(outbox.c.state == "sent", outbox.c.position < now - KEPT_SECONDS))


def _insert(connection: Connection, address: Address, message: Outgoing, slot: str | None, **values: Any) -> bool:
    content = {"chat": address.chat_key, "address": address.model_dump_json(), "message": message.model_dump_json()}
    signal(connection, Topic.OUTBOX, address.chat_key)
    return insert_new(connection, outbox, slot=slot, state="pending", position=time.time(), **content, **values)


def _replace(connection: Connection, row: Any, message: Outgoing, **values: Any) -> None:
    text = message.model_dump_json()
    if text != row.message:
        values |= {"message": text, "version": row.version + 1, "pieces_sent": 0, "error": None}
    else:
        values.pop("position", None)  # The same version must keep its idempotency key.
        if row.state == "sent" or not values:
            return
    _CHANGE.run(connection, row=row.id, **values)
    signal(connection, Topic.OUTBOX, row.chat)


def _slot(connection: Connection, slot: str | None) -> Any:
    return _BY_SLOT.first(connection, slot=slot)


def _slot_begins_with(prefix: str) -> ColumnElement[bool]:
    """Uses a range, which the index on slots can serve in both databases."""
    return (outbox.c.slot >= prefix) & (outbox.c.slot < prefix + "~")


def _parsed(row: Any) -> Row:
    values = {field.name: getattr(row, field.name) for field in fields(Row)}
    values["address"] = Address.model_validate_json(row.address)
    values["message"] = Outgoing.model_validate_json(row.message)
    values["used_codes"] = tuple((row.used_codes or "").split())
    return Row(**values)
