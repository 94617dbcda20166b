"""Reads one folder on the IMAP server, and changes nothing in it. The library blocks, so each call has a thread."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import date
from typing import Any, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import CapabilityError, IMAPClientAbortError, IMAPClientError, LoginError

from channels.email.connections import TIMEOUT_SECONDS, tls_context, tls_mistake, without
from channels.email_settings import EmailSettings
from channels.errors import ChannelError, Misconfigured, Unavailable

T = TypeVar("T")

MAX_HEADER_BYTES = 256 * 1024

_PORTS = {"tls": 993, "starttls": 143, "none": 143}

logging.getLogger("imapclient").setLevel(logging.WARNING)  # below that, it logs logins and whole mails


@dataclass(frozen=True)
class Entry:
    """A mail in the folder, without its body."""

    uid: int
    arrived_at: float
    size: int
    header: bytes  # cut off after MAX_HEADER_BYTES


class Folder:
    """One connection, for one caller at a time. Any failure closes it."""

    def __init__(self, settings: EmailSettings) -> None:
        self._settings = settings
        self._port = settings.imap_port or _PORTS[settings.imap_security]
        self._client: Any = None
        self.server = f"{settings.imap_host}:{self._port}"
        self.validity = 0  # UIDs mean the same mails for as long as this stays the same

    @classmethod
    @asynccontextmanager
    async def opened(cls, settings: EmailSettings) -> "AsyncIterator[Folder]":
        folder = cls(settings)
        try:
            await folder.open()
            yield folder
        finally:
            folder.close()

    @property
    def is_open(self) -> bool:
        return self._client is not None

    async def open(self) -> None:
        self._client, self.validity = await self._call(self._connect)

    def close(self) -> None:
        """Also ends a call that is waiting in its thread."""
        client, self._client = self._client, None
        if client:
            _hang_up(client)

    async def last_uid(self) -> int:
        return max(await self._search("UID", "*"), default=0)

    async def uids_after(self, uid: int) -> list[int]:
        await self._call(self._client.noop)  # a server may show new mail only after this
        # A range that ends in * always holds the newest mail, even if that is below the range's start.
        return [found for found in await self._search("UID", f"{uid + 1}:*") if found > uid]

    async def uids_since(self, day: date) -> list[int]:
        return await self._search("SINCE", day)

    async def entries(self, uids: Sequence[int]) -> list[Entry]:
        """Returns those of the mails that are still there, oldest first."""
        wanted = ["INTERNALDATE", "RFC822.SIZE", f"BODY.PEEK[HEADER]<0.{MAX_HEADER_BYTES}>"]
        found = await self._call(self._client.fetch, uids, wanted)
        return [
            Entry(uid, data[b"INTERNALDATE"].timestamp(), data[b"RFC822.SIZE"], _section(data))
            for uid, data in sorted(found.items())
            if data.get(b"INTERNALDATE")
        ]

    async def whole(self, uid: int) -> bytes | None:
        """Returns None if the mail has been moved or deleted."""
        found = await self._call(self._client.fetch, [uid], ["BODY.PEEK[]"])
        return _section(found.get(uid, {})) or None

    async def _search(self, *criteria: object) -> list[int]:
        return sorted(await self._call(self._client.search, list(criteria)))

    async def _call(self, function: Callable[..., T], *arguments: object) -> T:
        try:
            return await asyncio.to_thread(function, *arguments)
        except BaseException as error:
            self.close()
            if isinstance(error, IMAPClientError | OSError):
                raise self._translated(error) from None
            raise

    def _connect(self) -> tuple[Any, int]:
        settings, security = self._settings, self._settings.imap_security
        context = None if security == "none" else tls_context(settings)
        client = IMAPClient(
            settings.imap_host, self._port, ssl=security == "tls", ssl_context=context, timeout=TIMEOUT_SECONDS
        )
        client.normalise_times = False  # keeps each time's zone
        try:
            if security == "starttls":
                self._start_tls(client, context)
            username, password = settings.imap_login
            secret = password.get_secret_value()
            (client.login if (username + secret).isascii() else client.plain_login)(username, secret)
            return client, self._examine(client)
        except BaseException:
            _hang_up(client)
            raise

    def _start_tls(self, client: Any, context: object) -> None:
        try:
            client.starttls(context)
        except CapabilityError:
            raise Misconfigured(f"{self.server} offers no STARTTLS: check email.imap_security") from None

    def _examine(self, client: Any) -> int:
        name = self._settings.folder
        try:
            return int(client.select_folder(name, readonly=True)[b"UIDVALIDITY"])
        except IMAPClientAbortError:
            raise
        except IMAPClientError:
            if client.folder_exists(name):
                raise
            raise Misconfigured(f"{self.server} has no folder {name}: check email.folder") from None

    def _translated(self, error: BaseException) -> ChannelError:
        if mistake := tls_mistake(error, self.server, "imap_"):
            return mistake
        if isinstance(error, LoginError):
            # The reply is not shown, since it may repeat what was sent. A lost connection is a LoginError too.
            is_lost = isinstance(error.__context__, IMAPClientAbortError)
            if is_lost or any(code in str(error) for code in ("[UNAVAILABLE]", "[INUSE]", "[LIMIT]", "[SERVERBUG]")):
                return Unavailable(f"{self.server} can't take a login now")
            keys = "imap_username and imap_password" if self._settings.imap_username else "username and password"
            return Misconfigured(f"{self.server} refused the login: check email.{keys}")
        return Unavailable(f"{self.server} can't be read: {without(self._settings.imap_login[1], str(error))}")


def _section(data: dict[bytes, Any]) -> bytes:
    return next((value or b"" for name, value in data.items() if name.startswith(b"BODY[")), b"")


def _hang_up(client: Any) -> None:
    # First the socket alone: closing the library's reader would wait for a thread that is still reading.
    with suppress(OSError):
        client.socket().shutdown(socket.SHUT_RDWR)
    with suppress(OSError):
        client.shutdown()
