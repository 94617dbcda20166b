"""Translates a room's events into what Purser receives."""

import re

from channels.base import Commands
from channels.commands import first_word
from channels.matrix import content as reading
from channels.matrix.account import Account
from channels.matrix.events import ANNOTATION, BUTTONS, EDIT, MESSAGE, REACTION, THREAD, Event, Json, table_at, text_at
from channels.matrix.rooms import Room
from channels.matrix.settings import CHANNEL_NAME
from channels.messages import Address, Attention, Command, Enclosure, Incoming, Press, Quoted, Sender, Text

COMMAND_PREFIX = "!"  # Element and most other clients keep "/" for their own commands
_PREFIXED = re.compile(rf"{COMMAND_PREFIX}(?=[A-Za-z]\w*(?:\s|$))")
_POLLS = ("m.poll.start", "org.matrix.msc3381.poll.start")
_SAID = (MESSAGE, "m.sticker", *_POLLS)
_EMOJI_STYLE = "\ufe0f"  # some clients add it to a reaction


class Intake:
    def __init__(self, account: Account, commands: Commands) -> None:
        self._account, self._commands = account, Commands.of(commands)

    async def translate(self, room: Room, event: Event) -> Incoming | None:
        """Returns None for an event that is not for the bot."""
        me = await self._account.user()
        if event.sender == me or event.state_key is not None or not event.content:
            return None
        if event.type == REACTION:
            return await self._press(room, event, me)
        # No answer could be sent to an encrypted group. A person gets theirs in another room.
        if event.type not in _SAID or (room.encrypted and not room.person):
            return None
        if edited := event.related(EDIT):
            return await self._edit(room, event, edited, me)
        return await self._message(room, event, event.content, me)

    async def _message(self, room: Room, event: Event, content: Json, me: str) -> Incoming | None:
        # Bots answer no notice, and one Purser doesn't answer another, or the two would go on for ever.
        if content.get("msgtype") == "m.notice" or BUTTONS in content:
            return None
        words, files, private = reading.words_of(content), reading.files_of(content), room.person == event.sender
        enclosures = (Enclosure(about="a poll", text=reading.poll_in(content)),) if event.type in _POLLS else ()
        if not (words or files or enclosures):
            return None
        rest = reading.without_mention(words, content, me, room.name_of(me))
        mentioned = rest is not None
        said = self._read(words if rest is None else rest, content, mentioned=mentioned, private=private)

        thread = event.related(THREAD)
        quoted = await self._quoted(room, event.replies_to or thread, me)
        replies_to_bot = bool(event.replies_to and quoted and quoted.by_bot)
        # A bare "stop" is read as a command anywhere, but in a group it is for the bot only in one of its threads.
        commanded = isinstance(said, Command) and bool(_PREFIXED.match(words))
        addressed = private or mentioned or commanded or replies_to_bot or reading.pings(content, me)
        if not (addressed or thread):
            return None
        if isinstance(said, Command) and event.replies_to and not (commanded or mentioned or words.startswith("/")):
            said = Text(text=words)  # "stop" in reply to a run's message is about that run alone
        elif said == Text(text="") and not (files or quoted or enclosures):
            said = Command(name=self._commands.default)
        return _incoming(room, event, said, thread).model_copy(
            update={
                "attention": Attention.DIRECT if addressed else Attention.THREAD,
                "files": files,
                "quoted": quoted,
                "enclosures": enclosures,
            }
        )

    def _read(self, text: str, content: Json, *, mentioned: bool, private: bool) -> Text | Command:
        prefixed = bool(_PREFIXED.match(text))
        bare = text.removeprefix(COMMAND_PREFIX) if prefixed else text
        if self._commands.takes_people(bare) and (prefixed or mentioned):
            bare = reading.with_ids(bare, content)
        bare, text = reading.with_names(bare), reading.with_names(text)
        if not prefixed:
            return self._commands.in_message(bare, mentioned=mentioned, private=private) or Text(text=text)
        # In a group, other bots have commands with the same prefix.
        ours = private or mentioned or self._is_ours(first_word(bare)[0].lower())
        return self._commands.after_prefix(bare) if ours else Text(text=text)

    def _is_ours(self, name: str) -> bool:
        """Counts an alias too. Only for a known name is a command with an argument read as a command."""
        return self._commands.in_message(f"/{name} x", mentioned=True, private=False) is not None

    async def _edit(self, room: Room, edit: Event, original_id: str, me: str) -> Incoming | None:
        original, content = await self._account.event(room.id, original_id), table_at(edit.content, "m.new_content")
        # The homeserver passes on an edit of someone else's message too.
        if not (original and original.content and original.sender == edit.sender and original.type == MESSAGE):
            return None
        if original.related(EDIT) or not reading.words_of(content):
            return None
        incoming = await self._message(room, original, content, me)
        times = {"sent_at": edit.sent_at, "first_sent_at": original.sent_at}
        return incoming and incoming.model_copy(update={"key": edit.id, **times})

    async def _press(self, room: Room, reaction: Event, me: str) -> Incoming | None:
        target = reaction.related(ANNOTATION)
        message = await self._account.event(room.id, target) if target else None
        if not (message and message.sender == me and message.content):
            return None
        # Earlier versions count, so that a press on a button that has just gone is told why it does nothing.
        for _, version in await self._account.versions(room.id, message):
            for label in table_at(version, BUTTONS):
                if label.replace(_EMOJI_STYLE, "") == reaction.reaction.replace(_EMOJI_STYLE, ""):
                    press = Press(payload=text_at(version, BUTTONS, label))
                    pressed = _incoming(room, reaction, press, message.related(THREAD))
                    return pressed.model_copy(update={"message_id": message.id})
        return None

    async def _quoted(self, room: Room, event_id: str | None, me: str) -> Quoted | None:
        if event_id is None:
            return None
        if (event := await self._account.event(room.id, event_id)) is None:
            return Quoted(message_id=event_id)
        content = event.latest_content
        return Quoted(
            message_id=event_id,
            text=reading.words_of(content) or reading.poll_in(content),
            files=reading.files_of(content),
            author=room.name_of(event.sender),
            by_bot=event.sender == me,
        )


def _incoming(room: Room, event: Event, content: Text | Command | Press, thread: str | None) -> Incoming:
    private = room.person == event.sender
    # A person may have several private rooms with the bot. They are one chat, and each answer goes where it was asked.
    where = {"chat": event.sender, "detour": room.id} if private else {"chat": room.id}
    return Incoming(
        key=event.id,
        address=Address(channel=CHANNEL_NAME, thread=thread, **where),
        sender=Sender(id=event.sender, name=room.names.get(event.sender, "")),
        content=content,
        private=private,
        sent_at=event.sent_at,
        message_id=event.id,
    )
