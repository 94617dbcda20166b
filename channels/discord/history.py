"""Finds the channels in which something may have been missed, and reads their messages."""

from collections.abc import AsyncIterator, Sequence

import structlog

from channels.discord.api import Api, Json, Refused
from channels.discord.places import Places, id_at
from channels.messages import Address

log = structlog.get_logger()

PAGE_SIZE = 100

_FORUMS = (15, 16)  # they hold only threads


class History:
    def __init__(self, api: Api, places: Places) -> None:
        self._api, self._places = api, places

    async def in_servers(self) -> list[Json]:
        """Lists the channels and the active threads of every server that the bot is in."""
        found: list[Json] = []
        for server in await self._api.call("GET", "/users/@me/guilds"):
            try:
                found += await self._api.call("GET", "/guilds/{guild_id}/channels", guild_id=server["id"])
                active = await self._api.call("GET", "/guilds/{guild_id}/threads/active", guild_id=server["id"])
                found += active["threads"]
            except Refused as refusal:  # The bot has just been removed from it.
                log.info("a Discord server can't be caught up", server=server["id"], reason=str(refusal))
        for channel in found:
            self._places.note(channel)
        return found

    async def to_read(self, since: float, known: Sequence[Address]) -> tuple[list[str], list[str]]:
        """Returns the people, and then the channels and threads, that may have a message after that time.

        A server says which of its channels have. A bot can't list its DMs, and a thread may have been archived
        meanwhile, so the `known` conversations that no server lists are read in any case.
        """
        listed = await self.in_servers()
        ids, after = {channel["id"] for channel in listed}, id_at(since)
        changed = [c["id"] for c in listed if c["type"] not in _FORUMS and int(c.get("last_message_id") or 0) > after]
        people = [address.chat for address in known if address.chat not in ids]
        threads = [address.thread for address in known if address.thread and address.thread not in ids]
        return list(dict.fromkeys(people)), list(dict.fromkeys([*changed, *threads]))

    async def pages(self, channel: str, since: float) -> AsyncIterator[list[Json]]:
        """Yields a channel's messages after a time, oldest first."""
        after = id_at(since)
        while True:
            query = {"after": after, "limit": PAGE_SIZE}
            page = await self._api.call("GET", "/channels/{channel_id}/messages", query=query, channel_id=channel)
            page.sort(key=lambda message: int(message["id"]))
            yield page
            if len(page) < PAGE_SIZE:
                return
            after = int(page[-1]["id"])
