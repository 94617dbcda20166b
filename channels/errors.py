"""A platform's failures, named for what the caller does next. Their text never holds a secret."""

__all__ = [
    "ChannelError",
    "ChatMoved",
    "MessageGone",
    "Misconfigured",
    "RateLimited",
    "TooLarge",
    "Unavailable",
    "Undeliverable",
]


class ChannelError(Exception):
    """The base of every failure that a channel reports."""


class Misconfigured(ChannelError):
    """A person has to change a token or a setting. The text says which."""


class Unavailable(ChannelError):
    """Try again later: the network or the platform is down."""


class RateLimited(ChannelError):
    """Send nothing to this chat for `retry_after` seconds.

    If the platform says that a limit for all chats is used up, `bucket` names that `Rate`, and they all wait.
    """

    def __init__(self, retry_after: float, bucket: str | None = None) -> None:
        super().__init__(f"rate limited for {retry_after:g} s")
        self.retry_after, self.bucket = retry_after, bucket


class ChatMoved(ChannelError):
    """Use the chat's new id from now on."""

    def __init__(self, chat: str) -> None:
        super().__init__(f"the chat is now {chat}")
        self.chat = chat


class MessageGone(ChannelError):
    """The message can no longer be edited: send a new one."""


class Undeliverable(ChannelError):
    """Trying again won't help: the bot is blocked, the chat is gone, or no form of the message is accepted."""


class TooLarge(ChannelError):
    """The file is over the caller's or the platform's limit."""
