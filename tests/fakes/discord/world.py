"""What Discord stores, and how a bot is shown it."""

import asyncio
import enum
import itertools
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

PATIENCE = 30  # seconds; reached only by a failing test
TEXT, DM, VOICE, PUBLIC_THREAD, PRIVATE_THREAD, FORUM = 0, 1, 2, 11, 12, 15
SUPPRESS_EMBEDS, EPHEMERAL, SUPPRESS_NOTIFICATIONS, VOICE_MESSAGE = 1 << 2, 1 << 6, 1 << 12, 1 << 13
REPLY = 19

_counter = itertools.count()


class Permission(enum.IntFlag):
    VIEW_CHANNEL = 1 << 10
    SEND_MESSAGES = 1 << 11
    ATTACH_FILES = 1 << 15
    READ_MESSAGE_HISTORY = 1 << 16
    CREATE_PUBLIC_THREADS = 1 << 35
    SEND_MESSAGES_IN_THREADS = 1 << 38


EVERYTHING = Permission(sum(Permission))


class Refusal(Exception):
    def __init__(self, status, code, message, headers=None, **more):
        self.status, self.headers, self.body = status, headers or {}, {"code": code, "message": message, **more}


def snowflake(at=None):
    return str((int((at or time.time()) * 1000) - 1_420_070_400_000) << 22 | next(_counter) % (1 << 22))


def age(id_):
    return time.time() - ((int(id_) >> 22) + 1_420_070_400_000) / 1000


def now():
    return datetime.now(UTC).isoformat()


def account(name, **more):
    return {"id": snowflake(), "username": name.lower(), "global_name": name, "discriminator": "0", **more}


async def until(find, what="the condition"):
    """Waits until `find` returns something, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        await asyncio.sleep(0.01)
    return found


@dataclass
class Upload:
    name: str
    content: bytes
    media_type: str = "application/octet-stream"
    seconds: float | None = None  # makes it a voice message
    id: str = field(default_factory=snowflake)


@dataclass(eq=False)
class Channel:
    id: str
    type: int
    name: str = ""
    parent: "Channel | None" = None
    person: dict | None = None  # the other side of a DM
    withheld: Permission = field(default_factory=lambda: Permission(0))  # from the bot
    archived: bool = False
    locked: bool = False
    messages: list = field(default_factory=list)

    @property
    def granted(self):
        return self.parent.granted if self.parent else Permission(EVERYTHING & ~int(self.withheld))

    def as_json(self, guild_id):
        body = {"id": self.id, "type": self.type, "last_message_id": self.messages[-1].id if self.messages else None}
        if self.person:
            return body | {"recipients": [self.person]}
        body |= {"guild_id": guild_id, "name": self.name, "parent_id": self.parent.id if self.parent else None}
        return body | ({"thread_metadata": {"archived": self.archived, "locked": self.locked}} if self.parent else {})


@dataclass(eq=False)
class Message:
    channel: Channel
    author: dict
    content: str = ""
    id: str = field(default_factory=snowflake)
    mentions: list = field(default_factory=list)  # the accounts that it notified
    pings: list = field(default_factory=list)  # all that it notified, as written, in any of its versions
    files: list[Upload] = field(default_factory=list)
    forwarded: "Message | None" = None
    components: list = field(default_factory=list)
    reply_to: "Message | None" = None
    flags: int = 0
    nonce: str | None = None
    edited_at: str | None = None
    history: list[str] = field(default_factory=list)  # the contents that edits replaced, oldest first
    thread: Channel | None = None
    extra: dict = field(default_factory=dict)  # further fields of the API's message

    @property
    def text(self):
        """The content without the backslashes that escape a sign, and without invisible characters."""
        return re.sub("[\u200b\u2060]", "", re.sub(r"\\([^\w\s]|_)", r"\1", self.content))

    @property
    def buttons(self):
        return {button["label"]: button["custom_id"] for row in self.components for button in row["components"]}

    def as_json(self, bot, link_to, *, nested=False):
        """Without the Message Content intent, a bot reads only its own messages, DMs, and those that mention it."""
        body = {
            "id": self.id,
            "channel_id": self.channel.id,
            "type": REPLY if self.reply_to else 0,
            "author": self.author,
            "mentions": self.mentions,
            "edited_timestamp": self.edited_at,
            "flags": self.flags,
            "content": self.content,
            "attachments": [_attachment(file, link_to) for file in self.files],
            "components": self.components,
            "embeds": [],
            **self.extra,
        }
        if original := self.forwarded:
            files = [_attachment(file, link_to) for file in original.files]
            snapshot = {"type": 0, "content": original.content, "attachments": files, "embeds": [], **original.extra}
            body["message_reference"] = {"type": 1, "message_id": original.id, "channel_id": original.channel.id}
            body["message_snapshots"] = [{"message": snapshot}]
        if replied := self.reply_to:
            body["message_reference"] = {"type": 0, "message_id": replied.id, "channel_id": replied.channel.id}
            if not nested:
                kept = replied in replied.channel.messages
                body["referenced_message"] = replied.as_json(bot, link_to, nested=True) if kept else None
        if not (self.channel.type == DM or self.author is bot or bot in self.mentions):
            body = {name: value for name, value in body.items() if name not in ("poll", "message_snapshots")}
            body |= {"content": "", "attachments": [], "components": [], "embeds": []}
        return body


def _attachment(file, link_to):
    spoken = {"duration_secs": file.seconds} if file.seconds else {}
    described = {"id": file.id, "filename": file.name, "size": len(file.content), "content_type": file.media_type}
    return described | spoken | {"url": link_to(file)}
