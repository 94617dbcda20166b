"""Decides what a plain text message is for. It only reads; `bot.chat.text` acts on the result."""

from dataclasses import dataclass

from sqlalchemy import Connection

from bot.cards import questions as question_cards
from bot.cards.run import QUESTION_SLOTS, card_slot
from bot.chat.commands import feedback, runs
from bot.chat.request import Request
from bot.chat.words import BUTTON_WORDS, NEVER_MIND, STOP_WORDS, YES_OR_NO, bare
from bot.records import chats
from bot.records.quotes import JobMessage
from engine import questions
from engine.questions import Stored
from engine.run import listing


@dataclass(frozen=True)
class Revise:
    """The comment that Revise asked for."""

    run_id: str


@dataclass(frozen=True)
class CancelRevision:
    pass


@dataclass(frozen=True)
class Answer:
    asked: Stored


@dataclass(frozen=True)
class NeedsButton:
    """A typed yes or no to a question about money or consent, which only a button can answer."""


@dataclass(frozen=True)
class StopRun:
    run_id: str


@dataclass(frozen=True)
class StopOwnWork:
    pass


@dataclass(frozen=True)
class Steer:
    run_id: str


@dataclass(frozen=True)
class Empty:
    pass


@dataclass(frozen=True)
class Talk:
    """A message for the chat agent."""

    conversation_id: str | None  # None if it begins a conversation


Intent = Revise | CancelRevision | Answer | NeedsButton | StopRun | StopOwnWork | Steer | Empty | Talk


def of(request: Request, connection: Connection) -> Intent:
    incoming = request.incoming
    # A contact or a table of the sender's own can answer a question, as a file can. A forward by itself can't.
    own_enclosure = any(not one.passed_on for one in incoming.enclosures)
    if request.text and not own_enclosure and (run_id := feedback.awaited(request, connection)):
        return CancelRevision() if _says(request, *STOP_WORDS, *NEVER_MIND) else Revise(run_id)
    conversation_id = chats.conversation(connection, request.address)
    if not request.text and not own_enclosure and all(file.voice_seconds is not None for file in incoming.files):
        return Talk(conversation_id) if incoming.files or incoming.quoted or incoming.enclosures else Empty()

    quoted = request.replied_to
    if quoted and quoted.slot.startswith(QUESTION_SLOTS):
        intent = _for_quoted_question(request, quoted, connection)
    else:
        intent = _for_open_question(request, conversation_id, connection)
    if intent := intent or _for_quoted_run(request, connection):
        return intent
    if _says(request, *STOP_WORDS) and runs.has_own_work_here(request, connection):
        return StopOwnWork()
    return Talk(conversation_id)


def _for_quoted_question(request: Request, quoted: JobMessage, connection: Connection) -> Intent | None:
    for asked in _open_in(connection, quoted.job_id):
        if not quoted.slot.startswith(question_cards.slot(asked.question.id)):
            continue
        if "reply" in asked.question.choices:
            return Answer(asked)
        if _says(request, *STOP_WORDS) and listing.find(connection, quoted.job_id):
            return StopRun(quoted.job_id)
        if bare(request.text) in (*BUTTON_WORDS, *YES_OR_NO):
            return NeedsButton()
    return None


def _for_open_question(request: Request, conversation_id: str | None, connection: Connection) -> Intent | None:
    """A message that quotes no question may still answer one that this conversation has asked the sender."""
    if conversation_id is None:
        return None
    live = [run.id for run in listing.search(connection, live=True, conversation_id=conversation_id)]
    everyones = [asked for job_id in (conversation_id, *live) for asked in _open_in(connection, job_id)]
    own = [asked for asked in everyones if asked.question.requester.person == request.requester.person]
    want_words = [asked for asked in own if "reply" in asked.question.choices]
    # In a thread there is no replying to one message, so its questions are answered in the order of asking.
    if (want_words and request.quotes_its_thread) or (len(want_words) == 1 and not request.incoming.quoted):
        return Answer(min(want_words, key=lambda asked: asked.question.expires_at))
    return NeedsButton() if own and bare(request.text) in BUTTON_WORDS else None


def _for_quoted_run(request: Request, connection: Connection) -> Intent | None:
    """A reply to a run's card steers the run, and "stop" in reply to any of its messages stops it."""
    quoted, by = request.replied_to, request.requester
    run = listing.find(connection, quoted.job_id) if quoted else None
    if not (quoted and run) or request.brings_material or not (by.admin or by.person == run.person):
        return None
    # In a thread every message quotes the first one, so the card of a run that has ended says nothing about "stop".
    if _says(request, *STOP_WORDS) and not (run.ended_at and request.quotes_its_thread):
        return StopRun(run.id)
    return Steer(run.id) if quoted.slot == card_slot(run.id) and not run.ended_at else None


def _open_in(connection: Connection, job_id: str) -> list[Stored]:
    return [Stored(question, job_id, None) for question in questions.open_in(connection, job_id)]


def _says(request: Request, *words: str) -> bool:
    return bare(request.text) in words and not request.brings_material
