"""The socket to Discord's gateway, and the day's allowance of sign-ins.

discord.py speaks the protocol. Its loop for reconnecting is not used, because that signs in again at once,
however often that fails, and Discord resets the token of a bot that signs in 1,000 times in a day.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import discord
import structlog
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from yarl import URL

from channels.discord.api import BAD_TOKEN, Api, Json, as_channel_errors
from channels.discord.status import Interrupted, Status
from channels.errors import Misconfigured, Unavailable

log = structlog.get_logger()

INTENTS = discord.Intents(guilds=True, guild_messages=True, dm_messages=True)  # none is privileged
SECONDS_BETWEEN_SIGN_INS = 5.0  # Discord refuses one that comes sooner
SPARE_SIGN_INS = 50  # never used, in case another program signs in with the same token
CLOSE_SECONDS = 1
_AUTHENTICATION_FAILED = 4004

# Purser joins no call, so the library need not warn that it lacks the packages for voice.
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


def sign_in_delay(limit: Json) -> float:
    """Returns how long to wait before signing in, given Discord's own count of the day's sign-ins.

    Half of them can be used freely, and the others are spread over the rest of the day. The wait comes before the
    sign-in, so a process that keeps dying during it uses none.
    """
    if limit["remaining"] > limit["total"] / 2:
        return 0
    return float(limit["reset_after"] / 1000 / max(1, limit["remaining"] - SPARE_SIGN_INS))


class _Session(NamedTuple):
    """What it takes to resume, which costs no sign-in."""

    id: str
    sequence: int | None
    url: URL


class Gateway:
    def __init__(
        self, api: Api, status: Status, handlers: Mapping[str, Callable[[Json], None]], connected: Callable[[], None]
    ) -> None:
        """`handlers` take events by name. `connected` is called for each new or resumed session."""
        self._api, self._status, self._connected = api, status, connected
        self._handlers = {**handlers, "READY": self._on_ready, "RESUMED": self._on_ready}
        self._session: _Session | None = None
        self._next_sign_in = 0.0

    async def connect(self) -> None:
        """Resumes or signs in, and hands on events. It raises when the connection ends, and can be called again."""
        await self._listen(self._session.url if self._session else await self._address_for_sign_in())

    async def _address_for_sign_in(self) -> URL:
        """Returns the gateway's address, once it is safe to sign in there."""
        await asyncio.sleep(self._next_sign_in - time.monotonic())
        answer = await self._api.call("GET", "/gateway/bot")
        if delay := sign_in_delay(limit := answer["session_start_limit"]):
            self._status.report(
                f"only {limit['remaining']} of the day's {limit['total']} sign-ins to Discord are left, so the next "
                f"waits for {delay:.0f} s; find out why Purser, or another program with this token, keeps restarting"
            )
            await asyncio.sleep(delay)
        DiscordWebSocket.DEFAULT_GATEWAY = URL(answer["url"])
        return DiscordWebSocket.DEFAULT_GATEWAY

    async def _listen(self, url: URL) -> None:
        """Opens one connection, and hands on its events until it ends."""
        # Unless a socket opens, the session is given up: the address for resuming it may be gone for good.
        session, self._session = self._session, None
        client, socket = self._new_client(), None
        try:
            with as_channel_errors():
                socket = await DiscordWebSocket.from_client(
                    client,
                    initial=True,  # otherwise the library adds a wait of its own
                    gateway=url,
                    resume=session is not None,
                    session=session.id if session else None,
                    sequence=session.sequence if session else None,
                )
                if not session:
                    self._next_sign_in = time.monotonic() + SECONDS_BETWEEN_SIGN_INS
                while True:
                    await socket.poll_event()
        except ReconnectWebSocket:
            if not (socket and socket.session_id):
                raise Unavailable("Discord's gateway closed the connection; signing in again") from None
            self._session = _Session(socket.session_id, socket.sequence, socket.gateway)
            raise Interrupted("the connection to Discord was lost; resuming") from None
        except discord.ConnectionClosed as closed:
            if closed.code == _AUTHENTICATION_FAILED:
                raise Misconfigured(BAD_TOKEN) from None
            raise Unavailable(f"Discord's gateway closed the connection with code {closed.code}") from None
        finally:
            await self._close(client, socket)

    def _new_client(self) -> discord.Client:
        """Makes a client that hands over events as plain JSON, and keeps no cache."""
        client = discord.Client(intents=INTENTS, max_messages=None)
        client.loop, client.http = asyncio.get_running_loop(), self._api.new_client()
        client._connection.parsers = self._handlers
        return client

    async def _close(self, client: discord.Client, socket: DiscordWebSocket | None) -> None:
        try:
            if socket:
                # Code 1000 ends the session, and shows the bot as offline at once. Any other leaves it to be resumed.
                await asyncio.wait_for(socket.close(code=4000 if self._session else 1000), CLOSE_SECONDS)
        except TimeoutError:
            log.debug("Discord's gateway did not confirm the close")
        finally:
            await client.http.close()

    def _on_ready(self, _: Json) -> None:
        self._status.report(None)
        self._connected()
