"""Delivers the outbox, with one task for each chat that has something waiting."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import structlog
from sqlalchemy import Connection

from bot.outbox import fallbacks
from bot.outbox.drafts import OpenDrafts
from bot.outbox.pacing import Pacer
from bot.outbox.shared_pacing import SharedPacer
from bot.records import chats, outbox
from bot.records.outbox import Row
from channels.base import Channel, Rate
from channels.errors import ChannelError, ChatMoved, MessageGone, RateLimited, TooLarge, Undeliverable
from channels.markdown import escape
from channels.messages import Address, Outgoing
from engine.stopwatch import Observer, timed
from engine.store.base import Store, StoreUnavailable, Topic, read_by_key, signal, wait_for
from engine.store.locks import lock, of_chat, with_locks
from engine.store.text import mended
from purser_common.language import ENGLISH, gettext, speaking

log = structlog.get_logger()

SWEEP_SECONDS = 30
LONGEST_BACK_OFF = 60
RECORD_AGAIN_SECONDS = 1
SPLIT_IN_A_THREAD_ABOVE = 2000  # characters


@dataclass
class _Chat:
    key: str
    channel: Channel
    task: "asyncio.Task[None]" = field(init=False)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    failures: int = 0
    sending: bool = False
    rates: Sequence[Rate] = ()  # those of the latest request
    last_split: tuple[Outgoing, list[Outgoing]] | None = None

    async def pieces(self, message: Outgoing) -> list[Outgoing]:
        """Splits a message, and keeps the result for further attempts, since splitting a long one is slow."""
        if self.last_split is None or self.last_split[0] != message:
            long = len(message.markdown) > SPLIT_IN_A_THREAD_ABOVE
            pieces = await asyncio.to_thread(self.channel.split, message) if long else self.channel.split(message)
            self.last_split = message, pieces
        return self.last_split[1]


class Sender:
    def __init__(
        self,
        store: Store,
        channels: Mapping[str, Channel],
        language_in: Callable[[Connection, Address], str] = lambda *_: ENGLISH,
        is_mine: Callable[[str], bool] | None = None,
        shared_pacer: SharedPacer | None = None,
    ) -> None:
        """`language_in` gives a chat's language, for the notes that the sender and the channels add to a message.

        In a cluster, `is_mine` says whether this gateway has a chat at the moment.
        """
        self._language_in, self._is_mine, self._shared_pacer = language_in, is_mine, shared_pacer
        self.pacer = Pacer()
        self.on_send: Observer | None = None
        self._store, self._channels = store, channels
        self._chats: dict[str, _Chat] = {}
        self._drafts = OpenDrafts()
        # By chat, the transaction that records a send, while the database refuses it. The chat waits meanwhile, or the
        # message would be sent again. This outlasts `stop`, because a cluster's gateway may get the chat again.
        self._unrecorded: dict[str, Callable[[Connection], None]] = {}
        self._moved: dict[str, str] = {}  # by a chat's old key, which a run under way goes on using, its new one
        self._closing, self._sweep_now = False, asyncio.Event()

    async def run(self) -> None:
        """Delivers messages until it is cancelled. It may be called again after `stop`."""
        self._closing = False
        signals = self._store.signals
        with signals.listening(Topic.OUTBOX, self._wake), signals.listening(Topic.ELSEWHERE, self.look_again):
            while True:
                await self._sweep()
                await wait_for(self._sweep_now, SWEEP_SECONDS)

    def look_again(self, _: str = "") -> None:
        """Has `run` look for waiting messages that no signal has named."""
        self._sweep_now.set()

    async def flush(self, seconds: float) -> bool:
        """Waits until all that this process can deliver has been sent, and says whether that happened in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._sweep()
                while self._chats:
                    await asyncio.wait([chat.task for chat in self._chats.values()])
        return not self._chats

    async def stop(self, grace_seconds: float) -> None:
        """Stops, after waiting for the sends that are under way to be recorded, so that no message is repeated."""
        self._closing = True
        await self.let_go(lambda _: True, grace_seconds)

    async def let_go(self, is_leaving: Callable[[str], bool], grace_seconds: float | None) -> None:
        """Ends the work for chats that are no longer this gateway's, once the sends under way have been recorded."""
        leaving = [chat for chat in self._chats.values() if is_leaving(chat.key)]
        tasks = [chat.task for chat in leaving]
        if sending := [chat.task for chat in leaving if chat.sending or chat.key in self._unrecorded]:
            await asyncio.wait(sending, timeout=grace_seconds)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for chat in leaving:  # a task that is cancelled before its first step can't remove itself
            if self._chats.get(chat.key) is chat:
                del self._chats[chat.key]

    async def _sweep(self) -> None:
        for key in await self._store.read(outbox.waiting_chats):
            self._wake(key)

    def _may_send(self, key: str) -> bool:
        return not self._closing and (self._is_mine is None or self._is_mine(key))

    def _wake(self, key: str) -> None:
        name, _, chat_id = key.partition(":")
        channel = self._channels.get(name)
        if chat := self._chats.get(key):
            chat.changed.set()
        elif channel and self._may_send(key) and channel.serves(Address(channel=name, chat=chat_id)):
            self._chats[key] = chat = _Chat(key, channel)
            chat.task = asyncio.create_task(self._serve(chat), name=f"outbox {key}")

    async def _serve(self, chat: _Chat) -> None:
        try:
            while self._may_send(chat.key) or (chat.key in self._unrecorded and not self._closing):
                chat.changed.clear()
                if chat.key in self._unrecorded:
                    await self._record_late(chat)
                elif await self._send_next(chat) and not chat.changed.is_set():
                    break
        except Exception:
            log.exception("can't work on the outbox; it will be tried again", chat=chat.key)
        finally:
            del self._chats[chat.key]

    async def _send_next(self, chat: _Chat) -> bool:
        """Tries the chat's next message, and says whether that leaves nothing to send."""
        if new_key := self._moved.get(chat.key):  # an edit that names the old chat has changed a row of the new one
            await self._store.write(with_locks(partial(signal, topic=Topic.OUTBOX, key=new_key)))
        row, more, language = await read_by_key(self._store, partial(self._head, chat.key))
        if row is None:
            return True
        with speaking(language):
            return await self._attempt(chat, row) and not more

    def _head(self, chat: str, connection: Connection) -> tuple[Row | None, bool, str]:
        row, more = outbox.head(connection, chat)
        return row, more, self._language_in(connection, row.address) if row else ENGLISH

    async def _record_late(self, chat: _Chat) -> None:
        try:
            await self._store.write(with_locks(self._unrecorded[chat.key]))
        except StoreUnavailable:
            await asyncio.sleep(RECORD_AGAIN_SECONDS)
        else:
            del self._unrecorded[chat.key]

    async def _attempt(self, chat: _Chat, row: Row) -> bool:
        """Says whether the message is sent."""
        write = self._store.write
        try:
            sent = await self._deliver(chat, row)
            chat.failures = 0
            return sent
        except RateLimited as limited:
            await self._pause(chat, limited)
        except ChatMoved as moved:
            await write(partial(_follow_move, row.address, moved.chat))  # alone, since it moves all that the chat has
            self._moved[chat.key] = row.address.model_copy(update={"chat": moved.chat}).chat_key
        except MessageGone:
            # Someone deleted the message. Without its id the row is sent as a new message, unless it is "revised".
            await write(with_locks(partial(outbox.record_id, row=row, message_id=None)))
        except (Undeliverable, TooLarge) as error:
            log.warning("a message can't be delivered, and is kept", chat=chat.key, reason=str(error))
            await write(with_locks(partial(outbox.record, row=row, state="failed", error=_reason(error))))
        except ChannelError as error:
            log.warning("a message will be sent again", chat=chat.key, reason=str(error))
            self.pacer.pause_chat(chat.key, min(2**chat.failures, LONGEST_BACK_OFF))
            chat.failures += 1
            await write(with_locks(partial(outbox.record, row=row, error=_reason(error))))
        except StoreUnavailable as error:
            log.warning("the outbox waits for the database", chat=chat.key, reason=str(error))
            await asyncio.sleep(RECORD_AGAIN_SECONDS)
        except Exception:
            log.exception("a message can't be sent, and is kept", chat=chat.key)
            await self._record(
                chat, partial(outbox.record, row=row, state="failed", error="an internal error; see the log")
            )
        finally:
            chat.sending = False
        return False

    async def _pause(self, chat: _Chat, limited: RateLimited) -> None:
        self.pacer.pause_chat(chat.key, limited.retry_after)
        if rate := next((rate for rate in chat.rates if rate.bucket == limited.bucket), None):
            self.pacer.pause_rate(rate, limited.retry_after)
            if self._shared_pacer:
                with suppress(StoreUnavailable):  # the other gateways then hear it from the platform
                    await self._shared_pacer.pause(rate, limited.retry_after)

    async def _deliver(self, chat: _Chat, row: Row) -> bool:
        channel = chat.channel
        pieces = [] if fallbacks.is_skipped(row, channel) else await chat.pieces(fallbacks.message_for(row, channel))
        if not row.urgent:
            pieces = pieces[:1]  # progress is one message, edited in place
        if row.message.draft and not self._drafts.admit(row.id, channel, row.address, shown=bool(row.message_id)):
            pieces = []  # A later state of the draft may be admitted, and the finished reply is sent in any case.
        if row.pieces_sent >= len(pieces):
            await self._record(chat, partial(outbox.record, row=row, state="sent"))
        for index in range(row.pieces_sent, len(pieces)):
            editing = row.message_id if row.message_id and index == 0 and channel.capabilities.edits else None
            if not await self._wait_for_turn(chat, row, editing=editing is not None, may_yield=index == 0):
                return False
            chat.sending = True
            try:
                with timed(self.on_send, channel.name):
                    sent_id = await _send(channel, row, index, pieces[index], editing)
            except (Undeliverable, TooLarge) as error:
                if len(pieces) == 1 or not pieces[index].files:
                    raise
                await self._record(chat, partial(_set_aside, row, index, pieces, error))
            else:
                await self._record(chat, partial(_record_sent, row, index, len(pieces), sent_id))
            chat.sending = False
        if not row.message.draft:
            self._drafts.close(row.id)
        return True

    async def _record(self, chat: _Chat, record: Callable[[Connection], None]) -> None:
        """Writes down what became of a send. If that fails, it is the writing that is tried again, not the send."""
        self._unrecorded[chat.key] = record
        await self._store.write(with_locks(record))
        del self._unrecorded[chat.key]

    async def _wait_for_turn(self, chat: _Chat, row: Row, *, editing: bool, may_yield: bool) -> bool:
        """Waits until the rate limits allow a request.

        Returns False if the chat's queue changes meanwhile, since a newer or more urgent message may be waiting.
        """
        chat.rates = chat.channel.rates(row.address, editing=editing)
        while self._may_send(chat.key) and (wait := await self._take_turn(chat, urgent=row.urgent)):
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await (chat.changed if may_yield else asyncio.Event()).wait()
                return False
        return self._may_send(chat.key)

    async def _take_turn(self, chat: _Chat, *, urgent: bool) -> float:
        if self._shared_pacer and chat.channel.capabilities.any_gateway:
            return await self._shared_pacer.take(self.pacer, chat.key, chat.rates, urgent=urgent)
        return self.pacer.take(chat.key, chat.rates, urgent=urgent)


