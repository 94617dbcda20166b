"""From a file, or from the environment alone, to a checked Config."""

from pathlib import Path
from typing import Any

from bot import platforms
from bot.cards import notifications
from bot.config import file, providers
from bot.config.errors import validated
from bot.config.schema import Config
from engine.values import Refusal


def load(path: Path | None) -> Config:
    """Raises Refusal, naming each key that is wrong."""
    data = file.read(path) if path else {}
    try:
        return _checked(path, data)
    except Refusal as refusal:
        raise Refusal(in_file(path, refusal)) from None


def in_file(path: Path | None, refusal: Refusal) -> str:
    return f"In {path}:\n" + "\n".join(f"  {line}" for line in str(refusal).splitlines()) if path else str(refusal)


def _checked(path: Path | None, data: dict[str, Any]) -> Config:
    data = {**file.expanded(data), "data_dir": file.data_dir(path, data)}
    if not data.get("models") and (picks := providers.with_a_key()):
        data["models"] = {"default": {"model": picks[0].model}}
    if isinstance(blueprints := data.get("blueprints"), dict):
        data["blueprints"] = {name.strip().lower(): blueprint for name, blueprint in blueprints.items()}
    if isinstance(channels := data.get("channels"), dict):
        data["channels"] = {
            name: validated(platforms.plugin(name).Settings, section, f"channels.{name}")
            for name, section in channels.items()
        }
    if path:
        _anchor(data.get("email"), "ca_file", path)
        for server in data["mcp"].values() if isinstance(data.get("mcp"), dict) else ():
            _anchor(server, "cwd", path)

    config = validated(Config, data)
    if not config.models:
        variables = ", ".join(pick.variable for pick in providers.PICKS)
        raise Refusal(
            f"No model is set up. Run `purser init`, add [models.default] to the config, or set one of {variables}."
        )
    problems = [
        f"blueprints.{name}.{key}: {why}"
        for name, blueprint in config.blueprints.items()
        for key, why in notifications.objections(config, blueprint).items()
    ]
    if problems:
        raise Refusal("\n".join(problems))
    return config


def _anchor(section: Any, key: str, config_file: Path) -> None:
    """A relative path starts at the config file's folder."""
    if isinstance(section, dict) and isinstance(section.get(key), str):
        section[key] = config_file.parent / Path(section[key]).expanduser()
