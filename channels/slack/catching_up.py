"""Closes the gaps in what Slack delivered: after a start, a lost socket, or a message that could not be stored.

One cursor covers the whole app. It stands still until every conversation has been read, so neither a new message nor
a crash can hide a gap. A message that is read twice has the same key both times, and is handled once.
"""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import structlog

from channels.base import Bookmarks, Receive
from channels.cursor import Cursor
from channels.errors import ChannelError, RateLimited
from channels.messages import Incoming
from channels.slack.api import Api, MissingScope, Refused
from channels.slack.history import History, Place
from channels.slack.people import People
from channels.slack.places import MessageId, Origin, is_direct

log = structlog.get_logger()

MOST_CONVERSATIONS = 500
LONGEST_GAP_SECONDS = 30 * 86_400
# Each history method allows 50 calls a minute. This pace leaves some for further pages and for new messages.
READS_AT_ONCE, SECONDS_BETWEEN_READS = 10, 1.5
# How long a new message waits for those that were missed before it. Slack sends it again meanwhile, which is harmless.
ORDER_SECONDS = 15
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 300.0
SAVE_SECONDS = 2  # between two saves of the cursor, and for the last one
STORED_AT_ONCE = 100


class CatchUp:
    def __init__(
        self, api: Api, history: History, people: People, bookmarks: Bookmarks, receive: Receive, listed: Sequence[str]
    ) -> None:
        """Prepares to catch up. `listed` are the people whom the config names."""
        self._api, self._history, self._people = api, history, people
        self._bookmarks, self._receive, self._listed = bookmarks, receive, listed
        self._cursor: Cursor | None = None
        self._loaded_for = 0.0
        self._loading = asyncio.Lock()
        self._unsaved = asyncio.Event()
        self._gap_ended_at = 0.0
        self._behind = asyncio.Event()
        self._recent: list[Place] | None = None  # looked up once for each gap
        self._reads: dict[Place, asyncio.Task[list[Place]]] = {}  # those begun since the latest gap
        self._tasks: set[asyncio.Task[object]] = set()
        self._warned: set[str] = set()

    def start(self) -> None:
        self._keep(asyncio.create_task(self._keep_up()))
        self._keep(asyncio.create_task(self._keep_saving()))

    async def stop(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._unsaved.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._save(), SAVE_SECONDS)

    def note_gap(self) -> None:
        """Records that Slack may have failed to deliver messages until this moment."""
        self._gap_ended_at, self._reads, self._recent = time.time(), {}, None
        self._behind.set()

    async def receive(self, batch: Sequence[Incoming]) -> None:
        """Stores what Slack delivers, after anything that was missed in the same conversation."""
        messages = [(place, incoming) for incoming in batch if (place := _place_of(incoming))]
        if self._behind.is_set():
            with suppress(Exception):  # The message must not be lost with a read, which `_keep_up` tries again.
                async with asyncio.timeout(ORDER_SECONDS):
                    for place, _ in messages:
                        await self._read_before_new_message(place)
        try:
            await self._receive(batch)
        except Exception:
            self.note_gap()  # Slack gives up after a few more tries.
            raise
        if self._cursor and messages:
            self._cursor.note(incoming for _, incoming in messages)
            if not self._behind.is_set():
                self._cursor.advance(max(incoming.sent_at for _, incoming in messages))
            self._unsaved.set()

    async def _read_before_new_message(self, place: Place) -> None:
        await self._load()
        if not self._behind.is_set():
            return
        if not is_direct(place.channel) and place not in (recent := await self._recent_places()):
            # The thread is Purser's only if it began with a mention that was missed.
            channel = Place(place.channel)
            if channel not in recent or place not in await asyncio.shield(self._read(channel)):
                return
        await asyncio.shield(self._read(place))

    async def _keep_up(self) -> None:
        retry = FIRST_RETRY_SECONDS
        while True:
            await self._behind.wait()
            try:
                await self._close_gap()
                retry = FIRST_RETRY_SECONDS
            except Exception as error:
                reason = str(error) if isinstance(error, ChannelError) else type(error).__name__
                log.warning("catching up on Slack failed, and will be tried again", reason=reason)
                await asyncio.sleep(error.retry_after if isinstance(error, RateLimited) else retry)
                retry = min(retry * 2, LONGEST_RETRY_SECONDS)

    async def _close_gap(self) -> None:
        cursor = await self._load()
        if not self._behind.is_set():
            return
        gap_ended_at, reads = self._gap_ended_at, self._reads
        conversations = await self._read_all(await self._places())
        cursor.advance(gap_ended_at)
        self._unsaved.set()
        if reads is self._reads:  # There has been no other gap meanwhile.
            self._reads = {}
            self._behind.clear()
            log.info("caught up on Slack", conversations=conversations)

    async def _read_all(self, places: Sequence[Place]) -> int:
        """Reads these conversations and the threads found in them, and returns how many were read."""
        waiting, visited, failure, begun = deque(places), set[Place](), None, 0
        # A new message may have had a conversation read that is not in the list, and that may name more threads.
        while waiting or (waiting := deque(self._reads.keys() - visited)):
            try:
                place = await self._with_slacks_id(waiting.popleft())
                if place is None or place in visited:
                    continue
                visited.add(place)
                if place not in self._reads and (begun := begun + 1) > READS_AT_ONCE:
                    await asyncio.sleep(SECONDS_BETWEEN_READS)
                waiting.extendleft(await self._read(place))
            except RateLimited:
                raise
            except Exception as error:  # One conversation that fails must not hold up the others.
                failure = error
        if failure:
            raise failure
        return len(visited)

    async def _places(self) -> list[Place]:
        """Lists what to read: the latest conversations, then the other DMs. A DM may be named by its person's id."""
        recent = await self._recent_places()
        try:
            dms = await self._history.direct_channels()
        except (MissingScope, Refused) as error:
            self._warn_once("after downtime, only the Slack DMs of people whom Purser knows are caught up", error)
            return [*recent, *map(Place, self._listed)]
        return [*(Place(dms.get(chat, chat), thread) for chat, thread in recent), *map(Place, dms.values())]

    async def _recent_places(self) -> list[Place]:
        if self._recent is None:
            places = []
            for address in await self._bookmarks.recent_conversations(MOST_CONVERSATIONS):
                thread = MessageId.parse(
                    address.thread or ""
                )  # The id of a thread that was redirected to a DM includes that DM.
                chat = thread.channel or address.chat
                places += [Place(chat, thread.ts or None), Place(chat)]
            self._recent = list(dict.fromkeys(places))
        return self._recent

    async def _with_slacks_id(self, place: Place) -> Place | None:
        try:
            return Place(await self._people.channel_of(place.channel), place.thread)
        except (MissingScope, Refused):  # The person has left the workspace, say.
            return None

    def _read(self, place: Place) -> "asyncio.Task[list[Place]]":
        """Returns the task that reads a conversation. Callers share that task until there is another gap."""
        if place not in self._reads:
            self._reads[place] = task = asyncio.create_task(self._store_missed(place))
            task.add_done_callback(partial(_forget_if_failed, self._reads, place))
            self._keep(task)
        return self._reads[place]

    async def _store_missed(self, place: Place) -> list[Place]:
        cursor = await self._load()
        try:
            missed = await self._history.after(max(cursor.since, time.time() - LONGEST_GAP_SECONDS), place)
        except MissingScope as error:
            self._warn_once("some Slack conversations can't be caught up after downtime", error)
            return []
        except Refused as refusal:  # The thread was deleted, or the bot has left the channel.
            log.info("a Slack conversation can't be caught up", channel=place.channel, reason=str(refusal))
            return []
        new = [incoming for incoming in missed.messages if incoming.key not in cursor.stored]
        for start in range(0, len(new), STORED_AT_ONCE):
            await self._receive(batch := new[start : start + STORED_AT_ONCE])
            cursor.note(batch)
            self._unsaved.set()
        return missed.threads

    async def _load(self) -> Cursor:
        """Reads the saved cursor once for each gap, since another gateway of a cluster may have moved it."""
        async with self._loading:
            if self._cursor is None or self._loaded_for != self._gap_ended_at:
                gap = self._gap_ended_at
                saved = await self._bookmarks.cursor(await self._cursor_name())
                if self._cursor is None and saved is None:
                    # On a first start, nothing that was written before was left for Purser to answer.
                    self._cursor = Cursor(since=int(gap))
                    self._behind.clear()
                    self._unsaved.set()
                self._cursor, self._loaded_for = self._cursor or Cursor(since=0), gap
                if saved:
                    self._cursor.merge(Cursor.model_validate_json(saved))
            return self._cursor

    async def _keep_saving(self) -> None:
        while True:
            await self._unsaved.wait()
            await self._save()
            await asyncio.sleep(SAVE_SECONDS)

    async def _save(self) -> None:
        assert self._cursor
        self._unsaved.clear()
        try:
            await self._bookmarks.save_cursor(await self._cursor_name(), self._cursor.dump())
        except Exception as error:  # An older cursor only means that more is read next time.
            log.debug("Slack's cursor was not saved", reason=type(error).__name__)
            self._unsaved.set()

    async def _cursor_name(self) -> str:
        """Names the cursor for this workspace and bot, so that another app's tokens count as a first start."""
        me = await self._api.identity()
        return f"{me.team}/{me.user}"

    def _warn_once(self, consequence: str, error: ChannelError) -> None:
        if str(error) not in self._warned:
            self._warned.add(str(error))
            log.warning(consequence, reason=str(error))

    def _keep(self, task: "asyncio.Task[object]") -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _place_of(incoming: Incoming) -> Place | None:
    """Returns a message's conversation, or None for a slash command or a press, which leaves nothing in history."""
    origin = Origin.model_validate_json(incoming.token) if incoming.token else None
    return Place(origin.channel, incoming.address.thread) if origin and origin.ts else None


def _forget_if_failed(
    reads: "dict[Place, asyncio.Task[list[Place]]]", place: Place, task: "asyncio.Task[object]"
) -> None:
    if task.cancelled() or task.exception():
        del reads[place]
