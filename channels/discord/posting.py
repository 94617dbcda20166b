"""Posts and edits one piece, and opens the thread that it belongs in."""

import asyncio
import re
from contextlib import suppress

from channels.cache import Cache
from channels.discord import content, rendering
from channels.discord.api import Api, Json, Refused
from channels.discord.places import MOST_REMEMBERED, UNKNOWN_CHANNEL, Places
from channels.errors import MessageGone, Undeliverable
from channels.fitting import shortened
from channels.markdown import to_plain
from channels.messages import Address, Outgoing
from channels.transfers import MB, read_file

MAX_REQUEST_BYTES = 25 * MB  # Below this, the limit on a file depends on the server, and Discord says if it is passed.
NONCE_LENGTH = 25
THREAD_NAME_LENGTH = 50  # Discord takes 100, and an emoji may count as two.
NO_THREAD_SECONDS = 600  # how long a refusal to open a thread is remembered
MESSAGE = "/channels/{channel_id}/messages/{message_id}"

_UNKNOWN_MESSAGE, _NOT_ITS_AUTHOR, _THREAD_ARCHIVED, _THREAD_EXISTS = 10008, 50005, 50083, 160004
_NOT_ALLOWED = (50001, 50013)


class Poster:
    def __init__(self, api: Api, places: Places) -> None:
        self._api, self._places = api, places
        self._without_thread: Cache[str, bool] = Cache(MOST_REMEMBERED, NO_THREAD_SECONDS)

    async def send(self, address: Address, piece: Outgoing, key: str | None) -> str | None:
        if len(piece.files) > 1:
            raise Undeliverable("a piece holds one file at most; split the message first")
        body = rendering.new_message(piece)
        if key:  # For a few minutes, Discord answers a repeat with the message that it has already.
            body |= {"nonce": key[:NONCE_LENGTH], "enforce_nonce": True}
        try:
            try:
                return await self._post(address, piece, body)
            except Refused as refusal:
                if not await self._found_another_way(address, piece, refusal):
                    raise
            return await self._post(address, piece, body)
        except Refused as refusal:
            if refusal.code in _NOT_ALLOWED:
                raise Undeliverable(f"{refusal}; check the bot's permissions in that channel") from None
            raise

    async def edit(self, address: Address, message_id: str, piece: Outgoing) -> None:
        try:
            channel = address.thread
            if not channel or self._lacks(channel) or not await self._places.find(channel):
                channel = await self._places.channel_of(address.chat)
            body = rendering.text_and_buttons(piece)
            await self._api.call("PATCH", MESSAGE, body, channel_id=channel, message_id=message_id)
        except Refused as refusal:
            if refusal.code in (UNKNOWN_CHANNEL, _UNKNOWN_MESSAGE, _NOT_ITS_AUTHOR, _THREAD_ARCHIVED):
                raise MessageGone(str(refusal)) from None
            raise

    async def _post(self, address: Address, piece: Outgoing, body: Json) -> str | None:
        if address.thread and await self._has_thread(address.chat, address.thread):
            channel = address.thread
        else:
            channel = await self._places.channel_of(address.chat)
            if address.thread:
                body = body | {"message_reference": {"message_id": address.thread, "fail_if_not_exists": False}}
        if not piece.files:
            sent = await self._api.call("POST", "/channels/{channel_id}/messages", body, channel_id=channel)
            # A card keeps its key while it changes, so after a crash this may be an earlier state of it.
            if piece.quiet and not rendering.shows(sent, piece):
                with suppress(MessageGone):
                    await self.edit(address, str(sent["id"]), piece)
            return str(sent["id"])
        file = piece.files[0]
        name = re.sub(r'[\x00-\x1f\x7f"\\/]', "_", file.name)  # it goes into a header
        await self._api.upload(channel, body, name, await asyncio.to_thread(read_file, file, MAX_REQUEST_BYTES))
        return None

    async def _found_another_way(self, address: Address, piece: Outgoing, refusal: Refused) -> bool:
        """Prepares another attempt after a thread has refused a message, and says whether there can be one."""
        if not address.thread:
            return False
        if refusal.code != UNKNOWN_CHANNEL:  # A thread that was deleted is opened again.
            # A file may be refused for another permission, which the channel lacks too.
            closed = refusal.code in _NOT_ALLOWED and not piece.files
            if not (closed and await self._first_message({"channel_id": address.chat, "message_id": address.thread})):
                return False
            self._without_thread.put(address.thread, True)
        self._places.forget(address.thread)
        return True

    async def _has_thread(self, chat: str, thread: str) -> bool:
        """Opens the thread under a message if need be. Returns False where a reply to that message has to do."""
        if self._lacks(thread):
            return False
        if await self._places.find(thread):
            return True
        ids: Json = {"channel_id": await self._places.channel_of(chat), "message_id": thread}
        first = await self._first_message(ids)
        try:
            self._places.note(await self._api.call("POST", f"{MESSAGE}/threads", {"name": _title(first)}, **ids))
        except Refused as refusal:
            if refusal.code == _THREAD_EXISTS:
                return True
            # A private thread has no first message in its channel. What was meant for it must not be shown there.
            if first is None:
                raise Undeliverable(f"the thread is gone, or can't be opened. {refusal}") from None
            self._without_thread.put(thread, True)
            return False
        return True

    def _lacks(self, thread: str) -> bool:
        """Says whether Discord has lately refused the bot this thread, and nobody has written in it since."""
        return bool(self._without_thread.get(thread)) and not self._places.known(thread)

    async def _first_message(self, ids: Json) -> Json | None:
        try:
            first: Json = await self._api.call("GET", MESSAGE, **ids)
        except Refused:  # It was deleted, or the bot may not read the channel's history.
            return None
        return first


def _title(first: Json | None) -> str:
    """Names a thread with the beginning of the message that it hangs under."""
    words = to_plain(content.without_mentions(first["content"])).strip() if first else ""
    return shortened(words.partition("\n")[0], THREAD_NAME_LENGTH) or "Purser"
