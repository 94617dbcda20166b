"""The two ways to attempt a task: a run of a blueprint, and one plain call."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Protocol

from sqlalchemy import Connection

from bot.cli.setup.trials import open_budget
from engine import questions
from engine.blueprints.library import Revision
from engine.budget.job_budget import OutOfBudget, Purpose
from engine.events import Event, Measured, Question, RunEnded
from engine.model.catalog import Model
from engine.model.messages import ModelError, Request
from engine.model.meter import Meter
from engine.money import DOLLAR, dollars
from engine.requester import Requester
from engine.run import lifecycle
from engine.run.last_call import last_call_was_free
from engine.run.state import RunState
from engine.schema.blueprint import Stage
from engine.schema.limit import Limit
from engine.schema.messages import Reply
from engine.services import Services
from engine.store import jobs
from engine.store.base import Topic, wait_for
from engine.store.locks import of_person, with_locks
from engine.values import new_id

EVALUATOR = Requester(person="purser:evaluation", name="Evaluation", admin=True)
LOOK_SECONDS = 1  # in case a signal from another process is missed
NOBODY_THERE = "Nobody is here to answer. Make a reasonable assumption, and go on."
OUT_OF_MONEY = "The evaluation's cap leaves no room for the next call."


@dataclass(frozen=True)
class Ending:
    """How one attempt ended."""

    # "skipped" and "halted" say nothing about the contender. After "halted", no further attempt could be made.
    kind: Literal["replied", "gave_up", "skipped", "halted"]
    text: str  # the reply, or else the reason


class Contender(Protocol):
    """One of the ways to attempt a task that an evaluation compares."""

    @property
    def name(self) -> str: ...

    @property
    def about(self) -> dict[str, str | int]: ...

    async def new_job(self) -> str:
        """The id under which the ledger will count the next attempt."""

    async def attempt(self, job_id: str, objective: str, room: int) -> Ending:
        """Spends at most `room`, and leaves nothing open, even when it is cancelled."""


class PlainCall:
    name = "plain call"  # no blueprint's name has a space

    def __init__(self, services: Services, model: Model, stage: Stage) -> None:
        self._services, self._model, self._stage = services, model, stage

    @property
    def about(self) -> dict[str, str | int]:
        return {"model": self._model.settings.model}

    async def new_job(self) -> str:
        self._budget = await open_budget(self._services.store, self._services.periods)
        return self._budget.journal.claim.id

    async def attempt(self, job_id: str, objective: str, room: int) -> Ending:
        services, stage, replies = self._services, self._stage, list[Reply]()
        cap = Limit(scope="turn", account=f"turn:{job_id}", ceiling=room)
        budget = replace(self._budget, requester=EVALUATOR, own_limit=lambda: cap, clock=services.clock)
        request = Request(
            self._model,
            [{"role": "user", "content": services.mask(objective)}],
            min(stage.max_tokens, self._model.max_output_tokens),
            temperature=stage.temperature,
            reasoning_effort=stage.reasoning_effort,
        )

        def keep(reply: Reply, _: Measured | None) -> list[Event]:
            replies.append(reply)
            return []

        try:
            meter = Meter(services.provider, budget, services.mask, services.retry_delays)
            await meter.complete(request, Purpose("plain"), keep)
        except OutOfBudget as out:
            return _halted_by(out.reached.limit)
        except ModelError as error:
            return Ending("gave_up" if error.maybe_billed else "skipped", str(error))
        if replies[0].finish == "length":
            return Ending("gave_up", f"The reply was cut off at {request.max_tokens:,} tokens.")
        return Ending("replied", replies[0].text)


@dataclass(frozen=True)
class BlueprintRun:
    services: Services
    revision: Revision

    @property
    def name(self) -> str:
        return self.revision.name

    @property
    def about(self) -> dict[str, str | int]:
        stages, catalog = self.revision.blueprint.stages, self.services.catalog
        models = {f"{name}_model": catalog[stage.model].settings.model for name, stage in stages.items()}
        return {"revision": self.revision.number, **models}

    async def new_job(self) -> str:
        return new_id()

    async def attempt(self, job_id: str, objective: str, room: int) -> Ending:
        store, changed = self.services.store, asyncio.Event()
        cap_lowered = room < self.revision.blueprint.budget.cap
        # Each run gets a chat (`place`) of its own, so that it can't find another's answer in memory.
        requester = EVALUATOR.model_copy(update={"place": f"evaluation:{job_id}", "private": False})
        cap_usd = room / DOLLAR if cap_lowered else None
        order = lifecycle.Order(objective, requester, job_id, self.revision.id, cap_usd=cap_usd)
        try:
            with store.signals.listening(Topic.PRESENT, lambda _: changed.set(), job_id):
                await store.write(
                    with_locks(
                        partial(lifecycle.start, services=self.services, order=order), of_person(requester.person)
                    )
                )
                while not (ending := await store.write(with_locks(partial(self._answer_or_end, job_id, cap_lowered)))):
                    await wait_for(changed, LOOK_SECONDS)
            return ending
        finally:
            await store.write(with_locks(partial(_stop_if_live, job_id)))

    def _answer_or_end(self, run_id: str, cap_lowered: bool, connection: Connection) -> Ending | None:
        jobs.lock(connection, run_id)  # so that its questions stay open
        state = RunState.load(connection, run_id)
        if state.end:
            return _ended(connection, run_id, state, cap_lowered)
        for question in state.open_questions:
            if question.limit:
                _stop_if_live(run_id, connection)
                return _out_of_money(question, cap_lowered)
            decide = partial(questions.decide, connection, question.id, by=EVALUATOR, now=self.services.clock())
            if "deny" in question.choices:
                decide("deny")
            else:
                decide("reply", text=NOBODY_THERE)
        return None


def _ended(connection: Connection, run_id: str, state: RunState, cap_lowered: bool) -> Ending:
    assert state.end
    reason = state.end.reason
    if state.end.state == "succeeded" and state.answer:
        return Ending("replied", state.answer.text)
    if state.end.state == "stopped":
        if state.end.code != "cap_reached":  # such as a stop by a person
            return Ending("skipped", reason)
        return Ending("halted", OUT_OF_MONEY) if cap_lowered else Ending("gave_up", reason)
    return Ending("skipped" if last_call_was_free(connection, run_id) else "gave_up", reason)


def _out_of_money(question: Question, cap_lowered: bool) -> Ending:
    assert question.limit
    if cap_lowered or question.limit.ends_at:
        return _halted_by(question.limit)
    return Ending("gave_up", f"It stopped to ask about its own cap of {dollars(question.ceiling)}.")


def _halted_by(limit: Limit) -> Ending:
    if not limit.ends_at:
        return Ending("halted", OUT_OF_MONEY)
    advice = "Raise it under Budgets in the console" if limit.budget else f"Raise {limit.scope}_usd under [limits]"
    return Ending("halted", f"The {questions.name_of(limit)} limit leaves no room. {advice}.")


def _stop_if_live(run_id: str, connection: Connection) -> None:
    if jobs.find(connection, run_id):
        ended = RunEnded(state="stopped", reason="The evaluation stopped it.", code="evaluation_stopped")
        lifecycle.abort(connection, run_id, ended)
