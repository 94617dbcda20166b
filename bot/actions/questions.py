"""Answering the questions that runs and chat turns ask."""

from bot.actions import runs
from bot.actions.context import EngineContext
from bot.actions.hook_runs import answering
from bot.cards import questions as cards
from bot.cards.wording import for_each_chat
from bot.errors import Conflict
from bot.records import audit, outbox
from engine import questions
from engine.events import Answered, Choice
from engine.requester import Requester
from engine.run import lifecycle


def answer(
    context: EngineContext, by: Requester, question_id: str, choice: Choice, text: str = "", run_id: str | None = None
) -> None:
    """Answers a question. With `run_id`, it has to be one of that run's open questions."""
    connection, services = context.connection, context.services
    if run_id is not None:
        run_id = runs.to_act_on(connection, run_id, by).id
    # A changed limit also closes its question. Checking it first gives a more useful reason than "already settled".
    if by.admin and (limit := questions.changed_limit(connection, services.periods, question_id, context.now)):
        raise Conflict(cards.limit_changed(limit), code="limit_changed")
    answerer = answering(connection, by, question_id)
    question = lifecycle.answer(connection, services, run_id, question_id, choice, answerer, text)
    job_id = run_id or questions.find(connection, question_id)[0].job_id
    audit.record_decision(connection, by, job_id, question, choice)
    if question.shared:  # Admins have copies of it that belong to no job, which the presenter won't update.
        raised = Answered(question_id=question_id, choice="approve", by=by.label)
        settled = for_each_chat(connection, context, lambda: cards.settled(question, raised))
        outbox.revise(connection, cards.slot(question_id), settled)
