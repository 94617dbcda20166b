"""The `[internet]` section of the config, and the field types that the web tools' options share."""

import ipaddress
import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from engine.money import Usd
from engine.values import LOOSE, Settings

ContextSize = Annotated[Literal["low", "medium", "high"], LOOSE]


def _domain(text: str) -> str:
    try:
        name = text.strip().removeprefix("*.").strip(".").encode("idna").decode().lower()
    except UnicodeError:
        name = ""
    if not re.fullmatch(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*", name):
        raise ValueError("must be a host name such as example.com, with no scheme, port or path")
    return name


def _host_or_network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text.strip(), strict=False))
    except ValueError:
        if "*" in text or not re.search(r"[^\d./\s]", text) or "/" in text:
            raise ValueError("must be one host name, an address, or a network such as 10.0.0.0/8") from None
        return _domain(text)


def _location(text: str) -> str:
    if not (match := re.fullmatch(r"([A-Za-z]{2})[-_]([A-Za-z]{2})", text.strip())):
        raise ValueError("must be a language and a country, such as en-US or de-CH")
    return f"{match[1].lower()}-{match[2].upper()}"


Domain = Annotated[str, AfterValidator(_domain)]
Location = Annotated[str, AfterValidator(_location)]


class WebSettings(Settings):
    search: Annotated[Literal["duckduckgo", "searxng", "brave", "tavily"], LOOSE] = "duckduckgo"
    search_url: str | None = None  # the service's base address
    search_key: SecretStr | None = None
    search_usd: Annotated[Usd, Field(le=10)] | None = None  # for one search
    allow_private: tuple[Annotated[str, AfterValidator(_host_or_network)], ...] = ()
    browser_path: str | None = None
    browser_sandbox: bool = True

    @field_validator("search_url")
    @classmethod
    def _is_a_base_address(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.port == 0:
                raise ValueError("must be an http or https address with no query")
        return url

    @field_validator("search_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value().strip() if key else ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("holds a character that no key has")
        return SecretStr(text) if text else None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        paid = self.search in ("brave", "tavily")
        if self.search == "searxng" and not self.search_url:
            raise ValueError("searxng needs search_url")
        if paid and not self.search_key:
            raise ValueError(f"{self.search} needs search_key")
        if paid and self.search_usd is None:
            raise ValueError(f"{self.search} needs search_usd, the price of one search; 0 is a price")
        if self.search_key and not paid:
            raise ValueError('search_key needs search = "brave" or "tavily"')
        return self
