"""The ways in which a run ends, each with its sentence, its code and its parameters."""

import re

from engine import questions
from engine.agent.outcomes import Failed
from engine.budget.ledger import Reached
from engine.events import RunEnded
from engine.money import DOLLAR, dollars
from engine.run.state import RunState
from engine.values import Refusal, shortened
from purser_common.language import phrase, plural_phrase


def succeeded(state: RunState) -> RunEnded:
    if state.silent:
        return RunEnded(state="succeeded", reason=phrase("It had nothing to say."), code="nothing_to_say")
    return RunEnded(state="succeeded")


def question_expired() -> RunEnded:
    return RunEnded(state="stopped", reason=phrase("Nobody answered its question in time."), code="question_expired")


def cap_reached(reached: Reached, assumed: int) -> RunEnded:
    cap, spent = reached.balance.ceiling, reached.balance.settled
    amounts = {"cap_usd": cap, "spent_usd": spent, "assumed_usd": assumed, "needed_usd": reached.needed}
    return RunEnded(
        state="stopped",
        reason=phrase(
            "Its cap of {cap} leaves no room: {no_room}.", cap=dollars(cap), no_room=questions.no_room(reached, assumed)
        ),
        code="cap_reached",
        params={name: amount / DOLLAR for name, amount in amounts.items()},
    )


def gave_up_waiting(reason: str, *, for_write_off: bool) -> RunEnded:
    code = "cap_lost_to_failures" if for_write_off else "provider_unavailable"
    return RunEnded(state="failed", reason=reason, code=code)


def refused(refusals: ExceptionGroup[Refusal]) -> RunEnded:
    first = refusals.exceptions[0]
    if isinstance(first, ExceptionGroup):
        return refused(first)
    return RunEnded(state="failed", reason=str(first), code="refused", params={"refusal": first.code})


def stage_failed(stage: str, failure: Failed) -> RunEnded:
    if failure.cause == "provider":
        return RunEnded(state="failed", reason=failure.reason, code="provider_refused", params={"stage": stage})
    reason = {
        "plan": phrase("Planning failed: {reason}.", reason=failure.reason),
        "compose": phrase("Writing the answer failed: {reason}.", reason=failure.reason),
        "check": phrase("Checking the answer failed: {reason}.", reason=failure.reason),
    }[stage]
    return RunEnded(state="failed", reason=reason, code="stage_failed", params={"stage": stage})


def node_lost(state: RunState) -> RunEnded:
    """Names the failed node that the run needed most. A skipped node stands for the failed node that it depends on."""
    node = max((node for node in state.nodes.values() if node.lost), key=lambda candidate: candidate.node.required)
    while node.phase == "skipped":
        node = next(state.nodes[name] for name in node.node.depends_on if state.nodes[name].lost)
    if node.impossible:
        reason = phrase(
            "“{title}” can't be done here: {why}", title=shortened(node.node.title, 80), why=shortened(node.output, 600)
        )
        return RunEnded(state="failed", reason=reason, code="node_impossible", params={"node": node.node.id})
    title = shortened(node.node.title, 80)
    return RunEnded(
        state="failed",
        reason=_unfinished(title, node.feedback) if node.abandoned else _rejected(title, node.attempt, node.feedback),
        code="node_abandoned" if node.abandoned else "node_rejected",
        params={"node": node.node.id, "attempts": node.attempt},
    )


def answer_rejected(attempts: int, feedback: str) -> RunEnded:
    reason = phrase(
        "The answer failed its final check {times}: {why}.", times=_times(attempts), why=_first_sentence(feedback)
    )
    return RunEnded(state="failed", reason=reason, code="answer_rejected", params={"attempts": attempts})


def _rejected(title: str, attempts: int, feedback: str) -> str:
    # Translators: {times} is "once", "twice" or such as "3 times".
    return phrase(
        "“{title}” was rejected {times}: {why}.", title=title, times=_times(attempts), why=_first_sentence(feedback)
    )


def _unfinished(title: str, reason: str) -> str:
    why = _first_sentence(reason)
    if reason == f"{why}.":  # it is kept whole, with its own full stop, since a phrase that is cut stays English
        return phrase("“{title}” could not be finished: {sentence}", title=title, sentence=reason)
    return phrase("“{title}” could not be finished: {why}.", title=title, why=reason if reason == why else why)


def _times(count: int) -> str:
    return {1: phrase("once"), 2: phrase("twice")}.get(count, plural_phrase("{count} time", "{count} times", count))


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=[.!?])\s+(?=[A-Z-])", shortened(text, 300))[0].rstrip(".!? ") or phrase("no reason was given")
