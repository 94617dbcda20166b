"""Everything that can happen to a run or a conversation. Stored events never change.

A field may be added with a default. Any other change needs a higher `VERSION` and an upgrade in `decode`.
"""

import time
from typing import ClassVar, Literal

from pydantic import Field, SerializeAsAny

from engine.requester import Requester
from engine.schema.blueprint import StoredBlueprint
from engine.schema.limit import Allowance, Limit
from engine.schema.messages import Reply
from engine.schema.plan import Node, Verdict
from engine.schema.provenance import Origin, Provenance
from engine.schema.question import Choice, Question
from engine.schema.source import Source
from engine.schema.trace import Finding
from engine.schema.worded import Worded
from engine.values import Refusal, Value
from purser_common.language import phrase

__all__ = [
    "Answered",
    "Asked",
    "BackOnline",
    "BoundSkill",
    "Checked",
    "Checkpoint",
    "Choice",
    "Composed",
    "Condensed",
    "Delivery",
    "Dropped",
    "EarlierNode",
    "Event",
    "FellBack",
    "Gathered",
    "Heard",
    "LeftOut",
    "Measured",
    "NearLimit",
    "NodeAbandoned",
    "NodeExecuted",
    "NodeJudged",
    "NodeLeftFiles",
    "NodeStarted",
    "Observed",
    "Overrun",
    "Planned",
    "Prompted",
    "Pruned",
    "Question",
    "Remembered",
    "Replied",
    "Resumed",
    "Revising",
    "RunEnded",
    "RunReported",
    "RunStarted",
    "Steered",
    "Step",
    "ToolStarted",
    "Traced",
    "Transcribed",
    "TurnEnded",
    "TurnStarted",
    "Voice",
    "WentOffline",
    "decode",
]


class Event(Value):
    VERSION: ClassVar[int] = 1
    SHOWN: ClassVar[bool] = True  # whether it can change what a person sees
    at: float = Field(default_factory=time.time)


class Delivery(Value):
    """A file for the requester: a copy of a workspace file, which no tool can change."""

    name: str
    path: str  # relative to the data folder
    origin: str = ""  # its path in the workspace


# The steps of one agent. Its thread is named for its work, such as "execute/n2/1", never for a position.


class Step(Event):
    SHOWN = False
    thread: str


class Prompted(Step):
    """The agent was given a message: its task, a person's correction, or a request to go on or try again."""

    text: str
    system: str | None = None  # replaces the thread's instructions
    images: tuple[str, ...] = ()
    purpose: Literal["task", "steer", "continue", "reformat", "correct"] = "task"


class Measured(Value):
    """An earlier request's size as the provider counted it, which tightens the next request's worst case."""

    digest: str
    messages: int
    tokens: int


class Replied(Step):
    reply: Reply
    max_tokens: int
    measured: Measured | None = None


class ToolStarted(Step):
    call_id: str


class Observed(Step):
    """A tool call's result."""

    call_id: str
    text: str
    # "ok" and "error" are data from a tool, "said" is a person's answer, and "final" ends the agent's work.
    # The others are Purser's own words.
    status: Literal["ok", "error", "said", "final", "not_run", "unreadable", "invalid"] = "ok"
    images: tuple[str, ...] = ()
    files: tuple[Delivery, ...] = ()
    fetched: tuple[str, ...] = ()
    provenance: Provenance | None = None
    saved_as: str = ""  # the path of the whole text, if it was too long to show

    @property
    def failed(self) -> bool:
        return self.status in ("error", "not_run")


class Condensed(Step):
    """A summary has replaced the thread's oldest exchanges."""

    dropped: int  # how many of the oldest exchanges leave the model's view
    summary: str


class LeftOut(Step):
    """The provider refused the thread's current task, or its earlier reasoning. The model is no longer shown that."""

    what: Literal["task", "reasoning"]


# Questions to people, in runs and conversations alike.


class Asked(Event):
    question: SerializeAsAny[Question]


class Answered(Event):
    question_id: str
    choice: Choice
    text: str = ""
    by: str = ""
    by_other: bool = False  # not by the job's requester


