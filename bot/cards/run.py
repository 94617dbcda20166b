"""How a run stands: its card, its finish line and its details."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from bot.cards import evidence
from bot.cards.names import stage
from bot.cards.text import (
    STATE_NAMES,
    STATE_SIGNS,
    bar,
    bold,
    counted,
    duration,
    lines,
    paragraphs,
    quoted,
    stop_button,
)
from channels.messages import Button, Outgoing
from engine.budget.usage import Spending
from engine.events import Gathered
from engine.money import cost_in_words, dollars
from engine.questions import name_of
from engine.requester import hook_named
from engine.run.follow_up import ANSWER, EARLIER
from engine.run.listing import Run
from engine.run.state import NodeState, RunState
from engine.values import id_for
from purser_common.language import gettext, joined, ngettext, pgettext, phrase, translated

MOST_SOURCES_NAMED = 6
QUESTION_SLOTS = "question:"  # how the slot of every message that shows a question begins

_PHASES = {
    "waiting": ("○", phrase("waiting")),
    # Translators: this and the next words say how far one part (a node) of a run is.
    "working": ("◐", phrase("working")),
    "verifying": ("◕", phrase("verifying")),
    "rejected": ("↻", phrase("rejected")),
    "verified": ("✓", phrase("verified")),
    "failed": ("✗", phrase("failed")),
    "skipped": ("✗", phrase("skipped")),
}
# Translators: how a run ended, as a heading.
_ENDINGS = {"succeeded": phrase("Finished"), "failed": phrase("Failed"), "stopped": phrase("Stopped")}


def card_slot(run_id: str) -> str:
    return f"card:{run_id}"


def thread_conversation(run_id: str) -> str:
    """The id of the conversation in the thread that a run's first message opens."""
    return id_for(f"thread {run_id}")


def finish_slot(run_id: str) -> str:
    return f"finish:{run_id}"


def card(run: Run, state: RunState, now: float, assumed: int = 0) -> Outgoing:
    """A run's progress card. Its cost leaves out open calls, whose reservations would make it jump up and down."""
    spent = translated(cost_in_words(run.settled, assumed or run.settled_assumed, run.cap))
    took = translated(duration((run.ended_at or now) - run.created_at))
    return Outgoing(
        markdown=paragraphs(
            lines(f"{STATE_SIGNS[run.state]} **{quoted(run.objective, 120)}**", _revises(state), _doing(run, state)),
            lines(*(_node_line(node, ended=bool(state.end)) for node in state.nodes.values() if not run.direct)),
            lines(
                _started_by(state),
                _sources(state),
                f"{bar(run.settled, run.cap)} {spent} · {took} · `{run.id}`",
                None if state.end else _usual_cost(state),
                gettext("It went on after a restart.") if state.resumed else None,
                *_fallbacks(state),
            ),
        ),
        buttons=() if state.end else (stop_button(run.id),),
        quiet=True,
    )


def with_origin(message: Outgoing, run: Run, state: RunState) -> Outgoing:
    """Says what a run was for and who started it, where nobody in the chat asked for it and no card has said so."""
    heading = lines(bold(quoted(run.objective, 120)), _started_by(state))
    return message.model_copy(update={"markdown": paragraphs(heading, message.markdown)})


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
    heading, offer = translated(_ENDINGS[state.end.state]), None
    if state.verified and state.end.state != "succeeded":
        titles = ", ".join(quoted(node.node.title, 60) for node in state.verified)
        offer = gettext("Verified and kept: {titles}.", titles=titles)
    line = f"{STATE_SIGNS[run.state]} **{heading}** · {translated(joined(figures, ' · '))} · `{run.id}`"
    missing = evidence.not_found(one.text for _, one in findings if not one.traced)
    return Outgoing(
        markdown=lines(line, missing, quoted(state.end.reason, 700), *_fallbacks(state), offer),
        buttons=_finish_buttons(run.id, state),
    )


def _finish_buttons(run_id: str, state: RunState) -> tuple[Button, ...]:
    assert state.end
    succeeded = state.end.state == "succeeded"
    offered = [
        ("parts", pgettext("button", "Show verified parts"), state.verified and not succeeded),
        ("sources", pgettext("button", "Sources"), state.findings and succeeded),
        ("accept", pgettext("button", "Accept"), succeeded),
        ("revise", pgettext("button", "Revise"), True),
        ("discard", pgettext("button", "Discard"), True),
        ("details", pgettext("button", "Details"), True),
        ("again", pgettext("button", "Run again"), True),
        ("unverified", pgettext("button", "Show unverified work"), state.unverified_work),
    ]
    return tuple(
        Button(label=label, payload=f"{verb}:{run_id}", style="primary" if verb == "parts" else "plain")
        for verb, label, applies in offered
        if applies
    )


