"""Base classes for a channel's section of the config."""

from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator

__all__ = ["ChannelSettings", "Ids", "Section", "is_web_address"]


def _as_ids(value: Any) -> Any:
    """Accepts ids as numbers or strings, in a list or without its brackets."""
    if isinstance(value, str):
        value = value.replace(",", " ").split()
    values = value if isinstance(value, list | tuple) else [value]
    return tuple(str(item).strip() if type(item) in (int, str) else item for item in values)


Ids = Annotated[tuple[str, ...], BeforeValidator(_as_ids)]


def is_web_address(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme in ("http", "https") and bool(parts.hostname)


class Section(BaseModel):
    """The settings of any channel, including one that only sends."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, str_strip_whitespace=True)

    @field_validator("*", mode="before")
    @classmethod
    def _no_boolean_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        """Refuses true and false for a number, since Pydantic would take true for 1."""
        kind = cls.model_fields[info.field_name or ""].annotation
        if isinstance(value, bool) and kind in (int, float, int | None, float | None):
            raise ValueError("should be a number")
        return value

    def parse_recipients(self, to: str) -> list[str]:
        """Returns the chats that a notification's `to` names. `to` is empty if the notification names nobody.

        Raises ValueError for a text that this channel can't send to, with words that begin "should be".
        """
        return [to] if to else []


class ChannelSettings(Section):
    """The settings of a channel that people write to, which say who is let in."""

    ALLOW_LISTS: ClassVar[tuple[str, ...]] = (
        "admins",
        "allow",
        "allow_chats",
    )  # these change without a restart

    admins: Ids = ()
    allow: Ids = ()
    allow_chats: Ids = ()  # everyone may use the bot inside these chats

    @property
    def receives(self) -> bool:
        """Whether people can write through the channel. Some have settings with which they only send."""
        return True
