"""A run's card, its answer, its finish line and its details."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from bot.cards import evidence
from bot.cards.text import STATE_SIGNS, bar, counted, duration, leaves_code_open, lines, paragraphs, quoted, stop_button
from channels.messages import Button, File, Outgoing
from engine.budget.usage import Spending
from engine.events import Delivery, Gathered
from engine.files.workspaces import Workspaces
from engine.money import cost_in_words, dollars
from engine.questions import name_of
from engine.requester import hook_named
from engine.run.follow_up import ANSWER, EARLIER
from engine.run.listing import Run
from engine.run.state import NodeState, RunState
from engine.values import id_for

ALSO_AS_FILE_ABOVE = 12_000  # characters
LONGEST_WITH_RECEIPT = 3000  # bytes
MOST_SOURCES_NAMED = 6
QUESTION_SLOTS = "question:"  # how the slot of every message that shows a question begins

_NODE_SIGNS = {
    "waiting": "○",
    "working": "◐",
    "verifying": "◕",
    "rejected": "↻",
    "verified": "✓",
    "failed": "✗",
    "skipped": "✗",
}


def card_slot(run_id: str) -> str:
    return f"card:{run_id}"


def thread_conversation(run_id: str) -> str:
    """The id of the conversation in the thread that a run's first message opens."""
    return id_for(f"thread {run_id}")


def finish_slot(run_id: str) -> str:
    return f"finish:{run_id}"


def card(run: Run, state: RunState, now: float, assumed: int = 0) -> Outgoing:
    """A run's progress card. Its cost leaves out open calls, whose reservations would make it jump up and down."""
    spent = cost_in_words(run.settled, assumed or run.settled_assumed, run.cap)
    return Outgoing(
        markdown=paragraphs(
            lines(f"{STATE_SIGNS[run.state]} **{quoted(run.objective, 120)}**", _revises(state), _doing(run, state)),
            lines(*(_node_line(node, ended=bool(state.end)) for node in state.nodes.values() if not run.direct)),
            lines(
                _started_by(state),
                _sources(state),
                f"{bar(run.settled, run.cap)} {spent}"
                f" · {duration((run.ended_at or now) - run.created_at)} · `{run.id}`",
                None if state.end else _usual_cost(state),
                "It went on after a restart." if state.resumed else None,
                *_fallbacks(state),
            ),
        ),
        buttons=() if state.end else (stop_button(run.id),),
        quiet=True,
    )


def answer(run: Run, state: RunState, workspaces: Workspaces) -> Outgoing:
    assert state.answer
    missing = lines(*(f"- {quoted(node.node.title, 80)} (unverified): {_why(node)}" for node in state.unverified))
    # The notice goes first: an answer that ends inside a code block would swallow it.
    text = paragraphs(missing and f"⚠ **This answer leaves out:**\n{missing}", missing and "---", state.answer.text)
    return with_files(Outgoing(markdown=text, answer=True), run.id, state.files, workspaces)


def fits_one_message(state: RunState) -> bool:
    """Whether the answer goes out together with its finish line, as a direct or a scheduled run's does.

    Feedback edits that line, and only a message in one piece can be edited. A code block left open would swallow it.
    """
    if not (state.answer and (state.blueprint.is_direct or state.scheduled)) or state.unverified:
        return False
    text = state.answer.text
    return len(text.encode()) <= LONGEST_WITH_RECEIPT and not leaves_code_open(text)


def with_answer(finish_line: Outgoing, run: Run, state: RunState, files: tuple[File, ...]) -> Outgoing:
    assert state.answer
    heading = f"🗓 **{quoted(run.objective, 120)}**" if state.scheduled else None  # nobody has just asked for it
    text = paragraphs(heading, state.answer.text, finish_line.markdown)
    return Outgoing(markdown=text, buttons=finish_line.buttons, files=files, answer=True)


def above_finish_line(answer: Outgoing, finish_line: Outgoing) -> Outgoing:
    """Joins an answer of any length to its finish line, which goes first if an open code block would swallow it."""
    parts = [answer.markdown, finish_line.markdown]
    text = paragraphs(*(reversed(parts) if leaves_code_open(answer.markdown) else parts))
    return answer.model_copy(update={"markdown": text, "buttons": finish_line.buttons})


def verified_parts(run: Run, state: RunState, workspaces: Workspaces) -> list[Outgoing]:
    return [
        with_files(
            Outgoing(markdown=f"**✓ {quoted(node.node.title, 80)}**\n\n{node.output}"), run.id, node.files, workspaces
        )
        for node in state.verified
    ]