def with_feedback(finish_line: Outgoing, choice: str, by: str) -> Outgoing:
    """Adds the feedback to a finish line. The other choices keep their buttons, so that it can be changed."""
    who = quoted(by, 60)
    said = {
        # Translators: "it" is a run's answer.
        "accept": gettext("{who} accepted it.", who=who),
        "revise": gettext("{who} asked for a revision.", who=who),
        "discard": gettext("{who} discarded it.", who=who),
    }[choice]
    buttons = tuple(b for b in finish_line.buttons if choice == "revise" or not b.payload.startswith(f"{choice}:"))
    return Outgoing(markdown=lines(finish_line.markdown, said), buttons=buttons)


def details(run: Run, state: RunState, by_stage: Sequence[Spending], by_model: Sequence[Spending] = ()) -> str:
    nodes = [
        f"- {_node_line(node, ended=bool(state.end))}{_helped_by(node, state)}{_last_feedback(node)}"
        for node in state.nodes.values()
    ]
    about = gettext(
        "Run `{run}`, {state}, for {who}, on the blueprint {blueprint} (revision {revision}).",
        run=run.id,
        state=STATE_NAMES[run.state],
        who=quoted(state.start.requester.label, 60),
        blueprint=quoted(run.blueprint),
        revision=str(run.revision),
    )
    spent = gettext("Spent {cost}", cost=cost_in_words(run.spent, run.assumed, run.cap))
    return paragraphs(
        lines(
            f"{STATE_SIGNS[run.state]} **{quoted(run.objective, 300)}**",
            about,
            quoted(state.end.reason, 700) if state.end else None,
            *_fallbacks(state),
        ),
        gettext("Its journal and files have been removed.") if state.pruned else lines(*nodes),
        lines(f"**{spent}**", *(_spending_line(stage(row.key), row) for row in by_stage)),
        lines(bold(gettext("By model")), *(_spending_line(row.key, row) for row in by_model)) if by_model else None,
    )


def one_line(run: Run) -> str:
    money = translated(cost_in_words(run.spent, run.assumed, run.cap))
    state = gettext("nothing to say") if run.silent else translated(STATE_NAMES[run.state])
    return f"{STATE_SIGNS[run.state]} `{run.id}` {quoted(run.objective, 60)} · {state} · {money}"


def lacking(gathered: Gathered) -> Outgoing:
    unread = [f"- {quoted(problem, 400)}" for problem in gathered.problems]
    return Outgoing(
        markdown=paragraphs(
            lines("⚠ " + gettext("The run goes on without these links:"), *unread) if unread else None,
            f"⚠ {quoted(gathered.caveat, 400)}" if gathered.caveat else None,
        )
    )


def _passed(state: RunState) -> str:
    if state.blueprint.is_direct:
        return gettext("verified") if state.verified else ""
    if not state.nodes:
        return ""
    # Translators: a node is one part of a run's plan.
    return ngettext(
        "{passed} of {count} node passed",
        "{passed} of {count} nodes passed",
        len(state.nodes),
        passed=len(state.verified),
    )


def _sources(state: RunState) -> str | None:
    """Names the files, links and messages that the run took. Any other source is only a note to the model."""
    taken = [source for source in state.sources if source.path or source in state.start.sources]
    inherited = [source for source in taken if (source.path or "").startswith(f"{EARLIER}/")]
    names = [quoted(source.name, 60) for source in taken if source not in inherited]
    if more := len(names[MOST_SOURCES_NAMED:]):
        names[MOST_SOURCES_NAMED:] = [ngettext("{count} more", "{count} more", more)]
    if inherited:
        files = [
            quoted(PurePosixPath(source.path or "").name, 40) for source in inherited if source.path != str(ANSWER)
        ]
        parts = [*[gettext("its answer")][: len(inherited) - len(files)], *files[:MOST_SOURCES_NAMED]]
        names.append(gettext("the previous run ({parts})", parts=", ".join(parts)))
    return gettext("Sources: {names}", names=", ".join(names)) if names else None


def _usual_cost(state: RunState) -> str:
    name, budget, usual = quoted(state.start.blueprint_name), state.blueprint.budget, state.start.usual_cost
    if usual is None:  # no run of this kind has finished yet
        most = dollars(min(budget.hint, budget.cap))
        return gettext("Runs on {blueprint} should usually cost under {cost}.", blueprint=name, cost=most)
    return gettext("Runs on {blueprint} usually cost about {cost}.", blueprint=name, cost=dollars(usual))


