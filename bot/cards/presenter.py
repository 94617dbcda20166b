"""Turns each job's new milestones into outbox rows, in the transaction that marks them as presented."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial

import structlog
from sqlalchemy import Connection

from bot.cards import answers, drafts, evidence, notifications, outages, questions, run
from bot.cards.run import card_slot, finish_slot
from bot.cards.text import address_of, leaves_code_open, paragraphs
from bot.cards.wording import for_each_chat
from bot.config.schema import Config
from bot.records import chats, outbox, people
from channels.markdown import escape
from channels.messages import Address, Outgoing
from engine import questions as stored_questions
from engine.events import (
    Answered,
    Asked,
    Event,
    Gathered,
    NearLimit,
    Overrun,
    Question,
    RunEnded,
    TurnEnded,
    WentOffline,
)
from engine.requester import Requester
from engine.run import feedback, listing
from engine.run.state import RunState
from engine.schema.question import LimitQuestion
from engine.services import Services
from engine.store import job_search, presentation
from engine.store.base import Topic, wait_for
from engine.store.locks import optimistic
from purser_common.language import current, gettext, translated

log = structlog.get_logger()

REFRESH_SECONDS = 15  # how often a working run's card is updated with its spending and time
PROGRESS_SECONDS = 1  # in a cluster, how long progress may wait for more
PROMPT_SECONDS = 30  # for this long, whoever started a run is likely to be looking at its card


def _admins_slot(question: Question) -> str:
    return f"{questions.slot(question.id)}admin"


class Presenter:
    def __init__(self, config: Config, services: Services, *, everything: bool, terse: Collection[str] = ()) -> None:
        """Without `everything`, it presents only the jobs that this process owns.

        `terse` names the channels without the capability `progress`.
        """
        self._terse = terse
        self.config, self._services, self._store, self._everything = config, services, services.store, everything
        self._due: set[str] = set()
        self._sweep_due = True
        self._changed = asyncio.Event()
        self._later: dict[str, asyncio.TimerHandle] = {}  # for the jobs that have only progress to show

    async def run(self) -> None:
        """Presents jobs as they change, until it is cancelled."""
        signals, refreshed_at = self._store.signals, time.monotonic()
        with (
            signals.listening(Topic.PRESENT, self._note_for_later if self.config.cluster else self._note),
            signals.listening(Topic.TELL, self._note),
            signals.listening(Topic.ELSEWHERE, self._note),
        ):
            while True:
                if time.monotonic() - refreshed_at >= REFRESH_SECONDS:
                    refreshed_at, self._sweep_due = time.monotonic(), True
                    running = await self._store.read(partial(listing.search, live=True, state="running"))
                    self._due.update(found.id for found in running)
                await self.catch_up(sweep=self._sweep_due)
                await wait_for(self._changed, refreshed_at + REFRESH_SECONDS - time.monotonic())

    async def catch_up(self, *, sweep: bool = True) -> None:
        if sweep:
            self._sweep_due = False
            owner = None if self._everything else self._services.process
            # Read first: another call may put a new set in `_due` meanwhile, and the old one is never looked at again.
            unpresented = await self._store.read(partial(job_search.unpresented, owner=owner))
            self._due.update(unpresented)
        due, self._due = self._due, set()
        await asyncio.gather(*(self._present(job_id) for job_id in due))

    def _note_for_later(self, job_id: str) -> None:
        """Lets a burst of progress be shown at once. No platform takes more than about an edit a second anyway."""
        if job_id not in self._later:
            self._later[job_id] = asyncio.get_running_loop().call_later(PROGRESS_SECONDS, self._note, job_id)

    def _note(self, job_id: str) -> None:
        if timer := self._later.pop(job_id, None):
            timer.cancel()
        if job_id:
            self._due.add(job_id)
        else:
            self._sweep_due = True
        self._changed.set()

    async def _present(self, job_id: str) -> None:
        try:
            work = partial(present, self.config, self._services, job_id, terse=self._terse)
            await self._store.write(optimistic(work, f"presenting {job_id}"))
        except Exception:
            log.exception("can't present a job; it will be tried again", job=job_id)


def present(
    config: Config, services: Services, job_id: str, connection: Connection, terse: Collection[str] = ()
) -> None:
    job, past = presentation.to_present(
        connection, job_id, listing.query(job_id), outbox.query(card_slot(job_id)), feedback.query(job_id)
    )
    presentation.mark_presented(connection, job)
    state = RunState.of(event for _, event in past) if job.kind == "run" else None
    showing = _JobPresenter(connection, config, services, job_id, state, terse)
    showing.card()
    for seq, event in past:
        if seq > job.presented_seq:
            showing.event(seq, event)


class _JobPresenter:
    """Writes one job's messages into the outbox, inside one transaction.

    A message is passed around as a function that words it, since only the chat that it goes to decides its language.
    """

    def __init__(
        self,
        connection: Connection,
        config: Config,
        services: Services,
        job_id: str,
        state: RunState | None,
        terse: Collection[str],
    ) -> None:
        self._terse = terse
        self._connection, self._config, self._services = connection, config, services
        self._id, self._state = job_id, state  # a conversation has no state here
        self._run = listing.get(connection, job_id) if state else None
        card = outbox.in_slot(connection, card_slot(job_id)) if state else None
        self._under = card.slot if card and card.opens else None
        self._has_card = card is not None

    def card(self) -> None:
        if self._run and self._state and (address := address_of(self._state.start.requester)):
            with self._speaking_in(address):
                card = run.card(self._run, self._state, time.time())
            if self._state.end:
                outbox.revise_slot(self._connection, address, card, card_slot(self._id))
            elif self._has_card or not self._state.scheduled:  # a scheduled run may end with nothing to say
                outbox.progress(
                    self._connection, address, card, card_slot(self._id), first_is_urgent=True, job_id=self._id
                )

    def event(self, seq: int, event: Event) -> None:
        match event:
            case Asked():
                self._ask(seq, event.question)
            case Answered():
                self._settle(event)
            case NearLimit():
                self._warn(event)
            case Overrun():
                notice = partial(questions.overrun, event)
                told = self._tell_admins(notice, f"overrun:{self._id}:{event.model}")
                self._say(event.requester, notice, f"overrun:{self._id}:{event.model}", unless_among=told)
            case TurnEnded() if address := address_of(event.speaker):
                with self._speaking_in(address):
                    self._reply(event, address)
            case Gathered() if self._state and (event.problems or event.caveat):
                self._say(self._state.start.requester, partial(run.lacking, event))
            case WentOffline() if self._state:
                notice = partial(outages.waiting, event, self._services.periods.zone)
                self._say(self._state.start.requester, notice, f"offline:{self._id}{':cap' * event.for_write_off}")
            case WentOffline(speaker=Requester() as speaker) if address := address_of(speaker):
                notice = partial(outages.waiting, event, self._services.periods.zone)
                drafts.replace_last(self._connection, self._id, address, self._for_each_chat(notice)(address))
            case RunEnded():
                self._finish()

    def _warn(self, event: NearLimit) -> None:
        notice, limit, told = partial(questions.near_limit, event), event.limit, []
        if limit.scope.startswith("total") or limit.approvers or limit.budget:
            told = self._tell_admins(notice, questions.warning_slot(limit.account, event.ceiling), also=limit.approvers)
        if not limit.budget:  # how a budget stands is for its managers to know
            self._say(event.requester, notice, unless_among=told)

    def _ask(self, seq: int, question: Question) -> None:
        zone, slot = self._services.periods.zone, questions.slot(question.id, self._id)
        # It may store a file, so it is made once for each language.
        asked = cache(lambda _: questions.ask(question, self._id, self._state, zone, self._services.workspaces))

        def at_home() -> Outgoing:
            return asked(current())

        def elsewhere() -> Outgoing:
            return questions.away_from_home(at_home(), question, self._id) if self._state else at_home()

        def without_objective() -> Outgoing:
            text = questions.at_limit(question, zone, waits=bool(self._state))
            return Outgoing(markdown=text, buttons=(questions.raise_button(question),))

        if not self._state:
            drafts.leave_last(self._connection, self._id)
        self._say(question.requester, at_home, f"{slot}{seq}")
        told = [address_of(question.requester)]
        if self._state:
            for target in notifications.targets(self._connection, self._config, self._state.start, "approval"):
                with self._speaking_in(target):
                    notice = notifications.asked(elsewhere(), self._id, self._state.start, target)
                outbox.put_once(self._connection, target, notice, f"{slot}{seq}:{target.key}", job_id=self._id)
                told.append(target)
        if isinstance(question, LimitQuestion):
            # Many jobs may reach one limit. Each admin hears of it once, and without the others' objectives.
            self._tell_admins(without_objective, _admins_slot(question), but=told, also=question.limit.approvers)
        elif question.admin_only:
            self._tell_admins(elsewhere, f"{slot}admin", but=told, job_id=self._id)  # so that erasure finds it

    def _settle(self, answer: Answered) -> None:
        asked = stored_questions.find(self._connection, answer.question_id)
        [question] = [entry.question for entry in asked if entry.job_id == self._id]
        # A turn doesn't wait at a limit, but its button stays good.
        if self._state or not question.shared:
            outcome = self._for_each_chat(partial(questions.settled, question, answer, self._id))
            outbox.revise(self._connection, questions.slot(question.id, self._id), outcome)
        if question.limit and answer.choice == "lifted" and all(entry.choice for entry in asked):
            lifted = self._for_each_chat(partial(questions.limit_lifted, question))
            outbox.revise(self._connection, _admins_slot(question), lifted)
            # If the limit is set back, the same question is asked again, and the admins have to hear of it.
            outbox.vacate_all(self._connection, f"{_admins_slot(question)}:")

    def _reply(self, ended: TurnEnded, address: Address) -> None:
        slot, answered = drafts.reply_slot(self._id, ended.turn), ended.state == "answered"
        if not ended.text:
            drafts.leave(self._connection, slot, None if answered else "⏹ " + gettext("This reply was not finished."))
        if ended.text or ended.files:
            # The notice goes first: an answer that ends inside a code block would swallow it.
            parts = [translated(ended.text), evidence.not_found(ended.untraced)]
            in_order = reversed(parts) if leaves_code_open(ended.text) else parts
            text = paragraphs(outages.answered_by(ended.fallbacks), *in_order)
            message = Outgoing(markdown=text if answered else f"⚠ {escape(text)}", answer=answered)
            message = answers.with_files(message, self._id, ended.files, self._services.workspaces)
            outbox.put(self._connection, address, message, slot, job_id=self._id)

    def _finish(self) -> None:
        found, state = self._run, self._state
        assert found
        assert state
        if found.silent:
            return

        def ending() -> tuple[Outgoing, Outgoing | None]:
            answer = answers.answer(found, state, self._services.workspaces) if found.state == "succeeded" else None
            return run.finish(found, state), answer

        ending_for = for_each_chat(self._connection, self._config, ending)
        if address := address_of(state.start.requester):
            with self._speaking_in(address):
                self._finish_at_home(address, *ending_for(address))
        for target in notifications.targets(self._connection, self._config, state.start, "finish"):
            with self._speaking_in(target):
                notice = notifications.finished(found, *ending_for(target))
            outbox.put_once(self._connection, target, notice, f"{finish_slot(self._id)}:{target.key}", job_id=self._id)

    def _finish_at_home(self, address: Address, finish: Outgoing, answer: Outgoing | None) -> None:
        assert self._run
        assert self._state
        finish = self._with_feedback(finish)
        if address.channel in self._terse and self._state.start.requester.remote:
            whole = answers.with_answer(finish, self._run, self._state, answer.files) if answer else finish
            self._put(address, run.with_origin(whole, self._run, self._state), finish_slot(self._id))
        # A terminal prints the answer alone on stdout.
        elif answer and address.channel != "terminal" and answers.fits_one_message(self._state):
            self._answer_with_receipt(address, answers.with_answer(finish, self._run, self._state, answer.files))
        elif answer and address.channel in self._terse:
            self._put(address, answers.with_answer(finish, self._run, self._state, answer.files), finish_slot(self._id))
        else:
            if answer:
                self._put(address, answer, f"answer:{self._id}")
            self._put(address, finish, finish_slot(self._id))

    def _answer_with_receipt(self, address: Address, message: Outgoing) -> None:
        """A prompt answer takes its card's place. A later one is a new message, since an edit notifies nobody."""
        assert self._run
        assert self._state
        connection, slot = self._connection, finish_slot(self._id)
        is_watched = time.time() - self._run.created_at <= PROMPT_SECONDS and not self._state.start.requester.remote
        if not self._has_card:
            outbox.put_once(connection, address, message, slot, job_id=self._id, opens=self._thread_to_open())
        elif is_watched and not self._state.questions:
            outbox.rename(connection, card_slot(self._id), slot)
            outbox.put(connection, address, message, slot)
        else:
            outbox.put_once(connection, address, message, slot, job_id=self._id, under=self._under)

    def _thread_to_open(self) -> str | None:
        conversation_id = run.thread_conversation(self._id)
        return conversation_id if self._run and self._run.conversation_id == conversation_id else None

    def _introduce(self, address: Address) -> None:
        """Posts a scheduled run's card ahead of its first question or notice, which would make no sense without it."""
        if self._run and self._state and self._state.scheduled and not self._has_card:
            card, slot, opens = (
                run.card(self._run, self._state, time.time()),
                card_slot(self._id),
                self._thread_to_open(),
            )
            outbox.put_once(self._connection, address, card, slot, job_id=self._id, opens=opens)
            self._has_card, self._under = True, slot if opens else None

    def _with_feedback(self, finish: Outgoing) -> Outgoing:
        """Someone may have given feedback in the console before the finish line was made."""
        if (given := feedback.find(self._connection, self._id)) is None:
            return finish
        return run.with_feedback(finish, given.choice, people.find(self._connection, given.person).name or given.person)

    def _say(
        self,
        to: Requester,
        word: Callable[[], Outgoing],
        slot: str | None = None,
        unless_among: list[Address] | None = None,
    ) -> None:
        address = address_of(to)
        if address is None or address.key in [told.key for told in unless_among or ()]:
            return
        with self._speaking_in(address):
            self._put(address, word(), slot)

    def _put(self, address: Address, message: Outgoing, slot: str | None) -> None:
        self._introduce(address)
        if slot:
            outbox.put_once(self._connection, address, message, slot, job_id=self._id, under=self._under)
        else:
            outbox.put(self._connection, address, message, job_id=self._id, under=self._under)

    def _tell_admins(
        self,
        word: Callable[[], Outgoing],
        slot: str,
        but: Sequence[Address | None] = (),
        job_id: str | None = None,
        also: Sequence[str] = (),
    ) -> list[Address]:
        """Sends a message to the private chats of the admins and of the people in `also`, and returns those chats."""
        skipped = {address.chat_key for address in but if address}
        also = [person for person in also if people.find(self._connection, person).role != "removed"]
        others = [chat for chat in map(people.private_chat, also) if chat.channel in self._config.channel_settings]
        everyone = {chat.chat_key: chat for chat in (*people.admins(self._connection, self._config), *others)}
        admins = [chat for key, chat in everyone.items() if key not in skipped]
        message_for = self._for_each_chat(word)
        for admin in admins:
            outbox.put_once(self._connection, admin, message_for(admin), f"{slot}:{admin.chat_key}", job_id=job_id)
        return admins

    def _speaking_in(self, address: Address) -> AbstractContextManager[None]:
        return chats.speaking_in(self._connection, self._config, address)

    def _for_each_chat(self, word: Callable[[], Outgoing]) -> Callable[[Address], Outgoing]:
        return for_each_chat(self._connection, self._config, word)