def unverified_parts(run: Run, state: RunState, workspaces: Workspaces) -> list[Outgoing]:
    parts = []
    for work in state.unverified_work:
        why = f"It was rejected: {quoted(work.feedback, 400)}" if work.feedback else "Nobody has checked it."
        text = paragraphs(lines(f"⚠ **Unverified: {quoted(work.title, 80)}**", why), work.text)
        files = [file.model_copy(update={"name": f"unverified-{file.name}"}) for file in work.files]
        parts.append(with_files(Outgoing(markdown=text), run.id, files, workspaces))
    return parts


def with_files(message: Outgoing, job_id: str, files: Sequence[Delivery], workspaces: Workspaces) -> Outgoing:
    if len(message.markdown) > ALSO_AS_FILE_ABOVE:
        files = [*files, workspaces.store(job_id, "answer.md", message.markdown.encode())]
    return message.model_copy(
        update={"files": tuple(File(name=file.name, path=workspaces.path(file)) for file in files)}
    )


def finish(run: Run, state: RunState, assumed: int = 0) -> Outgoing:
    """A run's finish line. `assumed` is the cost of calls counted at their reservation, by default as `run` has it."""
    assert state.end
    findings = state.findings if state.end.state == "succeeded" else []
    figures = [
        cost_in_words(run.spent, assumed or run.assumed),
        duration(state.end.at - run.created_at),
        _passed(state),
        evidence.tally(findings),
    ]
    heading = {"succeeded": "Finished", "failed": "Failed", "stopped": "Stopped"}[state.end.state]
    verdicts = ("Accept", "Revise", "Discard") if state.end.state == "succeeded" else ("Revise", "Discard")
    buttons = [
        *(Button(label=label, payload=f"{label.lower()}:{run.id}") for label in verdicts),
        Button(label="Details", payload=f"details:{run.id}"),
        Button(label="Run again", payload=f"again:{run.id}"),
    ]
    if findings:
        buttons.insert(0, Button(label="Sources", payload=f"sources:{run.id}"))
    if state.unverified_work:
        buttons.append(Button(label="Show unverified work", payload=f"unverified:{run.id}"))
    offer = None
    if state.verified and state.end.state != "succeeded":
        buttons.insert(0, Button(label="Show verified parts", payload=f"parts:{run.id}", style="primary"))
        offer = f"Verified and kept: {', '.join(quoted(node.node.title, 60) for node in state.verified)}."
    line = f"{STATE_SIGNS[run.state]} **{heading}** · {' · '.join(filter(None, figures))} · `{run.id}`"
    missing = evidence.not_found(one.text for _, one in findings if not one.traced)
    return Outgoing(
        markdown=lines(line, missing, quoted(state.end.reason, 700), *_fallbacks(state), offer), buttons=tuple(buttons)
    )


def with_feedback(finish_line: Outgoing, choice: str, by: str) -> Outgoing:
    """Adds the feedback to a finish line. The other choices keep their buttons, so that it can be changed."""
    said = {"accept": "accepted it", "revise": "asked for a revision", "discard": "discarded it"}[choice]
    buttons = tuple(b for b in finish_line.buttons if choice == "revise" or not b.payload.startswith(f"{choice}:"))
    return Outgoing(markdown=lines(finish_line.markdown, f"{quoted(by, 60)} {said}."), buttons=buttons)


def details(run: Run, state: RunState, by_stage: Sequence[Spending], by_model: Sequence[Spending] = ()) -> str:
    nodes = [
        f"- {_node_line(node, ended=bool(state.end))}"
        + _helped_by(node, state)
        + (f". {'Last rejected for' if node.phase == 'verified' else 'Reason'}: {_why(node)}" if node.feedback else "")
        for node in state.nodes.values()
    ]
    return paragraphs(
        lines(
            f"{STATE_SIGNS[run.state]} **{quoted(run.objective, 300)}**",
            f"Run `{run.id}`, {run.state}, for {quoted(state.start.requester.label, 60)},"
            f" on the blueprint {quoted(run.blueprint)} (revision {run.revision}).",
            quoted(state.end.reason, 700) if state.end else None,
            *_fallbacks(state),
        ),
        "Its journal and files have been removed." if state.pruned else lines(*nodes),
        lines(f"**Spent {cost_in_words(run.spent, run.assumed, run.cap)}**", *map(_spending_line, by_stage)),
        lines("**By model**", *map(_spending_line, by_model)) if by_model else None,
    )


def one_line(run: Run) -> str:
    money = cost_in_words(run.spent, run.assumed, run.cap)
    state = "nothing to say" if run.silent else run.state
    return f"{STATE_SIGNS[run.state]} `{run.id}` {quoted(run.objective, 60)} · {state} · {money}"


def lacking(gathered: Gathered) -> Outgoing:
    unread = [f"- {quoted(problem, 400)}" for problem in gathered.problems]
    return Outgoing(
        markdown=paragraphs(
            lines("⚠ The run goes on without these links:", *unread) if unread else None,
            f"⚠ {quoted(gathered.caveat, 400)}" if gathered.caveat else None,
        )
    )


