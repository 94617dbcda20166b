"""What the chats, the console and the API work with in a running gateway."""

import asyncio
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any

import structlog
from sqlalchemy import Connection

from bot.actions.context import EngineAction, EngineContext, P, T
from bot.config.schema import Config
from bot.outbox.sender import Sender
from channels.base import Channel
from channels.messages import Cue, Incoming, Typing
from engine.requester import Requester
from engine.secrets import Masker
from engine.services import Services
from engine.store.locks import of_chat, of_person, with_locks

log = structlog.get_logger()


@dataclass
class GatewayContext:
    config: Config
    services: Services
    channels: Mapping[str, Channel]
    sender: Sender
    background_tasks: set["asyncio.Task[Any]"] = field(default_factory=set)
    typing_in: set[str] = field(default_factory=set)  # the conversations that are showing "typing"

    @property
    def language(self) -> str:
        return self.config.language

    @property
    def mask(self) -> Masker:
        return self.services.mask

    def now(self) -> float:
        return self.services.clock()

    def within(self, connection: Connection) -> EngineContext:
        """The context for actions in a transaction that is already open."""
        return EngineContext(connection, self, self.services, self.channels)

    async def do(self, action: EngineAction[P, T], by: Requester, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs an action in a transaction of its own, under the locks of the person who acts and of their chat."""
        locks = [of_chat(by.place), of_person(by.person)] if by.reply_to else [of_person(by.person)]
        return await self.services.store.write(
            with_locks(lambda connection: action(self.within(connection), by, *args, **kwargs), *locks)
        )

    async def ask(self, query: EngineAction[P, T], by: Requester, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs an action that only reads, without waiting for writers."""
        return await self.services.store.read(lambda connection: query(self.within(connection), by, *args, **kwargs))

    async def cue(self, about: Incoming, cue: Cue) -> bool:
        """Shows something that is not a message, such as "typing" or a toast. Returns whether the channel could."""
        address, channel = about.address, self.channels[about.address.channel]
        if isinstance(cue, Typing):
            wait = self.sender.pacer.take(address.chat_key, channel.typing_rates(address), urgent=True)
            if wait:
                return True  # The chat was shown "typing" a moment ago, and the next one may get through.
        return await channel.cue(about, cue)

    def in_background(self, work: Coroutine[Any, Any, Any]) -> None:
        """Starts work that nobody waits for, and that may be lost without harm."""
        task = asyncio.create_task(work)
        self.background_tasks.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: "asyncio.Task[Any]") -> None:
        self.background_tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.warning("a background task failed", exc_info=task.exception())
