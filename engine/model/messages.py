"""A request to a model, the ways in which it can fail, and the interface of whatever carries it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from engine.schema.messages import Message, Reply, Usage

if TYPE_CHECKING:
    from engine.model.catalog import Model
    from engine.schema.blueprint import Stage


@dataclass(frozen=True)
class Request:
    """One call to a model: its messages, its tools and its token limit."""

    model: "Model"
    messages: list[Message]
    max_tokens: int
    tools: list[dict[str, Any]] = field(default_factory=list)
    tool_choice: str = "auto"
    schema: dict[str, Any] | None = None  # the reply must be JSON of this shape
    temperature: float | None = None
    reasoning_effort: str | None = None
    prompt_cache: bool = False
    api_key: str | None = field(default=None, repr=False)  # a person's own key, in place of the model's
    headers: dict[str, str] = field(default_factory=dict)
    on_text: Callable[[str], None] | None = None  # if set, the call streams, and this gets the whole text so far


@dataclass(frozen=True)
class Recording:
    model: "Model"
    name: str
    data: bytes = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Transcript:
    text: str
    seconds: float | None  # as the provider measured it


class ModelError(Exception):
    """A failed call. The text is one plain sentence for a person, with no secret in it.

    `kind` says what the caller does next:
    - passing: a transient error. The provider is failing or busy, so wait. With `throttled`, it is a 429.
    - offline: no connection was made, so wait.
    - too_long: shorten the history.
    - bad_reasoning: earlier reasoning was refused, so ask again without it.
    - bad_request: something in this request was refused.
    - lasting: a permanent error, which only a person can fix.
    """

    def __init__(
        self,
        text: str,
        *,
        kind: Literal["passing", "offline", "too_long", "bad_reasoning", "bad_request", "lasting"] = "lasting",
        maybe_billed: bool = False,
        retry_after: float | None = None,
        throttled: bool = False,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(text)
        self.kind = kind
        self.maybe_billed = maybe_billed
        self.retry_after = retry_after
        self.throttled = throttled
        self.usage = usage  # what the provider counted for a reply that can't be used


async def until_ready(provider: object) -> None:
    """Waits for a provider that is slow to load, so that no money is reserved for a call that can't start.

    Such a provider has an asynchronous method `ready`.
    """
    if ready := getattr(provider, "ready", None):
        await ready()


class Provider(Protocol):
    """Makes exactly one request for each call, or raises ModelError. Only the meter may call it."""

    async def complete(self, request: Request) -> Reply: ...

    async def transcribe(self, recording: Recording) -> Transcript: ...

    def objections(self, model: "Model", stage: "Stage") -> dict[str, str]:
        """The stage's settings that the model would refuse, each with the reason."""
