"""Finds and reads a config file, however it was saved."""

import codecs
import os
import re
import tomllib
from pathlib import Path
from typing import Any

import platformdirs

from engine.values import Refusal, nearest

VARIABLE = "PURSER_CONFIG"
_REFERENCE = re.compile(r"\$?\$\{([A-Za-z_]\w*)\}")


def usual_path() -> Path:
    return Path(os.environ.get(VARIABLE) or platformdirs.user_config_path("purser", appauthor=False) / "config.toml")


def find(given: Path | None) -> Path | None:
    """The current folder is never searched: a config can start programs, so it must be one that was chosen."""
    if given or os.environ.get(VARIABLE):
        return (given or usual_path()).expanduser().absolute()
    return usual_path() if usual_path().exists() else None


def read(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise Refusal(f"There is no file at {path}.") from None
    except OSError as error:
        raise Refusal(f"Can't read {path}: {error.strerror}.") from None
    text = _decoded(data).replace("\r\n", "\n").replace("\r", "\n")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"{path} is not valid TOML: {error}.{_hint(text, str(error))}") from None


def expanded(value: Any, key: str = "") -> Any:
    """Fills in `${NAME}` from the environment. `$${NAME}` stays as `${NAME}`."""
    if isinstance(value, dict):
        return {name: expanded(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, list):
        return [expanded(item, key) for item in value]

    def variable(reference: re.Match[str]) -> str:
        if reference[0].startswith("$$"):
            return reference[0][1:]
        if not (found := os.environ.get(reference[1], "").strip()):
            raise Refusal(f"{key}: the environment variable {reference[1]} is not set.")
        return found

    return _REFERENCE.sub(variable, value) if isinstance(value, str) else value


def data_dir(path: Path | None, data: dict[str, Any]) -> Path:
    given = expanded(data.get("data_dir"), "data_dir")
    if given is None or path is None:
        # Looking in the wrong folder would show no runs, and no error.
        if misspelt := next((key for key in data if nearest(key, ["data_dir"]) and key != "database_url"), None):
            raise Refusal(f"{misspelt}: unknown key. Did you mean data_dir?")
        return platformdirs.user_data_path("purser", appauthor=False)
    if not isinstance(given, str) or not given.strip():
        raise Refusal("data_dir: should be the path of a folder.")
    return path.parent / Path(given.strip()).expanduser()


def _decoded(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def _hint(text: str, error: str) -> str:
    number = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    if re.search("[“”‘’]", line):
        return ' Use straight quotes ("), not curly ones.'
    if "\\" in line:
        return " Put a Windows path in single quotes."
    return " Text needs quotes around it." if "=" in line and not re.search("[\"']", line) else ""
