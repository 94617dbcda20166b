"""One configured server: connects when it is needed, and backs off while it is down."""

import asyncio
import importlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from engine.tools.base import ToolError
from engine.tools.mcp.errors import CallFailed, NotDelivered, SignInNeeded
from engine.tools.mcp.settings import McpServerSettings
from purser_common.logs import get_logger

if TYPE_CHECKING:
    import httpx2
    from mcp.types import CallToolResult

    from engine.tools.mcp.session import Session

log = get_logger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 2.0, 300.0


class Server:
    def __init__(
        self, name: str, settings: McpServerSettings, clock: Callable[[], float], auth: "httpx2.Auth | None" = None
    ) -> None:
        self.name = name
        self.settings = settings
        self._clock, self._auth = clock, auth
        self._turn = asyncio.Lock()
        self._session: Session | None = None
        self._owners: set[asyncio.Task[None]] = set()
        self._closed = False
        self._failure = ""
        self._refusal: SignInNeeded | None = None  # the last failure, if it was for want of a sign-in
        self._pause = FIRST_PAUSE
        self._retry_at = -math.inf

    async def session(self) -> "Session":
        """A live connection. If the caller is cancelled while connecting, the next caller takes the attempt over."""
        async with self._turn:
            if self._session and await self._session.connected():
                await self._session.verify()
            if self._session and not await self._session.connected():
                self._retire(self._session)
            if not self._session and self._clock() >= self._retry_at:
                session = await self._start()
                if not await session.connected():
                    self._retire(session)
            if not self._session and self._refusal:
                raise SignInNeeded(f"The MCP server {self.name} needs signing in.", self._refusal.scopes)
            if not self._session:
                wait = math.ceil(max(self._retry_at - self._clock(), 0))
                raise ToolError(f"The MCP server {self.name} is down ({self._failure}). Next try in {wait} s.")
            self._pause = FIRST_PAUSE
            return self._session

    async def call(self, tool: str, arguments: dict[str, Any]) -> "CallToolResult":
        try:
            try:
                return await (await self.session()).call(tool, arguments)
            except NotDelivered:
                return await (await self.session()).call(tool, arguments)
        except CallFailed as error:
            raise ToolError(f"The MCP server {self.name} failed: {error}.") from None

    async def close(self) -> None:
        self._closed = True
        if self._session:
            self._session.close()
        if self._owners:
            await asyncio.wait(self._owners)

    async def _start(self) -> "Session":
        await asyncio.to_thread(importlib.import_module, "engine.tools.mcp.session")  # the first time takes seconds
        from engine.tools.mcp.session import Session

        if self._closed:
            raise ToolError(f"The connection to the MCP server {self.name} is closed.")
        self._session = session = Session(self.settings, self._auth)
        self._owners.add(session.owner)
        session.owner.add_done_callback(self._owners.discard)
        return session

    def _retire(self, session: "Session") -> None:
        """Drops a dead connection. One that had worked is replaced at once, and a failure to connect starts a pause."""
        self._session = None
        self._failure = session.failure or "the connection closed"
        self._refusal = session.refusal
        if session.failure and not self._closed:
            if not session.refusal:
                log.warning("mcp_server_down", server=self.name, reason=session.failure, pause_seconds=self._pause)
            self._retry_at = self._clock() + self._pause
            self._pause = min(self._pause * 2, LONGEST_PAUSE)
