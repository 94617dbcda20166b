"""The `[hooks.NAME]` sections: webhooks that start runs."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SecretStr, field_validator

from bot.config import ids
from bot.config.operations import SHORTEST_TOKEN
from channels.messages import Address
from channels.settings import Ids, Section
from engine.blueprints.library import DEFAULT
from engine.money import Usd
from engine.values import Settings

PREFIX = "/hooks"
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")


def as_text(value: Any) -> str:
    """A value in the form in which filters compare it, so that 7 and "7" are the same."""
    return value if isinstance(value, str) else json.dumps(value)


def _as_conditions(table: Any) -> dict[str, tuple[str, ...]]:
    if not isinstance(table, dict):
        raise ValueError('should be a table, such as { status = "firing" }')
    return dict(_flattened(table))


def _flattened(table: dict[str, Any], within: str = "") -> Iterator[tuple[str, tuple[str, ...]]]:
    """TOML reads `a.b = 1` as nested tables, and `"a.b" = 1` as one key. Both mean the same path here."""
    for key, given in table.items():
        values = given if isinstance(given, list | tuple) else [given]
        if isinstance(given, dict) and given:
            yield from _flattened(given, f"{within}{key}.")
        elif values and all(isinstance(value, str | int | float) for value in values):
            yield within + key, tuple(map(as_text, values))
        else:
            raise ValueError(f"should give {within}{key} a text, a number, true or false, or a list of these")


Conditions = Annotated[dict[str, tuple[str, ...]], BeforeValidator(_as_conditions)]


class HookSettings(Settings):
    secret: SecretStr
    objective: str
    to: str  # the chat that its runs answer in
    blueprint: str = DEFAULT
    monthly_usd: Usd = 5
    managers: Ids = ()  # besides the admins, they may answer its runs' questions and raise its cap
    events: tuple[str, ...] = ()  # values of GitHub's X-GitHub-Event header; empty lets all through
    filter: Conditions = {}  # a payload has to meet all of these
    ignore: Conditions = {}  # and none of these
    fields: tuple[str, ...] = ()  # the paths to keep of a payload; empty keeps all of it
    per_minute: int = Field(300, ge=1, le=6000)
    max_kb: int = Field(1024, ge=1, le=10_240)
    min_interval_seconds: float = Field(0, ge=0, le=7 * 86_400)  # from one run's start to the next

    @field_validator("secret")
    @classmethod
    def _is_hard_to_guess(cls, secret: SecretStr) -> SecretStr:
        text = secret.get_secret_value().strip()
        if len(text) < SHORTEST_TOKEN or not (text.isascii() and text.isprintable()):
            raise ValueError(f"should be at least {SHORTEST_TOKEN} ASCII characters; `openssl rand -hex 24` makes one")
        return SecretStr(text)

    @field_validator("objective")
    @classmethod
    def _says_something(cls, objective: str) -> str:
        if not objective.strip():
            raise ValueError("should say what a run is to do with the payload")
        return objective

    def chat(self, channels: Mapping[str, Section]) -> Address | None:
        """The chat to answer in. It is None if a reload brought the hook along with a channel that needs a restart."""
        try:
            return chat_named(self.to, channels)
        except ValueError:
            return None


def chat_named(to: str, channels: Mapping[str, Section]) -> Address:
    """Reads the name of one chat, such as "slack:C0123ABCD". Raises ValueError, with words that follow a key."""
    channel, _, chat = to.strip().partition(":")
    if not (channel and chat.strip()):
        raise ValueError("should be a channel and a chat's id, such as slack:C0123ABCD or telegram:-1001234")
    if (settings := channels.get(channel := channel.lower())) is None:
        raise ValueError(f"the config has no [{channel[:40]}] section")
    chats = (settings if isinstance(settings, Section) else Section()).parse_recipients(chat.strip())
    if len(chats) != 1:
        raise ValueError("should name one chat")
    return Address(channel=channel, chat=chats[0])


def problems(hooks: Mapping[str, HookSettings], channels: Mapping[str, Section], longest_text: int) -> Iterator[str]:
    """Says which of the hooks' keys don't fit the rest of the config, and why."""
    for name, hook in hooks.items():
        if not _NAME.fullmatch(name):
            yield f"hooks.{name}: a name has up to 40 small letters, digits, hyphens and underscores."
        try:
            chat_named(hook.to, channels)
        except ValueError as error:
            yield f"hooks.{name}.to: {error}."
        if len(hook.objective) > longest_text:
            yield f"hooks.{name}.objective: it is longer than limits.max_text_chars, which is {longest_text:,}."
        for manager in hook.managers:
            channel, _, own_id = manager.partition(":")
            if not own_id or channel not in channels:
                yield f"hooks.{name}.managers: should be people on a channel of this config, such as slack:U0123ABCD."
                break
            if why := ids.problem(channels, manager, is_chat=False):
                yield f"hooks.{name}.managers: {why}"
                break
