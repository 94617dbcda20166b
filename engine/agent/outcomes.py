"""The ways in which an agent stops."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from engine.budget.ledger import Reached
from engine.model.messages import ModelError
from engine.model.retrying import is_passing


@dataclass(frozen=True)
class Done:
    text: str = ""
    value: BaseModel | None = None
    silent: bool = False  # the agent has nothing to say


@dataclass(frozen=True)
class Failed:
    reason: str
    cause: Literal["agent", "unreadable", "provider"] = "agent"
    refused: bool = False  # the provider objected to what the thread holds, and would do so again


@dataclass(frozen=True)
class Waiting:
    """The agent has asked a person, and goes on when it is run again after the answer."""

    server: str = ""  # set if the question is about a sign-in there, which another agent may have asked first


@dataclass(frozen=True)
class Blocked:
    """The next call doesn't fit a cap or a limit."""

    reached: Reached


@dataclass(frozen=True)
class Offline:
    """The provider is failing or can't be reached. The agent goes on when it is run again later."""

    reason: str
    retry_after: float | None = None  # in seconds; None if the provider named no wait
    unreachable: bool = True  # no connection was made, which may be a wrong address rather than an outage


Pause = Waiting | Blocked | Offline
Outcome = Done | Failed | Pause


def after_error(error: ModelError) -> Offline | Failed:
    if is_passing(error):
        return Offline(str(error), error.retry_after, unreachable=error.kind == "offline")
    return Failed(str(error), "provider", refused=error.kind != "lasting")
