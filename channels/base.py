"""The interface of a channel, which translates between one platform and Purser.

A channel raises when it can't send. Access, pacing and retries are left to its caller.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from channels.commands import Commands
from channels.errors import MessageGone, Undeliverable
from channels.interview import Interview, Question, required_questions
from channels.messages import Address, Attachment, Cue, Incoming, Outgoing, Quoted, Transcript

if TYPE_CHECKING:
    from aiohttp import web

__all__ = ["Bookmarks", "Capabilities", "Channel", "Commands", "Interview", "Loop", "Question", "Rate", "Receive"]

# Stores messages, and returns once they are on disk. A channel acknowledges them to its platform only after that.
Receive = Callable[[Sequence[Incoming]], Awaitable[None]]

Loop = Callable[[], Awaitable[None]]


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a channel's platform can do. Purser works around whatever is missing."""

    receives: bool = True  # people can write to Purser through it
    edits: bool = True  # a message can be changed after it was sent
    buttons: bool = True  # it shows buttons, and reports presses
    threads: bool = False  # a message's id can be used as `Address.thread`, to reply under that message
    commands_in_threads: bool = False  # with `threads`: the platform offers the bot's commands inside a thread too
    history: bool = False  # after downtime, it reads the messages that it missed from the platform's history
    pairing: bool = True  # a stranger may be sent a pairing code. Without it, a stranger is never answered
    progress: bool = True  # progress is worth a message. Without it, a run sends only its answer, with the receipt
    any_gateway: bool = False  # in a cluster, any gateway can serve a chat. Without it, the leader has them all


@dataclass(frozen=True)
class Rate:
    """At most `count` requests in any `seconds`, among all the requests that name this `bucket`."""

    bucket: str
    count: int
    seconds: float


class Bookmarks(Protocol):
    """Durable storage for one channel's cursors: the positions up to which it has read its platform's history."""

    async def cursor(self, name: str) -> str | None:
        """Returns the value that was last saved under `name`, or None on a first start."""

    async def save_cursor(self, name: str, value: str | None) -> None:
        """Saves a cursor, and returns once it is on disk. None removes the cursor.

        Move a cursor past a message only after `receive` has returned for that message.
        A cursor about one person has a name that ends in `:` and their id, so that it is erased with them.
        """

    async def recent_conversations(self, most: int) -> Sequence[Address]:
        """Returns the chats and threads that Purser has written in during the last 30 days, the latest first."""


