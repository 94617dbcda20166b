"""Sends and edits messages, each under a transaction id that makes a repeat harmless."""

import hashlib
import secrets
from contextlib import suppress

from channels.errors import MessageGone
from channels.matrix import files, rendering
from channels.matrix.account import Account
from channels.matrix.api import Refused, encoded
from channels.matrix.chores import Chore, Chores
from channels.matrix.events import BUTTONS, MESSAGE, Json, table_at
from channels.matrix.rooms import Rooms
from channels.messages import Address, Outgoing


class Poster:
    def __init__(self, account: Account, rooms: Rooms, buttons: Chores) -> None:
        self._account, self._rooms, self._buttons = account, rooms, buttons

    async def send(self, address: Address, piece: Outgoing, key: str | None) -> str:
        room = await self._rooms.destination(address)
        content = await files.upload(self._account.api, piece.files[0]) if piece.files else rendering.content(piece)
        event_id = await self.post(room, address.thread, content, key or secrets.token_hex(16))
        if piece.quiet and not piece.files:
            # A card keeps its key while it changes, so after a crash this may be an earlier state of it.
            with suppress(MessageGone):
                await self._edit(room, event_id, piece)
        elif piece.buttons:
            await self._show_buttons(room, event_id, content)
        return event_id

    async def post(self, room: str, thread: str | None, content: Json, transaction: str) -> str:
        if thread:
            try:
                return await self._account.send(room, MESSAGE, rendering.in_thread(content, thread), transaction)
            except Refused as refusal:
                if refusal.status != 400:  # That means that the thread is in another room, or is not known.
                    raise
        return await self._account.send(room, MESSAGE, content, transaction)

    async def edit(self, address: Address, event_id: str, piece: Outgoing) -> None:
        await self._edit(await self._rooms.destination(address), event_id, piece)

    async def _edit(self, room: str, event_id: str, piece: Outgoing) -> None:
        content = rendering.content(piece)
        # The homeserver would take an edit of a deleted message, and nobody would see it.
        message = await self._account.event(room, event_id)
        if not (message and message.content and message.sender == await self._account.user()):
            raise MessageGone("the message has been deleted, or is in another room")
        versions = await self._account.versions(room, message)
        latest_id, latest = versions[0]
        if any(latest.get(name) != value for name, value in content.items()):
            # The version that it replaces is part of the name, so that a text can come back after another.
            transaction = hashlib.sha256(latest_id.encode() + encoded(content)).hexdigest()[:32]
            await self._account.send(room, MESSAGE, rendering.edit_of(event_id, content), transaction)
        if piece.buttons or any(table_at(version, BUTTONS) for _, version in versions):
            await self._show_buttons(room, event_id, content)

    async def _show_buttons(self, room: str, event_id: str, content: Json) -> None:
        await self._buttons.add(Chore(kind="buttons", room=room, event=event_id, labels=tuple(content[BUTTONS])))
