"""Decides which rooms the bot joins, and explains itself in those that are encrypted."""

import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Sequence
from urllib.parse import quote

import structlog

from channels.cache import Cache
from channels.errors import Undeliverable
from channels.matrix import rendering
from channels.matrix.account import Account
from channels.matrix.api import path
from channels.matrix.chores import Chore
from channels.matrix.events import MEMBER, MESSAGE, Event, text_at
from channels.matrix.rooms import ENCRYPTION, TOMBSTONE, Room, Rooms
from channels.messages import Outgoing
from purser_common.language import phrase, speaking, translated

log = structlog.get_logger()

STRANGERS_AN_HOUR = 20  # Each costs a few events of the account's rate, which the people who are let in need.
JOIN_SECONDS = 120  # a room on another server can take long
EXPLAIN_AGAIN_SECONDS = 600

NOT_FOR_GROUPS = phrase("This bot is private. Start a direct chat with it to ask to be let in.")
_ENCRYPTED = phrase(
    "This room is encrypted, so I can't read what is written here, and encryption can't be turned off again."
)
_IN_A_GROUP = phrase(
    "Create a room with end-to-end encryption turned off, and invite me to it. "
    "Or start a direct chat with me, and I will invite you to an unencrypted one."
)


def importance(chore: Chore) -> int:
    return {"decline": 0, "visit": 1}.get(chore.kind, 2)


class Invitations:
    def __init__(
        self,
        account: Account,
        rooms: Rooms,
        allowed_rooms: Collection[str],
        admits: Callable[[str], Awaitable[bool]],
        language_in: Callable[[str], Awaitable[str]],
    ) -> None:
        self._language_in = language_in
        self._account, self._rooms, self._allowed_rooms, self._admits = account, rooms, allowed_rooms, admits
        self._strangers: deque[float] = deque(maxlen=STRANGERS_AN_HOUR)
        self._explained: Cache[str, bool] = Cache(1000, EXPLAIN_AGAIN_SECONDS)

    async def for_invitation(self, room_id: str, state: Sequence[Event]) -> Chore | None:
        """A stranger gets the bot into a private chat only, where they can ask for a pairing code."""
        me = await self._account.user()
        inviter = next((event.sender for event in state if event.type == MEMBER and event.state_key == me), "")
        if room_id in self._allowed_rooms or await self._admits(inviter):
            return Chore(kind="join", room=room_id)
        now = time.monotonic()
        if len(self._strangers) == STRANGERS_AN_HOUR and now - self._strangers[0] < 3600:
            log.warning("a stranger's invitation is ignored, since too many came within an hour", room=room_id)
            return None
        self._strangers.append(now)
        rules = (text_at(event.content, "join_rule") for event in state if event.type == "m.room.join_rules")
        return Chore(kind="visit" if next(rules, "invite") == "invite" else "decline", room=room_id)

    async def for_event(self, room: Room, event: Event) -> Chore | None:
        """Follows a room to its upgrade, and says when the bot can't read a room."""
        if event.type == TOMBSTONE and event.state_key == "" and room.successor:
            trusted = room.id in self._allowed_rooms or await self._admits(event.sender)
            return Chore(kind="join", room=room.successor, via=event.sender.partition(":")[2]) if trusted else None
        me = await self._account.user()
        begins = (event.type == ENCRYPTION and event.state_key == "") or event.membership_of(me) == "join"
        # In a group there is no telling whom an encrypted message is for, so the bot says it only once.
        unread = event.type == "m.room.encrypted" and room.person == event.sender
        if room.encrypted and (begins or unread):
            return Chore(kind="explain", room=room.id, event=event.id)
        return None

    async def step(self, chore: Chore) -> None:
        match chore.kind:
            case "decline":
                await self._leave(chore.room)
            case "join" | "visit":
                where, via = path("client/v3/join/{}", chore.room), {"via": chore.via or None}
                await self._account.pace.turn()
                await self._account.api.call("POST", where, {}, query=via, seconds=JOIN_SECONDS)
                # An invitation doesn't show who is in the room.
                if chore.kind == "visit" and not (await self._rooms.get(chore.room, fresh=True)).person:
                    await self._leave(chore.room)
            case "explain" if not self._explained.get(chore.room):
                await self._explain(await self._rooms.get(chore.room, fresh=True), chore.event)
                self._explained.put(chore.room, True)

    async def _leave(self, room_id: str) -> None:
        with speaking(await self._language_in(room_id)):
            await self._rooms.leave(room_id, translated(NOT_FOR_GROUPS))

    async def _explain(self, room: Room, cause: str) -> None:
        if not (room.joined and room.present):
            return
        advice = await self._offer(room.person) if room.person else _IN_A_GROUP
        with speaking(await self._language_in(room.person or room.id)):
            content = rendering.content(Outgoing(markdown=f"🔒 {translated(_ENCRYPTED)} {translated(advice)}"))
        await self._account.send(room.id, MESSAGE, content, f"encrypted-{cause}")

    async def _offer(self, person: str) -> str:
        try:
            other = await self._rooms.private_room(person)
        except Undeliverable as error:
            log.warning("can't offer an unencrypted Matrix room", reason=str(error))
            return phrase(
                "I could not make an unencrypted room for us. Please ask this bot's admin to look at its log."
            )
        link = f"https://matrix.to/#/{quote(other, safe='!:')}"
        return phrase(
            "I have invited you to [an unencrypted room]({link}). "
            "Please write to me there. The admins of our homeservers can read it.",
            link=link,
        )
