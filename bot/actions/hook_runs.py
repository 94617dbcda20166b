"""Who may act on a hook's run. The engine admits a run's requester and the admins, and a hook is not there to ask."""

from sqlalchemy import Connection

from bot.records import hooks
from engine import questions
from engine.requester import Requester, hook_named
from engine.run import listing
from engine.run.listing import Run
from engine.values import Refusal
from purser_common.language import phrase


def acting_on(connection: Connection, by: Requester, run: Run, *, stopping: bool = False) -> Requester:
    """Returns `by` as the engine should see them: for a hook's run, as its requester under their own name.

    That takes one of the hook's managers, or the person whose private chat it answers in. Anyone in its chat may stop
    it, since that spends nothing. Raises Refusal for other people.
    """
    if by.admin or not (name := hook_named(run.person)):
        return by
    hook = hooks.find(connection, name)
    if (hook and by.person in hook.managers) or by.person == run.place or (stopping and by.place == run.place):
        return by.model_copy(update={"person": run.person, "name": by.label})
    raise Refusal(
        phrase("Only an admin, or a manager of the webhook {name}, can do that.", name=name), code="not_yours"
    )


def answering(connection: Connection, by: Requester, question_id: str) -> Requester:
    """The same for an answer. A question about a limit names its own approvers, so `by` stays as they are for it."""
    for asked in questions.find(connection, question_id):
        if hook_named(asked.question.requester.person) and not asked.question.shared:
            return acting_on(connection, by, listing.get(connection, asked.job_id))
    return by
