"""Answers a conversation's waiting messages, one speaker's at a time."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import takewhile
from typing import Any

from sqlalchemy import Connection

from engine import questions
from engine.agent.builtin_tools import StaySilent
from engine.agent.loop import Agent
from engine.agent.outcomes import Blocked, Done, Failed, Offline, Outcome, Waiting, after_error
from engine.budget import ledger
from engine.budget.job_budget import OutOfBudget, Purpose
from engine.budget.ledger import Reached
from engine.conversation import model_choice, prefetch, prompt, tracing
from engine.conversation.start_task import StartTask
from engine.conversation.state import THREAD, ConversationState, Turn
from engine.conversation.turns import MOST_PASSED_OVER
from engine.events import Event, Heard, LeftOut, Observed, Transcribed, TurnEnded, TurnStarted, Voice, WentOffline
from engine.library.tool import examples_for, with_search
from engine.memory import curated, past
from engine.memory.tools import MemoryTool, SearchPast
from engine.model.messages import ModelError, Recording
from engine.model.retrying import CAP_LOST_TO_FAILURES
from engine.money import micro
from engine.run.evidence import files_of
from engine.schema.limit import Limit
from engine.services import Draft, Services
from engine.store import jobs
from engine.store.base import StoreUnavailable
from engine.store.journal import Journal
from engine.tools.base import Tool
from engine.values import Refusal
from engine.wiring import outages, recall
from purser_common.language import joined, phrase

OTHERS_WAIT_SECONDS = 120  # how long one person's open question holds up a group
UNANSWERED = "Not run: the conversation went on without an answer to this."
LEFT_OUT = phrase(
    "I have left that message out of our conversation. If the next one fails too, start a new conversation."
)


async def advance_conversation(services: Services, journal: Journal[ConversationState]) -> float | None:
    """Returns the time at which to advance it again if nobody answers first, or None if no message waits."""
    state = journal.state
    while state.turn or state.waiting:
        if not state.turn:
            await journal.append(TurnStarted(turn=state.turns + 1, heard=_batch(services, state.waiting)))
        assert state.turn
        async with AsyncExitStack() as closing:
            if (wake_at := await _Turn(services, journal, state.turn, closing).take()) is not None:
                return wake_at
    if state.condensed:
        await journal.commit(lambda connection: _checkpoint(connection, journal))
    return None


def _batch(services: Services, waiting: Sequence[Heard]) -> int:
    """How many messages one turn answers: one speaker's in a row, while together they keep to the text limit."""
    count = length = 0
    for heard in takewhile(lambda heard: heard.speaker.person == waiting[0].speaker.person, waiting):
        length += len(heard.text)
        if count and length > services.settings.limits.max_text_chars:
            break
        count += 1
    return count


def _checkpoint(connection: Connection, journal: Journal[ConversationState]) -> list[Event]:
    if jobs.last_seq(connection, journal.claim.id) != journal.seen or journal.state.waiting:
        return []  # something has come in that the checkpoint would leave behind
    jobs.change(connection, journal.claim.id, base_seq=journal.seen)
    return [journal.state.checkpoint()]


