"""Builds the channels that the config has a section for. No other channel's library is imported."""

from bot.config.channel_plugins import configured
from bot.config.schema import Config
from channels.base import Channel


def build(config: Config, name: str) -> Channel:
    return configured(config, name).create(config.channel_settings[name], public_url=config.web.public_url)


def build_all(config: Config) -> list[Channel]:
    return [build(config, name) for name in config.channel_settings]


def receiving(config: Config) -> list[str]:
    """Names the configured channels through which people can write to Purser."""
    sections = config.channel_settings.items()
    return [name for name, settings in sections if configured(config, name).capabilities_for(settings).receives]
