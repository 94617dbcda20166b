"""Maps Purser's addresses to Discord's channels, and back.

A private chat is addressed by its person's id, and a thread by its parent channel's id with its own as `thread`.
A thread has the id of the message that it hangs under, so it can be addressed before it exists.
"""

from channels.cache import Cache
from channels.discord.api import Api, Json, Refused
from channels.errors import Undeliverable
from channels.messages import Address

CHANNEL_NAME = "discord"
UNKNOWN_CHANNEL = 10003
MOST_REMEMBERED = 10_000

_THREAD_TYPES = (10, 11, 12)
_EPOCH_MS = 1_420_070_400_000  # an id counts the milliseconds since then, above its lowest 22 bits


def time_of(snowflake: str) -> float:
    return ((int(snowflake) >> 22) + _EPOCH_MS) / 1000


def id_at(seconds: float) -> int:
    """Returns the lowest id that anything made at that time can have."""
    return max(0, int(seconds * 1000) - _EPOCH_MS) << 22


def address_of(channel: Json) -> Address:
    """Returns the address of a server's channel or thread."""
    if channel["type"] in _THREAD_TYPES:
        return Address(channel=CHANNEL_NAME, chat=channel["parent_id"], thread=channel["id"])
    return Address(channel=CHANNEL_NAME, chat=channel["id"])


class Places:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._addresses: Cache[str, Address] = Cache(MOST_REMEMBERED)  # by channel
        self._direct: Cache[str, str] = Cache(MOST_REMEMBERED)  # the channel of each person's DM

    def note(self, channel: Json) -> Address:
        """Remembers a server's channel or thread."""
        return self._addresses.put(channel["id"], address_of(channel))

    def note_direct(self, channel_id: str, person: str) -> Address:
        self._direct.put(person, channel_id)
        return self._addresses.put(channel_id, Address(channel=CHANNEL_NAME, chat=person))

    def forget(self, channel_id: str) -> None:
        self._addresses.drop(channel_id)

    def known(self, channel_id: str) -> Address | None:
        return self._addresses.get(channel_id)

    async def find(self, channel_id: str) -> Address | None:
        """Returns the address of a server's channel or thread, or None if Discord has none with that id."""
        if not (channel_id.isascii() and channel_id.isdecimal()):
            raise Undeliverable(f"{channel_id!r} is not an id on Discord")
        try:
            known = self.known(channel_id)
            return known or self.note(await self._api.call("GET", "/channels/{channel_id}", channel_id=channel_id))
        except Refused as refusal:
            if refusal.code != UNKNOWN_CHANNEL:
                raise
        return None

    async def channel_of(self, chat: str) -> str:
        """Returns a chat's channel. People's ids look like those of channels, so Discord is asked which it is."""
        if direct := self._direct.get(chat):
            return direct
        if await self.find(chat):
            return chat
        try:
            opened = await self._api.call("POST", "/users/@me/channels", {"recipient_id": chat})
        except Refused as refusal:
            raise Refused(f"{chat} is neither a channel nor a person that the bot can reach", refusal.code) from None
        self.note_direct(opened["id"], chat)
        return str(opened["id"])
