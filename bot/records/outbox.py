"""Transactions on the outbox, the queue of messages to send.

A row may have a slot: a unique name, such as `card:RUN`. Storing the same message in a slot twice sends it once, and
storing another message there edits the one that was sent.

On Postgres these run beside other transactions, and ask for no lock of their caller's.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

from sqlalchemy import Connection, Text, bindparam, case, delete, func, null, select, update

from bot.records import chats
from bot.records.outbox_statements import statements
from channels.messages import Address, Outgoing
from engine.store.base import Topic, signal
from engine.store.locks import for_update
from engine.store.prepared import Prepared, Query, read_ahead
from engine.store.tables import outbox

KEPT_SECONDS = 30 * 86_400
UNEDITABLE = ""  # stored as the id of a message whose channel returned no id for it

# A row is "pending", "revised", "sent" or "failed". A "revised" row is dropped if its original was never sent.
_UNSENT = outbox.c.state.in_(("pending", "revised"))
_THIS = outbox.c.id == bindparam("row")
_SAME_VERSION = outbox.c.version == bindparam("sent_version")
# A range, which the index on slots can serve in both databases.
_HAS_PREFIX = (outbox.c.slot >= bindparam("prefix")) & (outbox.c.slot < bindparam("past_prefix"))
_BY_SLOT = Prepared(select(outbox).where(outbox.c.slot == bindparam("slot")))
_BY_PREFIX = Prepared(select(outbox.c.slot, outbox.c.address).where(_HAS_PREFIX).order_by(outbox.c.slot))
_PARENT = outbox.alias("parent")
_NEXT = Prepared(
    select(outbox, select(_PARENT.c.message_id).where(_PARENT.c.slot == outbox.c.under).label("thread"))
    .where(_UNSENT, outbox.c.chat == bindparam("chat"))
    .order_by(outbox.c.urgent.desc(), outbox.c.position, outbox.c.id)
    .limit(2)
)
_CHANGE = Prepared(update(outbox).where(_THIS))
_CHANGE_VERSION = Prepared(update(outbox).where(_THIS, _SAME_VERSION))
_CHANGE_SLOT = Prepared(update(outbox).where(outbox.c.slot == bindparam("named")))
_CHANGE_UNDER = Prepared(update(outbox).where(_UNSENT, outbox.c.under == bindparam("named")))
_VACATE_ALL = Prepared(update(outbox).where(_HAS_PREFIX).values(slot=null()))
_PIECES = bindparam("pieces", type_=outbox.c.pieces_sent.type)
_STATE_AFTER = func.coalesce(bindparam("new_state", type_=Text), outbox.c.state)
_PIECE_SENT = (
    update(outbox)
    # If the piece is recorded already, this record is late, and another gateway has gone on meanwhile.
    .where(_THIS, ~(_SAME_VERSION & (outbox.c.pieces_sent >= _PIECES)))
    .values(
        pieces_sent=case((_SAME_VERSION, _PIECES), else_=outbox.c.pieces_sent),
        state=case((_SAME_VERSION, _STATE_AFTER), else_=outbox.c.state),
        error=null(),
    )
)
_RECORD_PIECE = Prepared(_PIECE_SENT)
_RECORD_FIRST = Prepared(_PIECE_SENT.where(func.coalesce(outbox.c.message_id, "") == bindparam("known_id", type_=Text)))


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
    _store(connection, statements(connection).put, address, message, slot, urgent=True, **links)


def put_once(connection: Connection, address: Address, message: Outgoing, slot: str, **links: str | None) -> None:
    """Stores a message that must arrive, unless its slot is taken."""
    _store(connection, statements(connection).put_once, address, message, slot, urgent=True, **links)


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
    _store(connection, statements(connection).progress, address, message, slot, urgent=first_is_urgent, **links)


def revise(connection: Connection, slot_prefix: str, message: Outgoing | Callable[[Address], Outgoing]) -> None:
    """Edits every message whose slot begins with `slot_prefix`, such as a question once it is answered.

    Where they may be in chats with different languages, `message` is a function that words it for each.
    """
    for row in _BY_PREFIX.all(connection, **_beginning_with(slot_prefix)):
        address = Address.model_validate_json(row.address)
        revise_slot(connection, address, message(address) if callable(message) else message, row.slot)


def revise_slot(connection: Connection, address: Address, message: Outgoing, slot: str) -> None:
    """Edits the message in one slot, if there is any. Unlike `revise` it reads nothing, since it is told the chat."""
    prepared = statements(connection)
    prepared.revise.send(connection, named=slot, new_message=message.model_dump_json(), **prepared.clock())
    signal(connection, Topic.OUTBOX, address.chat_key)


def in_slot(connection: Connection, slot: str) -> Row | None:
    row = _BY_SLOT.first(connection, slot=slot)
    return _parsed(row) if row else None


def query(slot: str) -> Query:
    """What `in_slot` reads, for `read_ahead`."""
    return _BY_SLOT, {"slot": slot}


def rename(connection: Connection, slot: str, new_slot: str) -> None:
    """Moves a message to another slot. Those that wait to be threaded under it follow."""
    _CHANGE_SLOT.send(connection, named=slot, slot=new_slot)
    _CHANGE_UNDER.send(connection, named=slot, under=new_slot)


def vacate(connection: Connection, slot: str) -> None:
    """Frees a slot, so that the next message in it is sent as a new one."""
    _CHANGE_SLOT.send(connection, named=slot, slot=None)


def vacate_all(connection: Connection, slot_prefix: str) -> None:
    """Frees every slot that begins with `slot_prefix`."""
    _VACATE_ALL.send(connection, **_beginning_with(slot_prefix))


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
    return head(connection, chat)[0]


def head(connection: Connection, chat: str) -> tuple[Row | None, bool]:
    """Returns the chat's next message, addressed to the thread that it belongs in, and whether more are waiting."""
    channel, _, chat_id = chat.partition(":")
    # The sender asks for the chat's language next.
    read_ahead(connection, (_NEXT, {"chat": chat}), chats.query(Address(channel=channel, chat=chat_id)))
    if not (found := _NEXT.all(connection, chat=chat)):
        return None, False
    row = _parsed(found[0])
    if thread := found[0].thread:
        row = replace(row, address=row.address.model_copy(update={"thread": thread}))
    return row, len(found) > 1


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
    _CHANGE_VERSION.send(connection, row=row.id, sent_version=row.version, **values)


