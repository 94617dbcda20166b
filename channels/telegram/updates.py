"""Translates Telegram's updates into `Incoming` values."""

import re
import time
from typing import Any

import structlog
from aiogram.types import Message, MessageEntity, User

from channels.fitting import utf16_length
from channels.messages import Address, Attention, Command, Incoming, Moved, Press, Quoted, Sender, Text
from channels.telegram import enclosures
from channels.telegram.content import entities_of, files_of, read_message, words_of, written_text

log = structlog.get_logger()

UPDATE_KINDS = ("message", "edited_message", "callback_query")
# An app cuts a long paste at a break of its own choosing, which can be well short of the 4,096 limit.
SHORTEST_SPLIT_PART = 2048
SECONDS_BETWEEN_PARTS = 5
SECONDS_BEFORE_FORWARDS = 2  # An app sends the comment on a forward first, as a message of its own.
COMMAND = r"/(?P<name>[A-Za-z0-9_]+)(?:@(?P<bot>\w+))?(?:[,:]?\s+|$)"

_Times = dict[tuple[str, str], float]  # by conversation and sender


class Translator:
    def __init__(self, bot_id: int, username: str) -> None:
        self._bot_id = bot_id
        self._username = username.lower()
        self._unfinished: _Times = {}  # when someone in a conversation last sent a long part
        self._addressed: _Times = {}  # when someone in a group last wrote to the bot

    def translate(self, update: dict[str, Any]) -> Incoming | None:
        """Returns None for an update that is not for the bot, or that can't be read."""
        key = f"{self._bot_id}:{update['update_id']}"
        try:
            if "callback_query" in update:
                return _press(key, update["callback_query"])
            if "message" in update:
                return self._message(key, update["message"])
            if "edited_message" in update:
                return self._edit(key, update["edited_message"])
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            # Reading it again would fail again, and hold up all that follows. The error's text would quote it.
            log.warning("skipped an unreadable Telegram update", update=key, error=type(error).__name__)
        return None

    def _message(self, key: str, raw: dict[str, Any]) -> Incoming | None:
        message = read_message(raw)
        if former := raw.get("migrate_from_chat_id"):
            moved, nobody = Moved(from_chat=str(former)), Sender(id="")
            at = message.date.timestamp()
            return Incoming(key=key, address=_address(message), sender=nobody, content=moved, private=False, sent_at=at)
        if (incoming := self._read(key, raw, message)) is None:
            return None
        who, at = (incoming.address.key, incoming.sender.id), incoming.sent_at
        if "forward_origin" in raw and _is_recent(self._addressed, who, at, SECONDS_BEFORE_FORWARDS):
            incoming = incoming.model_copy(update={"attention": Attention.DIRECT})
        addressed = incoming.attention is Attention.DIRECT
        if not (addressed or incoming.album or _is_recent(self._unfinished, who, at, SECONDS_BETWEEN_PARTS)):
            return None
        if addressed and not incoming.private:
            self._addressed = _recent(self._addressed, at, SECONDS_BEFORE_FORWARDS) | {who: at}
        if incoming.may_continue:
            self._unfinished = _recent(self._unfinished, at, SECONDS_BETWEEN_PARTS) | {who: at}
        return incoming

    def _edit(self, key: str, raw: dict[str, Any]) -> Incoming | None:
        """Reads an edit of a person's own words. A live location that moves, or a ticked task, comes as an edit too."""
        message = read_message(raw)
        if "edit_date" not in raw or "forward_origin" in raw or not written_text(message):
            return None
        incoming = self._read(key, raw, message)
        if incoming is None or incoming.attention is not Attention.DIRECT:
            return None
        times = {"sent_at": float(raw["edit_date"]), "first_sent_at": incoming.sent_at}
        return incoming.model_copy(update={**times, "album": None, "may_continue": False})

    def _read(self, key: str, raw: dict[str, Any], message: Message) -> Incoming | None:
        # Nothing in a forward is the sender's own: not its words, not a command in it, and not a mention of the bot.
        forwarded, sender = "forward_origin" in raw, _sender(message)
        entities = () if forwarded else entities_of(message)
        mentions = tuple(entity for entity in entities if self._is_own_mention(entity, message))
        text, files = ("", ()) if forwarded else (words_of(message, without=mentions), files_of(message))
        enclosed = enclosures.of(raw, message)
        if sender is None or not (text or files or mentions or enclosed):
            return None
        if any(mention.offset == 0 for mention in mentions):
            text = re.sub(r"^[,:]\s*", "", text)

        content: Text | Command = Text(text=text)
        if command := _command(text, message):
            if (command["bot"] or self._username).lower() != self._username:
                return None
            content = Command(name=command["name"].lower(), argument=text[command.end() :])

        quoted, private = self._quoted(raw, message), message.chat.type == "private"
        addressed = private or mentions or (quoted and quoted.by_bot) or isinstance(content, Command)
        return Incoming(
            key=key,
            address=_address(message),
            sender=sender,
            content=content,
            private=private,
            sent_at=message.date.timestamp(),
            attention=Attention.DIRECT if addressed else Attention.NONE,
            message_id=str(message.message_id),
            files=files,
            quoted=quoted,
            enclosures=enclosed,
            album=message.media_group_id,
            may_continue=utf16_length(written_text(message)) >= SHORTEST_SPLIT_PART and not (files or forwarded),
        )

    def _quoted(self, raw: dict[str, Any], reply: Message) -> Quoted | None:
        if elsewhere := raw.get("external_reply"):
            # Its words are among the enclosures. The id names its chat, so that it matches no message of this one.
            return Quoted(message_id=f"{elsewhere.get('chat', {}).get('id', '')}/{elsewhere.get('message_id', '')}")
        if "reply_to_message" not in raw:
            return None
        replied = read_message(original := raw["reply_to_message"])
        # Every message in a topic that replies to nothing is sent as a reply to the topic's opening.
        if replied.forum_topic_created:
            return None
        return Quoted(
            message_id=str(replied.message_id),
            text=reply.quote.text if reply.quote else enclosures.whole_text(original, replied),
            files=files_of(replied),
            author=enclosures.author_of(original),
            by_bot=replied.from_user is not None and replied.from_user.id == self._bot_id,
        )

    def _is_own_mention(self, entity: MessageEntity, message: Message) -> bool:
        if entity.type == "mention":
            return entity.extract_from(written_text(message)).lower() == f"@{self._username}"
        return entity.user is not None and entity.user.id == self._bot_id


