"""The Matrix channel."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import structlog

from channels.base import Bookmarks, Capabilities, Channel, Commands, Interview, Rate, Receive
from channels.cache import Cache
from channels.errors import ChannelError, Misconfigured
from channels.markdown import escape
from channels.matrix import buttons, files, invitations, rendering
from channels.matrix.account import Account
from channels.matrix.api import QUICK_SECONDS, path
from channels.matrix.chores import Chores
from channels.matrix.diagnosis import findings
from channels.matrix.intake import COMMAND_PREFIX, Intake
from channels.matrix.interview import ask_for_section
from channels.matrix.posting import Poster
from channels.matrix.rooms import Rooms
from channels.matrix.settings import CHANNEL_NAME, MatrixSettings
from channels.matrix.syncing import Sync
from channels.matrix.transcripts import Transcripts
from channels.messages import Address, Attachment, Cue, Incoming, Outgoing, Toast, Transcript, Typing
from channels.polling import Poller
from purser_common.language import ENGLISH

log = structlog.get_logger()

FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 30
TYPING_MILLISECONDS = 6000
SAME_TOAST_SECONDS = 60
MOST_TRIES_TO_JOIN = 60  # about an hour, for a room whose own server may be gone


class MatrixChannel(Channel):
    name = CHANNEL_NAME
    Settings = MatrixSettings
    capabilities = Capabilities(threads=True, history=True, commands_in_threads=True)
    reads_back = True
    command_prefix = COMMAND_PREFIX

    def __init__(self, settings: MatrixSettings) -> None:
        self._settings = settings
        self._account = account = Account(settings)
        self._allowed_rooms = set(settings.allow_chats)  # changed in place by a reload
        self._rooms = Rooms(account, self._allowed_rooms)
        # Two queues, so that a slow join on another server holds up nobody's buttons.
        self._room_chores = Chores("rooms to see to", invitations.importance, MOST_TRIES_TO_JOIN)
        self._button_chores = Chores("buttons to show", buttons.importance)
        self._invitations = invitations.Invitations(
            account, self._rooms, self._allowed_rooms, self._admits, self._language_in
        )
        self._poster = Poster(account, self._rooms, self._button_chores)
        self._transcripts = Transcripts(account, self._rooms)
        self._poller = Poller("Matrix")
        self._toasts: Cache[tuple[str, str, str], bool] = Cache(1000, SAME_TOAST_SECONDS)
        self._bookmarks: Bookmarks | None = None
        self._warnings: Sequence[str] = ()
        self._task: asyncio.Task[None] | None = None

    @classmethod
    def set_up(cls, interview: Interview) -> None:
        ask_for_section(interview)

    async def how_to_redeem(self, code: str) -> str:
        bot = "the bot"
        with suppress(ChannelError):
            bot = await self._account.user()
        return (
            f"start a direct chat with {bot}, and send {self.command_prefix}start {code} "
            "(if that chat is encrypted, send it in the room that the bot then invites you to)"
        )

    def use_bookmarks(self, bookmarks: Bookmarks) -> None:
        self._bookmarks = self._rooms.bookmarks = bookmarks
        self._room_chores.bookmarks = self._button_chores.bookmarks = bookmarks

    def use_allow_lists(self, settings: MatrixSettings) -> None:
        for room_id in self._allowed_rooms ^ set(settings.allow_chats):
            self._rooms.forget(room_id)
        self._allowed_rooms.clear()
        self._allowed_rooms.update(settings.allow_chats)
        self._settings = settings

    async def check(self) -> str:
        user = await self._account.user(fresh=True)
        self._warnings = await findings(self._account, self._rooms, self._settings)
        return user

    def warnings(self) -> Sequence[str]:
        return self._warnings

    async def start(self, receive: Receive, commands: Commands) -> None:
        if (bookmarks := self._bookmarks) is None:
            raise RuntimeError("call use_bookmarks before start: the sync token has to be stored")
        intake = Intake(self._account, commands)

        def new_sync() -> Sync:
            return Sync(self._account, self._rooms, intake, self._invitations, self._room_chores, bookmarks, receive)

        async def lead() -> None:
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._poller.run(new_sync().step, FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS))
                    tasks.create_task(self._room_chores.run(self._invitations.step))
                    tasks.create_task(self._button_chores.run(buttons.Buttons(self._account).step))
            finally:
                self._poller.problem = None  # a gateway that stands by has nothing to receive

        async def lead_in_turn() -> None:
            await (self.in_turn(lead) if self.in_turn else lead())

        try:
            # With the first token stored now, nothing that is written after the start can be taken for history.
            await (self._account.user() if self.in_turn else new_sync().begin())
        except Misconfigured:
            await self._account.api.close()
            raise
        except ChannelError as error:
            self._poller.report(None if self.in_turn else str(error))
        self._task = asyncio.create_task(lead_in_turn())

    async def stop(self) -> None:
        task, self._task = self._task, None
        if task:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        await self._account.api.close()

    def problem(self) -> str | None:
        return self._poller.problem

    def rates(self, address: Address, *, editing: bool) -> Sequence[Rate]:
        """Of every five events that the homeserver allows, three may be edits. `Pace` keeps to the rate as a whole."""
        return (Rate(f"{self.name}:edits", 3, 5 / self._settings.messages_per_second),) if editing else ()

    def typing_rates(self, address: Address) -> Sequence[Rate]:
        return (Rate(f"{address.chat_key}:typing", 1, 4),)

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
                    where = path("client/v3/rooms/{}/typing/{}", _room_of(about), await self._account.user())
                    typing = {"typing": True, "timeout": TYPING_MILLISECONDS}
                    await self._account.api.call("PUT", where, typing, seconds=QUICK_SECONDS)
                case Toast(text=text):
                    await self._toast(about, text)
                case _:
                    return False
        except ChannelError as error:
            log.debug("Matrix showed no cue", reason=str(error))
            return False
        return True

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await files.download(self._account.api, attachment, max_bytes)

    async def read_thread(self, incoming: Incoming, after: str | None) -> Transcript:
        if not (incoming.address.thread and incoming.message_id):
            return Transcript()
        return await self._transcripts.thread(_room_of(incoming), incoming.address.thread, after, incoming.message_id)

    async def read_chat(self, address: Address, since: float, most: int) -> Transcript:
        return await self._transcripts.room(address.detour or address.chat, since, most)

    async def _language_in(self, chat: str) -> str:
        return await self.language_in(Address(channel=self.name, chat=chat)) if self.language_in else ENGLISH

    async def _admits(self, person: str) -> bool:
        if self.is_admitted:
            return await self.is_admitted(person)
        return person in (*self._settings.admins, *self._settings.allow)

    async def _is_member(self, about: Incoming) -> bool:
        return about.address.chat in self._allowed_rooms or await self._admits(about.sender.id)

    async def _toast(self, about: Incoming, text: str) -> None:
        """Matrix has no message that only one person sees, so this is a notice. Pressing again doesn't repeat it."""
        said = about.address.key, about.sender.id, text
        if not text or self._toasts.get(said):
            return
        # In a large room, strangers who try the buttons must not use up the account's rate.
        if self._account.pace.wait_for(spare=buttons.SPARE_FOR_REMOVAL) and not await self._is_member(about):
            return
        self._toasts.put(said, True)
        to = "" if about.private else f"{about.sender.name or about.sender.id}: "
        content = rendering.content(Outgoing(markdown=escape(to + text), quiet=True))
        room = await self._rooms.destination(about.address)
        await self._poster.post(room, about.address.thread, content, f"toast-{about.key}")


def _room_of(incoming: Incoming) -> str:
    return incoming.address.detour or incoming.address.chat
