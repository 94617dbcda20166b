"""One connection to one server."""

import asyncio
import math
import os
import re
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.oauth import AuthorizationRequiredError, Challenge
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from engine.tools.mcp import transports
from engine.tools.mcp.errors import CallFailed, NotDelivered, SignInNeeded
from engine.tools.mcp.settings import McpServerSettings
from purser_common.outbound.errors import ProxyOrTlsError, causes, tls_failure
from purser_common.outbound.proxies import Proxy

MAX_PAGES = 100
MAX_EVENT_BYTES = 32 * 1024 * 1024  # the library's own limit is too small for a screenshot
IDLE_SECONDS = 600


class _Anonymous(httpx2.Auth):
    """Sends no token, and tells a server that wants a sign-in from one that refuses the config's key."""

    def __init__(self, *, expects_one: bool) -> None:
        self._expects_one = expects_one

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        challenge = Challenge.from_response((yield request), str(request.url))
        if challenge and request.method == "POST" and (self._expects_one or challenge.resource_metadata_url):
            raise AuthorizationRequiredError


class Session:
    """A connection, held by a task of its own, because one task must both enter and leave the library's client."""

    def __init__(self, settings: McpServerSettings, auth: httpx2.Auth | None = None) -> None:
        self.tools: list[types.Tool] = []
        self.title = ""
        self.failure = ""  # why it never connected
        self.refusal: SignInNeeded | None = None  # the same, if it was for want of a sign-in
        self.doubtful = False  # something suggests that the server has changed, or is stuck
        self._settings, self._auth = settings, auth
        self._client: Client | None = None
        self._http_status = 0
        self._host = ""
        self._proxy: Proxy | None = None
        self._stderr = b""
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + settings.connect_deadline)
        self.owner = asyncio.create_task(self._own())

    async def connected(self) -> bool:
        await self._settled.wait()
        return self._client is not None and not self._scope.cancel_called

    def close(self) -> None:
        """Closes the connection. The `owner` task ends soon afterwards, as does a server process that it started."""
        self._scope.cancel()

    async def verify(self) -> None:
        """Lists the tools again if the server may have changed or hung, and closes the connection if that fails."""
        if not (self.doubtful and self._client):
            return
        try:
            async with asyncio.timeout(self._settings.connect_deadline):
                self.tools = await _list_tools(self._client)
            self.doubtful = False
        except Exception:
            self.close()

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        if not self._client:
            raise NotDelivered("the connection closed")
        self._keep_open()
        try:
            async with asyncio.timeout(self._settings.deadline):
                return await self._client.call_tool(tool, arguments)
        except Exception as error:  # a misbehaving server fails this call, and nothing else
            if refusal := _sign_in_needed(error):
                raise refusal from None
            self.doubtful = True
            if isinstance(error, SessionNotFoundError):
                raise NotDelivered("it forgot the session") from None
            if isinstance(error, ConnectionClosedError):
                raise CallFailed("the connection was lost. The call may or may not have taken effect") from None
            if isinstance(error, TimeoutError):
                raise CallFailed(f"no answer in {self._settings.deadline:g} s. It may still take effect") from None
            raise CallFailed(self._explain(error)) from None

    async def _own(self) -> None:
        try:
            with self._scope:
                async with self._connect() as client:
                    self.tools = await _list_tools(client)
                    if about := client.server_info:
                        self.title = f"{about.name} {about.version}".strip()
                    self._keep_open()
                    self._client = client
                    self._settled.set()
                    await anyio.sleep_forever()
            reason = f"no answer in {self._settings.connect_deadline:g} s"
        except Exception as error:
            reason, self.refusal = self._explain(error), _sign_in_needed(error)
        finally:
            was_connected, self._client = self._client is not None, None
            self._settled.set()
        if not was_connected:
            status = f"HTTP {self._http_status}: " if self._http_status >= 400 else ""
            said = " ".join(self._settings.masked(self._stderr.decode(errors="replace")).split())[-300:]
            self.failure = status + reason + (f"; it said: {said}" if said else "")

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client]:
        settings = self._settings
        # The check of results runs the server's own regular expressions, and would do so on our event loop.
        options: dict[str, Any] = {"cache": None, "validate_tool_results": False, "message_handler": self._notice}
        if settings.url:
            anonymous = _Anonymous(expects_one=settings.needs_sign_in)
            async with httpx2.AsyncClient(
                headers={name: value.get_secret_value() for name, value in settings.headers.items()},
                auth=self._auth or (anonymous if settings.may_sign_in else None),
                timeout=httpx2.Timeout(settings.connect_deadline, read=None),  # each request has a deadline
                event_hooks={"response": [self._note_status]},
                transport=await self._http_transport(httpx2.URL(settings.url.get_secret_value())),
            ) as http:
                transport = streamable_http_client(
                    settings.url.get_secret_value(),
                    http_client=http,
                    max_sse_event_size=MAX_EVENT_BYTES,
                    keep_open_on_network_error=True,
                )
                async with Client(transport, **options) as client:
                    yield client
        else:
            program = StdioServerParameters(
                command=settings.command or "",
                args=list(settings.args),
                env={name: value.get_secret_value() for name, value in settings.env.items()},
                cwd=settings.cwd,
            )
            with self._keeping_stderr() as stderr:
                async with Client(stdio_client(program, stderr), **options) as client:
                    yield client

    async def _http_transport(self, url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
        self._host, self._proxy = url.host, transports.proxy_to(url)
        return await transports.through(self._proxy)

    def _keep_open(self) -> None:
        """Moves the time at which a signed-in connection closes by itself. There is one for each person."""
        self._scope.deadline = anyio.current_time() + self._settings.deadline + IDLE_SECONDS if self._auth else math.inf

    @contextmanager
    def _keeping_stderr(self) -> Iterator[TextIO]:
        """Keeps the end of a server's stderr, to explain a failed start.

        It may hold secrets, so it doesn't go straight to the log.
        """
        reading, writing = os.pipe()

        def keep_the_end() -> None:
            while chunk := os.read(reading, 65536):
                self._stderr = (self._stderr + chunk)[-16384:]
            os.close(reading)

        reader = threading.Thread(target=keep_the_end, daemon=True)
        reader.start()
        try:
            with os.fdopen(writing, "w") as file:
                yield file
        finally:
            reader.join(0.1)  # immediate, unless the server left a child behind

    async def _notice(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.doubtful = True

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._http_status = response.status_code

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ConnectionClosedError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, FileNotFoundError):
            return f"{error.filename or self._settings.command} was not found"
        error = tls_failure(error, self._host) or self._proxy_failure(error) or error
        is_worded = isinstance(error, MCPError | CallFailed | ProxyOrTlsError)
        text = str(error) if is_worded else f"{type(error).__name__}: {error}"
        return self._settings.masked(text)[:1000].rstrip(". :")

    def _proxy_failure(self, error: BaseException) -> ProxyOrTlsError | None:
        if self._proxy is None:
            return None
        if self._http_status == 407:
            return self._proxy.refused_login()
        for cause in causes(error):
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
                return self._proxy.unreachable()
            if isinstance(cause, httpx2.ProxyError):  # it tells a refused login apart only in words
                about_login = re.search(r"^407|password|authentication", str(cause), re.IGNORECASE)
                return self._proxy.refused_login() if about_login else self._proxy.gave_no_connection(self._host)
        return None


def _sign_in_needed(error: BaseException) -> SignInNeeded | None:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if not isinstance(error, AuthorizationRequiredError):
        return None
    if error.reason == "insufficient_scope":
        return SignInNeeded(scopes=error.challenge.scopes if error.challenge else ())
    return SignInNeeded()


async def _list_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools, cursor = [], None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise CallFailed("its list of tools never ends")
