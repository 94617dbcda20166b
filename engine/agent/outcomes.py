"""The ways in which an agent stops."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from engine.budget.ledger import Reached


@dataclass(frozen=True)
class Done:
    text: str = ""
    value: BaseModel | None = None


@dataclass(frozen=True)
class Failed:
    reason: str
    cause: Literal["agent", "unreadable", "provider"] = "agent"


@dataclass(frozen=True)
class Waiting:
    """It has asked a person, and goes on when it is run again after the answer."""


@dataclass(frozen=True)
class Blocked:
    reached: Reached


@dataclass(frozen=True)
class Offline:
    reason: str


Pause = Waiting | Blocked | Offline
Outcome = Done | Failed | Pause
