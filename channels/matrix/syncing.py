"""Reads new events with `/sync`. The sync token moves only once all that it covers has been stored."""

import json
from collections.abc import AsyncIterator

import structlog

from channels.base import Bookmarks, Receive
from channels.errors import Unavailable
from channels.matrix.account import PAGE_SIZE, Account
from channels.matrix.api import REQUEST_SECONDS, Refused
from channels.matrix.chores import Chores
from channels.matrix.events import Event, Json, events_at, table_at, text_at
from channels.matrix.intake import Intake
from channels.matrix.invitations import Invitations
from channels.matrix.rooms import Room, Rooms
from channels.matrix.settings import CHANNEL_NAME
from channels.messages import Address, Incoming, Moved, Sender

log = structlog.get_logger()

POLL_SECONDS = 30
FIRST_SYNC_SECONDS = 120
TIMELINE_EVENTS = 50  # for each room in one answer; the rest is read from the room's history
MOST_BEFORE_JOINING = 500  # events between the bot's invitation and its joining

_NOTHING: Json = {"types": []}


def _filter(timeline: Json, state: Json) -> str:
    room = {"timeline": timeline, "state": state, "ephemeral": _NOTHING, "account_data": _NOTHING}
    return json.dumps({"presence": _NOTHING, "account_data": _NOTHING, "room": room})


