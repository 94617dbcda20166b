"""Hands mail to the SMTP server, and names its refusals."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import structlog

from channels.email.connections import TIMEOUT_SECONDS, tls_context, tls_mistake, without
from channels.email_settings import EmailSettings
from channels.errors import ChannelError, Misconfigured, RateLimited, TooLarge, Unavailable, Undeliverable

if TYPE_CHECKING:
    import aiosmtplib

log = structlog.get_logger()

# SMTP doesn't say how long to wait, so the wait doubles for as long as the server complains of the rate.
FIRST_WAIT_SECONDS = 3
LONGEST_WAIT_SECONDS = 900

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_ABOUT_THE_RATE = re.compile(r"4\.7\.28|5\.4\.5|rate.?limit|sending limit|too many (?:mails|messages)", re.IGNORECASE)


class Smtp:
    """Each mail has a connection of its own."""

    def __init__(self, settings: EmailSettings) -> None:
        self._settings = settings
        self._port = settings.port or _PORTS[settings.security]
        self._wait = FIRST_WAIT_SECONDS
        self.server = f"{settings.host}:{self._port}"

    async def check(self) -> None:
        async with self._connection() as smtp:
            await smtp.noop()

    async def send(self, sender: str, recipient: str, mail: bytes) -> None:
        async with self._connection() as smtp:
            # The envelope is given, never read back from the headers.
            await smtp.sendmail(sender, [recipient], mail)
        self._wait = FIRST_WAIT_SECONDS

    @asynccontextmanager
    async def _connection(self) -> "AsyncIterator[aiosmtplib.SMTP]":
        import aiosmtplib

        settings = self._settings
        smtp = aiosmtplib.SMTP(
            hostname=settings.host,
            port=self._port,
            use_tls=settings.security == "tls",
            start_tls=settings.security == "starttls",  # True requires TLS, so the password is never sent bare
            tls_context=None if settings.security == "none" else await asyncio.to_thread(tls_context, settings),
            timeout=TIMEOUT_SECONDS,
        )
        try:
            async with smtp:
                if settings.username:
                    await smtp.login(settings.username, settings.password.get_secret_value())
                yield smtp
        except (aiosmtplib.SMTPException, OSError) as error:
            raise self._translated(error) from None
        finally:
            smtp.close()

    def _translated(self, error: BaseException) -> ChannelError:
        import aiosmtplib

        if isinstance(error, aiosmtplib.SMTPRecipientsRefused):
            error = error.recipients[0]
        if isinstance(error, aiosmtplib.SMTPResponseException):
            return self._refusal(error)
        if mistake := tls_mistake(error, self.server):
            return mistake
        if isinstance(error, OSError):
            return Unavailable(f"{self.server} can't be reached: {without(self._settings.password, str(error))}")
        return Misconfigured(f"{self.server}: {error} Check email.security and email.username.")

    def _refusal(self, error: "aiosmtplib.SMTPResponseException") -> ChannelError:
        import aiosmtplib

        # A reply to a login may repeat what was sent, in an encoding of its own.
        is_login = isinstance(error, aiosmtplib.SMTPAuthenticationError)
        reply = str(error.code) if is_login else f"{error.code} {without(self._settings.password, error.message)}"
        if self._settings.receives and _ABOUT_THE_RATE.search(reply):
            wait, self._wait = self._wait, min(self._wait * 2, LONGEST_WAIT_SECONDS)
            log.warning("the mail server limits the rate of sending", reply=reply, wait_seconds=wait)
            return RateLimited(wait)
        if error.code < 500:
            return Unavailable(f"the mail server can't take mail now: {reply}")
        if is_login or error.code == 530:
            return Misconfigured(f"the mail server wants another login ({reply}): check email.username and password")
        if isinstance(error, aiosmtplib.SMTPRecipientRefused):
            return Undeliverable(f"the mail server refused the recipient: {reply}")
        if error.code == 552:
            return TooLarge(f"the mail is too large: {reply}")
        if isinstance(error, aiosmtplib.SMTPDataError):
            return Undeliverable(f"the mail server refused the mail: {reply}")
        return Misconfigured(f"the mail server refused this sender ({reply}): check email.sender and email.host")
