"""Plain text: the answer to a question, a correction to a run, or something for the chat agent."""

from functools import partial
from typing import assert_never

from bot.actions import questions
from bot.chat import attachments, intent, latest, talk
from bot.chat.commands import feedback, runs
from bot.chat.request import Effect, Request
from engine.questions import Stored
from engine.run import lifecycle
from engine.store.base import read_by_key
from purser_common.language import gettext


async def handle(request: Request) -> Effect:
    lifecycle.require_short(request.services, request.text)
    match meant := await read_by_key(request.services.store, partial(intent.of, request)):
        case intent.Revise():
            return await feedback.start_revision(request, meant.run_id, request.text)
        case intent.CancelRevision():
            return await feedback.cancel(request, "")
        case intent.Answer():
            _passed_to(request, meant.asked.job_id)
            return await _answer(request, meant.asked)
        case intent.NeedsButton():
            if request.channel.capabilities.buttons:
                return lambda _: gettext(
                    "Please press a button on the question, so that it is clear what you agree to."
                )
            return lambda _: gettext(
                "Please reply with a code from the question, so that it is clear what you agree to."
            )
        case intent.StopRun():
            return partial(runs.stop_run, request, meant.run_id)
        case intent.StopOwnWork():
            return partial(runs.stop_own_work, request)
        case intent.Steer():
            _passed_to(request, meant.run_id)
            return partial(runs.steer_run, request, meant.run_id)
        case intent.Empty():
            return lambda _: gettext("Tell me what you need, or try {command}.", command=request.command("help"))
        case intent.Talk():
            return await talk.handle(request, meant.conversation_id)
        case _:
            assert_never(meant)


def _passed_to(request: Request, job_id: str) -> None:
    """Notes where the message went, so that an edit of it goes there too."""
    request.alongside.append(partial(latest.change, incoming=request.incoming, run_id=job_id))


async def _answer(request: Request, asked: Stored) -> Effect:
    requester, text = request.requester, request.text
    # Someone else's answer is refused below, and their files must not reach the workspace before that.
    if requester.admin or requester.person == asked.question.requester.person:
        sent = await attachments.as_files(request, asked.job_id)
        text = "\n".join([text, *(f"Attached: {source.text_path or source.path}" for source in sent)]).strip()

    return lambda connection: request.do(connection, questions.answer, asked.question.id, "reply", text)
