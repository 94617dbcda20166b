"""Notices an agent that is going round in circles."""

from collections.abc import Sequence

from engine.agent.thread import Exchange
from purser_common.language import phrase

FAILING_ROUNDS = 3
IDLE_ROUNDS = 6
LONGEST_CYCLE = 2


def stuck(task: Sequence[Exchange]) -> str | None:
    """Why to give up, if the latest steps only repeat themselves."""
    recent = task[-IDLE_ROUNDS * LONGEST_CYCLE :]
    for length in range(1, LONGEST_CYCLE + 1):
        failing = recent[-FAILING_ROUNDS * length :]
        if _cycles(failing, length, FAILING_ROUNDS, by_result=False) and all(_failed(step) for step in failing):
            call = failing[-1].calls[0]
            error = " ".join(failing[-1].results[call.id].text.split())[:160]
            return phrase("it kept repeating the same failing call to {tool} ({why})", tool=call.name, why=error)
        if _cycles(recent[-IDLE_ROUNDS * length :], length, IDLE_ROUNDS, by_result=True):
            return phrase(
                "it kept repeating the same call to {name} with the same result", name=recent[-1].calls[0].name
            )
    return None


def _cycles(steps: Sequence[Exchange], length: int, rounds: int, *, by_result: bool) -> bool:
    if len(steps) < length * rounds or _asked(steps[-1]) != _asked(steps[-1 - length]):
        return False
    if not all(step.calls and not step.unanswered for step in steps):
        return False
    shapes = [[(c.name, c.arguments, by_result and step.results[c.id].text) for c in step.calls] for step in steps]
    return shapes[length:] == shapes[:-length]


def _asked(step: Exchange) -> list[tuple[str, str]]:
    return [(call.name, call.arguments) for call in step.calls]


def _failed(step: Exchange) -> bool:
    return all(result.failed for result in step.results.values())