def _passed(state: RunState) -> str:
    if state.blueprint.is_direct:
        return "verified" if state.verified else ""
    return f"{len(state.verified)} of {counted(len(state.nodes), 'node')} passed" if state.nodes else ""


def _sources(state: RunState) -> str | None:
    """Names the files, links and messages that the run took. Any other source is only a note to the model."""
    taken = [source for source in state.sources if source.path or source in state.start.sources]
    inherited = [source for source in taken if (source.path or "").startswith(f"{EARLIER}/")]
    names = [quoted(source.name, 60) for source in taken if source not in inherited]
    if more := len(names[MOST_SOURCES_NAMED:]):
        names[MOST_SOURCES_NAMED:] = [f"{more} more"]
    if inherited:
        files = [
            quoted(PurePosixPath(source.path or "").name, 40) for source in inherited if source.path != str(ANSWER)
        ]
        parts = [*["its answer"][: len(inherited) - len(files)], *files[:MOST_SOURCES_NAMED]]
        names.append(f"the previous run ({', '.join(parts)})")
    return f"Sources: {', '.join(names)}" if names else None


def _usual_cost(state: RunState) -> str:
    start, budget = state.start, state.blueprint.budget
    if start.usual_cost is None:  # no run of this kind has finished yet
        return (
            f"Runs on {quoted(start.blueprint_name)} should usually cost under {dollars(min(budget.hint, budget.cap))}."
        )
    return f"Runs on {quoted(start.blueprint_name)} usually cost about {dollars(start.usual_cost)}."


def _spending_line(row: Spending) -> str:
    unpaid = f" and {row.unpaid_calls:,} that cost nothing" if row.unpaid_calls else ""
    return (
        f"- {quoted(row.key or '', 80)}: {cost_in_words(row.cost, row.assumed)},"
        f" {counted(row.paid_calls, 'call')}{unpaid}, {row.input_tokens:,} tokens in and {row.output_tokens:,} out"
    )


def _fallbacks(state: RunState) -> list[str]:
    return [
        f"The model {quoted(fallback.model, 60)} answered in place of {quoted(fallback.instead_of, 60)}."
        for fallback in state.fallbacks.values()
    ]


def _started_by(state: RunState) -> str | None:
    """Says where a run comes from, if nobody in the chat was seen to ask for it."""
    by = state.start.requester
    how = "" if hook_named(by.person) else " through the API"
    return f"Started by {quoted(by.label, 60)}{how}." if by.remote else None


def _revises(state: RunState) -> str | None:
    revises = state.start.revises
    return f"Revises `{revises.run_id}`: {quoted(revises.comments[-1], 120)}" if revises else None


def _helped_by(node: NodeState, state: RunState) -> str:
    skill = None if node.node.reuse else state.skills.get(node.node.skill)
    return f" · skill `{skill.name}` v{skill.version}" if skill else ""


def _doing(run: Run, state: RunState) -> str:
    if run.silent:
        return "Finished, with nothing to say."
    if state.end:
        return {"succeeded": "Finished.", "failed": "Failed.", "stopped": "Stopped."}[state.end.state]
    if state.offline:
        return "Waiting for the model's provider. It goes on by itself."
    if limit := next((question.limit for question in state.open_questions if question.limit), None):
        return f"Paused at the {name_of(limit)} limit." if limit.ends_at else "Paused at its cap."
    if any(question.kind == "sign_in" for question in state.open_questions):
        return "Waiting for a sign-in."
    if state.open_questions:
        return "Waiting for an answer to its question."
    if run.direct:
        node = next(iter(state.nodes.values()), None)
        doing = "Verifying" if node and node.phase in ("verifying", "verified") else "Working"
        return f"{doing}, try {node.attempt}…" if node and node.attempt > 1 else f"{doing}…"
    if not state.nodes:
        return "Planning…"
    if state.ready or state.fatal:
        return "Working…"
    return (
        "Checking the answer…" if state.compositions and not state.compositions[-1].verdict else "Writing the answer…"
    )


def _node_line(node: NodeState, *, ended: bool) -> str:
    title, unfinished = quoted(node.node.title, 60), ended and node.phase != "verified"
    if node.lost or unfinished:
        return f"✗ {title} · unverified"
    if node.node.reuse:
        return f"✓ {title} · reused"
    return f"{_NODE_SIGNS[node.phase]} {title} · {node.phase}" + (f", try {node.attempt}" if node.attempt > 1 else "")


def _why(node: NodeState) -> str:
    if node.impossible:
        return f"it can't be done here. {quoted(node.output, 400)}"
    return quoted(node.feedback, 200) or "it did not pass review"
