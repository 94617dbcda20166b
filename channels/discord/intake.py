"""Translates Discord's messages into `Incoming` values."""

import re
from collections.abc import Mapping
from datetime import datetime

import structlog

from channels.commands import Commands
from channels.discord import content
from channels.discord.api import Json, Refused
from channels.discord.places import Places, time_of
from channels.messages import Address, Command, Incoming, Quoted, Sender, Text

log = structlog.get_logger()

UNREADABLE = (AttributeError, LookupError, TypeError, ValueError)

_ORDINARY, _REPLY = 0, 19  # every other type of message is a notice, such as of a pin
_SLASH_COMMAND = re.compile(r"/[A-Za-z0-9_]+(\s|$)")


def typed(markup: str, names: Mapping[str, str], commands: Commands) -> str:
    """Decodes what a person typed. A mention becomes a name, or an id in a command about people."""
    return content.readable(content.with_ids(markup) if commands.takes_people(markup) else markup, names).strip()


def replied_under(message: Json) -> str | None:
    """Returns the message that one of the bot's own replies to, which it does where it may not open a thread."""
    return message["message_reference"].get("message_id") if message.get("type") == _REPLY else None


class Translator:
    def __init__(self, bot_id: str, places: Places, commands: Commands) -> None:
        self.bot_id, self._places, self._commands = bot_id, places, commands

    async def translate(self, message: Json, *, private: bool, edited: bool = False) -> Incoming | None:
        """Returns None for a message that is not for the bot, or that can't be read."""
        try:
            if not self._is_for_bot(message, private) or not (place := await self._place_of(message, private)):
                return None
            incoming = self._read(message, place, private)
            return _as_edit(incoming, message) if incoming and edited else incoming
        except (*UNREADABLE, Refused) as error:
            # Reading it again would fail again, and hold up all that follows. The error's text would quote it.
            log.warning("skipped an unreadable Discord message", message=message.get("id"), error=type(error).__name__)
            return None

    def _is_for_bot(self, message: Json, private: bool) -> bool:
        """In a server that takes a mention. A reply has one unless its ping is turned off."""
        # A webhook can post under any name and picture.
        if message["author"].get("bot") or message["author"].get("system") or message.get("webhook_id"):
            return False
        return message["type"] in (_ORDINARY, _REPLY) and (private or self._is_mentioned(message))

    def _is_mentioned(self, message: Json) -> bool:
        return any(user["id"] == self.bot_id for user in message["mentions"])

    async def _place_of(self, message: Json, private: bool) -> Address | None:
        if private:
            return self._places.note_direct(message["channel_id"], message["author"]["id"])
        return await self._places.find(message["channel_id"])

    def _read(self, message: Json, place: Address, private: bool) -> Incoming | None:
        markup = content.without_mention(message["content"], self.bot_id)
        named = markup != message["content"].strip()  # in so many words, and not only by replying
        text = typed(markup, content.names_of(message["mentions"]), self._commands)
        files, enclosures, quoted = content.files_of(message), content.enclosures_of(message), self._quoted(message)
        if not (text or files or enclosures or named):
            return None
        command: Command | None
        if _SLASH_COMMAND.match(text) or not (text or files or enclosures or quoted):
            command = self._commands.after_prefix(text)
        else:
            command = self._commands.in_message(text, mentioned=named, private=private)
        address = place if private or place.thread else place.model_copy(update={"thread": self._thread_for(message)})
        if quoted is None and address.thread not in (None, message["id"]):
            quoted = Quoted(message_id=address.thread)  # the thread's first message, which `quoted_by` fetches
        return Incoming(
            key=message["id"],
            address=address,
            sender=Sender(id=message["author"]["id"], name=content.name_of(message["author"])),
            content=command or Text(text=text),
            private=private,
            sent_at=time_of(message["id"]),
            message_id=message["id"],
            files=files,
            quoted=quoted,
            enclosures=enclosures,
        )

    def _thread_for(self, message: Json) -> str:
        """A message in a channel begins a conversation, unless it goes on with one that is held in replies."""
        replied = message.get("referenced_message")
        earlier = replied_under(replied) if replied and replied["author"]["id"] == self.bot_id else None
        return earlier or str(message["id"])

    def _quoted(self, message: Json) -> Quoted | None:
        if message["type"] != _REPLY:
            return None
        if replied := message.get("referenced_message"):
            return content.quote_of(replied, self.bot_id)
        return Quoted(message_id=message["message_reference"]["message_id"])  # deleted, or left out by Discord


def _as_edit(incoming: Incoming, message: Json) -> Incoming:
    at = datetime.fromisoformat(message["edited_timestamp"]).timestamp()
    return incoming.model_copy(update={"key": f"{incoming.key}:{at}", "sent_at": at, "first_sent_at": incoming.sent_at})
