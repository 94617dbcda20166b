"""Every value that passes between a channel and the rest of Purser."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

__all__ = [
    "Address",
    "Attachment",
    "Attention",
    "Button",
    "Command",
    "Cue",
    "Enclosure",
    "File",
    "Form",
    "Home",
    "HomeOpened",
    "Incoming",
    "Moved",
    "Outgoing",
    "Posted",
    "Press",
    "Quoted",
    "Sender",
    "Text",
    "Toast",
    "Transcript",
    "Typing",
    "Value",
]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Address(Value):
    """Where a conversation takes place. A person's id in `chat` means their private chat."""

    channel: str
    chat: str
    thread: str | None = None
    # Only the channel reads this: another way to the same person, for when the chat can't be posted to.
    detour: str | None = None

    @property
    def chat_key(self) -> str:
        return f"{self.channel}:{self.chat}"

    @property
    def key(self) -> str:
        return f"{self.chat_key}:{self.thread or ''}"


class Sender(Value):
    id: str
    name: str = ""
    language: str = ""  # from their settings on the platform, as a tag such as "de" or "zh-Hans"


class Attachment(Value):
    """A file on the platform. `Channel.download` turns `reference` into bytes."""

    name: str
    reference: str
    media_type: str = ""
    size: int | None = None
    voice_seconds: float | None = None  # set for a voice note


class Quoted(Value):
    """The message that an incoming one replies to."""

    message_id: str
    text: str = ""
    files: tuple[Attachment, ...] = ()
    author: str = ""  # a name, where the platform gives one
    by_bot: bool = False  # it is one of Purser's own messages


class Enclosure(Value):
    """Something in a message that the sender didn't type, such as a forward, a contact or a table.

    The model reads it as data, and it is never taken for a command.
    """

    about: str  # what it is, as in "a message forwarded from Ada"
    text: str = ""
    files: tuple[Attachment, ...] = ()
    passed_on: bool = False  # it comes from another message, so by itself it answers no question


class Posted(Value):
    """A message as it is read back from a thread or a chat."""

    message_id: str
    author: str
    sent_at: float
    text: str = ""
    files: tuple[Attachment, ...] = ()
    by_bot: bool = False
    replies: int = 0  # in the thread under it


class Transcript(Value):
    messages: tuple[Posted, ...] = ()  # oldest first
    cut_short: str = ""  # why the reading stopped before the end, if it did


class Text(Value):
    kind: Literal["text"] = "text"
    text: str  # without the mention of the bot; empty where there are only files


class Command(Value):
    kind: Literal["command"] = "command"
    name: str  # in lower case, without a slash; not necessarily one that exists
    argument: str = ""


class Press(Value):
    kind: Literal["press"] = "press"
    payload: str  # as the client sent it: it need not match any button


class HomeOpened(Value):
    kind: Literal["home_opened"] = "home_opened"


class Moved(Value):
    """The platform has given this chat a new id. Nobody is asking for anything."""

    kind: Literal["moved"] = "moved"
    from_chat: str


class Attention(StrEnum):
    DIRECT = "direct"  # a private message, a command, a mention, a press or a reply to the bot
    THREAD = "thread"  # meant for the bot only if the bot is already part of this thread
    NONE = "none"  # meant for the bot only if it continues an album or a split text that was meant for the bot


class Incoming(Value):
    key: str  # the same for every delivery of one thing, and unique within the channel
    address: Address
    sender: Sender
    content: Annotated[Text | Command | Press | HomeOpened | Moved, Field(discriminator="kind")]
    private: bool
    sent_at: float
    attention: Attention = Attention.DIRECT
    message_id: str | None = None  # for a press, the message that holds the button
    files: tuple[Attachment, ...] = ()
    quoted: Quoted | None = None
    album: str | None = None  # shared by the messages of one album
    may_continue: bool = False  # so long that the client may have split it
    # Only the channel reads this: what it needs to answer with a Toast or a Form.
    token: str | None = None
    enclosures: tuple[Enclosure, ...] = ()
    # Set for an edit of the message `message_id`. An edit has a key of its own, and its own time as `sent_at`.
    first_sent_at: float | None = None

    @property
    def is_edit(self) -> bool:
        return self.first_sent_at is not None


class Button(Value):
    label: str
    payload: str = Field(min_length=1, max_length=64, pattern=r"^[ -~]+$")
    style: Literal["plain", "primary", "danger"] = "plain"


class File(Value):
    name: str
    path: Path


class Outgoing(Value):
    markdown: str = ""
    buttons: tuple[Button, ...] = ()
    files: tuple[File, ...] = ()
    title: str = ""  # a subject line, for channels that have one
    quiet: bool = False  # progress: no sound where the platform can leave it out
    answer: bool = False  # the result itself, not a status or a question; a terminal prints it on stdout
    draft: bool = False  # an unfinished reply, which an edit will replace


class Typing(Value):
    """Shows that the message has arrived, and that a reply is on its way."""


class Toast(Value):
    """A short notice that only the sender sees. With no text, it tells the client that a press has arrived."""

    text: str = ""


class Form(Value):
    """Asks the sender for one text, which comes back as the argument of `command`."""

    command: str
    title: str
    label: str


class Home(Value):
    """The sender's own page in the app."""

    markdown: str


# An immediate response to an Incoming. A cue is not stored or sent again, so nothing may depend on its arrival.
Cue = Typing | Toast | Form | Home
