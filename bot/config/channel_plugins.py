"""Finds a channel's class by its entry point. Purser's own channels register as those of other packages do."""

from importlib.metadata import EntryPoint, entry_points

from bot.config.schema import Config
from channels import builtin
from channels.base import Channel
from engine.values import Refusal, did_you_mean
from purser_common.extras import install_command

ENTRY_POINT = "purser.channels"
# No other package may take these names. It would take over that channel's people, and the terminal's are all admins.
# Purser's later channels are not listed, so that a plug-in which had such a name first goes on working.
BUILT_IN = ("telegram", "slack", "email", "terminal")

_OWN_DISTRIBUTION = "purser-gateway"


def configured(config: Config, name: str) -> type[Channel]:
    """Returns the class for one of the config's channels."""
    return plugin(name) if name in config.channels else channel_class(name)


def channel_class(name: str) -> type[Channel]:
    """Imports a channel, and with it the platform's library. Raises Refusal if that can't be done."""
    if name not in (*BUILT_IN, *builtin.NAMES):
        return plugin(name)
    if (entry := _installed(own=True).get(name)) is None:
        raise Refusal(
            f"{name}: Purser's installation is out of date, and doesn't list this channel. "
            "Install Purser again; in a clone, `scripts/run` does that."
        )
    return _loaded(entry, name)


def plugin(name: str) -> type[Channel]:
    """Returns the class for a section under `[channels]`. Purser's own channels have theirs at the top level."""
    section, installed = f"channels.{name}", _installed(own=False)
    if name in BUILT_IN or (name in builtin.NAMES and name not in installed):
        raise Refusal(f"{section}: this name belongs to one of Purser's own channels.")
    if name not in installed:
        close = did_you_mean(name, [other for other in installed if other not in BUILT_IN])
        raise Refusal(f"{section}: no installed package provides this channel.{close}")
    return _loaded(installed[name], section)


def _installed(*, own: bool) -> dict[str, EntryPoint]:
    def is_own(entry: EntryPoint) -> bool:
        return entry.dist is not None and entry.dist.name == _OWN_DISTRIBUTION

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT) if is_own(entry) == own}


def _loaded(entry: EntryPoint, section: str) -> type[Channel]:
    try:
        channel: type[Channel] = entry.load()
    except (ImportError, AttributeError) as error:
        if isinstance(error, ModuleNotFoundError) and (packages := _extra_of(entry)):
            command = install_command(" ".join(f'"{package}"' for package in packages))
            raise Refusal(f"{section}: this channel needs the extra `{entry.name}`. Run: {command}") from None
        raise Refusal(f"{section}: its package can't be loaded ({error}).") from None
    if channel.name != entry.name:
        raise Refusal(f"{section}: its package calls the channel {channel.name}; the two names must be the same.")
    return channel


def _extra_of(entry: EntryPoint) -> list[str]:
    """Returns the requirements of the extra that has the channel's name."""
    parts = (line.replace('"', "'").partition(";") for line in (entry.dist and entry.dist.requires) or ())
    return [package.strip() for package, _, marker in parts if marker.strip() == f"extra == '{entry.name}'"]
