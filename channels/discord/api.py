"""Requests to Discord's REST API. Every failure leaves here as a ChannelError that quotes no URL.

discord.py keeps to the limits that Discord announces for each route. Its models are not used: they need a cache of
every server, which only the leader of a cluster would have.
"""

import asyncio
import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import aiohttp
import discord
from discord.gateway import DiscordClientWebSocketResponse
from discord.http import INTERNAL_API_VERSION, HTTPClient, Route

from channels.discord.settings import DiscordSettings
from channels.errors import ChannelError, Misconfigured, RateLimited, TooLarge, Unavailable, Undeliverable
from channels.transfers import read_chunks
from purser_common.language import phrase
from purser_common.outbound.errors import ProxyOrTlsError
from purser_common.outbound.sessions import open_session

Json = dict[str, Any]

REQUEST_SECONDS = 15
TRANSFER_SECONDS = 300
BAN_SECONDS = 60  # for a 429 that names no time
BAD_TOKEN = "Discord refused the bot token; reset it on your application's Bot page, and put it in discord.token"

# At lower levels the library logs whole messages, and addresses that hold an interaction's token.
logging.getLogger("discord").setLevel(logging.WARNING)


class Refused(Undeliverable):
    """Discord refused a request, with one of its JSON error codes."""

    def __init__(self, text: str, code: int) -> None:
        super().__init__(text)
        self.code = code


class LinkExpired(Undeliverable):
    """An attachment's address no longer works. Its message has a fresh one."""


class Http(HTTPClient):
    """discord.py's client, on a session that follows the proxy variables and trusts the system's certificates."""

    def __init__(self, token: str) -> None:
        super().__init__(asyncio.get_running_loop(), max_ratelimit_timeout=30)
        self._silent_until = 0.0
        self.session = open_session(
            loopback_by_local_proxy=True,
            middlewares=[self._without_retries],
            timeout=aiohttp.ClientTimeout(total=REQUEST_SECONDS),
            ws_response_class=DiscordClientWebSocketResponse,
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        # This is what the library's `static_login` sets up, which has no way to take a session.
        self.token, self._HTTPClient__session, self._global_over = token, self.session, asyncio.Event()
        self._global_over.set()

    async def _without_retries(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Raises for the answers that discord.py would sleep on, since waiting and trying again is up to the caller."""
        if (wait := self._silent_until - time.monotonic()) > 0:
            raise RateLimited(wait)
        response = await send(request)
        if response.status != 429 and response.status < 500:
            return response
        response.close()
        if response.status >= 500:
            raise Unavailable(f"Discord is failing (status {response.status})")
        wait = float(BAN_SECONDS)
        with suppress(KeyError, ValueError):
            wait = float(response.headers["Retry-After"])
        if "X-RateLimit-Global" in response.headers:
            self._silent_until = time.monotonic() + wait
        raise RateLimited(wait)


class Api:
    def __init__(self, settings: DiscordSettings) -> None:
        self._settings = settings
        self._http: Http | None = None
        self._me: Json = {}

    async def me(self, *, fresh: bool = False) -> Json:
        """Returns the bot's own user."""
        if fresh or not self._me:
            self._me = await self.call("GET", "/users/@me")
        return self._me

    async def call(self, method: str, path: str, body: Any = None, *, query: Json | None = None, **ids: str) -> Any:
        """Returns the answer as plain JSON. `ids` fill the path, under the names that discord.py keeps limits by."""
        return await self._request(method, path, ids, params=query, **({} if body is None else {"json": body}))

    async def upload(self, channel_id: str, body: Json, name: str, content: bytes) -> Any:
        """Posts a message with one file."""
        described = json.dumps(body | {"attachments": [{"id": 0, "filename": name}]})
        form = [
            {"name": "payload_json", "value": described, "content_type": "application/json"},
            {"name": "files[0]", "value": content, "filename": name, "content_type": "application/octet-stream"},
        ]
        options = {"form": form, "timeout": aiohttp.ClientTimeout(total=TRANSFER_SECONDS)}
        return await self._request("POST", "/channels/{channel_id}/messages", {"channel_id": channel_id}, **options)

    async def download(self, url: str, max_bytes: int) -> bytes:
        """Fetches an attachment. Its address is signed, so the bot's token is not sent."""
        with as_channel_errors():
            async with self._open().session.get(url, timeout=aiohttp.ClientTimeout(total=TRANSFER_SECONDS)) as response:
                if response.status != 200:
                    raise LinkExpired(
                        phrase("Discord no longer has the file (status {status})", status=response.status)
                    )
                return await read_chunks(response.content.iter_any(), max_bytes)

    def new_client(self) -> Http:
        return Http(self._settings.token.get_secret_value())

    async def close(self) -> None:
        http, self._http = self._http, None
        if http:
            await http.close()

    def _open(self) -> Http:
        self._http = self._http or self.new_client()
        return self._http

    async def _request(self, method: str, path: str, ids: dict[str, str], **options: Any) -> Any:
        # The library has one base address for the whole process, which a route reads as it is made.
        Route.BASE = f"{self._settings.api_base}/v{INTERNAL_API_VERSION}"
        with as_channel_errors():
            answer = await self._open().request(Route(method, path, metadata=None, **ids), **options)
        if isinstance(answer, str) and (answer or method == "GET"):
            raise _not_discord("an answer that is not JSON")
        return answer


@contextmanager
def as_channel_errors() -> Iterator[None]:
    """Turns the failures of discord.py and of the network into ChannelErrors."""
    try:
        yield
    except discord.RateLimited as limited:
        raise RateLimited(limited.retry_after) from None
    except discord.HTTPException as error:
        raise _refusal(error) from None
    except (ProxyOrTlsError, aiohttp.ClientConnectorError) as error:
        raise Unavailable(f"can't reach Discord ({error})") from None
    except (aiohttp.ClientError, OSError, UnicodeError) as error:  # The text of these may quote the URL.
        raise Unavailable(f"can't reach Discord ({type(error).__name__})") from None


def _refusal(error: discord.HTTPException) -> ChannelError:
    if error.status == 413:
        return TooLarge("the file is too large for Discord")
    if error.code:
        return Refused(f"Discord refused the request ({error.code}: {' '.join(error.text.split())})", error.code)
    if error.status == 401:
        return Misconfigured(BAD_TOKEN)
    # Without a code it may come from a proxy or a captive portal, and says nothing about the chat.
    return _not_discord(f"status {error.status}")


def _not_discord(what: str) -> Unavailable:
    return Unavailable(f"can't reach Discord ({what}); check the network, and discord.api_base if you have set it")
