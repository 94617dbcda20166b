"""The interface of a tool. The agent loop validates arguments, asks for consent, keeps the deadline and the journal."""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from pydantic import BaseModel

from engine.capacity import UNLIMITED, Kind, Share
from engine.errors import ToolError
from engine.requester import Requester
from engine.schema.provenance import Provenance
from engine.values import Settings

__all__ = ["Fee", "NoOptions", "PartlyDone", "Pay", "Result", "Tool", "ToolContext", "ToolError", "schema_of"]

Args = TypeVar("Args", bound=BaseModel)


@dataclass(frozen=True)
class Result:
    text: str
    images: tuple[str, ...] = ()  # paths in the workspace, shown to models that see
    deliver: tuple[str, ...] = ()  # paths in the workspace that go to the person with the answer
    fetched: tuple[str, ...] = ()  # web addresses whose content this result holds
    final: bool = False  # ends the agent's work, with `text` as its output
    provenance: Provenance | None = None  # where it came from, for tracing


class PartlyDone(ToolError):
    """A failure that may have left files behind."""

    def __init__(self, text: str, provenance: Provenance) -> None:
        super().__init__(text)
        self.provenance = provenance


class Fee(Protocol):
    def waive(self) -> None:
        """Says that the service certainly did not bill this use."""


# Reserves a fee (its name, micro-dollars) in the ledger for the length of a `with` block, then settles it.
Pay = Callable[[str, int], AbstractAsyncContextManager[Fee]]


@dataclass(frozen=True)
class ToolContext:
    workspace: Path  # exists, and belongs to one run or conversation; its `sources` folder must never change
    pay: Pay
    # Names the agent that is calling. Nodes run side by side, so state such as an open page is kept under it.
    caller: str = ""
    secrets: Mapping[str, str] = field(default_factory=dict)  # granted by the blueprint; masked in results
    # Registers what to close when this job stops running in this process: at its end, a Stop or a wait.
    on_close: Callable[[Callable[[], Awaitable[None]]], None] = lambda close: None
    call_key: str = ""  # unique to this call, and the same when it is made again after a crash
    requester: Requester | None = None  # who the work is for
    share: Share = UNLIMITED  # the requester's access to the capacity queues; the deadline stops during a wait
    # Returns the address to fetch for one that the model wrote. Raises ToolError if this agent may not fetch it.
    allowed_address: Callable[[str], str] = str


def schema_of(shape: type[BaseModel]) -> dict[str, Any]:
    """The JSON schema of `shape`, which is worked out once. Each caller gets a copy that it may change."""
    schema: dict[str, Any] = json.loads(_schema_text(shape))
    return schema


@lru_cache(maxsize=256)
def _schema_text(shape: type[BaseModel]) -> str:
    return json.dumps(shape.model_json_schema())


class NoOptions(Settings):
    pass


class Tool(ABC, Generic[Args]):
    name: str
    description: str
    arguments: type[Args]
    read_only: bool = False  # changes nothing, so it fits every stage and is repeated after a crash
    repeatable: bool = False  # changes something, but is safe to make again after a crash
    concurrent: bool = False  # changes something, but may run beside other calls
    deadline: float | None = 60  # seconds; the call is cancelled after that
    needs_vision: bool = False
    needs: Kind | None = None  # the queue in which each call waits for its turn
    # What a blueprint may set for this tool. An instance of it is passed to the constructor.
    Options: ClassVar[type[Settings]] = NoOptions

    def schema(self) -> dict[str, Any]:
        """The JSON schema of the arguments, as the model sees it."""
        return schema_of(self.arguments)

    def risky(self, arguments: Args, context: ToolContext) -> bool:
        """Whether `confirm = "risky"` asks before this call: true if it can act outside the workspace."""
        return not self.read_only

    def turn(self, arguments: Args, context: ToolContext) -> AbstractAsyncContextManager[object]:
        """Surrounds the call. Until it has been entered, the call has not started and its deadline doesn't run."""
        return context.share.turn(self.needs) if self.needs else nullcontext()

    @abstractmethod
    async def run(self, arguments: Args, context: ToolContext) -> Result:
        """Does the work, or raises ToolError. When cancelled, it leaves nothing running."""
