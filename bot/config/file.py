"""Finds and reads a config file, however it was saved."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

import platformdirs

from engine.sources.formats import decode
from engine.values import Refusal, nearest

VARIABLE = "PURSER_CONFIG"
_REFERENCE = re.compile(r"\$?\$\{([A-Za-z_]\w*)\}")


def usual_path() -> Path:
    if chosen := os.environ.get(VARIABLE):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_config_path("purser", appauthor=False) / "config.toml"


def find(given: Path | None) -> Path | None:
    """The current folder is never searched: a config can start programs, so it must be one that was chosen."""
    if given or os.environ.get(VARIABLE):
        return (given or usual_path()).expanduser().absolute()
    return usual_path() if usual_path().exists() else None


def read(path: Path) -> dict[str, Any]:
    try:
        text = decode(path.read_bytes())
    except FileNotFoundError:
        raise Refusal(f"There is no file at {path}.") from None
    except OSError as error:
        raise Refusal(f"Can't read {path}: {error.strerror}.") from None
    except Refusal:
        raise Refusal(f"{path} is not plain text. Save it from a text editor.") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"{path} is not valid TOML: {error}.{_hint(text, str(error))}") from None
    except (ValueError, RecursionError):
        raise Refusal(f"{path} holds a number that is too long, or brackets that are nested too deeply.") from None


def expanded(value: Any, key: str = "") -> Any:
    """Fills in `${NAME}` from the environment, and `$${NAME}` stays as `${NAME}`. A Refusal names each unset one."""
    unset: list[str] = []

    def filled(item: Any, path: str) -> Any:
        if isinstance(item, dict):
            return {name: filled(inner, f"{path}.{name}".lstrip(".")) for name, inner in item.items()}
        if isinstance(item, list):
            return [filled(inner, path) for inner in item]
        return _REFERENCE.sub(lambda reference: variable(reference, path), item) if isinstance(item, str) else item

    def variable(reference: re.Match[str], path: str) -> str:
        if reference[0].startswith("$$"):
            return reference[0][1:]
        if not (found := os.environ.get(reference[1], "").strip()):
            unset.append(f"{path}: the environment variable {reference[1]} is not set.")
        return found

    result = filled(value, key)
    if unset:
        raise Refusal("\n".join(unset))
    return result


def beside(config_file: Path, given: str, key: str) -> Path:
    """A relative path starts at the config file's folder."""
    if not given.strip() or re.search(r"[\x00-\x1f]", given):  # as "C:\temp" has, once its \t is read as a tab
        raise Refusal(f"{key}: should be a path. Put a Windows path in single quotes.")
    try:
        return config_file.parent / Path(given.strip()).expanduser()
    except RuntimeError:
        raise Refusal(f"{key}: the home folder that it begins with is not known.") from None


def data_dir(path: Path | None, data: dict[str, Any]) -> Path:
    given = expanded(data.get("data_dir"), "data_dir")
    if given is None or path is None:
        _refuse_misspelling(data, "data_dir")
        return platformdirs.user_data_path("purser", appauthor=False)
    if not isinstance(given, str):
        raise Refusal("data_dir: should be the path of a folder, in quotes.")
    return beside(path, given, "data_dir")


def database_url(data: dict[str, Any]) -> str | None:
    given = expanded(data.get("database_url"), "database_url")
    if given is None:
        _refuse_misspelling(data, "database_url")
    if given is None or (isinstance(given, str) and given.startswith(("postgresql://", "postgres://"))):
        return given
    raise Refusal("database_url: should begin with postgresql://.")


def _refuse_misspelling(data: dict[str, Any], wanted: str) -> None:
    """Some commands read only these two keys. Looking in the wrong place would show no runs, and no error."""
    for key in data:
        if nearest(key, ["data_dir", "database_url"]) == wanted:
            raise Refusal(f"{key}: unknown key. Did you mean {wanted}?")


def _hint(text: str, error: str) -> str:
    number = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    if "overwrite" in error or "twice" in error:
        return " A key or a [section] may appear only once."
    if line.startswith("```"):
        return " Take out the lines of backticks, which only frame an example."
    if re.search("[“”‘’]", line):
        return ' Use straight quotes ("), not curly ones.'
    if re.search("[\xa0\u200b\u202f\ufeff]", line):
        return " That line has an invisible character, such as a no-break space: type it again."
    if "\\" in line:
        return " Put a Windows path in single quotes."
    if re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return " Write true and false in lower case."
    if re.search(r"=\s*\d+,\d", line):
        return " A number has a point for decimals, and no comma."
    return " Text needs quotes around it." if "=" in line and not re.search("[\"']", line) else ""
