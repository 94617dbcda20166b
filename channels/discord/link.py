"""Everything that receives from Discord. In a cluster only the leader runs it, since each socket gets every event."""

import asyncio
from collections.abc import Callable, Sequence

import structlog

from channels.base import Bookmarks, Commands, Receive
from channels.discord import rendering
from channels.discord.api import Api
from channels.discord.gateway import Gateway
from channels.discord.history import History
from channels.discord.intake import Translator
from channels.discord.interactions import Interactions
from channels.discord.places import Places
from channels.discord.receiving import Receiver
from channels.discord.status import Status
from channels.errors import ChannelError, RateLimited, Undeliverable

log = structlog.get_logger()

MENU_RETRY_SECONDS = 60


class Link:
    def __init__(
        self,
        api: Api,
        places: Places,
        listed: Callable[[], Sequence[str]],
        bookmarks: Bookmarks,
        receive: Receive,
        commands: Commands,
    ) -> None:
        self.status = Status()
        self.interactions = Interactions(api, places, receive, commands)
        self._api, self._places, self._listed = api, places, listed
        self._bookmarks, self._receive, self._commands = bookmarks, receive, commands
        self._receiver: Receiver | None = None

    @property
    def problem(self) -> str | None:
        return self.status.problem or (self._receiver.status.problem if self._receiver else None)

    async def run(self) -> None:
        """Receives until it is cancelled. It may be called again, and then goes on from the saved cursor."""
        try:
            self._receiver = receiver = await self.status.keep_trying(self._start_receiver)
            handlers = {
                "MESSAGE_CREATE": receiver.take,
                "MESSAGE_UPDATE": receiver.take_update,
                "INTERACTION_CREATE": self.interactions.take,
            }
            gateway = Gateway(self._api, self.status, handlers, receiver.note_gap)
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self.status.keep_trying(gateway.connect))
                    tasks.create_task(self._set_menu())
            finally:
                await asyncio.gather(receiver.stop(), self.interactions.stop())
        finally:
            self.status.problem = self._receiver = None  # a gateway that stands by has nothing to receive

    async def _start_receiver(self) -> Receiver:
        translator = Translator((await self._api.me())["id"], self._places, self._commands)
        history = History(self._api, self._places)
        receiver = Receiver(translator, self._places, history, self._receive, self._bookmarks, self._listed)
        await receiver.start()
        return receiver

    async def _set_menu(self) -> None:
        menu = await asyncio.to_thread(rendering.menu, self._commands)  # it reads every catalogue
        while True:
            try:
                application = await self._api.call("GET", "/applications/@me")
                path = "/applications/{application_id}/commands"
                await self._api.call("PUT", path, menu, application_id=application["id"])
                return
            except ChannelError as error:
                log.warning("could not register Discord's slash commands", reason=str(error))
                if isinstance(error, Undeliverable):
                    return
                await asyncio.sleep(error.retry_after if isinstance(error, RateLimited) else MENU_RETRY_SECONDS)
