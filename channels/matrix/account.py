"""The bot's account: who it is, and how it reads and sends events."""

from collections.abc import AsyncIterator
from contextlib import suppress

from channels.errors import Misconfigured, RateLimited
from channels.matrix.api import QUICK_SECONDS, Api, Refused, path
from channels.matrix.events import EDIT, MESSAGE, Event, Json, events_at, table_at, text_at
from channels.matrix.pace import Pace
from channels.matrix.settings import MatrixSettings

PAGE_SIZE = 100


class Account:
    def __init__(self, settings: MatrixSettings) -> None:
        self.api = Api(settings.homeserver, settings.access_token.get_secret_value())
        # One place is held back, since one request may take longer to arrive than the next.
        self.pace = Pace(settings.messages_per_second, max(1, settings.burst - 1))
        self._user = ""

    async def user(self, *, fresh: bool = False) -> str:
        """Returns the bot's own id."""
        if fresh or not self._user:
            try:
                me = await self.api.call("GET", "client/v3/account/whoami", seconds=QUICK_SECONDS)
            except Refused as refusal:
                raise Misconfigured(f"{refusal}; check matrix.homeserver and matrix.access_token") from None
            if not text_at(me, "user_id"):
                raise Misconfigured("the server names no account for the token; check matrix.homeserver")
            self._user = me["user_id"]
        return self._user

    async def send(self, room: str, kind: str, content: Json, transaction: str) -> str:
        """Sends an event and returns its id. The homeserver answers a repeated transaction with the first id."""
        sent = await self._counted(path("client/v3/rooms/{}/send/{}/{}", room, kind, transaction), content)
        return text_at(sent, "event_id")

    async def delete(self, room: str, event_id: str) -> None:
        await self._counted(path("client/v3/rooms/{}/redact/{}/{}", room, event_id, f"delete-{event_id}"), {})

    async def event(self, room: str, event_id: str) -> Event | None:
        """Returns None if the room has no such event, or the bot may not see it."""
        with suppress(Refused):
            return Event.of(await self.api.call("GET", path("client/v3/rooms/{}/event/{}", room, event_id)))
        return None

    async def versions(self, room: str, message: Event) -> list[tuple[str, Json]]:
        """Returns a message's latest versions, each with the id of the event that holds it. The newest is first."""
        found = []
        async for edit in self.relations(room, message.id, EDIT, MESSAGE):
            if edit.sender == message.sender and edit.content:  # anyone can send what looks like an edit
                found.append((edit.id, table_at(edit.content, "m.new_content")))
            if len(found) == PAGE_SIZE // 2:
                break
        return [*found, (message.id, message.content)]

    def relations(self, room: str, event_id: str, relation: str, kind: str) -> AsyncIterator[Event]:
        """Yields an event's edits, reactions or thread, the newest first."""
        where = path("client/v1/rooms/{}/relations/{}/{}/{}", room, event_id, relation, kind)
        return self._pages(where, "next_batch", {})

    def history(
        self, room: str, *, forwards: bool, start: str | None = None, end: str | None = None
    ) -> AsyncIterator[Event]:
        """Yields a room's events between two of the homeserver's tokens. Without `start`, it begins at the newest."""
        query = {"dir": "f" if forwards else "b", "from": start, "to": end}
        return self._pages(path("client/v3/rooms/{}/messages", room), "end", query)

    async def _pages(self, where: str, next_key: str, query: dict[str, str | None]) -> AsyncIterator[Event]:
        while True:
            page = await self.api.call("GET", where, query={**query, "limit": PAGE_SIZE})
            for event in events_at(page, "chunk"):
                yield event
            # An empty page is not the end: the bot may be barred from all the events that it spans.
            if (following := text_at(page, next_key)) in ("", query.get("from")):
                return
            query = {**query, "from": following}

    async def _counted(self, where: str, content: Json) -> object:
        await self.pace.turn()
        try:
            return await self.api.call("PUT", where, content)
        except RateLimited as limited:
            self.pace.refused_for(limited.retry_after)
            raise
