"""The `[discord]` section of the config."""

import re
from typing import Any

from pydantic import SecretStr, field_validator

from channels.settings import ChannelSettings, is_web_address

_ID = re.compile(r"[1-9][0-9]{16,19}")
_WHERE_IDS_ARE = "turn on Developer Mode in Discord's settings, right-click, and copy the ID"


class DiscordSettings(ChannelSettings):
    token: SecretStr
    api_base: str = "https://discord.com/api"

    def parse_recipients(self, to: str) -> list[str]:
        # A person is accepted as Purser shows one, too.
        chats = [re.sub(r"(?i)^discord:", "", item) for item in to.replace(",", " ").split()]
        if not all(map(_ID.fullmatch, chats)):
            raise ValueError("should be a person's or a channel's id, of 17 to 20 digits; put commas between several")
        return chats

    @field_validator("token", mode="before")
    @classmethod
    def _well_formed_token(cls, value: Any) -> str:
        token = (value.get_secret_value() if isinstance(value, SecretStr) else str(value)).strip().removeprefix("Bot ")
        if not re.fullmatch(r"[\w-]+\.[\w-]+\.[\w-]+", token, re.ASCII):
            raise ValueError(
                "this is not a bot token, which has three parts with dots between them; "
                "copy it from your application's Bot page at discord.com/developers/applications"
            )
        return token

    @field_validator("api_base")
    @classmethod
    def _web_address(cls, value: str) -> str:
        if not is_web_address(value):
            raise ValueError("expected an address such as https://discord.com/api")
        return value.rstrip("/")

    @field_validator("admins", "allow")
    @classmethod
    def _people(cls, ids: tuple[str, ...]) -> tuple[str, ...]:
        return _checked(ids, "person")

    @field_validator("allow_chats")
    @classmethod
    def _channels(cls, ids: tuple[str, ...]) -> tuple[str, ...]:
        return _checked(ids, "channel")


def _checked(ids: tuple[str, ...], whose: str) -> tuple[str, ...]:
    if not all(map(_ID.fullmatch, ids)):
        # The value is not repeated in the error: it may be a token in the wrong place.
        raise ValueError(f"expected a {whose}'s id of 17 to 20 digits, not a name; {_WHERE_IDS_ARE}")
    return ids
