"""Loads and checks the config, from a file or from the environment alone."""

from functools import partial
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, get_args, get_origin

from pydantic.alias_generators import to_snake

from bot.config import budgets, channel_plugins, file, hooks, providers
from bot.config.errors import validated
from bot.config.schema import Config
from bot.config.syntax import Lines
from engine.blueprints import library
from engine.memory.settings import CREDENTIALS
from engine.values import Refusal


def load(path: Path | None, *, needs_model: bool = True) -> Config:
    """Returns the checked config. Raises Refusal, naming each key that is wrong."""
    data = file.read(path) if path else {}
    try:
        return _checked(path, data, needs_model=needs_model)
    except Refusal as refusal:
        raise Refusal(in_file(path, refusal)) from None


def in_file(path: Path | None, refusal: Refusal) -> str:
    """Adds the file's name and line numbers to a refusal of the config."""
    if path is None:
        return str(refusal)
    # A pipe, as in --config <(...), can't be read again.
    lines = Lines(file.text_of(path) if path.is_file() else "")
    return "\n  ".join([f"In {path}:", *map(lines.added_to, str(refusal).splitlines())])


def _checked(path: Path | None, data: dict[str, Any], *, needs_model: bool) -> Config:
    _drop_unset_credentials(data.get("memory"))
    data = {**file.expanded(data), "data_dir": file.data_dir(path, data)}
    if not data.get("models") and (picks := providers.with_a_key()):
        data["models"] = {"default": {"model": picks[0].model}}
    if isinstance(blueprints := data.get("blueprints"), dict):
        data["blueprints"] = _by_valid_name(blueprints)
    if isinstance(channels := data.get("channels"), dict):
        data["channels"] = {name: _plugin_settings(name, section, path) for name, section in channels.items()}
    if path:
        _anchor_paths(data, path)

    config = validated(Config, data)
    if needs_model and not config.models:
        variables = ", ".join(pick.variable for pick in providers.PICKS)
        raise Refusal(
            f"No model is set up. Run `purser init`, add [models.default] to the config, or set one of {variables}."
        )
    problems = [
        f"blueprints.{name}.{key}: {why}"
        for name, blueprint in config.blueprints.items()
        for key, why in config.problems(blueprint, at_start=True).items()
    ]
    problems += hooks.problems(config.hooks, config.channel_settings, config.limits.max_text_chars)
    for name, budget in config.budgets.items():
        problems += [f"budgets.{name}.{key}: {why}" for key, why in budgets.problems(config, budget).items()]
    if problems:
        raise Refusal("\n".join(problems))
    return config


def _drop_unset_credentials(memory: Any) -> None:
    """Leaves the memory gateway off if its variables are unset. That is an error only if `mode` asks for hybrid."""
    if not isinstance(memory, dict) or not isinstance(gateway := memory.get("gateway"), dict):
        return
    if str(memory.get("mode")).strip().lower() != "hybrid":
        for key in [key for key in gateway if to_snake(key) in CREDENTIALS]:
            try:
                file.expanded(gateway[key])
            except Refusal:
                del gateway[key]


def _by_valid_name(blueprints: dict[str, Any]) -> dict[str, Any]:
    named = {}
    for given, blueprint in blueprints.items():
        try:
            name = library.valid_name(given)
        except Refusal as refusal:
            raise Refusal(f"blueprints.{given}: {refusal}") from None
        if name in named:
            raise Refusal(f"blueprints.{given}: there are two named {name}; capitals don't tell names apart.")
        named[name] = blueprint
    return named


def _plugin_settings(name: str, section: Any, config_file: Path | None) -> Any:
    settings = channel_plugins.plugin(name).Settings
    if config_file:
        for key, field in settings.model_fields.items():
            if _holds_paths(field.annotation):
                _anchor(config_file, section, f"channels.{name}", field.alias or key)
    return validated(settings, section, f"channels.{name}")


def _holds_paths(annotation: Any) -> bool:
    """Says whether every text in a field is a path: true for `Path | None` and `list[Path]`, not for `Path | str`."""
    if get_origin(annotation) is Annotated:
        return _holds_paths(get_args(annotation)[0])
    parts = [part for part in get_args(annotation) if part not in (NoneType, ...)]
    return all(map(_holds_paths, parts)) if parts else annotation is Path


def _anchor(config_file: Path, section: Any, name: str, key: str, *, program: bool = False) -> None:
    """Makes the relative paths under one key start at the config file's folder."""

    def anchored(given: Any) -> Any:
        if not isinstance(given, str) or (program and not given.startswith(("./", "../", ".\\", "..\\", "~/"))):
            return given  # a program's bare name is looked up on PATH
        return str(file.beside(config_file, given, f"{name}.{key}"))

    if isinstance(section, dict) and key in section:
        given = section[key]
        section[key] = [anchored(item) for item in given] if isinstance(given, list) else anchored(given)


def _anchor_paths(data: dict[str, Any], config_file: Path) -> None:
    anchor = partial(_anchor, config_file)
    anchor(data.get("email"), "email", "ca_file")
    for key in ("ca_file", "cert_file", "key_file"):
        anchor(data.get("cluster"), "cluster", key)
    anchor(data.get("sandbox"), "sandbox", "mounts")
    anchor(data.get("internet"), "internet", "browser_path", program=True)
    for section in ("models", "library"):  # the library's only table is a model too
        for name, model in data[section].items() if isinstance(data.get(section), dict) else ():
            if isinstance(model, dict) and not str(model.get("credentials")).lstrip().startswith("{"):
                anchor(model, f"{section}.{name}", "credentials")
    for name, server in data["mcp"].items() if isinstance(data.get("mcp"), dict) else ():
        anchor(server, f"mcp.{name}", "cwd")
        anchor(server, f"mcp.{name}", "command", program=True)