class Channel(ABC):
    name: ClassVar[str]  # also the name of its entry point, and of its section in the config
    Settings: ClassVar[type[Any]]  # the pydantic model of that section
    capabilities: Capabilities = Capabilities()  # see `capabilities_for` if they depend on the settings
    command_prefix: ClassVar[str] = "/"  # what people type before a command's name
    caption_prefix: ClassVar[str | None] = None  # what they type in a file's caption, if that differs
    threads_under_messages: ClassVar[bool] = False  # another way to declare or read `capabilities.threads`
    reads_back: ClassVar[bool] = False  # it has `read_thread` and `read_chat`

    # Set before `start` if several gateways share the bot. It runs a loop, such as polling, in the leader only.
    in_turn: Callable[[Loop], Awaitable[None]] | None = None
    # Set before `start`. It says whether a person is let in, for a channel that has to decide on invitations.
    is_admitted: Callable[[str], Awaitable[bool]] | None = None
    # Set before `start`. It gives a chat's language, for what a channel says unasked. `send` already speaks it.
    language_in: Callable[[Address], Awaitable[str]] | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        """Keeps `threads_under_messages` and `capabilities.threads` equal, whichever of them a class declares."""
        super().__init_subclass__(**options)
        declared = next(vars(base) for base in cls.__mro__ if vars(base).keys() & _WAYS_TO_DECLARE_THREADS)
        if "capabilities" in declared:
            cls.threads_under_messages = cls.capabilities.threads
        else:
            cls.capabilities = replace(cls.capabilities, threads=cls.threads_under_messages)

    @classmethod
    def create(cls, settings: Any, *, public_url: str | None) -> Self:
        """Makes the channel from its section of the config. `public_url` is where its `routes` can be reached."""
        return cls(settings)  # type: ignore[call-arg]

    @classmethod
    def capabilities_for(cls, settings: Any) -> Capabilities:
        """Returns what the channel can do with these settings. If you override it, set `self.capabilities` to match."""
        return cls.capabilities

    @classmethod
    def set_up(cls, interview: Interview) -> None:
        """Asks for this channel's section in `purser init`. By default it asks for each key that is required."""
        interview.ask(*required_questions(cls.name, cls.Settings))

    async def how_to_redeem(self, code: str) -> str:
        """Says how a person uses the code that makes them an admin. It is called without `start`, and may not raise."""
        return f"send {self.command_prefix}start {code}"

    def use_bookmarks(self, bookmarks: Bookmarks) -> None:  # noqa: B027
        """Is called before `start`, with the storage for this channel's cursors."""

    def use_allow_lists(self, settings: Any) -> None:  # noqa: B027
        """Is called after a reload, for a channel that reads its allow lists itself. No other key has changed."""

    def routes(self) -> "list[web.RouteDef]":
        """Returns the routes that the gateway's web server should serve. The server listens only after `start`."""
        return []

    @abstractmethod
    async def check(self) -> str:
        """Tests the credentials without taking any message, and says who the bot is."""

    def warnings(self) -> Sequence[str]:
        """Returns advice on what `check` found amiss, where that doesn't keep the channel from working."""
        return ()

    @abstractmethod
    async def start(self, receive: Receive, commands: Commands) -> None:
        """Begins to receive in the background. `commands` maps each command's name to its one-line help.

        Raises Misconfigured for refused credentials. A platform that is merely down is retried in the background.
        """

    @abstractmethod
    async def stop(self) -> None:
        """Stops receiving and closes every connection. Safe to call without `start`."""

    def problem(self) -> str | None:
        """Says why messages are not arriving, or returns None if they are."""
        return None

    def refusal(self, incoming: Incoming) -> str | None:
        """Says why a message can't be taken, such as for its size. Its sender is told so only if they are let in."""
        return None

    def serves(self, address: Address) -> bool:
        """Says whether this process is the one that can deliver to `address`."""
        return True

    def rates(self, address: Address, *, editing: bool) -> Sequence[Rate]:
        """Returns the limits that one send or edit counts against.

        Begin the bucket of a limit for one chat with `address.chat_key`. A cluster's gateways share all the others.
        """
        return ()

    def typing_rates(self, address: Address) -> Sequence[Rate]:
        """Returns the limits that one `Typing` cue counts against. A cue that would pass them is left out."""
        return (Rate(f"{address.chat_key}:typing", 5, 6.0),)

    def split(self, message: Outgoing) -> list[Outgoing]:
        """Cuts a message into pieces that take one `send` each: texts first, buttons on the last text, then files.

        The same message must always give the same pieces, so that a delivery can resume in the middle.
        """
        return [message]

    @abstractmethod
    async def send(self, address: Address, piece: Outgoing, *, idempotency_key: str | None = None) -> str | None:
        """Posts one piece. Returns the new message's id, or None if it has no id to edit it by.

        `idempotency_key` is the same for every attempt to send this piece, also after a restart, and differs between
        pieces. A channel that has no use for the key may leave the parameter out.
        """

    async def edit(self, address: Address, message_id: str, piece: Outgoing) -> None:
        """Replaces a message's text and buttons. It is not called unless `capabilities.edits` is set."""
        raise MessageGone(f"a message on {self.name} can't be edited")

    async def cue(self, about: Incoming, cue: Cue) -> bool:
        """Shows a response that is not stored, such as typing, and says whether it could. Raises no ChannelError."""
        return False

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        raise Undeliverable(f"{self.name} carries no files")

    async def quoted_by(self, incoming: Incoming) -> Quoted | None:
        """Returns the message that `incoming` replies to, for platforms where its text has to be fetched."""
        return incoming.quoted

    async def read_thread(self, incoming: Incoming, after: str | None) -> Transcript:
        """Reads a message's thread up to that message, from the start or from after the message with the id `after`.

        This and `read_chat` are not called unless `reads_back` is set.
        """
        raise Undeliverable(f"a thread on {self.name} can't be read")

    async def read_chat(self, address: Address, since: float, most: int) -> Transcript:
        """Reads the latest messages at the top level of a chat. It may be called without `start`."""
        raise Undeliverable(f"a chat on {self.name} can't be read")

    async def vouches_for(self, person: str) -> bool:
        """Says whether the person is in a workspace or user group that this channel's settings admit as a whole."""
        return False

    async def may_post(self, person: str, chat: str) -> bool:
        """Says whether a person can write in a group chat themselves. Where a channel can't tell, the answer is no."""
        return False

    async def name_of(self, person: str) -> str:
        """Returns a person's display name, for platforms whose messages don't carry one."""
        return ""

    async def locale_of(self, person: str) -> str:
        """Returns a tag for `Sender.language`, for platforms whose messages don't carry one. It may not raise."""
        return ""


_WAYS_TO_DECLARE_THREADS = {"capabilities", "threads_under_messages"}
