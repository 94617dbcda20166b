"""An [mcp.NAME] section of the config."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from engine.values import Settings

SHORTEST_SECRET = 8  # masking "1" or "true" would garble every result


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


Patterns = Annotated[tuple[str, ...], BeforeValidator(_as_list)]  # over the server's own names for its tools
Secrets = dict[str, Annotated[SecretStr, BeforeValidator(_as_text)]]


class McpServerSettings(Settings):
    command: str | None = None
    args: tuple[str, ...] = Field((), repr=False)
    env: Secrets = Field(default_factory=dict)
    cwd: Path | None = None

    url: SecretStr | None = None  # some services put the key in it
    headers: Secrets = Field(default_factory=dict)

    tools: Patterns = ("*",)
    exclude: Patterns = ()
    read_only: Patterns = ()  # these fit every stage, and are repeated after a crash
    safe: Patterns = ()  # these are not risky
    deadline: float = Field(60, gt=0)
    connect_deadline: float = Field(30, gt=0)

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None and not re.fullmatch(r"https?://[^\s/]\S*", url.get_secret_value()):
            raise ValueError("must be an address that starts with https:// or http://")
        return url

    @field_validator("headers")
    @classmethod
    def _fit_on_a_line(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        values = {name: value.get_secret_value().strip() for name, value in headers.items()}
        if not all(value.isascii() and value.isprintable() for value in values.values()):
            raise ValueError("each value must be one line of ASCII")
        return {name: SecretStr(value) for name, value in values.items()}

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        if self.url and (self.args or self.env or self.cwd):
            raise ValueError("`args`, `env` and `cwd` go with `command`, not with `url`")
        if self.command and self.headers:
            raise ValueError("`headers` goes with `url`, not with `command`")
        return self

    def offers(self, tool: str) -> bool:
        return matches(tool, self.tools) and not matches(tool, self.exclude)

    def masked(self, text: str) -> str:
        """`text` without the credentials in this section, which a server may well repeat."""
        secrets = [value.get_secret_value() for value in (*self.env.values(), *self.headers.values())]
        secrets += [value.get_secret_value().rpartition(" ")[2] for value in self.headers.values()]  # after "Bearer"
        if self.url:
            url = self.url.get_secret_value()
            parts = urlsplit(url)
            secrets += [url, parts.password or "", *(value for _, value in parse_qsl(parts.query))]
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= SHORTEST_SECRET:
                text = text.replace(secret, "[secret]")
        return text


def matches(tool: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)
