"""Accept, Revise and Discard."""

import re

from sqlalchemy import Connection

from bot.actions import feedback
from bot.cards.text import escaped, quoted
from bot.chat.request import Effect, Request
from bot.records import outbox
from channels.messages import Button, Outgoing
from engine.run import listing
from engine.run.feedback import open_to
from engine.store import facts
from engine.values import Refusal
from purser_common.language import gettext, pgettext, phrase, translated

AWAITED_SECONDS = 600  # for this long after Revise, the person's next message is the comment even if it is no reply
_NOT_REVISED = phrase("No revision was started.")
_LIKE_AN_ID = re.compile(r"(?=.*\d)(?=.*[a-z])[a-z\d]{9,11}", re.IGNORECASE)


async def accept(request: Request, run_id: str) -> Effect:
    def effect(connection: Connection) -> str:
        request.do(connection, feedback.accept, run_id)
        return gettext("Accepted.")

    return effect


async def discard(request: Request, run_id: str) -> Effect:
    def effect(connection: Connection) -> str:
        request.do(connection, feedback.discard, run_id)
        return gettext("Discarded.")

    return effect


async def ask_for_comment(request: Request, run_id: str) -> Effect:
    def effect(connection: Connection) -> None:
        run = open_to(connection, run_id, request.requester)
        stop_waiting(request, connection)
        asks = gettext(
            "What should change in **{objective}**? Reply to this message, or use {command}.",
            objective=quoted(run.objective, 120),
            command=request.command(f"revise {run.id} COMMENT"),
        )
        question = Outgoing(
            markdown=f"✎ {asks}",
            buttons=(Button(label=pgettext("button", "Cancel"), payload="unrevise:"),),
        )
        outbox.put(connection, request.address, question, _slot(request), job_id=run.id)
        facts.put(connection, _slot(request), str(request.services.clock() + AWAITED_SECONDS))

    return effect


async def cancel(request: Request, _: str) -> Effect:
    return lambda connection: None if stop_waiting(request, connection) else gettext("No comment of yours is awaited.")


async def revise(request: Request) -> Effect:
    """/revise [RUN] COMMENT. Without a run it means the person's last one here."""
    first, *rest = request.text.split(maxsplit=1) or [""]
    by = request.requester

    def meant(connection: Connection) -> tuple[str, str]:
        if listing.search(connection, id=first.lower()):
            return first, "".join(rest)
        if _LIKE_AN_ID.fullmatch(first):  # as a comment, it would revise and pay for another run
            raise Refusal(
                phrase(
                    "There is no run {run}. If that word begins your comment, put the run's id before it.", run=first
                )
            )
        if not (own := listing.search(connection, limit=1, person=by.person, place=by.place)):
            raise Refusal(phrase("You have no run here to revise."))
        return own[0].id, request.text

    return await start_revision(request, *await request.services.store.read(meant))


def awaited(request: Request, connection: Connection) -> str | None:
    """Returns the id of the run that this message is a comment on, if Revise has asked the sender for one."""
    question, replied_to = outbox.in_slot(connection, _slot(request)), request.incoming.quoted
    if question is None or (replied_to and replied_to.message_id == question.message_id):
        return question.job_id if question else None
    in_time = request.services.clock() < float(facts.get(connection, _slot(request)) or 0)
    same_place = request.at_top_level or request.address.key == question.address.key
    elsewhere = request.incoming.files or (replied_to and not request.quotes_its_thread)
    return question.job_id if in_time and same_place and not elsewhere else None


async def start_revision(request: Request, run_id: str, comment: str) -> Effect:
    if request.incoming.files:
        raise Refusal(
            phrase("A revision takes words only, and has the first run's files. For new files, start a new run.")
        )
    order = await feedback.prepare_revision(request.services, request.requester, run_id, comment, request.key)

    def effect(connection: Connection) -> str | None:
        revised = request.do(connection, feedback.revise, order, request.address)
        stop_waiting(request, connection, "✎ " + gettext("Run {run} revises it.", run=f"`{revised.run_id}`"))
        return escaped(revised.notice) or None

    return effect


def _slot(request: Request) -> str:
    return f"revise:{request.address.chat_key}:{request.requester.person}:"


def stop_waiting(request: Request, connection: Connection, outcome: str = _NOT_REVISED) -> bool:
    """Replaces the request for a comment with `outcome`, and returns whether there was such a request."""
    waited = outbox.in_slot(connection, slot := _slot(request)) is not None
    outbox.revise(connection, slot, Outgoing(markdown=translated(outcome)))
    outbox.vacate(connection, slot)
    facts.put(connection, slot, None)
    return waited
