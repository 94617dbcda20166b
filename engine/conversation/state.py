"""A conversation's state, folded from its journal."""

from dataclasses import dataclass
from typing import Self

from sqlalchemy import Connection

from engine import events
from engine.agent.state import JobState
from engine.agent.thread import Thread
from engine.conversation.links import KnownLinks
from engine.events import Checkpoint, Event, Heard, Remembered, RunReported
from engine.requester import Requester
from engine.schema.source import MOST_SOURCES, Source
from engine.schema.trace import Finding, passed_on
from engine.store import jobs

THREAD = "chat"
MOST_REPORTS = 3
MOST_SAID = 3


@dataclass
class Turn:
    number: int
    heard: list[Heard]
    prompted: bool = False
    memory: Remembered | None = None
    pages: tuple[Source, ...] | None = None  # what its messages link to, once that has been fetched
    started_a_run: bool = False

    @property
    def addressed(self) -> bool:
        return any(heard.addressed for heard in self.heard)

    @property
    def speaker(self) -> Requester:
        return self.heard[-1].speaker

    @property
    def recalled(self) -> tuple[str, ...]:
        return self.memory.recalled if self.memory else ()


class ConversationState(JobState):
    def __init__(self) -> None:
        super().__init__()
        self.waiting: list[Heard] = []
        self.reports: list[RunReported] = []  # of ended runs that the model has not been told about
        self.sources: list[Source] = []  # attachments that no run has been given yet
        self.said: list[Heard] = []  # the latest answered messages that no run has been given yet
        self.traced: tuple[Finding, ...] = ()  # by its runs, the newest first
        self.links = KnownLinks()
        self.passed_over = 0  # how many turns in a row were remarks that weren't for Purser
        self.last_answered: str | None = None  # the person
        self.transcripts: dict[str, str] = {}
        self.turns = 0
        self.turn: Turn | None = None
        self.condensed = False  # since the last checkpoint

    @classmethod
    def load(cls, connection: Connection, conversation_id: str) -> Self:
        """Reads the journal from its last checkpoint. A conversation that doesn't exist yet has an empty state."""
        state = cls()
        if job := jobs.find(connection, conversation_id):
            for _, event in jobs.read(connection, conversation_id, job.base_seq):
                state.apply(event)
        return state

    @property
    def unanswered(self) -> list[Heard]:
        return [*(self.turn.heard if self.turn else ()), *self.waiting]

    @property
    def thread(self) -> Thread:
        return self.threads[THREAD]

    def apply(self, event: Event) -> None:
        super().apply(event)
        match event:
            case Heard():
                self.waiting.append(event)
            case RunReported():
                self.reports = [*self.reports, event][-MOST_REPORTS:]
                self.traced = passed_on([*event.traced, *self.traced])
                self.links.add_from(" ".join(event.links))
                self.links.note_written(event.outcome)
            case events.Replied():
                self.links.note_written(event.reply.text)
            case events.TurnStarted():
                self.turns, self.turn = event.turn, Turn(event.turn, self.waiting[: event.heard])
                del self.waiting[: event.heard]
                self.sources = [*self.sources, *(s for heard in self.turn.heard for s in heard.sources)][-MOST_SOURCES:]
                for heard in self.turn.heard:
                    self.links.note_written(" ".join(heard.own_links))
                    self.links.add_from_quotation("\n".join(source.text for source in heard.sources))
                    self.links.add_from_person(heard.text)
                self.questions, self.answers, self.allowed_tools, self.fallbacks = {}, {}, set(), {}
                self.offline = None
                for sub_agent in self.threads.keys() - {THREAD}:
                    del self.threads[sub_agent]
            case Remembered() if self.turn:
                self.turn.memory = event
            case events.Gathered() if self.turn:
                self.turn.pages = event.sources
                self.links.add_from("\n".join(page.text for page in event.sources))
            case events.Transcribed():
                self.transcripts[event.path] = event.text
                self.links.add_from_person(event.text)
            case events.Prompted(purpose="task") if event.thread == THREAD and self.turn:
                self.turn.prompted = True
                # A report that arrived while the prompt was being written is not in the prompt, and so is kept.
                self.reports = [report for report in self.reports if report.run_id not in event.text]
            case events.Observed():
                self._note_result(event)
            case events.Condensed():
                self.condensed = True
            case events.TurnEnded():
                if self.turn and event.state == "answered" and not self.turn.started_a_run:
                    self.said = [*self.said, *self.turn.heard][-MOST_SAID:]
                self.last_answered = self.last_answered if event.passed_over else event.speaker.person
                self.passed_over = self.passed_over + 1 if event.passed_over else 0
                self.turns, self.turn = event.turn, None
                if event.state == "stopped":
                    others = [heard for heard in self.waiting if heard.speaker.person != event.speaker.person]
                    self.waiting = others if event.spares_others else []
            case events.Dropped():
                self.waiting = [heard for heard in self.waiting if heard.speaker.person != event.person]
            case Checkpoint():
                self._restore(event)

    def _note_result(self, result: events.Observed) -> None:
        for call in self.threads[result.thread].task[-1].calls:
            if call.id == result.call_id:
                self.links.add_from_result(call, result)
                if self.turn and (call.name, result.status) == ("start_task", "final"):
                    self.sources, self.said, self.turn.started_a_run = [], [], True

    def checkpoint(self) -> Checkpoint:
        steps = [step for exchange in self.thread.visible for step in (exchange.opening, *exchange.results.values())]
        return Checkpoint(
            turns=self.turns,
            system=self.thread.system,
            summary=self.thread.summary,
            steps=tuple(steps),
            sources=tuple(self.sources),
            reports=tuple(self.reports),
            links=self.links.newest,
            written_links=self.links.newest_written,
            said=tuple(self.said),
            passed_over=self.passed_over,
            traced=self.traced,
        )

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.threads.clear()
        for step in checkpoint.steps:
            self.thread.apply(step)
        self.thread.system, self.thread.summary = checkpoint.system, checkpoint.summary
        self.turns, self.condensed = checkpoint.turns, False
        self.sources, self.reports = list(checkpoint.sources), list(checkpoint.reports)
        self.links, self.said = KnownLinks(checkpoint.links, checkpoint.written_links), list(checkpoint.said)
        self.passed_over, self.traced = checkpoint.passed_over, checkpoint.traced
