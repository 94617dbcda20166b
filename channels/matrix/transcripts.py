"""Reads a thread, or a room's latest messages, while someone waits for the answer."""

from collections.abc import AsyncIterator, Sequence

from channels.errors import ChannelError, Unavailable
from channels.matrix import content
from channels.matrix.account import Account
from channels.matrix.events import EDIT, MESSAGE, THREAD, Event, number_at
from channels.matrix.rooms import Rooms
from channels.messages import Posted, Transcript

MOST_IN_A_THREAD = 2000
MOST_LOOKED_AT = 5000  # events of a room, among which are edits, reactions and the messages of threads


class Transcripts:
    def __init__(self, account: Account, rooms: Rooms) -> None:
        self._account, self._rooms = account, rooms

    async def thread(self, room: str, root: str, after: str | None, before: str) -> Transcript:
        """Reads the messages between two others. They come newest first, so a cut loses the earliest."""

        async def between() -> AsyncIterator[Event]:
            reached = False
            async for event in self._account.relations(room, root, THREAD, MESSAGE):
                if event.id == after:
                    return
                if reached:
                    yield event
                reached = reached or event.id == before
            if after is None and (first := await self._account.event(room, root)):
                yield first

        return await self._read(room, between(), MOST_IN_A_THREAD)

    async def room(self, room: str, since: float, most: int) -> Transcript:
        async def recent() -> AsyncIterator[Event]:
            looked_at = 0
            async for event in self._account.history(room, forwards=False):
                if event.sent_at <= since:
                    return
                if (looked_at := looked_at + 1) > MOST_LOOKED_AT:
                    raise ChannelError(f"at most {MOST_LOOKED_AT:,} of a room's events are read at a time")
                if not (event.related(EDIT) or event.related(THREAD)):
                    yield event

        return await self._read(room, recent(), most)

    async def _read(self, room: str, newest_first: AsyncIterator[Event], most: int) -> Transcript:
        found: list[Event] = []
        cut_short = ""
        try:
            async for event in newest_first:
                if event.type == MESSAGE and event.content:
                    if len(found) == most:
                        cut_short = f"at most {most:,} messages are read at a time"
                        break
                    found.append(event)
        except ChannelError as error:
            if isinstance(error, Unavailable) and not found:
                raise
            cut_short = str(error)
        return Transcript(messages=await self._posted(room, found[::-1]), cut_short=cut_short)

    async def _posted(self, room_id: str, events: Sequence[Event]) -> tuple[Posted, ...]:
        if not events:
            return ()
        me, room = await self._account.user(), await self._rooms.get(room_id)
        return tuple(
            Posted(
                message_id=event.id,
                author=room.name_of(event.sender),
                sent_at=event.sent_at,
                text=content.words_of(event.latest_content),
                files=content.files_of(event.latest_content),
                by_bot=event.sender == me,
                replies=number_at(event.unsigned, "m.relations", THREAD, "count") or 0,
            )
            for event in events
        )
