"""The tools of a server that takes a sign-in. `engine.agent.accounts` decides whether a call may use it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from engine.tools.base import Result, ToolContext
from engine.tools.mcp.grants import SHARED, Grant, ListedTool
from engine.tools.mcp.server import Server
from engine.tools.mcp.tool import McpArguments, McpTool

if TYPE_CHECKING:
    from mcp.types import CallToolResult


@dataclass(frozen=True)
class Account:
    """Whose sign-in an agent's tools use, as it stood when the agent was given them."""

    server: Server
    owner: str
    grant: Grant | None
    required: bool  # if not, the server has never asked for a sign-in, and is called without one
    call: Callable[[str, dict[str, Any]], Awaitable["CallToolResult"]]

    @property
    def is_personal(self) -> bool:
        return self.grant is not None and self.owner != SHARED


class AccountTool(McpTool):
    def __init__(self, account: Account, listed: ListedTool) -> None:
        super().__init__(account.server, listed)
        self.account = account

    async def _call(self, arguments: dict[str, Any]) -> "CallToolResult":
        return await self.account.call(self._listed.name, arguments)


class ConnectAccount(AccountTool):
    """Stands in for tools that the server lists only after a sign-in. Calling it is what asks for one."""

    def __init__(self, account: Account) -> None:
        name = account.server.name
        description = f"If the task needs {name} and you have no other tool of it, call this to sign in and get them."
        schema = {"type": "object", "properties": {}}
        super().__init__(account, ListedTool(name="connect_account", description=description, input_schema=schema))
        self.read_only = True

    def risky(self, arguments: McpArguments, context: ToolContext) -> bool:
        return False

    async def run(self, arguments: McpArguments, context: ToolContext) -> Result:
        return Result(f"Signed in. The tools of {self.account.server.name} are now among yours.")
