"""Base classes for the engine's data, and field types that read values the way people write them."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Value(BaseModel):
    """Stored data. Unknown fields are ignored, so a field can be retired without a migration."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Settings(BaseModel):
    """Something a person writes. An unknown key is a mistake, and an error never repeats the input."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, allow_inf_nan=False, defer_build=True
    )


def _as_choice(value: Any) -> Any:
    return re.sub(r"[\s-]+", "_", value.strip().lower()) if isinstance(value, str) else value


# "Best Effort" and "best-effort" both mean best_effort.
LOOSE = BeforeValidator(_as_choice)


class Refusal(Exception):
    """A request that can't be met. The text is for the person who made it."""


_ID_CHARACTERS = "23456789abcdefghjkmnpqrstuvwxyz"


def new_id(length: int = 10) -> str:
    """Short enough to type, with no look-alike characters."""
    return "".join(secrets.choice(_ID_CHARACTERS) for _ in range(length))


def id_for(key: str) -> str:
    """An id like any other, but the same for the same key, so that doing a thing twice makes it once."""
    return "".join(_ID_CHARACTERS[byte % len(_ID_CHARACTERS)] for byte in hashlib.sha256(key.encode()).digest()[:10])


def nearest(word: str, known: Iterable[str]) -> str | None:
    matches = get_close_matches(word.lower(), list(known), n=1, cutoff=0.6)
    return matches[0] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    return f" Did you mean {match}?" if (match := nearest(word, known)) else ""


def shortened(text: str, length: int) -> str:
    """One line of at most `length` characters."""
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"
