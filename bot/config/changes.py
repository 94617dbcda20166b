"""Compares the config in force with a new one, and works out how much of it a running process can take."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from bot.config.schema import Config
from channels import builtin
from channels.settings import ChannelSettings

# What is opened or set up once, as a process starts. So is each channel, apart from its allow lists.
_FIXED = ("data_dir", "database_url", "cluster", "web", "metrics", "log_level", "log_format", "retention")


@dataclass(frozen=True)
class Change:
    config: Config  # the new one, with the old values of the keys that need a restart
    keys: tuple[str, ...]  # that change at once
    needs_restart: tuple[str, ...]


def between(old: Config, new: Config) -> Change:
    kept = {key: getattr(old, key) for key in _FIXED}
    kept |= {name: _with_new_lists(getattr(old, name), getattr(new, name)) for name in builtin.NAMES}
    kept["channels"] = {name: _with_new_lists(was, new.channels.get(name)) for name, was in old.channels.items()}
    config = new.model_copy(update=kept)
    return Change(config, tuple(_differences(old, config)), tuple(_differences(config, new)))


def _with_new_lists(old: Any, new: Any) -> Any:
    """Returns a channel's old settings with the new allow lists."""
    if not (isinstance(old, ChannelSettings) and isinstance(new, ChannelSettings)):
        return old
    return old.model_copy(update={key: getattr(new, key) for key in old.ALLOW_LISTS})


def _differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Names the keys whose values differ. A section that only one side has is named as a whole."""
    if isinstance(old, BaseModel | dict) and isinstance(new, BaseModel | dict):
        before, after = dict(old), dict(new)
        for key in before | after:
            yield from _differences(before.get(key), after.get(key), f"{path}.{key}" if path else key)
    elif old != new:
        yield path
