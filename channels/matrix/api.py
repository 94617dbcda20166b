"""Requests to the homeserver. Every failure leaves here as a ChannelError."""

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Self
from urllib.parse import quote

import aiohttp
from yarl import URL

from channels.errors import ChannelError, Misconfigured, RateLimited, TooLarge, Unavailable, Undeliverable
from channels.fitting import shortened
from channels.matrix.events import Json, number_at, text_at
from purser_common.outbound.errors import ProxyOrTlsError
from purser_common.outbound.sessions import open_session

REQUEST_SECONDS = 30
QUICK_SECONDS = 10  # for a request that someone is waiting on
USUAL_RETRY_SECONDS = 5  # after a 429 that names no time


class Refused(Undeliverable):
    """The homeserver has understood the request, and will refuse it again."""

    def __init__(self, status: int, code: str, reason: str) -> None:
        super().__init__(f"the homeserver refused the request ({code}: {reason})")
        self.status, self.code = status, code


def path(template: str, *ids: str) -> str:
    """Fills in a path below `/_matrix/`. An id may hold any character, a slash included."""
    return template.format(*(quote(one, safe="", errors="replace") for one in ids))


def encoded(body: Json) -> bytes:
    """Writes JSON as the homeserver does when it measures an event."""
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


class Api:
    def __init__(self, homeserver: str, token: str | None = None, *, root: str = "/_matrix/") -> None:
        self._homeserver, self._token, self._root = homeserver, token, root
        self._session: aiohttp.ClientSession | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        query: Mapping[str, str | int | None] | None = None,
        seconds: float = REQUEST_SECONDS,
    ) -> Any:
        """Returns the answer's JSON."""
        data, media_type = (None, "") if body is None else (encoded(body), "application/json")
        async with self.request(
            method, path, query=query, seconds=seconds, data=data, media_type=media_type
        ) as response:
            return await self.json_of(response)

    async def json_of(self, response: aiohttp.ClientResponse) -> Any:
        if (answer := _parsed(await response.read())) is None:
            raise self._no_homeserver(response.status)
        return answer

    @asynccontextmanager
    async def request(
        self,
        method: str,
        path: str,
        *,
        seconds: float,
        query: Mapping[str, str | int | None] | None = None,
        data: Any = None,
        media_type: str = "",
        follow_redirects: bool = False,  # aiohttp leaves the token out when it follows one to another host
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Gives a successful response. A connection that breaks while it is read raises Unavailable too."""
        if self._session is None:
            self._session = open_session(loopback_by_local_proxy=True)
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        failure: ChannelError
        try:
            async with self._session.request(
                method,
                URL(str(URL(self._homeserver)).rstrip("/") + self._root + path, encoded=True),
                params={name: value for name, value in (query or {}).items() if value is not None},
                data=data,
                headers=headers | ({"Content-Type": media_type} if media_type else {}),
                timeout=aiohttp.ClientTimeout(total=seconds),
                allow_redirects=follow_redirects,
            ) as response:
                if response.status == 200:
                    yield response
                    return
                failure = self._refusal(response, _parsed(await response.read()))
        except ProxyOrTlsError as error:
            failure = self._unreachable(str(error))
        except TimeoutError:
            failure = self._unreachable(f"no answer within {seconds:g} s")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            failure = self._unreachable(f"{type(error).__name__}: {error}")
        raise failure  # outside `except`, so that the original, which holds the headers, is not kept as its context

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _refusal(self, response: aiohttp.ClientResponse, body: object) -> ChannelError:
        status, code, reason = response.status, text_at(body, "errcode"), self._safe(text_at(body, "error"))
        if status == 429:
            header = response.headers.get("Retry-After", "")
            milliseconds = number_at(body, "retry_after_ms") or (int(header) * 1000 if header.isdecimal() else None)
            return RateLimited(milliseconds / 1000 if milliseconds else USUAL_RETRY_SECONDS)
        if status == 413:
            return TooLarge("it is too large for the homeserver")
        if status >= 500:
            return Unavailable(f"the homeserver is failing ({status}{f': {reason}' if reason else ''})")
        if not code:  # a proxy or a web site, whose refusal says nothing about the room
            return self._no_homeserver(status)
        if status == 401:
            return Misconfigured(
                f"the homeserver refused the access token ({code}); put a new one in matrix.access_token. "
                "Signing out of a session ends its token"
            )
        if code in ("M_CONSENT_NOT_GIVEN", "M_USER_SUSPENDED", "M_RESOURCE_LIMIT_EXCEEDED"):
            return Misconfigured(f"the bot's account may not be used for now ({code}: {reason})")
        return Refused(status, self._safe(code), reason)

    def _no_homeserver(self, status: int) -> Unavailable:
        return self._unreachable(f"status {status} from something that is no Matrix homeserver; check its address")

    def _unreachable(self, reason: str) -> Unavailable:
        return Unavailable(f"can't reach {self._homeserver} ({self._safe(reason)})")

    def _safe(self, text: str) -> str:
        return shortened(text.replace(self._token, "[token]") if self._token else text, 400)


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:
        return None
