"""A run as a program that uses the engine sees it: in dollars, paths and plain text."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from engine.events import Question
from engine.files.workspaces import Workspaces
from engine.money import DOLLAR, cost_in_words, dollars
from engine.questions import name_of
from engine.run.listing import ENDED, Run
from engine.run.state import RunState
from engine.schema.messages import ToolCall
from engine.schema.trace import Finding


@dataclass(frozen=True)
class OpenQuestion:
    """A question that a run is waiting on."""

    id: str
    kind: str
    text: str  # the whole question, ready to show
    choices: tuple[str, ...]  # the answers that it takes; empty if it takes any text
    options: tuple[str, ...]  # answers that the agent suggests, where any text will do
    amount_usd: float  # what "approve" adds to the cap or the limit
    call: ToolCall | None  # the tool call that needs consent


@dataclass(frozen=True)
class RunStatus:
    """How a run stood at one moment."""

    id: str
    state: str  # queued, running, waiting, succeeded, failed or stopped
    answer: str | None  # the checked answer, once the run has succeeded
    reason: str  # why the run failed or was stopped, or why it waits for its provider
    code: str  # why it failed or was stopped, for programs; docs/run-endings.md lists the codes
    params: dict[str, str | int | float | None]  # the values that go with the code
    files: dict[str, Path]  # what verified work has made, by name
    unverified: tuple[str, ...]  # the titles of the nodes that have not passed
    questions: tuple[OpenQuestion, ...]
    spent_usd: float  # an upper bound while `assumed_usd` is above zero
    assumed_usd: float  # the part of `spent_usd` that is calls counted at their reservation
    cap_usd: float
    findings: tuple[Finding, ...] = ()  # the answer's figures, quotations and links, and where each was found

    @property
    def ended(self) -> bool:
        return self.state in ENDED


def status_of(connection: Connection, run: Run, workspaces: Workspaces) -> RunStatus:
    state = RunState.load(connection, run.id)
    stoppage = state.end or state.offline
    return RunStatus(
        id=run.id,
        state=run.state,
        answer=state.answer.text if state.answer and run.state == "succeeded" else None,
        reason=stoppage.reason if stoppage else "",
        code=state.end.code if state.end else "",
        params=state.end.params if state.end else {},
        files={file.name: workspaces.path(file) for file in state.files},
        unverified=tuple(node.node.title for node in state.unverified),
        questions=tuple(map(_open_question, state.open_questions)),
        spent_usd=run.spent / DOLLAR,
        assumed_usd=run.assumed / DOLLAR,
        cap_usd=run.cap / DOLLAR,
        findings=tuple(one for document, one in state.findings if not document),
    )


def choices_of(question: Question) -> tuple[str, ...]:
    """The fixed answers that a question takes. A question that takes any text has none."""
    return tuple(choice for choice in question.choices if choice != "reply")


def _open_question(question: Question) -> OpenQuestion:
    return OpenQuestion(
        id=question.id,
        kind=question.kind,
        text=_wording(question),
        choices=choices_of(question),
        options=question.options,
        amount_usd=question.amount / DOLLAR,
        call=question.call if question.kind in ("consent", "account") else None,
    )


def _wording(question: Question) -> str:
    if question.limit:
        spent = cost_in_words(question.spent, question.assumed, question.ceiling)
        what = f"the {name_of(question.limit)} limit" if question.kind == "limit" else "the cap"
        request = f"Raise {what} by {dollars(question.amount)}?" if question.amount else "Go on?"
        need = f" Finishing takes about {dollars(question.shortfall)} more." if question.shortfall else ""
        return f"Spent {spent}, and the next step could cost up to {dollars(question.needed)}.{need} {request}"
    if question.kind == "consent" and question.call:
        return f"May I call {question.call.name} with {question.call.arguments}?"
    return question.text
