"""A run's state, folded from its journal."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from sqlalchemy import Connection

from engine import events
from engine.agent.state import JobState
from engine.events import Delivery, Event, RunEnded, RunStarted, Traced
from engine.run.deliveries import named_apart, origin_of
from engine.schema.blueprint import Blueprint
from engine.schema.plan import Node, Verdict
from engine.schema.provenance import Origin
from engine.schema.question import MoneyQuestion, PauseQuestion
from engine.schema.source import Source
from engine.schema.trace import Finding
from engine.store import jobs
from purser_common.language import phrase

__all__ = ["Composition", "NodeState", "Phase", "RunState"]

Phase = Literal["waiting", "working", "verifying", "rejected", "verified", "failed", "skipped"]
# Any other event shows that the run has got further, and so ends its wait for a provider.
_DURING_AN_OUTAGE = (events.Resumed, events.Steered, events.Prompted, events.Answered, events.NearLimit)


@dataclass
class NodeState:
    node: Node
    phase: Phase = "waiting"
    attempt: int = 0
    output: str = ""
    files: tuple[Delivery, ...] = ()
    feedback: str = ""  # why it was last rejected, or given up
    rejections: tuple[str, ...] = ()
    abandoned: bool = False  # given up without a verdict
    impossible: bool = False  # its reviewer agrees that it can't be done here, and its output says why
    trace: Traced | None = None  # of its latest output

    @property
    def lost(self) -> bool:
        """Whether the node will never be verified."""
        return self.phase in ("failed", "skipped")


@dataclass
class Composition:
    """One try at the answer, with the verdict on it once it is checked."""

    text: str
    files: tuple[Delivery, ...]
    verdict: Verdict | None = None
    trace: Traced | None = None


@dataclass(frozen=True)
class UnverifiedWork:
    title: str
    text: str
    files: tuple[Delivery, ...]
    feedback: str  # why it was last rejected, if it was


class RunState(JobState):
    start: RunStarted

    def __init__(self) -> None:
        super().__init__()
        self.sources: tuple[Source, ...] = ()
        self.gathered = False
        self.background: tuple[Source, ...] = ()
        self.last_answers: tuple[Source, ...] = ()
        self.traced_earlier: tuple[Finding, ...] = ()
        self.origins_earlier: dict[str, Origin] = {}
        self.memory: events.Remembered | None = None
        self.fetched: set[str] = set()
        self.nodes: dict[str, NodeState] = {}
        self.skills: dict[str, events.BoundSkill] = {}
        self.compositions: list[Composition] = []
        self.corrections: list[str] = []
        self.resumed = False
        self.pruned = False
        self.end: RunEnded | None = None

    @classmethod
    def of(cls, past: Iterable[Event]) -> Self:
        state = cls()
        for event in past:
            state.apply(event)
        return state

    @classmethod
    def load(cls, connection: Connection, run_id: str) -> Self:
        """Reads only the run's milestones, which is enough for showing it."""
        return cls.of(event for _, event in jobs.read(connection, run_id, milestones=True))

    @property
    def blueprint(self) -> Blueprint:
        return self.start.blueprint

    @property
    def verified(self) -> list[NodeState]:
        return [node for node in self.nodes.values() if node.phase == "verified"]

    @property
    def unverified(self) -> list[NodeState]:
        return [node for node in self.nodes.values() if node.phase != "verified"]

    @property
    def fatal(self) -> NodeState | None:
        """A required node that has failed or been skipped, if that ends the run."""
        lost = (node for node in self.nodes.values() if node.lost and node.node.required)
        return next(lost, None) if self.blueprint.completion == "strict" else None

    @property
    def rejects_untraced(self) -> bool:
        """Code can't search a scan or a photo, so a run that was given one leaves the ruling to its reviewer."""
        given = (source for source in self.sources if source.earlier != "made")
        return self.blueprint.evidence == "strict" and not any(source.has_pictures for source in given)

    @property
    def ready(self) -> list[NodeState]:
        """Unfinished nodes whose inputs are verified, the ones that are furthest along first."""
        unfinished = [node for node in self.unverified if not node.lost]
        ready = [n for n in unfinished if all(self.nodes[name].phase == "verified" for name in n.node.depends_on)]
        return sorted(ready, key=lambda node: (node.phase != "verifying", node.phase != "working"))

    @property
    def answer(self) -> Composition | None:
        if self.nodes and not self.unverified and not self._needs_composing:
            only = self.verified[0]
            return Composition(only.output, only.files, Verdict(passed=True), only.trace)
        last = self.compositions[-1] if self.compositions else None
        return last if last and last.verdict and last.verdict.passed else None

    @property
    def _needs_composing(self) -> bool:
        return not self.blueprint.is_direct and any(node.output for node in self.nodes.values())

    @property
    def scheduled(self) -> bool:
        return self.start.allowance is not None

    @property
    def silent(self) -> bool:
        """Whether a scheduled run has found nothing to say. One that lost a part of its work has that to say."""
        return self.scheduled and self.answer is not None and not self.answer.text and not self.unverified

    @property
    def files(self) -> list[Delivery]:
        """The files of verified work, each under a name of its own.

        A file gives way to a later copy from work that builds on it. Nodes that know nothing of each other may pick
        the same name for different files, and then both are kept.
        """
        composed = self.answer.files if self.answer and self._needs_composing else ()

        def is_replaced(node: NodeState, file: Delivery) -> bool:
            later = [
                *composed,
                *(one for other in self.verified if self._builds_on(other, node) for one in other.files),
            ]
            return origin_of(file) in map(origin_of, later)

        kept = [file for node in self.verified for file in node.files if not is_replaced(node, file)]
        return named_apart([*kept, *composed])

    def _builds_on(self, node: NodeState, earlier: NodeState) -> bool:
        inputs = [self.nodes[name] for name in node.node.depends_on]
        return any(one is earlier or self._builds_on(one, earlier) for one in inputs)

    @property
    def findings(self) -> list[tuple[str, Finding]]:
        """What was traced in the answer and in the documents that go with it, each with its document's name or ""."""
        if not self.answer:
            return []
        found = self.answer.trace.everything if self.answer.trace else []
        sent = {file.path: file.name for file in self.files}
        for node in self.verified if self._needs_composing else ():
            for file in node.files:
                of_file = node.trace.documents.get(file.name, ()) if node.trace and file.path in sent else ()
                found += [(sent[file.path], one) for one in of_file]
        return found

    @property
    def unverified_work(self) -> list[UnverifiedWork]:
        """What was made but never passed: nodes' last outputs, and a last answer."""
        nodes = [node for node in self.unverified if node.output or node.files]
        work = [UnverifiedWork(node.node.title, node.output, node.files, node.feedback) for node in nodes]
        if self.compositions and not self.answer and (last := self.compositions[-1]).text:
            work.append(
                UnverifiedWork(
                    phrase("The answer"), last.text, last.files, last.verdict.feedback if last.verdict else ""
                )
            )
        return work

    @property
    def money_question(self) -> MoneyQuestion | None:
        return next((question for question in self.open_questions if isinstance(question, MoneyQuestion)), None)

    @property
    def continued_past_pause(self) -> bool:
        approved = (self.questions[key] for key, answer in self.answers.items() if answer.choice == "approve")
        return any(isinstance(question, PauseQuestion) for question in approved)

    def apply(self, event: Event) -> None:
        if not isinstance(event, _DURING_AN_OUTAGE):
            self.offline = None
        super().apply(event)
        match event:
            case RunStarted():
                self.start, self.sources = event, event.sources
                self._steered_by += event.instructed_by
            case events.Gathered():
                self.sources, self.gathered = (*self.sources, *event.sources), True
                self.background, self.last_answers = event.background, event.last_answers
                self.traced_earlier, self.origins_earlier = event.traced, event.origins
                self.fetched.update(event.fetched)
            case events.Remembered():
                self.memory = event
            case events.Observed():
                self.fetched.update(event.fetched)
            case events.Planned():
                self.nodes = {node.id: NodeState(node) for node in event.nodes}
                self.skills = {skill.name: skill for skill in event.skills}
                if self.start.revises:
                    self._reuse(self.start.revises)
            case events.NodeStarted() | events.NodeExecuted() | events.NodeJudged() | events.NodeAbandoned():
                self._apply_to_node(self.nodes[event.node], event)
            case Traced():
                (self.nodes[event.node] if event.node else self.compositions[-1]).trace = event
            case events.NodeLeftFiles():
                self.nodes[event.node].files = event.files
            case events.Composed():
                self.compositions.append(Composition(event.text, event.files))
            case events.Checked():
                self.compositions[-1].verdict = event.verdict
            case events.Steered():
                self.corrections.append(event.text)
            case events.Resumed():
                self.resumed = True
            case events.Pruned():
                self.pruned = True
            case RunEnded():
                self.end = event

    def _reuse(self, revises: events.Revising) -> None:
        for earlier in revises.nodes:
            if (node := self.nodes.get(earlier.node.id)) and node.node.reuse:
                node.phase, node.output, node.files = "verified", earlier.output, earlier.files
                self.fetched.update(revises.fetched)

    def _apply_to_node(self, node: NodeState, event: Event) -> None:
        match event:
            case events.NodeStarted():
                node.phase, node.attempt = "working", event.attempt
            case events.NodeExecuted():
                node.phase, node.output, node.files = "verifying", event.output, event.files
                node.trace = None
            case events.NodeJudged(verdict=Verdict(passed=True)):
                node.phase = "verified"
            case events.NodeJudged():
                node.phase, node.feedback = "rejected", event.verdict.feedback
                node.rejections += (event.verdict.feedback,)
                node.impossible = event.verdict.impossible
                if node.impossible or node.attempt > self.blueprint.max_repeat_passes:
                    self._mark_lost(node, "failed")
            case events.NodeAbandoned():
                node.feedback, node.abandoned = event.reason, True
                self._mark_lost(node, "failed")

    def _mark_lost(self, node: NodeState, phase: Phase) -> None:
        """Fails or skips a node, and skips every node that depends on it."""
        node.phase = phase
        for other in self.nodes.values():
            if node.node.id in other.node.depends_on and not other.lost:
                other.feedback = phrase("it depends on “{title}”", title=node.node.title)
                self._mark_lost(other, "skipped")
