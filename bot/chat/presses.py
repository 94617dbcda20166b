"""What each button does. A payload can be forged, so each handler checks who pressed."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import cast

from sqlalchemy import Connection

from bot.actions.questions import answer
from bot.chat import stale
from bot.chat.commands import accounts, feedback, memory, people, reminders, runs, schedules, skills
from bot.chat.request import DEAD_BUTTON, Effect, Request
from engine import questions
from engine.events import Choice
from engine.values import Refusal


async def _answer(request: Request, argument: str) -> Effect:
    question_id, choice, option, *_ = [*argument.split(":"), "", ""]

    def effect(connection: Connection) -> None:
        text = _option_text(connection, question_id, option) if choice == "reply" else ""
        request.do(connection, answer, question_id, cast(Choice, choice), text)

    return effect


def _option_text(connection: Connection, question_id: str, index: str) -> str:
    asked = questions.find(connection, question_id)
    options = {str(number): text for number, text in enumerate(asked[0].question.options if asked else ())}
    if index not in options:
        raise Refusal(DEAD_BUTTON)
    return options[index]


PRESSES: dict[str, Callable[[Request, str], Awaitable[Effect]]] = {
    "answer": _answer,
    "connect": accounts.link_pressed,
    "stop": runs.stop_pressed,
    "details": runs.details,
    "parts": runs.parts,
    "unverified": partial(runs.parts, verified=False),
    "sources": runs.sources,
    "again": runs.again,
    "accept": feedback.accept,
    "revise": feedback.ask_for_comment,
    "unrevise": feedback.cancel,
    "discard": feedback.discard,
    "forget": memory.forget_pressed,
    "skill": skills.pressed,
    "schedule": schedules.pressed,
    "reminder": reminders.pressed,
    "held": stale.decide,
    "admit": people.admit_pressed,
    "refuse": people.refuse_pressed,
}


async def handle(request: Request, payload: str) -> Effect:
    verb, _, argument = payload.partition(":")
    if verb not in PRESSES:
        raise Refusal(DEAD_BUTTON)
    return await PRESSES[verb](request, argument)
