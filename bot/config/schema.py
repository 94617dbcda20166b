"""Every key of the config. config.example.toml explains them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from bot.config.hooks import HookSettings
from bot.config.operations import MetricsSettings, RetentionSettings
from channels import builtin
from channels.settings import ChannelSettings, Section
from engine.schema.blueprint import Blueprint, Notification
from engine.settings import EngineSettings
from engine.values import LOOSE, Settings
from purser_common.language import ENGLISH, LANGUAGES, language_of


def web_address(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]\S*", url.strip()):
        raise ValueError("should be an address that begins with https:// or http://")
    return url.strip().rstrip("/")


class WebSettings(Settings):
    listen: str = "127.0.0.1:8080"
    public_url: str | None = None

    @field_validator("listen", mode="before")
    @classmethod
    def _is_host_and_port(cls, value: Any) -> str:
        host, _, port = str(value).strip().rpartition(":")
        if not (port.isascii() and port.isdigit()) or int(port) > 65535 or "/" in host:
            raise ValueError("should be a host and a port, such as 127.0.0.1:8080")
        return f"{host or '127.0.0.1'}:{port}"

    @field_validator("public_url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        return web_address(url) if url else None

    @property
    def host_and_port(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)


class IntakeSettings(Settings):
    ask_after_minutes: float = Field(60, gt=0)  # for a message older than this, Purser asks before it spends
    pairing: bool = True  # whether an unknown person gets a code, or silence


class Config(builtin.Sections, EngineSettings):
    data_dir: Path
    language: str = ENGLISH  # of a chat whose own is not known
    log_level: Annotated[Literal["debug", "info", "warning", "error"], LOOSE] = "info"
    log_format: Annotated[Literal["text", "json"], LOOSE] = "text"
    web: WebSettings = WebSettings()
    metrics: MetricsSettings = MetricsSettings()
    retention: RetentionSettings = RetentionSettings()
    intake: IntakeSettings = IntakeSettings()
    hooks: dict[str, HookSettings] = {}
    channels: dict[str, Any] = {}  # other packages' channels; loading turns each section into that class's Settings

    @field_validator("language")
    @classmethod
    def _is_spoken(cls, name: str) -> str:
        if (code := language_of(name)) is None:
            raise ValueError(f"should be one of {', '.join(LANGUAGES)}")
        return code

    @field_validator("channels")
    @classmethod
    def _has_each_name_once(cls, plugins: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if twice := [name for name in builtin.NAMES if name in plugins and info.data.get(name)]:
            raise ValueError(f"has {twice[0]}, which is also a top-level section; keep one of the two")
        return plugins

    @property
    def channel_settings(self) -> Mapping[str, Section]:
        built_in = {name: getattr(self, name) for name in builtin.NAMES}
        sections = (*self.channels.items(), *built_in.items())
        return {name: settings for name, settings in sections if settings is not None}

    def allow_list(self, channel: str) -> ChannelSettings:
        settings = self.channel_settings.get(channel)
        return settings if isinstance(settings, ChannelSettings) else ChannelSettings()

    def recipients(self, notification: Notification) -> list[str]:
        """Returns the chats that a notification names. Raises ValueError if its channel can't send to them."""
        settings = self.channel_settings.get(notification.via)
        return (settings if isinstance(settings, Section) else Section()).parse_recipients(
            (notification.to or "").strip()
        )

    def problems(self, blueprint: Blueprint, *, at_start: bool = False) -> dict[str, str]:
        """Says, by key, which of the blueprint's notifications the configured channels can't send.

        `at_start` leaves out recipients on Telegram and Slack, since release 0.1.0 started with any text there.
        """
        found = {}
        for index, notification in enumerate(blueprint.notify):
            if notification.via not in self.channel_settings:
                found[f"notify[{index}].via"] = f"the config has no [{notification.via}] section."
            if at_start and notification.via in ("telegram", "slack"):
                continue
            try:
                self.recipients(notification)
            except ValueError as error:
                found[f"notify[{index}].to"] = f"{error}."
        return found