class NearLimit(Event):
    """80% of a daily or monthly limit is spent."""

    limit: Limit
    ceiling: int
    spent: int
    requester: Requester
    assumed: int = 0  # the part of `spent` that is calls counted at their reservation


class Overrun(Event):
    """The provider reported more usage than the worst case allowed for."""

    model: str
    reserved: int
    cost: int
    requester: Requester


class Remembered(Event):
    """The memory that a run or a turn read at its start. It uses this copy to its end, even after a restart."""

    curated: str = ""  # as a prompt shows it
    recalled: tuple[str, ...] = ()  # by the Memory Gateway
    gateway_id: str | None = None  # the Memory Gateway's conversation, to which a successful answer is added


class Pruned(Event):
    """Retention or an erasure has cut the journal down to an outline, which holds none of the job's work."""


class Resumed(Event):
    """The job goes on after its process died or was stopped."""


class WentOffline(Event, Worded):
    """The job waits for a provider that is failing or can't be reached. That lasts until the job's next step."""

    reason: str
    until: float | None = None  # when the job will give up
    speaker: Requester | None = None  # in a conversation, who waits
    for_write_off: bool = False  # the provider's failures have used up a cap that can't be raised


class BackOnline(Event):
    """The provider that the job waited for has answered."""


class FellBack(Event):
    """A fallback model has answered for the first time in this run or turn. Both are names from the config."""

    model: str
    instead_of: str


# A run's milestones: the events that showing a run needs, as opposed to its agents' steps.


class EarlierNode(Value):
    node: Node
    verified: bool
    output: str = ""
    files: tuple[Delivery, ...] = ()


class Revising(Value):
    """What a follow-up run keeps of the run that it revises."""

    run_id: str
    comments: tuple[str, ...]  # all that the person has asked to change so far, the newest last
    nodes: tuple[EarlierNode, ...]
    answer: str = ""
    fetched: tuple[str, ...] = ()


class BoundSkill(Value):
    """A run's own copy of a skill's version."""

    name: str
    version: int
    instructions: str
    folder: str | None = None  # in the workspace, if the skill has files


class RunStarted(Event):
    objective: str
    requester: Requester
    blueprint_name: str
    revision: int
    blueprint: StoredBlueprint
    sources: tuple[Source, ...] = ()
    conversation_id: str | None = None
    allowance: Allowance | None = None  # set if a schedule started the run
    revises: Revising | None = None
    own_words: tuple[str, ...] = ()  # the person's messages, newest last, if the chat agent wrote the objective
    usual_cost: int | None = None  # of the blueprint's recent runs
    instructed_by: tuple[str, ...] = ()  # other people whose instructions it takes over from an earlier run


class Gathered(Event, Worded):
    """The sources that a run or a turn collected itself: the links that it was given, and what an earlier run left."""

    sources: tuple[Source, ...]
    fetched: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    caveat: str = ""  # a warning about files that the run may lack
    background: tuple[Source, ...] = ()  # about the run before: its objective, queries, folders and notes
    last_answers: tuple[Source, ...] = ()  # of the same schedule, newest first
    traced: tuple[Finding, ...] = ()  # what the earlier run's work was found to rest on, and this one may repeat
    origins: dict[str, Origin] = {}  # of the files that earlier runs made, by their paths in this workspace


class Planned(Event):
    nodes: tuple[Node, ...]
    skills: tuple[BoundSkill, ...] = ()


class NodeStarted(Event):
    node: str
    attempt: int


class NodeExecuted(Event):
    node: str
    output: str  # empty if a scheduled run's node has nothing to say
    files: tuple[Delivery, ...] = ()


class Traced(Event):
    """Where the figures, quotations and links of a node's latest output, or of the latest answer, were found."""

    SHOWN = False
    node: str | None  # None for the composed answer
    findings: tuple[Finding, ...]
    documents: dict[str, tuple[Finding, ...]] = {}  # the same for each document that it sends, by name

    @property
    def everything(self) -> list[tuple[str, Finding]]:
        """Each finding with the name of its document, which is empty for the text itself."""
        return [(name, one) for name, found in {"": self.findings, **self.documents}.items() for one in found]


class NodeJudged(Event):
    """The verifier's verdict on a node's latest try."""

    node: str
    verdict: Verdict


