"""Stores messages in order, and closes the gaps: after a start, or a lost socket.

Discord takes no acknowledgement and delivers nothing twice, so what keeps a message from being lost is its channel's
history. One cursor covers the whole bot. It stands still until every channel has been read, so neither a new message
nor a crash can hide a gap. A message that is read twice has the same key both times, and is handled once.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import structlog

from channels.base import Bookmarks, Receive
from channels.cursor import Cursor
from channels.discord.api import Json, Refused
from channels.discord.history import History
from channels.discord.intake import Translator
from channels.discord.places import CHANNEL_NAME, Places, time_of
from channels.discord.status import Status
from channels.errors import ChannelError, RateLimited
from channels.messages import Address, Incoming

log = structlog.get_logger()

MOST_CONVERSATIONS = 500
LONGEST_GAP_SECONDS = 30 * 86_400
# Discord allows 50 requests a second, and bans an address for 10,000 refusals in ten minutes. This stays below both.
READS_AT_ONCE, SECONDS_BETWEEN_READS = 10, 0.2
ORDER_SECONDS = 5  # how long a new message waits for those that were missed before it
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 300.0
IDLE_SAVE_SECONDS = 60  # how often other people's talk moves the saved cursor


@dataclass
class _Gap:
    """A time in which messages may have been missed."""

    since: float
    ended_at: float
    stored: set[str]  # the keys of the messages in it that were stored before
    reads: dict[str, "asyncio.Task[None]"] = field(default_factory=dict)  # by channel
    closed: bool = False


class Receiver:
    def __init__(
        self,
        translator: Translator,
        places: Places,
        history: History,
        receive: Receive,
        bookmarks: Bookmarks,
        listed: Callable[[], Sequence[str]],
    ) -> None:
        """Prepares to receive. `listed` gives the people whom the config names."""
        self.status = Status()  # of storing
        self._translator, self._places, self._history = translator, places, history
        self._receive, self._bookmarks, self._listed = receive, bookmarks, listed
        self._cursor_name, self._cursor, self._saved_at = translator.bot_id, Cursor(since=0), 0.0
        self._gap: _Gap | None = None
        self._behind = asyncio.Event()
        self._arrived: asyncio.Queue[tuple[Json, bool]] = asyncio.Queue()
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        if saved := await self._bookmarks.cursor(self._cursor_name):
            self._cursor = Cursor.model_validate_json(saved)
        else:  # On a first start, nothing that was written before was left for Purser to answer.
            self._cursor = Cursor(since=time.time())
            await self._bookmarks.save_cursor(self._cursor_name, self._cursor.dump())
        self._keep(asyncio.create_task(self._keep_storing()))
        self._keep(asyncio.create_task(self._keep_up()))

    async def stop(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def take(self, message: Json) -> None:
        self._arrived.put_nowait((message, False))

    def take_update(self, message: Json) -> None:
        """Discord also reports an update when it adds the preview of a link, or when a message is pinned."""
        if message.get("edited_timestamp"):
            self._arrived.put_nowait((message, True))

    def note_gap(self) -> None:
        """Records that messages may have been missed until this moment."""
        since = max(self._cursor.since, time.time() - LONGEST_GAP_SECONDS)
        self._gap = _Gap(since, time.time(), set(self._cursor.stored))
        self._behind.set()

    async def _keep_storing(self) -> None:
        while True:
            message, edited = await self._arrived.get()
            await self.status.keep_trying(partial(self._store_new, message, edited))
            self.status.report(None)

    async def _store_new(self, message: Json, edited: bool) -> None:
        incoming = await self._translator.translate(message, private="guild_id" not in message, edited=edited)
        if incoming and edited and incoming.sent_at <= self._cursor.since:  # an old edit, reported again
            return
        if incoming:
            await self._read_before_new_message(message["channel_id"], incoming)
            if incoming.key not in self._cursor.stored:  # That read may have found this message too.
                await self._store([incoming])
        if not self._behind.is_set():
            self._cursor.advance(time_of(message["id"]))
        if incoming or time.monotonic() - self._saved_at > IDLE_SAVE_SECONDS:
            await self._save()

    async def _read_before_new_message(self, channel: str, incoming: Incoming) -> None:
        """Stores what was missed in a channel. Even a closed gap has left out the DMs that Purser didn't know of."""
        gap = self._gap
        if gap and (incoming.private or not gap.closed):
            with suppress(Exception):  # The new message must not be lost with the read.
                await asyncio.wait_for(asyncio.shield(self._read(gap, channel, incoming.private)), ORDER_SECONDS)

    async def _store(self, batch: Sequence[Incoming]) -> None:
        await self._receive(batch)
        self._cursor.note(batch)
        # History shows an edited message as a new one, with its new text.
        self._cursor.stored.update((one.message_id or "", one.first_sent_at or 0) for one in batch if one.is_edit)

    async def _keep_up(self) -> None:
        retry = FIRST_RETRY_SECONDS
        while True:
            await self._behind.wait()
            assert self._gap
            try:
                await self._close(self._gap)
                retry = FIRST_RETRY_SECONDS
            except Exception as error:
                reason = str(error) if isinstance(error, ChannelError) else type(error).__name__
                log.warning("catching up on Discord failed, and will be tried again", reason=reason)
                await asyncio.sleep(error.retry_after if isinstance(error, RateLimited) else retry)
                retry = min(retry * 2, LONGEST_RETRY_SECONDS)

    async def _close(self, gap: _Gap) -> None:
        known = list(await self._bookmarks.recent_conversations(MOST_CONVERSATIONS))
        known += [Address(channel=CHANNEL_NAME, chat=person) for person in self._listed()]
        people, channels = await self._history.to_read(gap.since, known)
        failure, begun = None, 0
        for chat in [*people, *channels]:
            try:
                channel = await self._places.channel_of(chat) if chat in people else chat
                if channel not in gap.reads and (begun := begun + 1) > READS_AT_ONCE:
                    await asyncio.sleep(SECONDS_BETWEEN_READS)
                await self._read(gap, channel, private=channel != chat)
            except Refused as refusal:  # The account or the channel is gone.
                log.debug("a Discord chat can't be caught up", chat=chat, reason=str(refusal))
            except RateLimited:
                raise
            except Exception as error:  # One channel that fails must not hold up the others.
                failure = error
        if failure:
            raise failure
        await asyncio.gather(*gap.reads.values())  # A new message may have begun to have another DM read.
        gap.closed = True
        if gap is self._gap:  # There has been no other gap meanwhile.
            self._cursor.advance(gap.ended_at)
            self._behind.clear()
            await self._save()
            log.info("caught up on Discord", conversations=len(gap.reads))

    def _read(self, gap: _Gap, channel: str, private: bool) -> "asyncio.Task[None]":
        """Returns the task that reads a channel. Callers share it, unless it has failed."""

        def forget_if_failed(task: "asyncio.Task[None]") -> None:
            if task.cancelled() or task.exception():
                del gap.reads[channel]

        if channel not in gap.reads:
            gap.reads[channel] = task = asyncio.create_task(self._store_missed(gap, channel, private))
            task.add_done_callback(forget_if_failed)
            self._keep(task)
        return gap.reads[channel]

    async def _store_missed(self, gap: _Gap, channel: str, private: bool) -> None:
        try:
            async for page in self._history.pages(channel, gap.since):
                new = [one for one in page if one["id"] not in gap.stored and one["id"] not in self._cursor.stored]
                translated = [await self._translator.translate(message, private=private) for message in new]
                if batch := [incoming for incoming in translated if incoming]:
                    await self._store(batch)
        except Refused as refusal:  # The thread was deleted or never opened, or the bot may not see the channel.
            log.debug("a Discord channel can't be caught up", channel=channel, reason=str(refusal))

    async def _save(self) -> None:
        self._saved_at = time.monotonic()
        try:
            await self._bookmarks.save_cursor(self._cursor_name, self._cursor.dump())
        except Exception as error:  # An older cursor only means that more is read next time.
            log.debug("Discord's cursor was not saved", reason=type(error).__name__)

    def _keep(self, task: "asyncio.Task[None]") -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