async def _send(channel: Channel, row: Row, index: int, piece: Outgoing, editing: str | None) -> str | None:
    """Sends one piece, or puts it in the place of the message whose id is `editing`. Returns the message's id."""
    if editing is None or piece.files:
        if "idempotency_key" in inspect.signature(channel.send).parameters:
            return await channel.send(row.address, piece, idempotency_key=row.idempotency_key(index))
        return await channel.send(row.address, piece)
    try:
        await channel.edit(row.address, editing, piece)
    except Undeliverable as refusal:
        if row.urgent:  # an answer is not given up because its draft can't be changed
            raise MessageGone(str(refusal)) from None
        raise
    return editing


def _record_sent(row: Row, index: int, count: int, message_id: str | None, connection: Connection) -> None:
    opens = row.opens if index == 0 and message_id != row.message_id else None
    if not (opens and message_id):
        outbox.record_piece(connection, row, index, count, message_id)
        return
    thread = row.address.model_copy(update={"thread": message_id})
    lock(connection, of_chat(thread.chat_key))
    outbox.record_piece(connection, row, index, count, message_id)
    if outbox.has_id(connection, row, message_id):  # a late record changes nothing
        chats.begin(connection, thread, opens)


def _set_aside(row: Row, index: int, pieces: list[Outgoing], error: ChannelError, connection: Connection) -> None:
    """Stores a refused file as a failed message of its own, so that the other pieces can be sent."""
    piece = pieces[index]
    slot = f"file:{row.id}:{piece.files[0].name}"
    outbox.put_once(connection, row.address, piece, slot, job_id=row.job_id)
    if kept := outbox.in_slot(connection, slot):
        outbox.record(connection, kept, state="failed", error=_reason(error))
    if isinstance(error, TooLarge):
        notice = gettext("{file} is too large to send here.", file=piece.files[0].name)
        outbox.put(connection, row.address, escape(notice))
    _record_sent(row, index, len(pieces), None, connection)


def _reason(error: ChannelError) -> str:
    """Returns an error's text in a form that can be stored. A server's reply may hold bytes that are not text."""
    return mended(str(error)) or type(error).__name__


def _follow_move(old: Address, chat: str, connection: Connection) -> None:
    outbox.move(connection, old, chat)
    chats.moved(connection, old, old.model_copy(update={"chat": chat}))
