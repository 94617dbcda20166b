"""The `[slack]` section of the config."""

import re
from typing import Any, Self

from pydantic import SecretStr, ValidationInfo, field_validator, model_validator

from channels.settings import ChannelSettings, Ids, is_web_address

_BOT_TOKEN = "the Bot User OAuth Token (xoxb-…), under OAuth & Permissions"
_APP_TOKEN = "an app-level token (xapp-…), under Basic Information"


class SlackSettings(ChannelSettings):
    ALLOW_LISTS = (*ChannelSettings.ALLOW_LISTS, "allow_workspace", "allow_groups")

    bot_token: SecretStr
    app_token: SecretStr | None = None  # Socket Mode; without it, HTTP
    signing_secret: SecretStr | None = None
    api_base: str = "https://slack.com/api/"
    allow_workspace: bool = False
    allow_groups: Ids = ()

    def parse_recipients(self, to: str) -> list[str]:
        """Takes ids only. Slack would post to a channel's name, but takes no name for an edit or a file."""
        try:
            return list(_ids(tuple(to.replace(",", " ").split()), "UWCGD", "ids"))
        except ValueError:
            raise ValueError(
                "should be a member's or a channel's id, such as U0123ABCD or C0123ABCD, and not a name; "
                "put commas between several"
            ) from None

    @field_validator("bot_token", "app_token", "signing_secret", mode="before")
    @classmethod
    def _tidy(cls, value: Any, info: ValidationInfo) -> Any:
        """Strips the line break that a pasted token often has, and takes an empty string as not set."""
        if not isinstance(value, str):
            return value
        return value.strip() or ("" if info.field_name == "bot_token" else None)

    @field_validator("bot_token")
    @classmethod
    def _is_bot_token(cls, token: SecretStr) -> SecretStr:
        if token.get_secret_value().startswith("xapp-"):
            raise ValueError(f"this is an app-level token, which belongs in app_token; bot_token is {_BOT_TOKEN}")
        if not _looks_like(token, "xoxb-"):
            raise ValueError(f"expected {_BOT_TOKEN}")
        return token

    @field_validator("app_token")
    @classmethod
    def _is_app_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token and token.get_secret_value().startswith("xoxb-"):
            raise ValueError(f"this is a bot token, which belongs in bot_token; app_token is {_APP_TOKEN}")
        if token and not _looks_like(token, "xapp-"):
            raise ValueError(f"expected {_APP_TOKEN}")
        return token

    @field_validator("signing_secret")
    @classmethod
    def _is_no_token(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret and secret.get_secret_value().startswith(("xoxb-", "xoxp-", "xapp-")):
            raise ValueError("this is a token; the Signing Secret is under Basic Information, App Credentials")
        return secret

    @field_validator("api_base")
    @classmethod
    def _is_url(cls, url: str) -> str:
        if not is_web_address(url):
            raise ValueError("expected a URL such as https://slack.com/api/")
        return url.rstrip("/") + "/"

    @field_validator("admins", "allow")
    @classmethod
    def _are_member_ids(cls, people: tuple[str, ...]) -> tuple[str, ...]:
        return _ids(people, "UW", "member ids such as U0123ABCD (a profile's menu has Copy member ID)")

    @field_validator("allow_chats")
    @classmethod
    def _are_channel_ids(cls, chats: tuple[str, ...]) -> tuple[str, ...]:
        return _ids(chats, "CGD", "channel ids such as C0123ABCD (at the foot of a channel's details)")

    @field_validator("allow_groups")
    @classmethod
    def _are_group_ids(cls, groups: tuple[str, ...]) -> tuple[str, ...]:
        return _ids(groups, "S", "user group ids such as S0123ABCD (a group's menu has Copy group ID)")

    @model_validator(mode="after")
    def _can_receive(self) -> Self:
        if not self.app_token and not self.signing_secret:
            raise ValueError("set app_token (for Socket Mode) or signing_secret (for HTTP)")
        return self


def _ids(given: tuple[str, ...], initials: str, wanted: str) -> tuple[str, ...]:
    """Writes ids as Slack does. In lower case, only length and a digit tell an id from a name such as ursula."""
    ids = []
    for item in given:
        bare = re.sub(r"(?i)^slack:", "", item)  # as Purser shows a person
        found = bare.upper() if re.fullmatch(r"[A-Za-z][0-9][A-Za-z0-9]{7,}", bare) else bare
        if not re.fullmatch(f"[{initials}][A-Z0-9]+", found):
            # Not repeated in the error: it may be a token in the wrong place.
            raise ValueError(f"expected {wanted}, not names or ids of another kind")
        ids.append(found)
    return tuple(ids)


def _looks_like(token: SecretStr, prefix: str) -> bool:
    text = token.get_secret_value()
    return text.startswith(prefix) and all("!" <= character <= "~" for character in text)
