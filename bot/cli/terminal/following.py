"""Stays with one run until it ends, waits for an answer that can't be had here, or is interrupted."""

import asyncio
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection

from bot.actions import runs
from bot.cards import answers, outages
from bot.cards import questions as question_cards
from bot.cards import run as cards
from bot.cli.terminal.session import TerminalSession
from bot.records import outbox
from channels.terminal.keyboard import Keyboard
from engine import questions
from engine.events import Checked, Event, NearLimit, NodeJudged, Overrun, Question
from engine.run import listing
from engine.run.listing import Run
from engine.run.state import RunState
from engine.store import jobs
from engine.store.locks import with_locks
from engine.values import Refusal, shortened

PIPE_SECONDS = 2  # how long a pipe that is open but silent gets to answer


@dataclass(frozen=True)
class Outcome:
    run: Run
    state: RunState
    signal: int | None


@dataclass(frozen=True)
class _Status:
    run: Run
    owner: str | None
    at_rest: bool
    asked: list[Question]
    events: list[tuple[int, Event]]


class Follower:
    def __init__(self, session: TerminalSession, run_id: str, keyboard: Keyboard) -> None:
        self._session, self._id, self._keyboard = session, run_id, keyboard
        self._services, self._store, self._screen = session.services, session.services.store, session.screen
        self._attended = keyboard.is_terminal and session.screen.is_terminal
        self._can_answer = True
        self._prompted: set[str] = set()
        self._state, self._seen = RunState(), 0

    async def follow(self) -> Outcome:
        session, interrupted = self._session, None
        first = await self._store.read(self._status)
        visiting = first.run.place != session.requester.place
        if visiting:
            for self._seen, event in first.events:
                self._state.apply(event)
            await self._store.write(with_locks(partial(self._mirror, [])))
        while True:
            status = await self._store.read(self._status)
            ours = status.owner == self._services.process
            if not (ours or status.run.ended_at or (status.owner and session.is_alive(status.owner))):
                await self._store.write(with_locks(partial(self._take_over, status.owner)))
                continue
            for self._seen, event in status.events:
                self._state.apply(event)
                self._explain(event)
            if visiting and status.events:
                await self._store.write(with_locks(partial(self._mirror, [event for _, event in status.events])))
            await session.show_all()
            if status.run.ended_at or (status.asked and status.at_rest and not self._can_answer):
                break
            if session.signals:
                interrupted = session.signals.pop(0)
                self._screen.gap()
                if interrupted != signal.SIGINT or not ours:
                    break
                with suppress(Refusal):  # it has just ended
                    await session.do(runs.stop, self._id)
            elif status.asked and self._can_answer:
                await self._ask(status.asked)
            else:
                await session.pause()
        return Outcome(status.run, self._state, interrupted)

    def _status(self, connection: Connection) -> _Status:
        # The events are read last, so that they include every change that the other reads saw.
        job, run = jobs.find(connection, self._id), listing.get(connection, self._id)
        asked = questions.open_in(connection, self._id)
        at_rest = job.wake_at is None or job.wake_at > self._services.clock()
        return _Status(run, job.owner, at_rest, asked, jobs.read(connection, self._id, self._seen, milestones=True))

    def _take_over(self, dead_owner: str | None, connection: Connection) -> None:
        if jobs.find(connection, self._id).owner == dead_owner:
            jobs.change(connection, self._id, owner=self._services.process)
            jobs.wake(connection, self._id)  # a limit that it waits for may have changed

    async def _ask(self, asked: list[Question]) -> None:
        keyboard, ids = self._keyboard, {question.id for question in asked}
        if self._attended:
            if not ids & self._prompted:
                keyboard.forget_typed_ahead()
            self._prompted = ids
            self._screen.prompt("Your answer: ")
            await self._session.pause(keyboard.listen())
            if not keyboard.listen().done():
                return
        elif not keyboard.is_terminal:
            await asyncio.wait([keyboard.listen()], timeout=PIPE_SECONDS)
        typed = await self._typed()
        if typed is None:
            self._can_answer = False
        elif not await self._session.answer(typed, asked):
            ways = ", or ".join(f"{one.number} for {one.button.label}" for one in self._session.channel.choices.open)
            self._screen.line(f"That is not one of the choices. Type {ways}." if ways else "Type your answer.")
            self._can_answer = self._attended

    async def _typed(self) -> str | None:
        keyboard = self._keyboard
        if (keyboard.is_terminal and not self._attended) or not keyboard.listen().done():
            return None
        if (typed := await keyboard.take_pasted()) is not None and self._attended:
            self._screen.entered()
        return typed

    def _explain(self, event: Event) -> None:
        """Prints why a node or the answer was rejected, which a card has no room for."""
        if isinstance(event, NodeJudged | Checked) and not event.verdict.passed:
            what, attempt = "the answer", len(self._state.compositions)
            if isinstance(event, NodeJudged):
                node = self._state.nodes[event.node]
                what, attempt = f"“{shortened(node.node.title, 60)}”", node.attempt
            reason = shortened(event.verdict.feedback, 300)
            self._screen.line(f"  ↻ Try {attempt} of {what} was rejected: {reason}", "yellow")

    def _mirror(self, events: list[Event], connection: Connection) -> None:
        """Gives the terminal its own copies of the messages that a run sends to the chat where it began."""
        services, address, run_id = self._services, self._session.channel.address, self._id
        jobs.lock(connection, run_id)  # so that no question is settled before its copy is there
        run, state = listing.get(connection, run_id), RunState.load(connection, run_id)
        card, slot = cards.card(run, state, time.time()), f"copy:{address.key}"
        outbox.progress(connection, address, card, f"{slot}card", first_is_urgent=True)
        for event in events:
            if isinstance(event, NearLimit):
                outbox.put(connection, address, question_cards.near_limit(event))
            elif isinstance(event, Overrun):
                outbox.put(connection, address, question_cards.overrun(event))
        if state.offline:
            outbox.put_once(
                connection, address, outages.waiting(state.offline, services.periods.zone), f"{slot}offline"
            )
        for question in state.open_questions:
            message = question_cards.ask(question, run_id, state, services.periods.zone, services.workspaces)
            # Under the question's own slot, it is settled together with the original.
            outbox.put_once(connection, address, message, question_cards.slot(question.id, run_id) + address.key)
        if run.state == "succeeded":
            outbox.put_once(connection, address, answers.answer(run, state, services.workspaces), f"{slot}answer")
        if state.end:
            outbox.put_once(connection, address, cards.finish(run, state), f"{slot}finish")