def _is_recent(times: _Times, who: tuple[str, str], now: float, seconds: float) -> bool:
    return who in times and abs(now - times[who]) <= seconds


def _recent(times: _Times, now: float, seconds: float) -> _Times:
    return {who: at for who, at in times.items() if at >= now - seconds}


def _press(key: str, raw: dict[str, Any]) -> Incoming | None:
    if "message" not in raw or "data" not in raw:
        return None
    message, presser = read_message(raw["message"]), User.model_validate(raw["from"])
    return Incoming(
        key=key,
        address=_address(message),
        sender=_person(presser),
        content=Press(payload=raw["data"]),
        private=message.chat.type == "private",
        sent_at=time.time(),  # a press carries no time of its own
        message_id=str(message.message_id),
        token=raw["id"],
    )


def _address(message: Message) -> Address:
    # An ordinary reply has a thread id too, which is not a place that can be posted to.
    topic = message.message_thread_id if message.is_topic_message else None
    return Address(channel="telegram", chat=str(message.chat.id), thread=str(topic) if topic else None)


def _sender(message: Message) -> Sender | None:
    if message.is_automatic_forward:  # a channel's post, copied into its discussion group
        return None
    if chat := message.sender_chat:
        # An anonymous admin or a channel. Their `from` is one placeholder account, the same all over Telegram.
        return Sender(id=str(chat.id), name=chat.title or "")
    user = message.from_user
    return _person(user) if user and not user.is_bot else None


def _person(user: User) -> Sender:
    return Sender(id=str(user.id), name=user.full_name, language=user.language_code or "")


def _command(text: str, message: Message) -> re.Match[str] | None:
    marked = any(entity.type == "bot_command" for entity in entities_of(message))
    return re.match(COMMAND, text) if marked else None
