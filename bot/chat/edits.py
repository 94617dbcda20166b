"""Takes up a person's edit of their message as a correction. An edit never does again what its message has done."""

from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import Connection

from bot.chat import latest, talk
from bot.chat.commands import catalog, runs
from bot.chat.joining import RUN_COMMANDS
from bot.chat.latest import Handled
from bot.chat.request import Effect, Request
from bot.chat.words import STOP_WORDS, bare
from bot.records import chats
from channels.messages import Command, Text
from engine.run import lifecycle, listing
from engine.run.listing import Run
from purser_common.language import gettext

UNKNOWN_FOR_SECONDS = 86_400  # An older message that isn't remembered may have been handled all the same.
RUNS_SEARCHED = 20


@dataclass(frozen=True)
class AsNew:
    """The message has had no effect so far: it was refused, say, or didn't mention Purser."""


@dataclass(frozen=True)
class Steer:
    run_id: str


@dataclass(frozen=True)
class Correct:
    """A correction for the chat agent."""

    conversation_id: str | None


@dataclass(frozen=True)
class Decline:
    reason: str


Edit = AsNew | Steer | Correct | Decline


def meaning(request: Request, connection: Connection) -> Edit | None:
    """Returns None for an edit that is left alone: one of an earlier message, or one that changes no word."""
    incoming, content = request.incoming, request.incoming.content
    known = latest.load(connection, incoming)
    original = latest.find(known, incoming)
    if original and original.digest == latest.digest_of(incoming):
        return None
    is_last, run = _is_last(request, known, original), original and listing.find(connection, original.run_id)
    if is_last and (content.name if isinstance(content, Command) else bare(request.text)) in STOP_WORDS:
        return AsNew()
    if is_last and not run:
        if original and (original.command in catalog.COMMANDS or original.command in catalog.ALIASES):
            return Decline(gettext("An edit doesn't repeat or undo a command. Send it as a new message."))
        run = _started_since(request, known, original, connection)
    asks_for_work = not isinstance(content, Command) or content.name in RUN_COMMANDS
    if run and not run.ended_at and asks_for_work:
        return Steer(run.id) if request.text else None
    if not is_last:
        return None
    if run and (isinstance(content, Command) or not original or original.command):
        return Decline(
            gettext(
                "The edit started nothing, because that message has had its run, {run}. Send it as a new message, "
                "or use {command}.",
                run=f"`{run.id}`",
                command=request.command(f"revise {run.id} COMMENT"),
            )
        )
    if original and isinstance(content, Text) and not original.command:
        return Correct(chats.conversation(connection, request.address))
    return AsNew()


async def handle(request: Request, edit: Steer | Correct | Decline) -> Effect:
    effect: Effect
    lifecycle.require_short(request.services, request.text)
    match edit:
        case Steer():
            effect = partial(runs.steer_run, _as_correction(request), edit.run_id)
        case Correct():
            effect = await talk.handle(_as_correction(request), edit.conversation_id)
        case Decline():
            effect = partial(_say, edit.reason)
    request.alongside.append(
        partial(latest.change, incoming=request.incoming, digest=latest.digest_of(request.incoming))
    )
    return effect


def as_new(request: Request) -> Request:
    return replace(request, incoming=request.incoming.model_copy(update={"first_sent_at": None}))


def _is_last(request: Request, known: list[Handled], original: Handled | None) -> bool:
    incoming = request.incoming
    if original:
        return original is [one for one in known if one.thread == original.thread][-1]
    sent_at = incoming.first_sent_at or 0
    return incoming.sent_at - sent_at < UNKNOWN_FOR_SECONDS and all(one.sent_until <= sent_at for one in known)


def _started_since(
    request: Request, known: list[Handled], original: Handled | None, connection: Connection
) -> Run | None:
    """Finds a run that the message has led to without naming it, such as one that the chat agent started."""
    conversation_id = chats.conversation(connection, request.address)
    if conversation_id is None:
        return None
    since = original.handled_at if original else request.incoming.first_sent_at or 0
    others = {one.run_id for one in known}
    theirs = {"person": request.requester.person, "conversation_id": conversation_id, "schedule_id": None}
    found = listing.search(connection, live=False, limit=RUNS_SEARCHED, **theirs)
    return next((run for run in reversed(found) if run.created_at >= since and run.id not in others), None)


def _as_correction(request: Request) -> Request:
    """Leaves out the files and quotations, which came with the message the first time."""
    incoming = request.incoming
    changed = {
        "content": Text(text=f"(I edited my message. It now reads:) {request.text}"),
        "enclosures": tuple(one for one in incoming.enclosures if not one.passed_on),
        "files": (),
        "quoted": None,
    }
    return replace(request, incoming=incoming.model_copy(update=changed))


def _say(reply: str, connection: Connection) -> str:
    return reply
