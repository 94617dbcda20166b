"""How a call on a connection can fail."""


class CallFailed(Exception):
    """The server may have acted on the call, so it must not be sent again."""


class NotDelivered(CallFailed):
    """The server certainly did not act on the call."""
