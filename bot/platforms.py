"""Builds the channels that the config asks for. Each library is imported only if its channel is used."""

from importlib.metadata import entry_points
from typing import Any

from bot.config.schema import Config
from channels.base import Channel
from engine.values import Refusal, did_you_mean

ENTRY_POINT = "purser.channels"


def plugin(name: str) -> Any:
    """Another package's Channel class. It has a `Settings` class, and is constructed with an instance of that."""
    found = entry_points(group=ENTRY_POINT)
    if name not in found.names:
        raise Refusal(f"channels.{name}: no installed package provides this channel.{did_you_mean(name, found.names)}")
    channel = found[name].load()
    if channel.name != name:
        raise Refusal(f"channels.{name}: its package calls the channel {channel.name}; the two names must be the same.")
    return channel


def build(config: Config, name: str) -> Channel:
    if name == "telegram" and config.telegram:
        from channels.telegram.channel import TelegramChannel

        return TelegramChannel(config.telegram, config.web.public_url)
    if name == "slack" and config.slack:
        from channels.slack.channel import SlackChannel

        return SlackChannel(config.slack)
    if name == "email" and config.email:
        from channels.email import EmailChannel

        return EmailChannel(config.email)
    channel: Channel = plugin(name)(config.channels[name])
    return channel


def build_all(config: Config) -> list[Channel]:
    return [build(config, name) for name in config.channel_settings]
