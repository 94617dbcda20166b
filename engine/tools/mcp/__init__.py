"""Tools that MCP servers offer. The `mcp` library is slow to import, and loads with the first connection."""

from engine.tools.mcp.servers import McpServers
from engine.tools.mcp.settings import McpServerSettings

__all__ = ["McpServerSettings", "McpServers"]
