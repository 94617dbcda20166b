"""Who is in a room, and which room is a person's private chat."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from channels.base import Bookmarks
from channels.cache import Cache
from channels.errors import ChatMoved, Undeliverable
from channels.matrix.account import Account
from channels.matrix.api import Refused, path
from channels.matrix.events import MEMBER, Event, events_at, id_at, list_at, text_at
from channels.matrix.settings import ROOM_ID
from channels.messages import Address
from purser_common.language import gettext

KEPT_SECONDS = 60  # A sync also drops a room that has changed. This is for a process that doesn't sync.
ENCRYPTION, TOMBSTONE = "m.room.encryption", "m.room.tombstone"

_PRIVATE_ROOM = {
    "preset": "private_chat",
    "is_direct": True,
    "initial_state": [
        # Someone who is invited later doesn't get to read what was said in private.
        {"type": "m.room.history_visibility", "content": {"history_visibility": "invited"}},
        # For a preview the homeserver would fetch any link that a model writes. Element reads this setting.
        {"type": "org.matrix.room.preview_urls", "content": {"disable": True}},
    ],
}


@dataclass(frozen=True)
class Room:
    id: str
    joined: bool = False  # the bot is in it
    encrypted: bool = False
    person: str | None = None  # set if it is this person's private chat
    present: frozenset[str] = frozenset()  # who has joined or is invited, besides the bot
    names: dict[str, str] = field(default_factory=dict)  # display names, by id
    predecessor: str = ""  # the room that this one says it is an upgrade of
    successor: str = ""

    def name_of(self, user: str) -> str:
        return self.names.get(user) or user

    def reaches(self, person: str) -> bool:
        """Says whether something that only this person may read can be sent here."""
        return self.joined and self.person == person and person in self.present and not self.encrypted


class Rooms:
    def __init__(self, account: Account, groups: Collection[str]) -> None:
        """`groups` are rooms that count as groups even while only one person is in them."""
        self.bookmarks: Bookmarks | None = None
        self._account, self._groups = account, groups
        self._known: Cache[str, Room] = Cache(1000, KEPT_SECONDS)
        self._opening = asyncio.Lock()

    async def get(self, room_id: str, *, fresh: bool = False) -> Room:
        if not fresh and (room := self._known.get(room_id)):
            return room
        try:
            state = events_at(await self._account.api.call("GET", path("client/v3/rooms/{}/state", room_id)))
        except Refused:
            return Room(room_id)
        room = _read(room_id, state, await self._account.user(), is_a_group=room_id in self._groups)
        return self._known.put(room_id, room) if room.joined else room

    def forget(self, room_id: str) -> None:
        self._known.drop(room_id)

    async def destination(self, address: Address) -> str:
        """Returns the room to send to. For a person who has none with the bot, it makes one and invites them."""
        if address.chat.startswith("@"):
            return await self.private_room(address.chat, preferred=address.detour)
        room = await self.get(address.chat)
        if room.successor and (await self.get(room.successor)).predecessor == room.id:
            raise ChatMoved(room.successor)
        if not room.joined:
            raise Undeliverable("the bot is not in this room; invite it")
        if room.encrypted:
            raise Undeliverable("the room is encrypted, and Purser would send in the clear")
        return room.id

    async def private_room(self, person: str, preferred: str | None = None) -> str:
        """Reads the room's members afresh each time, since the person may just have invited someone."""
        if preferred and (await self.get(preferred, fresh=True)).reaches(person):
            return preferred
        if room_id := await self._remembered(person):
            return room_id
        async with self._opening:
            # The search also finds a room that was made just before a crash.
            room_id = await self._remembered(person) or await self._search(person) or await self._create(person)
            await self.remember(person, room_id)
            return room_id

    async def remember(self, person: str, room_id: str) -> None:
        """Makes a room the one for messages that answer nothing, such as an admin's notices."""
        if self.bookmarks and await self.bookmarks.cursor(f"room:{person}") != room_id:
            await self.bookmarks.save_cursor(f"room:{person}", room_id)

    async def joined(self) -> list[str]:
        return list_at(await self._account.api.call("GET", "client/v3/joined_rooms"), "joined_rooms")

    async def leave(self, room_id: str, reason: str) -> None:
        await self._account.pace.turn()
        with suppress(Refused):  # the bot is out already
            await self._account.api.call("POST", path("client/v3/rooms/{}/leave", room_id), {"reason": reason})
        self.forget(room_id)

    async def _remembered(self, person: str) -> str | None:
        room_id = await self.bookmarks.cursor(f"room:{person}") if self.bookmarks else None
        return room_id if room_id and (await self.get(room_id, fresh=True)).reaches(person) else None

    async def _search(self, person: str) -> str | None:
        for room_id in await self.joined():
            if (await self.get(room_id)).person == person and (await self.get(room_id, fresh=True)).reaches(person):
                return room_id
        return None

    async def _create(self, person: str) -> str:
        await self._account.pace.turn()
        made = await self._account.api.call("POST", "client/v3/createRoom", _PRIVATE_ROOM | {"invite": [person]})
        room = await self.get(text_at(made, "room_id"), fresh=True)
        if not room.reaches(person):
            await self.leave(room.id, gettext("Purser can't use this room."))
            why = "the homeserver encrypts every new room" if room.encrypted else "they could not be invited"
            raise Undeliverable(f"no private room with {person} can be made: {why}")
        return room.id


def _read(room_id: str, state: Sequence[Event], me: str, *, is_a_group: bool) -> Room:
    members = {event.state_key: event.content for event in state if event.type == MEMBER and event.state_key}
    settings = {event.type: event.content for event in state if event.state_key == ""}
    # Those who have left count too. Otherwise what people said to each other would later pass for a private message.
    others = members.keys() - {me}
    predecessor = id_at(ROOM_ID, settings, "m.room.create", "predecessor", "room_id")
    is_open = (
        text_at(settings, "m.room.join_rules", "join_rule") != "invite"
        or text_at(settings, "m.room.history_visibility", "history_visibility") == "world_readable"
    )
    # An upgraded group has one member until the others follow.
    private = len(others) == 1 and not (is_open or is_a_group or predecessor)
    return Room(
        id=room_id,
        joined=text_at(members, me, "membership") == "join",
        encrypted=ENCRYPTION in settings,
        person=next(iter(others)) if private else None,
        present=frozenset(user for user in others if members[user].get("membership") in ("join", "invite")),
        names={user: name for user, member in members.items() if (name := text_at(member, "displayname"))},
        predecessor=predecessor,
        successor=id_at(ROOM_ID, settings, TOMBSTONE, "replacement_room"),
    )
