"""What every job in this process works with: the store, the provider, and the current snapshot of the settings."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, TypedDict, Unpack

from engine.agent.delegate import with_delegate
from engine.agent.session import Assignment, Session
from engine.budget.job_budget import JobBudget, OpenCalls, Purpose
from engine.budget.limits import Periods
from engine.events import Heard
from engine.files.workspaces import Workspaces
from engine.memory.gateway import MemoryGateway
from engine.model.catalog import Catalog, Model
from engine.model.messages import Provider
from engine.model.meter import RETRY_DELAYS, Meter
from engine.model.retrying import Availability
from engine.presence import CLUSTER
from engine.requester import Requester
from engine.schema.blueprint import Policy, Stage
from engine.schema.limit import Allowance, Limit
from engine.schema.source import Source
from engine.secrets import Masker, PersonalKeys
from engine.settings import EngineSettings
from engine.stopwatch import Observer
from engine.store.base import Store, StoreUnavailable
from engine.store.journal import Journal
from engine.toolbox import Toolbox
from engine.tools.base import Tool
from engine.tools.mcp.sign_ins import SignIns
from engine.values import Refusal

__all__ = ["ChatTool", "Draft", "HostOptions", "Services", "Snapshot"]

DAY = 86_400

# Makes a further tool for the chat agent, from the conversation's id and the message being answered.
# It returns None where the tool has no use.
ChatTool = Callable[[str, Heard], Tool[Any] | None]


@dataclass(frozen=True)
class Draft:
    """A chat reply as far as it has been written. It is not stored."""

    conversation_id: str
    turn: int
    speaker: Requester
    text: str


@dataclass(frozen=True)
class Snapshot:
    """The settings and everything that is derived from them. They are only ever replaced together."""

    settings: EngineSettings
    catalog: Catalog
    toolbox: Toolbox
    periods: Periods
    memory_gateway: MemoryGateway | None


class HostOptions(TypedDict, total=False):
    """The fields of `Services` that a gateway, a worker or a terminal sets while it hosts the engine."""

    offline_retry_seconds: float | None
    on_draft: Callable[[Draft], None] | None
    on_call: Observer | None
    chat_tools: Sequence[ChatTool]


@dataclass(frozen=True)
class Services:
    """One object for an open engine, shared by all of its jobs.

    No field is assigned to. `swap`, `hosted` and `join_cluster` are the only changes, and each takes effect at once
    for every holder. So read a field when it is needed, and keep a `snapshot` only to see one state across an await.
    """

    settings: EngineSettings
    store: Store
    catalog: Catalog
    provider: Provider
    toolbox: Toolbox
    periods: Periods
    workspaces: Workspaces
    keys: PersonalKeys
    mask: Masker
    process: str  # this process, as the owner of the jobs that it starts
    open_calls: OpenCalls = field(default_factory=OpenCalls)
    clock: Callable[[], float] = time.time
    retry_delays: Sequence[float] = RETRY_DELAYS
    # How soon a job comes back to a failing provider that gives no hint. None is for a process that someone is
    # watching: there, work fails if the provider can't be reached, and a run waits no longer than a chat turn.
    offline_retry_seconds: float | None = 30
    memory_gateway: MemoryGateway | None = None
    on_draft: Callable[[Draft], None] | None = None
    on_call: Observer | None = None  # hears how long each model call took
    chat_tools: Sequence[ChatTool] = field(default_factory=list)
    availability: Availability = field(default_factory=Availability)

    @property
    def snapshot(self) -> Snapshot:
        current = vars(self).copy()
        return Snapshot(**{part.name: current[part.name] for part in fields(Snapshot)})

    def swap(self, snapshot: Snapshot) -> None:
        """Puts other settings in force. `Engine.reconfigure` builds and checks them first."""
        vars(self).update(vars(snapshot))  # one update, so that no thread finds it half done

    @contextmanager
    def hosted(self, **options: Unpack[HostOptions]) -> Iterator[None]:
        """Applies a host's options for the length of the block."""
        before = {name: getattr(self, name) for name in options}
        vars(self).update(options)
        try:
            yield
        finally:
            vars(self).update(before)

    def join_cluster(self) -> None:
        """Leaves the jobs that this process starts from here on to the cluster's workers."""
        vars(self).update(process=CLUSTER)

    @property
    def question_seconds(self) -> float:
        return self.settings.limits.question_expiry_days * DAY

    @property
    def sign_ins(self) -> SignIns:
        mcp, allow_private = self.settings.mcp, self.settings.internet.allow_private
        return SignIns(self.toolbox.mcp, mcp, allow_private, self.store, self.keys, self.mask, self.clock)

    def masked(self, sources: Iterable[Source]) -> tuple[Source, ...]:
        return tuple(source.model_copy(update={"text": self.mask(source.text)}) for source in sources)

    def session(
        self,
        journal: Journal[Any],
        requester: Requester,
        policy: Policy,
        own_limit: Callable[[], Limit],
        closing: AsyncExitStack,
        allowance: Allowance | None = None,
    ) -> Session:
        budget = JobBudget(
            journal,
            requester,
            own_limit,
            self.periods,
            self.open_calls,
            allowance,
            self.clock,
            latest_periods=lambda: self.periods,  # so that a lowered limit holds for a job that is under way
        )
        granted = {
            name: value.get_secret_value() for name, value in self.settings.secrets.items() if name in policy.secrets
        }
        meter = Meter(
            self.provider,
            budget,
            self.mask,
            self.retry_delays,
            self.on_call,
            self.availability,
            longest_wait=sum(self.retry_delays),  # for a longer wait than its retries would take, a job is parked
            after_a_break=lambda: journal.state.waits_for_provider,
        )
        return Session(
            journal,
            meter,
            policy,
            self.workspaces,
            granted,
            self.question_seconds,
            closing,
            capacity=self.toolbox.capacity,
        )

    async def assign(
        self, session: Session, thread: str, purpose: Purpose, stage: Stage, **details: Any
    ) -> tuple[Assignment, list[str]]:
        """An agent's model, key and tools, and lines that tell it what it lacks or is granted. Raises Refusal."""
        model = self.catalog[stage.model]
        api_key = await self._key(session.requester, stage, model)
        kind = "verify" if purpose.stage == "check" else purpose.stage
        mcp_tools = partial(self.sign_ins.tools, requester=session.requester, asked=session.journal.state.questions)
        tools, notes = await self.toolbox.attach(kind, stage, model, session.tools, mcp_tools)
        if session.secrets and any(tool.name == "shell" for tool in tools):
            notes.append(f"Commands have these secrets as environment variables: {', '.join(session.secrets)}.")
        fallbacks = await self._fallbacks(session.requester, stage, model)
        assignment = Assignment(thread, purpose, stage, model, api_key, tools, fallbacks=fallbacks)
        return replace(with_delegate(session, assignment, self.toolbox.delegate_depth(stage)), **details), notes

    async def _key(self, requester: Requester, stage: Stage, model: Model) -> str | None:
        """The person's own key if the stage is charged to it, else None for the shared one. Raises Refusal."""
        if stage.charge != "personal":
            return None
        api_key = await self.store.read(lambda connection: self.keys.get(connection, requester.person, model.name))
        self.mask.add(api_key)
        return api_key

    async def _fallbacks(self, requester: Requester, stage: Stage, model: Model) -> list[tuple[Model, str | None]]:
        """Those of the model's fallbacks that can do its work, on the same kind of key."""
        found = []
        for other in (self.catalog[name] for name in model.settings.fallback):
            if other.calls_tools or not model.calls_tools:
                try:
                    found.append((other, await self._key(requester, stage, other)))
                except StoreUnavailable:
                    raise
                except Refusal:
                    continue  # the person has no key for it, and the shared key never stands in
        return found


def _assign_anyway(services: Services, name: str, value: object) -> None:
    """Keeps programs working that were written when `Services` was not frozen."""
    advice = "use Engine.open's arguments, Engine.reconfigure or Services.hosted"
    warnings.warn(f"Assigning to Services.{name} is deprecated; {advice}", DeprecationWarning, stacklevel=2)
    object.__setattr__(services, name, value)


Services.__setattr__ = _assign_anyway  # type: ignore[assignment,method-assign]