class Sync:
    """One leader's reading. Make a new one for each turn, since another leader may have moved the token."""

    def __init__(
        self,
        account: Account,
        rooms: Rooms,
        intake: Intake,
        invitations: Invitations,
        chores: Chores,
        bookmarks: Bookmarks,
        receive: Receive,
    ) -> None:
        self._account, self._rooms, self._intake, self._invitations = account, rooms, intake, invitations
        self._chores, self._bookmarks, self._receive = chores, bookmarks, receive
        self._token: str | None = None

    async def begin(self) -> str:
        """Returns the stored token. On a first start it stores the present one, and takes only the invitations."""
        token = await self._bookmarks.cursor(await self._cursor_name())
        if token is None:
            query = {"filter": _filter({"limit": 1}, _NOTHING)}
            answer = await self._account.api.call("GET", "client/v3/sync", query=query, seconds=FIRST_SYNC_SECONDS)
            await self._take_invitations(answer)
            await self._bookmarks.save_cursor(await self._cursor_name(), token := _next_token(answer))
        return token

    async def step(self) -> None:
        # The first answer comes at once, so that the channel's health is known without waiting for a message.
        wait, since = POLL_SECONDS if self._token else 0, self._token or await self.begin()
        self._token = None
        query: Json = {"since": since, "timeout": wait * 1000, "filter": _filter({"limit": TIMELINE_EVENTS}, {})}
        try:
            answer = await self._account.api.call("GET", "client/v3/sync", query=query, seconds=wait + REQUEST_SECONDS)
        except Refused as refusal:
            if refusal.status != 400:
                raise
            log.error("the homeserver no longer knows the sync token, so messages may be missed", reason=str(refusal))
            await self._bookmarks.save_cursor(await self._cursor_name(), None)
            raise
        token = _next_token(answer)
        await self._take_invitations(answer)
        for room_id in table_at(answer, "rooms", "leave"):
            self._rooms.forget(room_id)
        for room_id, news in table_at(answer, "rooms", "join").items():
            await self._take_room(room_id, news, since)
        if any(table_at(answer, "rooms").values()):  # An idle bot writes nothing.
            await self._bookmarks.save_cursor(await self._cursor_name(), token)
        self._token = token

    async def _cursor_name(self) -> str:
        """Names the account, since one account's token means nothing for another."""
        return f"sync {await self._account.user()}"

    async def _take_invitations(self, answer: object) -> None:
        for room_id, room in table_at(answer, "rooms", "invite").items():
            if chore := await self._invitations.for_invitation(room_id, events_at(room, "invite_state", "events")):
                await self._chores.add(chore)

    async def _take_room(self, room_id: str, news: object, since: str) -> None:
        me, timeline = await self._account.user(), events_at(news, "timeline", "events")
        changes = [event for event in (*events_at(news, "state", "events"), *timeline) if event.state_key is not None]
        room = await self._rooms.get(room_id, fresh=bool(changes))
        if not room.joined:
            return
        earlier = text_at(news, "timeline", "prev_batch") if table_at(news, "timeline").get("limited") else ""
        is_new = any(event.membership_of(me) == "join" for event in timeline)
        if earlier and not is_new and any(event.state_key == me for event in changes):
            # Only in the history does an event say what it replaced, and so whether it is just a new display name.
            gap = self._history(room_id, forwards=False, start=earlier, end=since)
            is_new = bool([event async for event in gap if event.membership_of(me) == "join"])
        if is_new:
            await self._follow_upgrade(room, me)
            timeline = await self._since_invitation(room_id, timeline, earlier, me)
        elif earlier:
            await self._fill_gap(room, since, earlier)
        await self._take(room, timeline)

    async def _fill_gap(self, room: Room, start: str, end: str) -> None:
        page = []
        async for event in self._history(room.id, forwards=True, start=start, end=end):
            page.append(event)
            if len(page) == PAGE_SIZE:
                await self._take(room, page)
                page = []
        await self._take(room, page)

    async def _since_invitation(self, room_id: str, timeline: list[Event], earlier: str, me: str) -> list[Event]:
        """In a new room, what was written once the bot had been invited is for it. The room's past is not."""

        async def newest_first() -> AsyncIterator[Event]:
            for event in reversed(timeline):
                yield event
            if earlier:
                async for event in self._history(room_id, forwards=False, start=earlier):
                    yield event

        found: list[Event] = []
        joined_at = None
        async for event in newest_first():
            membership = event.membership_of(me)
            if membership == "invite":
                return found[::-1]
            found.append(event)
            if joined_at is None and membership == "join":
                joined_at = len(found)
                if text_at(event.unsigned, "prev_content", "membership") != "invite":
                    break
            if joined_at is not None and len(found) - joined_at >= MOST_BEFORE_JOINING:
                break
        return found[:joined_at][::-1]

    async def _history(
        self, room_id: str, *, forwards: bool, start: str, end: str | None = None
    ) -> AsyncIterator[Event]:
        try:
            async for event in self._account.history(room_id, forwards=forwards, start=start, end=end):
                yield event
        except Refused as refusal:  # One such room must not hold up all the others for good.
            log.warning("a Matrix room's history can't be read", room=room_id, reason=str(refusal))

    async def _follow_upgrade(self, room: Room, me: str) -> None:
        """Both rooms must name each other. Otherwise anyone could claim another room's memory and admission."""
        if room.predecessor and (await self._rooms.get(room.predecessor, fresh=True)).successor == room.id:
            moved = Incoming(
                key=f"moved:{room.id}",
                address=Address(channel=CHANNEL_NAME, chat=room.id),
                sender=Sender(id=me),
                content=Moved(from_chat=room.predecessor),
                private=False,
                sent_at=0,
            )
            await self._store([moved])

    async def _take(self, room: Room, events: list[Event]) -> None:
        chores = [chore for event in events if (chore := await self._invitations.for_event(room, event))]
        await self._chores.add(*{chore.kind: chore for chore in chores}.values())
        batch = [incoming for event in events if (incoming := await self._translated(room, event))]
        if batch:
            if room.person and room.reaches(room.person):
                await self._rooms.remember(room.person, room.id)
            await self._store(batch)

    async def _translated(self, room: Room, event: Event) -> Incoming | None:
        try:
            return await self._intake.translate(room, event)
        except (Refused, ValueError) as error:  # The error's text could quote the message.
            log.warning("a Matrix event can't be read", event_id=event.id, error=type(error).__name__)
            return None

    async def _store(self, batch: list[Incoming]) -> None:
        try:
            await self._receive(batch)
        except Exception as error:
            log.exception("could not store messages from Matrix, which will be read again")
            raise Unavailable(f"messages from Matrix can't be stored ({type(error).__name__}); see the log") from None


def _next_token(answer: object) -> str:
    if not (token := text_at(answer, "next_batch")):
        raise Unavailable("the homeserver's answer to a sync has no token")
    return token
