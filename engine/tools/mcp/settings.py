"""An [mcp.NAME] section of the config."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from engine.values import LOOSE, Settings

SHORTEST_SECRET = 8  # masking "1" or "true" would garble every result


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


Patterns = Annotated[tuple[str, ...], BeforeValidator(_as_list)]  # over the server's own names for its tools
Secrets = dict[str, Annotated[SecretStr, BeforeValidator(_as_text)]]


def _is_https_or_loopback(url: str) -> bool:
    """OAuth sends tokens only to such an address."""
    return bool(re.match(r"https://[^\s/]|http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?([/?]|$)", url))


class OAuthClientSettings(Settings):
    """A client that an admin has registered with the service, for one that lets no program register itself."""

    issuer: str  # the secret is sent to this authorization server alone
    id: Annotated[str, BeforeValidator(_as_text)] = Field(min_length=1)
    secret: SecretStr | None = None

    @field_validator("issuer")
    @classmethod
    def _is_safe(cls, issuer: str) -> str:
        if not _is_https_or_loopback(issuer) or re.search(r"[\s?#@]", issuer):
            raise ValueError("must be the authorization server's address, such as https://login.example.com")
        return issuer


class McpServerSettings(Settings):
    command: str | None = None
    args: tuple[str, ...] = Field((), repr=False)
    env: Secrets = Field(default_factory=dict)
    cwd: Path | None = None

    url: SecretStr | None = None  # some services put the key in it
    headers: Secrets = Field(default_factory=dict)
    # Left out, each person signs in if the server asks for that.
    sign_in: Annotated[Literal["personal", "shared"], LOOSE] | None = None
    scopes: tuple[Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")], ...] | None = None  # else what the server suggests
    client: OAuthClientSettings | None = None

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

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        if (self.needs_sign_in or self.scopes is not None) and not self.may_sign_in:
            raise ValueError("signing in needs a `url` that starts with https://, and no Authorization in `headers`")
        return self

    @property
    def needs_sign_in(self) -> bool:
        """Whether the config says so. A server that `may_sign_in` can also ask for one by itself."""
        return bool(self.sign_in or self.client)

    @property
    def may_sign_in(self) -> bool:
        url = self.url.get_secret_value() if self.url else ""
        has_credentials = re.match(r"\w+://[^/]*@", url) or any(
            name.lower() == "authorization" for name in self.headers
        )
        return _is_https_or_loopback(url) and not has_credentials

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