class NodeAbandoned(Event, Worded):
    node: str
    reason: str


class NodeLeftFiles(Event):
    """The run ends without this node's output, but the node had made these files to send."""

    node: str
    files: tuple[Delivery, ...]


class Composed(Event):
    text: str  # empty if a scheduled run has nothing to say
    files: tuple[Delivery, ...] = ()


class Checked(Event):
    """The verdict on the latest composed answer."""

    verdict: Verdict


class Steered(Event):
    """A person has corrected the run while it works."""

    text: str
    by: str
    by_other: bool = False  # not by the run's requester


class RunEnded(Event, Worded):
    """`reason` is for people. `code` and `params` are for programs, and docs/run-endings.md lists them."""

    state: Literal["succeeded", "failed", "stopped"]
    reason: str = ""
    code: str = ""  # empty after an answer, and in a run that version 0.1 ended
    params: dict[str, str | int | float | None] = {}


# A conversation's milestones.


class Voice(Value):
    path: str  # in the conversation's workspace
    seconds: float
    about: str = ""  # set if the speaker only passed it on, as in "a message forwarded from …"


class Heard(Event):
    """A person's message has arrived, and waits for a turn."""

    SHOWN = False
    speaker: Requester
    text: str
    sources: tuple[Source, ...] = ()
    voice: Voice | None = None
    blueprint_id: str | None = None  # for a run that this message leads to
    model: str | None = None  # the chat's choice, in place of the usual one
    zone: tuple[str, int] | None = (
        None  # the speaker's own time zone: its name, and the seconds that it is ahead of UTC
    )
    addressed: bool = True  # false for a remark in a thread that Purser only follows
    own_links: tuple[str, ...] = ()  # those in the message of Purser's that it replies to


class Transcribed(Event):
    path: str
    text: str


class RunReported(Event):
    """A run that this conversation started has ended."""

    run_id: str
    objective: str
    outcome: str  # the answer, or why there is none
    links: tuple[str, ...] = ()  # the pages that it fetched
    traced: tuple[Finding, ...] = ()  # what its answer was found to rest on


class TurnStarted(Event):
    SHOWN = False
    turn: int
    heard: int  # how many of the waiting messages it answers


class TurnEnded(Event, Worded):
    turn: int
    speaker: Requester
    text: str = ""
    state: Literal["answered", "failed", "stopped"] = "answered"
    files: tuple[Delivery, ...] = ()
    spares_others: bool = False  # whether a stop drops only the speaker's waiting messages, and not everyone's
    fallbacks: tuple[FellBack, ...] = ()
    untraced: tuple[str, ...] = ()  # what the reply states that its sources and tools don't
    passed_over: bool = False  # nobody had addressed Purser, and it stayed silent


class Dropped(Event):
    """A person was removed, so their messages that still wait for a turn are not answered."""

    SHOWN = False
    person: str


class Checkpoint(Event):
    """All that a conversation needs of the events before it, so that loading stays quick however long it lives."""

    turns: int
    system: str
    summary: str
    steps: tuple[Prompted | Replied | Observed, ...]
    sources: tuple[Source, ...]
    reports: tuple[RunReported, ...]
    links: tuple[str, ...] = ()
    written_links: tuple[str, ...] = ()
    said: tuple[Heard, ...] = ()
    passed_over: int = 0
    traced: tuple[Finding, ...] = ()


# The events of a run's ordinary progress, which nobody has to see at once.
ONLY_PROGRESS = (Remembered, Gathered, Planned, NodeStarted, NodeExecuted, NodeJudged, Composed, Checked)


def _subclasses(base: type[Event]) -> dict[str, type[Event]]:
    found = {kind.__name__: kind for kind in base.__subclasses__()}
    return found | {name: kind for child in found.values() for name, kind in _subclasses(child).items()}


def decode(kind: str, version: int, data: str) -> Event:
    known = _KINDS.get(kind)
    if known is None or version > known.VERSION:
        raise Refusal(phrase("This journal was written by a newer Purser. Upgrade Purser to read it."))
    return known.model_validate_json(data)


_KINDS = _subclasses(Event)  # a class's name is its stored kind, so it can't be renamed
