"""What a channel's author supplies to the conformance suite: the people's side of the platform."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from channels.base import Channel


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes


@dataclass(frozen=True)
class Seen:
    """One of the bot's messages, as a person sees it now."""

    text: str = ""
    buttons: Sequence[str] = ()  # their labels
    files: Mapping[str, bytes] = field(default_factory=dict)  # by name
    pings: bool = False  # in a group, the platform would notify someone because of what its text says
    raw: Any = None  # whatever the driver needs to press one of the buttons


class Driver(ABC):
    """Runs a fake or a real server of one platform, and acts on it as people do.

    A `person` is an id that `add_person` has returned. Each talks to the bot in a private chat of their own.
    One driver serves all the cases, on one event loop, while the gateway is killed and started again.
    """

    channel: ClassVar[type[Channel]]
    exactly_once: ClassVar[bool] = False  # the platform drops a repeated send, so no crash may show a message twice
    long_answer: ClassVar[int] = 40_000  # characters; more than one message holds, if there is a limit
    pings: ClassVar[Sequence[str]] = ()  # the platform's own ways to notify people, beyond "@everyone" and the like

    def __init__(self, folder: Path, gateway_url: str) -> None:
        self.folder = folder  # empty, and the driver's own
        self.gateway_url = gateway_url  # where the channel's `routes` are served
        self.environment: dict[str, str] = {}  # further variables for the gateway's process

    @abstractmethod
    async def start(self, stack: AsyncExitStack) -> None:
        """Starts the platform. Whatever is entered on `stack` is closed after the last case."""

    @abstractmethod
    async def add_person(self, name: str) -> str:
        """Returns the `Sender.id` of a new person. `name` is a few lower-case letters. No gateway has started yet."""

    @abstractmethod
    def section(self) -> dict[str, Any]:
        """Returns the channel's section of the config. The suite adds `admins` and `allow`."""

    @abstractmethod
    async def say(self, person: str, text: str, file: Upload | None = None) -> None:
        """Writes to the bot, and returns once the platform has the message.

        It must not wait for the gateway, which may be dead or unable to store. The message then fares as it would on
        the real platform: it is delivered again, or kept in the history.
        """

    async def command(self, person: str, text: str) -> None:
        """Sends a command, such as "run compare X and Y", in the platform's usual way. The gateway is running."""
        await self.say(person, f"{self.channel.command_prefix}{text}")

    async def press(self, person: str, message: Seen, label: str) -> None:
        """Presses the button with this label, even if it is gone by now. A channel with no buttons needs none."""
        raise NotImplementedError

    @abstractmethod
    async def seen(self, person: str) -> Sequence[Seen]:
        """Returns the bot's messages to this person, oldest first, with edits applied and those in threads included."""

    @abstractmethod
    async def flood(self, seconds: int | None) -> None:
        """From now on refuses every new message from the bot, asking it to wait this long. None ends that.

        The channel has to raise `RateLimited` for this refusal, or wait by itself.
        """

    @abstractmethod
    def refusals(self) -> int:
        """Returns how many messages `flood` has refused so far."""

    async def redeliver(self, person: str) -> bool:
        """Delivers the person's last message once more, as after a lost acknowledgement. Says whether it could."""
        return False

    def faults(self) -> Sequence[str]:
        """Returns what the platform has seen the bot do wrong so far. Any new entry fails the case that is running."""
        return ()
