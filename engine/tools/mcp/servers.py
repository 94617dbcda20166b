"""All the configured servers. One instance serves every run in a process."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from engine.tools.base import Tool, ToolError
from engine.tools.mcp.server import Server
from engine.tools.mcp.settings import McpServerSettings, matches
from engine.tools.mcp.tool import McpTool, in_order

if TYPE_CHECKING:
    import httpx2


class McpServers:
    def __init__(
        self, settings_by_name: Mapping[str, McpServerSettings], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._servers = {name: Server(name, settings, clock) for name, settings in settings_by_name.items()}
        self._signed_in: dict[str, Server] = {}  # by the id of the grant
        self._clock = clock

    async def tools(self, name: str) -> list[Tool[Any]]:
        """The server's tools that pass its filters. They outlast reconnections. Raises ToolError if it is down."""
        server = self.server(name)
        session = await server.session()
        return in_order(McpTool(server, listed) for listed in session.tools if server.settings.offers(listed.name))

    async def check(self, name: str, server: Server | None = None) -> str:
        """One line for the operator on what the server offers right now. Raises ToolError if it is down."""
        server = server or self.server(name)
        (await server.session()).doubtful = True
        session, settings = await server.session(), server.settings
        names = {listed.name for listed in session.tools}
        line = f"{session.title or name}: {sum(map(settings.offers, names))} of {len(names)} tools"
        if idle := await self.unmatched(name, server):
            line += f"; no tool matches {', '.join(idle)}"
        return line

    async def unmatched(self, name: str, server: Server | None = None) -> list[str]:
        """The patterns in the server's settings that match none of its tools. Raises ToolError if it is down."""
        server = server or self.server(name)
        tools, settings = (await server.session()).tools, server.settings
        patterns = dict.fromkeys([*settings.tools, *settings.exclude, *settings.read_only, *settings.safe])
        return [pattern for pattern in patterns if not any(matches(tool.name, [pattern]) for tool in tools)]

    async def close(self) -> None:
        """Ends every connection, and the servers that were started for them."""
        await asyncio.gather(*(server.close() for server in (*self._servers.values(), *self._signed_in.values())))

    def signed_in(self, name: str, grant_id: str, auth: Callable[[], "httpx2.Auth"]) -> Server:
        """The connection of one sign-in. No two share one, since a server may keep state for each session."""
        if grant_id not in self._signed_in:
            self._signed_in[grant_id] = Server(name, self.server(name).settings, self._clock, auth())
        return self._signed_in[grant_id]

    def server(self, name: str) -> Server:
        """The connection that has no sign-in."""
        if name not in self._servers:
            raise ToolError(f"No MCP server is called {name}. Add [mcp.{name}] to the config.")
        return self._servers[name]
