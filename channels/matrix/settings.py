"""The `[matrix]` section of the config."""

import re
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from channels.settings import ChannelSettings, is_web_address

CHANNEL_NAME = "matrix"
SERVER_NAME = r"(?:[A-Za-z0-9.-]{1,255}|\[[0-9A-Fa-f:.]{2,45}\])(?::[0-9]{1,5})?"
USER_ID = re.compile(rf"@[!-9;-~]{{1,250}}:{SERVER_NAME}")
# From room version 12, a room's id names no server.
ROOM_ID = re.compile(rf"![!-9;-~]{{1,250}}:{SERVER_NAME}|![\w-]{{43}}", re.ASCII)
_ROOM_WANTED = "a room's id, such as !AbCdEf:example.org (in Element, under Room settings, Advanced)"


class MatrixSettings(ChannelSettings):
    homeserver: str
    access_token: SecretStr
    # Synapse's defaults for `rc_message`. They hold for the whole account, and edits and reactions count too.
    messages_per_second: float = Field(default=0.2, gt=0, allow_inf_nan=False)
    burst: int = Field(default=10, ge=1)

    def parse_recipients(self, to: str) -> list[str]:
        recipients = [_bare(item) for item in to.replace(",", " ").split()]
        if not all(USER_ID.fullmatch(item) or ROOM_ID.fullmatch(item) for item in recipients):
            raise ValueError(
                f"should be a person's id, such as @ada:example.org, or {_ROOM_WANTED}; put commas between several"
            )
        return recipients

    @field_validator("homeserver")
    @classmethod
    def _web_address(cls, url: str) -> str:
        return homeserver_address(url)

    @field_validator("access_token", mode="before")
    @classmethod
    def _well_formed_token(cls, value: Any) -> str:
        token = (value.get_secret_value() if isinstance(value, SecretStr) else str(value)).strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise ValueError("this is not an access token, which is one word; `purser init` can sign in to get one")
        return token

    @field_validator("admins", "allow")
    @classmethod
    def _people(cls, ids: tuple[str, ...]) -> tuple[str, ...]:
        people = tuple(map(_bare, ids))
        for item in people:
            if ROOM_ID.fullmatch(item):
                raise ValueError(f"{item} is a room's id, not a person's; rooms go in allow_chats")
            if not USER_ID.fullmatch(item):
                # Not repeated in the error: it may be a token in the wrong place.
                raise ValueError("expected a person's whole id, such as @ada:example.org")
        return people

    @field_validator("allow_chats")
    @classmethod
    def _rooms(cls, ids: tuple[str, ...]) -> tuple[str, ...]:
        rooms = tuple(map(_bare, ids))
        for item in rooms:
            if item.startswith("#"):
                raise ValueError(f"{item} is an alias, which can be moved to another room; use {_ROOM_WANTED}")
            if not ROOM_ID.fullmatch(item):
                raise ValueError(f"expected {_ROOM_WANTED}")
        return rooms


def homeserver_address(url: str) -> str:
    parts = urlsplit(url)
    if not is_web_address(url) or "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("expected the homeserver's address, such as https://matrix.example.org")
    return url.rstrip("/")


def _bare(item: str) -> str:
    """Takes an id as Purser shows it, with the channel's name in front."""
    return re.sub(rf"(?i)^{CHANNEL_NAME}:", "", item)
