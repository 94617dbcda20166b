"""Reads the folder's new mail in order. The cursor moves past a mail only once that mail is stored."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog
from pydantic import BaseModel

from channels.base import Bookmarks, Commands, Receive
from channels.email import allowance, refusals, screening, threads
from channels.email.allowance import DAY, Verdict
from channels.email.headers import Headers
from channels.email.imap import MAX_HEADER_BYTES, Entry, Folder
from channels.email.intake import Mail
from channels.email.screening import Ignored
from channels.email_settings import EmailSettings
from channels.messages import Command, Incoming

log = structlog.get_logger()

BATCH = 50
LARGEST_FROM_A_STRANGER = 100_000  # bytes; enough for a mail with the code that makes its sender an admin
REMEMBERED_SECONDS = 6 * DAY  # a little less than the time for which the inbox knows a repeated key


class Cursor(BaseModel):
    validity: int
    uid: int
    latest: float  # when the newest mail that has been read arrived
    not_before: float = 0  # after the UIDs have changed, mail that arrived before this had been read


@dataclass
class Reader:
    settings: EmailSettings
    folder: Folder
    bookmarks: Bookmarks
    receive: Receive
    commands: Commands
    admits: Callable[[str], Awaitable[bool]]

    async def begin(self) -> Cursor:
        """Connects if need be, and returns the cursor. A first start begins after the mail that is there."""
        if not self.folder.is_open:
            await self.folder.open()
        if (saved := await self.bookmarks.cursor(self._cursor_name)) is None:
            now = int(time.time())
            return await self._save(Cursor(validity=self.folder.validity, uid=await self.folder.last_uid(), latest=now))
        cursor = Cursor.model_validate_json(saved)
        return cursor if cursor.validity == self.folder.validity else await self._save(await self._renumbered(cursor))

    async def step(self) -> float:
        cursor = await self.begin()
        uids = await self.folder.uids_after(cursor.uid)
        for start in range(0, len(uids), BATCH):
            for entry in await self.folder.entries(uids[start : start + BATCH]):
                if entry.arrived_at >= cursor.not_before:
                    await self._take(entry)
                cursor.uid, cursor.latest = entry.uid, max(cursor.latest, min(entry.arrived_at, time.time()))
                await self._save(cursor)
        return self.settings.poll_seconds

    @property
    def _cursor_name(self) -> str:
        """Another account or folder has a cursor of its own."""
        mailbox = f"{self.settings.imap_login[0]} {self.settings.folder}".lower()
        return f"folder-{threads.short_id(mailbox)}"

    async def _save(self, cursor: Cursor) -> Cursor:
        await self.bookmarks.save_cursor(self._cursor_name, cursor.model_dump_json())
        return cursor

    async def _renumbered(self, old: Cursor) -> Cursor:
        """Finds the place again by the time of arrival, after the server has given its mail new UIDs."""
        log.warning("the mail folder has new UIDs; reading on from the time of the last mail")
        last = await self.folder.last_uid()
        # The search goes by whole days, in the server's zone.
        recent = await self.folder.uids_since(datetime.fromtimestamp(old.latest - DAY, UTC).date())
        # Times are whole seconds. The last one is read again if the inbox still knows which of its mails it has had.
        not_before = old.latest if time.time() - old.latest < REMEMBERED_SECONDS else old.latest + 1
        uid = min(recent, default=last + 1) - 1
        return Cursor(validity=self.folder.validity, uid=uid, latest=old.latest, not_before=not_before)

    async def _take(self, entry: Entry) -> None:
        try:
            incoming = await self._incoming(entry)
        except Ignored as reason:
            log.info("a mail is not answered", uid=entry.uid, reason=str(reason))
        else:
            await self.receive([incoming])

    async def _incoming(self, entry: Entry) -> Incoming:
        mail = await asyncio.to_thread(self._screened, entry)
        sender = mail.author.addr_spec
        is_admitted = await self.admits(sender)
        incoming = await self._read(mail) if is_admitted or entry.size <= LARGEST_FROM_A_STRANGER else None
        command = incoming.content.name if incoming and isinstance(incoming.content, Command) else None
        if incoming is None or not (is_admitted or command == "start"):
            raise Ignored(f"{sender} is not on the allow list")
        if not is_admitted:
            return incoming  # It is answered only if it has the right code.
        verdict = await allowance.count(
            self.bookmarks, self.settings, sender, incoming.key, entry.arrived_at, is_stop=command == "stop"
        )
        if verdict is Verdict.IGNORE:
            raise Ignored(f"{sender} has reached email.replies_per_hour or replies_per_day")
        return incoming if verdict is Verdict.ANSWER else mail.unread(refusals.TOO_MANY)

    def _screened(self, entry: Entry) -> Mail:
        if len(entry.header) >= MAX_HEADER_BYTES:
            raise Ignored("its header is too long")
        try:
            headers = Headers(entry.header)
            mail = Mail(entry, headers, screening.author_of(headers, self.settings), self.folder.validity)
            mail.unread()
        except Ignored:
            raise
        except Exception as error:  # one malformed mail must not hold up those behind it
            raise Ignored(f"its header can't be read ({type(error).__name__})") from None
        return mail

    async def _read(self, mail: Mail) -> Incoming:
        if mail.entry.size > refusals.MAX_MAIL_BYTES:
            return mail.unread(refusals.TOO_LARGE)
        if (raw := await self.folder.whole(mail.entry.uid)) is None:
            raise Ignored("it has been deleted")
        try:
            return await asyncio.to_thread(mail.read, raw, self.commands)
        except Exception as error:  # as above; the error's text could quote the mail
            log.warning("a mail can't be read", uid=mail.entry.uid, error=type(error).__name__)
            return mail.unread(refusals.UNREADABLE)