def record_piece(connection: Connection, row: Row, index: int, count: int, message_id: str | None) -> None:
    """Notes that one of `count` pieces was sent. The first one's id is kept even if the message has changed since."""
    state = "sent" if index + 1 == count else None
    values = {"row": row.id, "sent_version": row.version, "pieces": index + 1, "new_state": state}
    if index == 0:
        _RECORD_FIRST.send(connection, **values, known_id=row.message_id or "", message_id=message_id or UNEDITABLE)
    else:
        _RECORD_PIECE.send(connection, **values)


def has_id(connection: Connection, row: Row, message_id: str) -> bool:
    return connection.scalar(select(outbox.c.id).filter_by(id=row.id, message_id=message_id)) is not None


def record_id(connection: Connection, row: Row, message_id: str | None) -> None:
    _CHANGE.send(connection, row=row.id, message_id=message_id)


def retry_failed(connection: Connection) -> int:
    failed = update(outbox).where(outbox.c.state == "failed").values(state="pending", error=None)
    chats = connection.scalars(failed.returning(outbox.c.chat)).all()
    for chat in chats:
        signal(connection, Topic.OUTBOX, chat)
    return len(chats)


def move(connection: Connection, old: Address, chat: str) -> None:
    """Readdresses a chat's messages, after the platform has given the chat a new id."""
    in_chat = select(outbox.c.id, outbox.c.address).where(outbox.c.chat == old.chat_key).order_by(outbox.c.id)
    for row in connection.execute(for_update(connection, in_chat)).all():
        address = Address.model_validate_json(row.address).model_copy(update={"chat": chat})
        # Ids of messages don't carry over.
        _CHANGE.send(connection, row=row.id, chat=address.chat_key, address=address.model_dump_json(), message_id=None)
        signal(connection, Topic.OUTBOX, address.chat_key)


def forget_old(connection: Connection, now: float) -> None:
    connection.execute(delete(outbox).where(outbox.c.state == "sent", outbox.c.position < now - KEPT_SECONDS))


def _store(
    connection: Connection, statement: Prepared, address: Address, message: Outgoing, slot: str | None, **values: Any
) -> None:
    content = {"chat": address.chat_key, "address": address.model_dump_json(), "new_message": message.model_dump_json()}
    statement.send(connection, slot=slot, **content, **values, **statements(connection).clock())
    signal(connection, Topic.OUTBOX, address.chat_key)


def _beginning_with(prefix: str) -> dict[str, str]:
    return {"prefix": prefix, "past_prefix": prefix + "~"}


def _parsed(row: Any) -> Row:
    values = {field.name: getattr(row, field.name) for field in fields(Row)}
    values["address"] = Address.model_validate_json(row.address)
    values["message"] = Outgoing.model_validate_json(row.message)
    values["used_codes"] = tuple((row.used_codes or "").split())
    return Row(**values)