class _Turn:
    def __init__(
        self, services: Services, journal: Journal[ConversationState], turn: Turn, closing: AsyncExitStack
    ) -> None:
        self._services, self._journal, self._state, self._turn = services, journal, journal.state, turn
        self._id, self._settings = journal.claim.id, model_choice.settings_for(services, turn.heard[-1].model)
        self._owner = curated.owner_of(turn.speaker)
        cap = Limit(scope="turn", account=f"turn:{self._id}:{turn.number}", ceiling=micro(self._settings.cap_usd))
        session = services.session(journal, turn.speaker, self._settings, lambda: cap, closing)
        self._session = replace(session, allowed_address=journal.state.links.allowed)

    async def take(self) -> float | None:
        """Ends the turn, or returns until when it waits for a person or for its provider."""
        state, journal = self._state, self._journal
        if state.open_questions:
            await journal.commit(lambda connection: questions.lapse(connection, self._session.meter.budget))
        if state.expired or (state.open_questions and self._services.clock() >= self._waits_until()):
            await journal.commit(self._move_on)
            return None
        outcome = await self._answer()
        if isinstance(outcome, Waiting):
            return self._waits_until()
        if isinstance(outcome, Offline) and (wake_at := await self._wait_for_provider(outcome)):
            return wake_at
        if isinstance(outcome, Failed) and self._is_bystanders():
            await journal.commit(self._pass_over)
            return None
        untraced = await self._untraced(outcome) if isinstance(outcome, Done) else ()
        await journal.commit(lambda connection: self._end(connection, outcome, untraced))
        if isinstance(outcome, Done) and not outcome.silent:
            recall.to_gateway(self._services, self._turn.memory, self._exchange(outcome))
        return None

    async def _wait_for_provider(self, pause: Offline) -> float | None:
        """Returns when to try again, or None once the message has waited long enough."""
        services, turn, now = self._services, self._turn, self._services.clock()
        # Counted from when the message came, so that the waits of queued messages don't add up.
        until = min(turn.heard[-1].at, now) + outages.chat_wait_seconds(services)
        wait = self._state.offline or WentOffline(reason=pause.reason, at=now, until=until, speaker=turn.speaker)
        wake_at = outages.next_try(services, pause, wait)
        if wake_at and not self._state.offline:
            await self._journal.append(wait)
        return wake_at

    def _waits_until(self) -> float:
        state = self._state
        if any(heard.speaker.person == self._turn.speaker.person for heard in state.waiting):
            return jobs.AT_ONCE  # they wrote something else instead of answering
        expires_at = min((question.expires_at for question in state.open_questions), default=jobs.AT_ONCE)
        asked_at = expires_at - self._services.question_seconds
        return min(expires_at, asked_at + OTHERS_WAIT_SECONDS) if state.waiting else expires_at

    def _move_on(self, connection: Connection) -> list[Event]:
        """Ends a turn whose question got no answer."""
        last = self._state.thread.task[-1]
        unrun = [call for call in last.unanswered if call.id not in last.started]
        return [
            *(Observed(thread=THREAD, call_id=call.id, text=UNANSWERED, status="not_run") for call in unrun),
            *questions.withdraw_all(connection, self._id),
            TurnEnded(turn=self._turn.number, speaker=self._turn.speaker),
        ]

    async def _answer(self) -> Outcome:
        services, turn, state = self._services, self._turn, self._state
        try:
            assignment, notes = await services.assign(self._session, THREAD, Purpose("chat"), self._settings)
            for heard in turn.heard:
                if heard.voice and heard.voice.path not in state.transcripts:
                    await self._transcribe(heard.voice)
        except StoreUnavailable:
            raise
        except Refusal as error:
            return Failed(str(error), "provider")
        except ModelError as error:
            return after_error(error)
        except OutOfBudget as error:
            return Blocked(error.reached)
        if not turn.prompted:
            await self._open(notes)
        if self._settings.tools:
            depth = services.toolbox.delegate_depth(self._settings)
            examples = await examples_for(self._session)
            assignment = with_search(self._session, assignment, services.settings.library, depth, examples)
        if not turn.addressed:
            if state.passed_over >= MOST_PASSED_OVER:
                return Done(silent=True)
            # Passing over a remark may cost one call and no more, so condensing waits until Purser is addressed.
            patient = assignment.stage.model_copy(update={"condense_at_tokens": assignment.model.context_tokens})
            assignment = replace(assignment, stage=patient, empty_is_silence=not state.thread.observations())
        # A draft would stay in the chat if the agent then chose silence.
        on_text = self._show if self._settings.stream and services.on_draft and turn.addressed else None
        assignment = replace(assignment, tools=[*self._own_tools(), *assignment.tools], on_text=on_text)
        return await Agent(self._session, assignment).run()

    async def _open(self, notes: Sequence[str]) -> None:
        services, turn, state, journal = self._services, self._turn, self._state, self._journal
        if turn.pages is None and (links := prefetch.wanted(services, self._settings, turn.heard, state.links)):
            await journal.append(await prefetch.fetch(services, self._settings, self._session, links))
        if services.memory_gateway and not turn.memory:
            await journal.append(await recall.from_gateway(services, turn.speaker, prompt.asked(state, turn)))
        await journal.commit(lambda connection: prompt.opening(connection, services, state, turn, notes))

    def _own_tools(self) -> list[Tool[Any]]:
        services, turn, state, claim = self._services, self._turn, self._state, self._journal.claim
        asked = prompt.asked(state, turn)
        earlier = [heard for heard in state.said if heard.speaker.person == turn.speaker.person]
        said = [*((heard.at, prompt.words_of(state, heard)) for heard in earlier), (turn.heard[-1].at, asked)]
        return [
            StartTask(services, claim, turn.heard[-1], state.sources, turn.recalled, said),
            MemoryTool(services.store, claim, self._owner, state.thread, asked),
            SearchPast(services.store, self._owner, services.periods.zone),
            *([] if turn.speaker.private else [StaySilent("if the remark is not for you")]),
            *filter(None, (make(self._id, turn.heard[-1]) for make in services.chat_tools)),
        ]

    async def _transcribe(self, voice: Voice) -> None:
        model = self._services.catalog[self._settings.voice_model or "voice"]
        file = self._session.workspace / voice.path
        await self._session.meter.transcribe(
            Recording(model, file.name, file.read_bytes()),
            voice.seconds,
            Purpose("chat"),
            lambda text: [Transcribed(path=voice.path, text=text)],
        )

    def _exchange(self, outcome: Done) -> past.Exchange:
        answered = self._services.mask(self._said(outcome))
        return past.Exchange(self._turn.heard[0].at, None, prompt.asked(self._state, self._turn), answered)

    def _show(self, text: str) -> None:
        if on_draft := self._services.on_draft:
            on_draft(Draft(self._id, self._turn.number, self._turn.speaker, self._services.mask(text)))

    def _is_bystanders(self) -> bool:
        """Whether this is a remark by someone whom Purser wasn't talking with, and who so expects no error."""
        turn, partner = self._turn, self._state.last_answered
        return (
            not turn.addressed and partner not in (None, turn.speaker.person) and not self._state.thread.observations()
        )

    def _pass_over(self, connection: Connection) -> list[Event]:
        ended = TurnEnded(turn=self._turn.number, speaker=self._turn.speaker, passed_over=True)
        return [LeftOut(thread=THREAD, what="task"), ended] if self._turn.prompted else [ended]

    async def _untraced(self, outcome: Done) -> tuple[str, ...]:
        if outcome.silent or self._settings.evidence == "off":
            return ()
        return await tracing.untraced(self._session, self._state, self._turn, self._said(outcome))

    def _end(
        self, connection: Connection, outcome: Done | Failed | Blocked | Offline, untraced: tuple[str, ...]
    ) -> list[Event]:
        events = questions.withdraw_all(connection, self._id) if self._state.open_questions else []
        ended = TurnEnded(turn=self._turn.number, speaker=self._turn.speaker, state="failed")
        match outcome:
            case Done(silent=True):
                silence = {"state": "answered", "passed_over": not self._turn.addressed}
                return [*events, ended.model_copy(update=silence)]
            case Done():
                past.record(connection, self._owner, self._exchange(outcome))
                files = files_of(self._state.threads.values())
                answer = {"text": self._said(outcome), "files": files, "fallbacks": (*self._state.fallbacks.values(),)}
                return [*events, ended.model_copy(update={"state": "answered", "untraced": untraced, **answer})]
            case Offline() if not outages.is_futile(self._services, outcome):
                text: str = joined(
                    [outcome.reason, phrase("I have stopped waiting for it. Send your message again later.")]
                )
            case Failed(cause="provider") | Offline():
                text = outcome.reason
            case Failed():
                text = phrase("I couldn't answer: {reason}.", reason=outcome.reason)
            case Blocked(reached) if reached.limit.period:
                return [*events, *self._ask_for_a_raise(connection, reached), ended]
            case Blocked() if self._state.offline and not self._state.thread.replies:
                text = joined([self._state.offline.reason, CAP_LOST_TO_FAILURES])
            case Blocked(reached):
                [assumed] = ledger.assumed_in(connection, [reached.limit], self._id)
                text = phrase(
                    "One chat turn's cap stops me here: {no_room}. Ask for it as a run, start a new conversation,"
                    " or raise cap_usd under [chat].",
                    no_room=questions.no_room(reached, assumed),
                )
        if self._message_may_be_at_fault(outcome):
            events.append(LeftOut(thread=THREAD, what="task"))
            text = joined([text, LEFT_OUT]) if isinstance(outcome, Failed) and outcome.refused else text
        return [*events, ended.model_copy(update={"text": text})]

    def _message_may_be_at_fault(self, outcome: Failed | Blocked | Offline) -> bool:
        """Whether the provider may have failed because of the message, which would then fail every later turn too.

        A content filter may answer with any status, even a 403 or a 500.
        """
        if not self._turn.prompted:
            return False
        if isinstance(outcome, Failed) and outcome.refused:
            return True
        by_provider = outcome.cause == "provider" if isinstance(outcome, Failed) else isinstance(outcome, Offline)
        by_provider = by_provider or self._state.offline is not None
        return by_provider and not self._state.thread.replies

    def _said(self, outcome: Done) -> str:
        """The reply for the person. If a tool ended the turn, it is the text beside the call, not the result."""
        last = self._state.thread.task[-1]
        return last.text.strip() if last.calls and all(c.name != "finish" for c in last.calls) else outcome.text

    def _ask_for_a_raise(self, connection: Connection, reached: Reached) -> list[Event]:
        """Asks, but doesn't wait for the answer: a message that is answered the next day would surprise its sender."""
        give_up_at = self._services.clock() + self._services.question_seconds
        question = questions.about_limit(connection, reached, self._turn.speaker, give_up_at)
        return [
            *questions.ask(connection, self._id, question),
            *questions.close(connection, self._id, question.id, "withdrawn"),
        ]
