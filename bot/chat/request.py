"""A message from someone who has been let in."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from sqlalchemy import Connection

from bot.actions.context import EngineAction, P, T
from bot.cards import names
from bot.chat import words
from bot.chat.joining import text_of
from bot.context import GatewayContext
from bot.records.quotes import JobMessage
from channels.base import Channel
from channels.messages import Address, Incoming, Outgoing
from engine.requester import Requester
from engine.services import Services
from purser_common.language import phrase

# What a message does. It commits together with the message being marked as handled, and may raise Refusal.
# It returns the reply, in Markdown; for a press, a plain string is shown to the presser alone.
Effect = Callable[[Connection], Outgoing | str | None]

DEAD_BUTTON = phrase("That button does nothing any more.")
BUTTON_WORDS = words.BUTTON_WORDS  # the released place of this name


@dataclass(frozen=True)
class Request:
    gateway: GatewayContext
    incoming: Incoming
    requester: Requester
    replied_to: JobMessage | None = None  # the message of a run or a conversation that this one quotes
    # Further writes, which commit together with the message's effect, and after it.
    alongside: list[Callable[[Connection], None]] = field(default_factory=list)

    @property
    def services(self) -> Services:
        return self.gateway.services

    @property
    def address(self) -> Address:
        return self.incoming.address

    @property
    def channel(self) -> Channel:
        return self.gateway.channels[self.address.channel]

    @property
    def text(self) -> str:
        """A message's text, or a command's argument."""
        return text_of(self.incoming).strip()

    @property
    def brings_material(self) -> bool:
        """Whether the sender has added something of their own to the text, such as a file, a contact or a table."""
        return bool(self.incoming.files) or any(not one.passed_on for one in self.incoming.enclosures)

    @property
    def key(self) -> str:
        return f"{self.address.channel}:{self.incoming.key}"

    @property
    def at_top_level(self) -> bool:
        """Whether the message was sent to the chat as a whole, even if it opened a thread."""
        return self.address.thread in (None, self.incoming.message_id)

    @property
    def quotes_its_thread(self) -> bool:
        """Whether the quoted message is just the thread's first, which every message in a thread quotes."""
        quoted = self.incoming.quoted
        return quoted is not None and quoted.message_id == self.address.thread

    def do(self, connection: Connection, action: EngineAction[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs an action inside this message's effect, so that it commits together with "handled"."""
        return action(self.gateway.within(connection), self.requester, *args, **kwargs)

    def command(self, name: str) -> str:
        """How to type a command here, in Markdown."""
        return f"`{self.channel.command_prefix}{names.with_arguments(name)}`"

    def caption(self, name: str) -> str:
        """How to send a command with a file here, in Markdown."""
        return f"`{self.channel.caption_prefix or self.channel.command_prefix}{name}`"


# Does the work that has to be awaited, such as downloads, and returns the effect. It may run again after a crash.
Handler = Callable[[Request], Awaitable[Effect]]
