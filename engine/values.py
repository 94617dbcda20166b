"""Base classes for the engine's data, and field types that read values the way people write them."""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from purser_common.language import joined, phrase

__all__ = [
    "LOOSE",
    "NeedsAdmin",
    "Refusal",
    "Settings",
    "Value",
    "did_you_mean",
    "id_for",
    "nearest",
    "new_id",
    "shortened",
]


class Value(BaseModel):
    """Stored data. Unknown fields are ignored, so a field can be retired without a migration."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Settings(BaseModel):
    """Settings that a person writes. An unknown key is a mistake, and an error never repeats the input."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _read_as_meant(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        readers = _readers(cls)
        return {key: readers[key](value) if key in readers else value for key, value in data.items()}


@cache
def _readers(section: type[BaseModel]) -> dict[str, Callable[[Any], Any]]:
    """Returns a converter for each key that holds a number or a list, unless its type has a validator of its own."""
    readers: dict[str, Callable[[Any], Any]] = {}
    for key, field in section.model_fields.items():
        if any(isinstance(note, BeforeValidator) for note in field.metadata):
            continue
        kinds = get_args(field.annotation) if get_origin(field.annotation) in (Union, UnionType) else [field.annotation]
        if float in kinds:
            readers[key] = _no_boolean
        elif int in kinds:
            readers[key] = _as_count
        elif tuple in map(get_origin, kinds):
            readers[key] = _as_one_item
    return readers


def _no_boolean(value: Any) -> Any:
    """Turns a boolean into text, so that it is refused. Pydantic would read `journal_days = true` as one day."""
    return str(value) if isinstance(value, bool) else value


def _as_count(value: Any) -> Any:
    grouped = isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", value.strip())
    return value.replace(",", "") if grouped else _no_boolean(value)


def _as_one_item(value: Any) -> Any:
    """Wraps a single word in a list. Text with a space or a comma could be several items, and is left to be refused."""
    return [value] if isinstance(value, str) and re.fullmatch(r"[^\s,]+", value) else value


def _as_choice(value: Any) -> Any:
    return re.sub(r"[\s-]+", "_", value.strip().lower()) if isinstance(value, str) else value


# "Best Effort" and "best-effort" both mean best_effort.
LOOSE = BeforeValidator(_as_choice)


class Refusal(Exception):
    """A request that can't be met.

    The text is for the person who made it. `code` and `params` are for programs: a code never changes once released,
    and the parameters hold the values that the text mentions.
    """

    code = "refused"

    def __init__(self, *args: object, code: str | None = None, **params: str | float | None) -> None:
        super().__init__(*args)
        self.code, self.params = code or self.code, params


class NeedsAdmin(Refusal):
    code = "needs_admin"


_ID_CHARACTERS = b"23456789abcdefghjkmnpqrstuvwxyz"
_BYTE_TO_ID_CHARACTER = (_ID_CHARACTERS * 9)[:256]


def new_id(length: int = 10) -> str:
    """Returns a random id that is short enough to type, with no look-alike characters."""
    return secrets.token_bytes(length).translate(_BYTE_TO_ID_CHARACTER).decode()


def id_for(key: str) -> str:
    """Derives an id from an idempotency key, so that a repeated request finds what the first one made."""
    return hashlib.sha256(key.encode()).digest()[:10].translate(_BYTE_TO_ID_CHARACTER).decode()


def nearest(word: str, known: Iterable[str], *, likeness: float = 0.6) -> str | None:
    matches = get_close_matches(word.lower(), list(known), n=1, cutoff=likeness)
    return matches[0] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    return joined([" ", phrase("Did you mean {name}?", name=match)], "") if (match := nearest(word, known)) else ""


def shortened(text: str, length: int) -> str:
    """One line of at most `length` characters."""
    line = " ".join(text[: length * 4].split())
    if line == text and len(line) <= length:
        return text  # the same object, so that a phrase can still be translated
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"
