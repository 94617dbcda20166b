"""The permissions that the bot needs in a server, and the link that adds it to one with those."""

from collections.abc import Iterable

from channels.discord.api import Json
from channels.messages import Incoming

NEEDED = {
    "View Channels": 1 << 10,
    "Send Messages": 1 << 11,
    "Attach Files": 1 << 15,
    "Read Message History": 1 << 16,
    "Create Public Threads": 1 << 35,
    "Send Messages in Threads": 1 << 38,
}
_ADMINISTRATOR = 1 << 3


def lacking(granted: str, wanted: Iterable[str] = NEEDED) -> list[str]:
    """Names the wanted permissions that are not in a set, which Discord gives as a number in a string."""
    bits = int(granted)
    return [] if bits & _ADMINISTRATOR else [name for name in wanted if not bits & NEEDED[name]]


def lacking_to_post(interaction: Json, incoming: Incoming) -> list[str]:
    """Names the permissions without which the bot can't reply where an interaction took place."""
    sending = "Send Messages in Threads" if incoming.address.thread else "Send Messages"
    return [] if incoming.private else lacking(interaction["app_permissions"], ["View Channels", sending])


def invitation(application_id: str) -> str:
    query = f"client_id={application_id}&scope=bot+applications.commands&permissions={sum(NEEDED.values())}"
    return f"https://discord.com/oauth2/authorize?{query}"
