"""The email channel. The modules that read mail need the extra `email`, so they are imported only when used."""

import asyncio
from collections.abc import Sequence
from email.headerregistry import Address as Mailbox
from importlib.util import find_spec
from typing import TYPE_CHECKING

from channels.base import Bookmarks, Capabilities, Channel, Commands, Interview, Receive
from channels.email import composing, refusals, threads
from channels.email.interview import ask_for_section
from channels.email.smtp import Smtp
from channels.email_settings import CHANNEL_NAME, EmailSettings, mailbox, sender_mailbox
from channels.errors import ChannelError, Misconfigured, TooLarge, Undeliverable
from channels.messages import Address, Attachment, Incoming, Outgoing
from channels.polling import Poller
from channels.transfers import check_size
from purser_common.extras import install_command
from purser_common.language import gettext

if TYPE_CHECKING:
    from channels.email.files import Files

FIRST_RETRY_SECONDS = 1
LONGEST_RETRY_SECONDS = 120

_EXTRA = ("imapclient", "authres")
_BOTH_WAYS = Capabilities(
    edits=False, buttons=False, threads=True, commands_in_threads=True, history=True, pairing=False, progress=False
)


class EmailChannel(Channel):
    """Sends each message as one mail with its files. `Address.chat` is the other person's address."""

    name = CHANNEL_NAME
    Settings = EmailSettings
    capabilities = Capabilities(receives=False, edits=False, buttons=False)

    def __init__(self, settings: EmailSettings) -> None:
        self.capabilities = self.capabilities_for(settings)
        self._settings = settings
        self._sender = sender_mailbox(settings.sender)
        self._smtp = Smtp(settings)
        self._poller = Poller("Email")
        self._bookmarks: Bookmarks | None = None
        self._files: Files | None = None
        self._warnings: Sequence[str] = ()
        self._task: asyncio.Task[None] | None = None

    @classmethod
    def capabilities_for(cls, settings: EmailSettings) -> Capabilities:
        return _BOTH_WAYS if settings.receives else cls.capabilities

    @classmethod
    def set_up(cls, interview: Interview) -> None:
        ask_for_section(interview)

    async def how_to_redeem(self, code: str) -> str:
        return f"send a mail to {self._sender.addr_spec} whose subject is /start {code}"

    def use_bookmarks(self, bookmarks: Bookmarks) -> None:
        self._bookmarks = bookmarks

    def use_allow_lists(self, settings: EmailSettings) -> None:
        self._settings = settings

    async def check(self) -> str:
        settings = self._settings
        await self._smtp.check()
        sends = f"{self._sender.addr_spec} through {self._smtp.server}"
        if not settings.receives:
            has_lists = settings.admins or settings.allow or settings.allow_chats
            self._warnings = ["Without email.imap_host, nobody on the allow lists can write."] if has_lists else []
            return sends
        _require_extra()
        from channels.email.diagnosis import findings
        from channels.email.imap import Folder

        async with Folder.opened(settings) as folder:
            self._warnings = await findings(folder, settings)
        return f"{sends}, reading {settings.folder} on {folder.server}"

    def warnings(self) -> Sequence[str]:
        return self._warnings

    async def start(self, receive: Receive, commands: Commands) -> None:
        if not self._settings.receives:
            return
        if self._bookmarks is None:
            raise RuntimeError("call use_bookmarks before start: the folder's cursor has to be stored")
        _require_extra()
        from channels.email.imap import Folder
        from channels.email.receiving import Reader

        folder = Folder(self._settings)
        reader = Reader(self._settings, folder, self._bookmarks, receive, Commands.of(commands), self._admits)

        async def lead() -> None:
            try:
                await self._poller.run(reader.step, FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
            finally:
                folder.close()
                self._poller.problem = None  # a gateway that stands by has nothing to receive

        async def lead_in_turn() -> None:
            await (self.in_turn(lead) if self.in_turn else lead())

        try:
            # With the first cursor stored now, no mail that comes after the start can be taken for an old one.
            await (folder.open() if self.in_turn else reader.begin())
        except Misconfigured:
            raise
        except ChannelError as error:
            self._poller.report(None if self.in_turn else str(error))
        finally:
            folder.close()
        self._task = asyncio.create_task(lead_in_turn())

    async def stop(self) -> None:
        task, self._task = self._task, None
        if task:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def problem(self) -> str | None:
        return self._poller.problem

    def refusal(self, incoming: Incoming) -> str | None:
        return refusals.in_words(incoming.token, self._settings)

    async def vouches_for(self, person: str) -> bool:
        return self._settings.admits_domain_of(person)

    def split(self, message: Outgoing) -> list[Outgoing]:
        return composing.split(message) if self._settings.receives else [message]

    async def send(self, address: Address, piece: Outgoing, *, idempotency_key: str | None = None) -> str | None:
        try:
            recipient = mailbox(address.chat.strip())
        except ValueError as error:
            raise Undeliverable(f"the recipient {error}") from None
        message_id = threads.new_message_id(idempotency_key, address.thread, self._sender.domain)
        reply = threads.ReplyTo.of(address)
        if not self._settings.receives:
            await self._send(recipient, piece, message_id, reply)
            return None
        check_size(sum(composing.size_of(file) or 0 for file in piece.files), composing.MAX_ATTACHED_BYTES)
        try:
            await self._send(recipient, piece, message_id, reply)
        except TooLarge:
            if not (piece.markdown and piece.files):
                raise
            await self._send(recipient, _without_files(piece), message_id, reply)
        return threads.short_id(message_id)

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if not self._settings.receives:
            return await super().download(attachment, max_bytes)
        from channels.email.files import Files

        self._files = self._files or Files(self._settings)
        return await self._files.download(attachment, max_bytes)

    async def _send(self, recipient: Mailbox, piece: Outgoing, message_id: str, reply: threads.ReplyTo | None) -> None:
        mail = await asyncio.to_thread(composing.compose, self._sender, recipient, piece, message_id, reply)
        await self._smtp.send(self._sender.addr_spec, recipient.addr_spec, mail)

    async def _admits(self, person: str) -> bool:
        return self._settings.lists(person) or bool(self.is_admitted and await self.is_admitted(person))


def _without_files(piece: Outgoing) -> Outgoing:
    """Saves the text of a mail that the server found too large. The notice goes first, where no code block hides it."""
    from channels.markdown import escape

    names = escape(", ".join(file.name for file in piece.files))
    notice = gettext("⚠ The mail server refused these files as too large: {names}", names=names)
    return piece.model_copy(update={"markdown": f"{notice}\n\n{piece.markdown}", "files": ()})


def _require_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise Misconfigured(f"email.imap_host needs the extra `email`. Run: {install_command(' '.join(_EXTRA))}")
