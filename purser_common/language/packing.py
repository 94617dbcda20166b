"""Carries phrases through JSON, as between two processes."""

from typing import Any

from purser_common.language.phrases import Phrase

_KEY = "\0phrase"  # no name of a column or a file has this character


def packed(value: Any) -> Any:
    """The value with an object in place of each phrase, ready for `json.dumps`."""
    if isinstance(value, Phrase):
        return {_KEY: value.recipe}
    if isinstance(value, dict):
        return {key: packed(item) for key, item in value.items()}
    return [packed(item) for item in value] if isinstance(value, list | tuple) else value


def unpacked(value: dict[str, Any]) -> Any:
    """The `object_hook` for `json.loads` that undoes `packed`."""
    return Phrase(value[_KEY]) if _KEY in value else value
