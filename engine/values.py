"""Base classes for the engine's data, and field types that read values the way people write them."""

import re
import secrets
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


def new_id(length: int = 10) -> str:
    """Short enough to type, with no look-alike characters."""
    return "".join(secrets.choice("23456789abcdefghjkmnpqrstuvwxyz") for _ in range(length))
