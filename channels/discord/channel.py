"""The Discord channel."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import structlog

from channels.base import Bookmarks, Capabilities, Channel, Commands, Interview, Question, Rate, Receive
from channels.discord import content, inspection, permissions, rendering
from channels.discord.api import Api, LinkExpired, Refused
from channels.discord.link import Link
from channels.discord.places import CHANNEL_NAME, Places
from channels.discord.posting import MESSAGE, Poster
from channels.discord.settings import DiscordSettings
from channels.errors import ChannelError, Misconfigured
from channels.messages import Address, Attachment, Cue, Form, Incoming, Outgoing, Quoted, Toast, Typing
from channels.transfers import check_size

log = structlog.get_logger()

START_SECONDS = 10  # how long a start waits for the first connection, before it goes on without one


class DiscordChannel(Channel):
    name = CHANNEL_NAME
    Settings = DiscordSettings
    capabilities = Capabilities(threads=True, history=True, commands_in_threads=True)
    caption_prefix = "@Purser /"  # A slash command carries no file, and the app takes a leading slash for one.

    def __init__(self, settings: DiscordSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._places = Places(self._api)
        self._poster = Poster(self._api, self._places)
        self._bookmarks: Bookmarks | None = None
        self._link: Link | None = None
        self._task: asyncio.Future[None] | None = None
        self._warnings: list[str] = []

    @classmethod
    def set_up(cls, interview: Interview) -> None:
        interview.tell(
            "  1. At https://discord.com/developers/applications, choose New Application, and name it.\n"
            "  2. On its Bot page, choose Reset Token, and copy the token. Leave the privileged intents off.\n"
            "  The link that adds the bot to your server comes at the end."
        )
        interview.ask(Question("token", "Bot token", secret=True, variable="DISCORD_BOT_TOKEN"))

    async def how_to_redeem(self, code: str) -> str:
        sending = f"send the bot the direct message /start {code}"
        try:
            if await self._api.call("GET", "/users/@me/guilds"):
                return sending
            application = await self._api.call("GET", "/applications/@me")
        except ChannelError:
            return f"{sending}. If it is in no server yet, `purser doctor` gives the link that adds it to one."
        return f"add the bot to your server at {permissions.invitation(application['id'])} and then {sending}"

    def use_bookmarks(self, bookmarks: Bookmarks) -> None:
        self._bookmarks = bookmarks

    def use_allow_lists(self, settings: DiscordSettings) -> None:
        self._settings = settings

    async def check(self) -> str:
        found = await inspection.inspect(self._api, self._places, self._settings)
        self._warnings = found.warnings
        return found.summary

    def warnings(self) -> Sequence[str]:
        return self._warnings

    async def start(self, receive: Receive, commands: Commands) -> None:
        assert self._bookmarks, "use_bookmarks comes before start"
        link = Link(self._api, self._places, self._listed, self._bookmarks, receive, Commands.of(commands))
        try:
            await self._api.me()
        except Misconfigured:
            await self._api.close()
            raise
        except ChannelError as error:  # The link tries again, and reports it.
            log.debug("Discord can't be reached yet", reason=str(error))
        self._link, self._task = link, asyncio.ensure_future(self.in_turn(link.run) if self.in_turn else link.run())
        if not self.in_turn:
            with suppress(TimeoutError):
                await asyncio.wait_for(link.status.known.wait(), START_SECONDS)

    async def stop(self) -> None:
        task, self._task, self._link = self._task, None, None
        if task:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        await self._api.close()

    def problem(self) -> str | None:
        return self._link.problem if self._link else None

    def rates(self, address: Address, *, editing: bool) -> Sequence[Rate]:
        # Discord allows a bot 50 requests a second, and about five messages in five seconds in a channel or thread.
        # One is left over, since discord.py holds back the answer to the request that uses up a limit.
        return Rate(CHANNEL_NAME, 30, 1), Rate(f"{address.key}:{'edits' if editing else 'posts'}", 4, 5)

    def typing_rates(self, address: Address) -> Sequence[Rate]:
        return Rate(f"{address.key}:typing", 1, 4), Rate(f"{address.chat_key}:typing", 4, 5)

    def split(self, message: Outgoing) -> list[Outgoing]:
        return rendering.split(message)

    async def send(self, address: Address, piece: Outgoing, *, idempotency_key: str | None = None) -> str | None:
        return await self._poster.send(address, piece, idempotency_key)

    async def edit(self, address: Address, message_id: str, piece: Outgoing) -> None:
        await self._poster.edit(address, message_id, piece)

    async def cue(self, about: Incoming, cue: Cue) -> bool:
        try:
            match cue:
                case Typing():
                    await self._show_typing(about.address)
                    return True
                case Toast(text=text) if self._link:
                    return await self._link.interactions.toast(about, text)
                case Form() if self._link:
                    return await self._link.interactions.open_form(about, cue)
        except ChannelError as error:
            log.debug("Discord showed no cue", cue=type(cue).__name__, reason=str(error))
        return False

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        check_size(attachment.size, max_bytes)
        file = content.FileReference.parse(attachment.reference)
        try:
            return await self._api.download(file.url, max_bytes)
        except LinkExpired:
            message = await self._api.call("GET", MESSAGE, channel_id=file.channel, message_id=file.message)
            for fresh in (content.FileReference.parse(one.reference) for one in content.all_files(message)):
                if fresh.attachment == file.attachment:
                    return await self._api.download(fresh.url, max_bytes)
            raise

    async def quoted_by(self, incoming: Incoming) -> Quoted | None:
        """Fetches a thread's first message, of which a message in the thread gives only the id."""
        known, address = incoming.quoted, incoming.address
        if known is None or known.text or known.files or known.message_id != address.thread:
            return known
        for channel in (address.chat, known.message_id):  # A forum's post has its first message inside it.
            with suppress(Refused):
                first = await self._api.call("GET", MESSAGE, channel_id=channel, message_id=known.message_id)
                return content.quote_of(first, (await self._api.me())["id"])
        return known

    def _listed(self) -> Sequence[str]:
        return *self._settings.admins, *self._settings.allow

    async def _show_typing(self, address: Address) -> None:
        """Until the first reply has opened its thread, "typing" shows in the channel."""
        in_thread = address.thread if self._places.known(address.thread or "") else None
        channel = in_thread or await self._places.channel_of(address.chat)
        await self._api.call("POST", "/channels/{channel_id}/typing", channel_id=channel)