def _spending_line(name: str | None, row: Spending) -> str:
    calls = counted(row.paid_calls, "call")
    if row.unpaid_calls:
        # Translators: {calls} is such as "3 calls", and {count} is a number of further calls.
        calls = ngettext(
            "{calls} and {count} that cost nothing",
            "{calls} and {count} that cost nothing",
            row.unpaid_calls,
            calls=calls,
        )
    tokens = gettext("{read} tokens in and {written} out", read=row.input_tokens, written=row.output_tokens)
    figures = joined([cost_in_words(row.cost, row.assumed), calls, tokens], ", ")
    return f"- {quoted(name or '', 80)}: {translated(figures)}"


def _fallbacks(state: RunState) -> list[str]:
    return [
        gettext(
            "The model {model} answered in place of {other}.",
            model=quoted(fallback.model, 60),
            other=quoted(fallback.instead_of, 60),
        )
        for fallback in state.fallbacks.values()
    ]


def _started_by(state: RunState) -> str | None:
    """Says where a run comes from, if nobody in the chat was seen to ask for it."""
    by = state.start.requester
    if not by.remote:
        return None
    if hook_named(by.person):
        return gettext("Started by {who}.", who=quoted(by.label, 60))
    return gettext("Started by {who} through the API.", who=quoted(by.label, 60))


def _revises(state: RunState) -> str | None:
    if not (revises := state.start.revises):
        return None
    return gettext("Revises `{run}`: {comment}", run=revises.run_id, comment=quoted(revises.comments[-1], 120))


def _helped_by(node: NodeState, state: RunState) -> str:
    skill = None if node.node.reuse else state.skills.get(node.node.skill)
    return " · " + gettext("skill `{name}` v{version}", name=skill.name, version=str(skill.version)) if skill else ""


def _last_feedback(node: NodeState) -> str:
    if not node.feedback:
        return ""
    if node.phase == "verified":
        return ". " + gettext("Last rejected for: {why}", why=why_unverified(node))
    return ". " + gettext("Reason: {why}", why=why_unverified(node))


def _doing(run: Run, state: RunState) -> str:
    if run.silent:
        return gettext("Finished, with nothing to say.")
    if state.end:
        return {"succeeded": gettext("Finished."), "failed": gettext("Failed."), "stopped": gettext("Stopped.")}[
            state.end.state
        ]
    if state.offline:
        return gettext("Waiting for the model's provider. It goes on by itself.")
    if limit := next((question.limit for question in state.open_questions if question.limit), None):
        return (
            gettext("Paused at the {limit} limit.", limit=name_of(limit))
            if limit.ends_at
            else gettext("Paused at its cap.")
        )
    if any(question.kind == "sign_in" for question in state.open_questions):
        return gettext("Waiting for a sign-in.")
    if state.open_questions:
        return gettext("Waiting for an answer to its question.")
    if run.direct:
        return _doing_directly(next(iter(state.nodes.values()), None))
    if not state.nodes:
        return gettext("Planning…")
    if state.ready or state.fatal:
        return gettext("Working…")
    return (
        gettext("Checking the answer…")
        if state.compositions and not state.compositions[-1].verdict
        else gettext("Writing the answer…")
    )


def _node_line(node: NodeState, *, ended: bool) -> str:
    title, unfinished = quoted(node.node.title, 60), ended and node.phase != "verified"
    if node.lost or unfinished:
        return f"✗ {title} · " + gettext("unverified")
    if node.node.reuse:
        # Translators: a part of a run that was taken over from an earlier run.
        return f"✓ {title} · " + gettext("reused")
    sign, phase = _PHASES[node.phase]
    if node.attempt > 1:
        # Translators: such as "working, try 2". "Try" is a noun.
        phase = phrase("{phase}, try {number}", phase=phase, number=node.attempt)
    return f"{sign} {title} · {translated(phase)}"


def _doing_directly(node: NodeState | None) -> str:
    verifying = node and node.phase in ("verifying", "verified")
    if not (node and node.attempt > 1):
        return gettext("Verifying…") if verifying else gettext("Working…")
    if verifying:
        return gettext("Verifying, try {number}…", number=node.attempt)
    return gettext("Working, try {number}…", number=node.attempt)


def why_unverified(node: NodeState) -> str:
    if node.impossible:
        return gettext("it can't be done here. {why}", why=quoted(node.output, 400))
    return quoted(node.feedback, 200) or gettext("it did not pass review")
