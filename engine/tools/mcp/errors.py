"""How a call on a connection can fail."""

from engine.errors import ToolError


class CallFailed(Exception):
    """The server may have acted on the call, so it must not be sent again."""


class NotDelivered(CallFailed):
    """The server certainly did not act on the call."""


class SignInNeeded(ToolError):
    """The server is up, and acted on nothing because it wants a sign-in."""

    def __init__(self, text: str = "The MCP server needs signing in.", scopes: tuple[str, ...] | None = None) -> None:
        super().__init__(text)
        self.scopes = scopes  # if the sign-in holds but allows too little: what the server says is missing
