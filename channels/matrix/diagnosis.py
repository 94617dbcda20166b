"""What `purser doctor` looks at, beyond the access token."""

import ipaddress
import re
from contextlib import suppress
from urllib.parse import urlsplit

from channels.matrix.account import Account
from channels.matrix.events import list_at
from channels.matrix.rooms import Rooms
from channels.matrix.settings import MatrixSettings

OLDEST_VERSION = 11  # Matrix 1.11 brought the route from which files are downloaded


async def findings(account: Account, rooms: Rooms, settings: MatrixSettings) -> list[str]:
    found, me = [], await account.user()
    if me in (*settings.admins, *settings.allow):
        found.append(
            f"The token is that of {me}, who is also listed as a person. The bot never answers itself: "
            "give it an account of its own."
        )
    if is_in_the_clear(settings.homeserver):
        found.append("matrix.homeserver begins with http://, so the token and all messages travel unencrypted.")
    versions = list_at(await account.api.call("GET", "client/versions"), "versions")
    minors = (re.fullmatch(r"v1\.([0-9]{1,4})", str(version)) for version in versions)
    if not any(minor and int(minor[1]) >= OLDEST_VERSION for minor in minors):
        found.append(f"The homeserver is older than Matrix 1.{OLDEST_VERSION}, so files may not reach the bot.")
    for room_id in settings.allow_chats:
        room = await rooms.get(room_id, fresh=True)
        if not room.joined:
            found.append(f"The bot is not in {room_id}, which is in allow_chats. Invite {me} to it.")
        elif room.encrypted:
            found.append(f"{room_id} is in allow_chats, but is encrypted, so the bot can't read it.")
        elif room.successor:
            found.append(f"{room_id} has been upgraded. In allow_chats, replace it with {room.successor}.")
    return found


def is_in_the_clear(url: str) -> bool:
    """Says whether requests to this address leave the machine without TLS."""
    parts = urlsplit(url)
    with suppress(ValueError):
        if ipaddress.ip_address(parts.hostname or "").is_loopback:
            return False
    return parts.scheme == "http" and parts.hostname != "localhost"
