"""Works on a run until it ends or has to wait."""

import math
from collections.abc import Sequence
from contextlib import AsyncExitStack

from sqlalchemy import Connection

from engine import questions
from engine.agent.outcomes import Blocked, Failed, Offline, Pause
from engine.budget import ledger
from engine.budget.assumed import after_failures
from engine.budget.ledger import Reached
from engine.budget.limits import run_account
from engine.events import Event, RunEnded, WentOffline
from engine.memory import curated, past
from engine.run import endings, estimate, lifecycle
from engine.run.gather import gather
from engine.run.graph import Graph
from engine.run.stages import Stages
from engine.run.state import RunState
from engine.schema.limit import Limit
from engine.schema.question import Question
from engine.services import Services
from engine.store import jobs
from engine.store.base import StoreUnavailable, Topic, read_by_key, signal
from engine.store.journal import Journal
from engine.store.locks import lock, of_account
from engine.values import Refusal
from engine.wiring import outages, recall
from purser_common.language import phrase

CONSERVATIVE_PERCENT = 80


async def advance_run(services: Services, journal: Journal[RunState]) -> float | None:
    """Returns the time at which to advance the run again if nobody answers first, or None once it has ended."""
    async with AsyncExitStack() as closing:
        return await _Run(services, journal, closing).advance()


class _Run:
    def __init__(self, services: Services, journal: Journal[RunState], closing: AsyncExitStack) -> None:
        self._services, self._journal, self._state, self._id = services, journal, journal.state, journal.claim.id
        start = journal.state.start
        self._session = services.session(journal, start.requester, start.blueprint, self._cap, closing, start.allowance)
        self._stages = Stages(services, self._session, journal)

    async def advance(self) -> float | None:
        state, journal = self._state, self._journal
        while not state.end:
            if state.open_questions:
                await journal.commit(lambda connection: questions.lapse(connection, self._session.meter.budget))
            if state.expired:
                await self._end(endings.question_expired())
                break
            if state.money_question:
                return await self._wait_for_answer()
            await journal.commit(lambda connection: lifecycle.set_state(connection, self._id, "running"))
            answers = len(state.answers)
            try:
                result = await self._work()
            except* StoreUnavailable:  # a Refusal too, but no fault of the run's: the runner tries again
                raise
            except* Refusal as refusals:  # a model or a personal key has gone since the run began
                result = endings.refused(refusals)
            if isinstance(result, RunEnded):
                await self._end(result)
            elif blocked := [pause.reached for pause in result if isinstance(pause, Blocked)]:
                # A daily or monthly limit is asked about first, since a higher cap is no use while that is spent.
                reached = max(blocked, key=lambda each: (bool(each.limit.period), each.needed))
                if lost := await self._lost_to_failures(reached):
                    return await self._wait_for_provider(lost, for_write_off=True)
                await self._out_of_budget(reached)
            elif offline := [pause for pause in result if isinstance(pause, Offline)]:
                return await self._wait_for_provider(min(offline, key=lambda pause: pause.retry_after or math.inf))
            elif len(state.answers) == answers:
                return await self._wait_for_answer()
        return None

    async def _work(self) -> RunEnded | Sequence[Pause]:
        state, stages = self._state, self._stages
        if not state.memory:
            await self._load_memory()
        if not state.gathered:
            await self._journal.append_with_next(await gather(self._services, self._id, state.start))
        if not state.nodes and (outcome := await stages.plan()):
            return endings.stage_failed("plan", outcome) if isinstance(outcome, Failed) else [outcome]

        pauses = await Graph(stages, self._journal, self._concurrency).work()
        if state.fatal or not (pauses or state.verified):
            return endings.node_lost(state)
        if pauses:
            return pauses

        while not state.answer:
            last, attempts = state.compositions[-1] if state.compositions else None, len(state.compositions)
            if last and last.verdict and attempts >= state.blueprint.max_compose_attempts:
                return endings.answer_rejected(attempts, last.verdict.feedback)
            stage, step = ("check", stages.check) if last and not last.verdict else ("compose", stages.compose)
            if outcome := await step():
                return endings.stage_failed(stage, outcome) if isinstance(outcome, Failed) else [outcome]
        return endings.succeeded(state)

    async def _load_memory(self) -> None:
        services, start = self._services, self._state.start
        found = await recall.from_gateway(services, start.requester, start.objective)
        await self._journal.commit(
            lambda connection: [recall.with_curated(connection, services, start.requester, found)]
        )

    def _cap(self) -> Limit:
        blueprint = self._state.blueprint
        careful = blueprint.budget.strictness == "conservative" and not self._state.continued_past_pause
        return Limit(
            scope="run",
            account=run_account(self._id),
            ceiling=blueprint.budget.cap,
            pause_percent=CONSERVATIVE_PERCENT if careful else 100,
            hint=blueprint.budget.hint,
            open_past_hint=blueprint.concurrency_past_hint,
        )

    async def _concurrency(self) -> int:
        blueprint, cap = self._state.blueprint, self._cap()
        [balance] = await read_by_key(self._services.store, lambda connection: ledger.balances(connection, [cap]))
        return (
            blueprint.concurrency_past_hint
            if balance.settled >= blueprint.budget.hint
            else blueprint.max_concurrent_nodes
        )

    async def _out_of_budget(self, blocked: Reached) -> None:
        budget, requester = self._state.blueprint.budget, self._state.start.requester
        expires_at = self._services.clock() + self._services.question_seconds

        def wait_at(connection: Connection, question: Question) -> list[Event]:
            lifecycle.set_state(connection, self._id, "waiting")  # whoever sees the question also sees the run wait
            return questions.ask(connection, self._id, question)

        def ask_or_stop(connection: Connection) -> list[Event]:
            lock(connection, of_account(blocked.limit.account))
            reached = blocked.refreshed(connection)  # other nodes' calls have settled since this one was refused
            if reached.fits:
                return []
            if reached.limit.period:
                return wait_at(connection, questions.about_limit(connection, reached, requester, expires_at))
            if budget.on_cap == "stop" and reached.balance.settled + reached.needed > reached.balance.ceiling:
                [assumed] = ledger.assumed_in(connection, [reached.limit], self._id)
                return lifecycle.end(connection, self._id, self._state, endings.cap_reached(reached, assumed))
            admin_above = lifecycle.admin_above(self._state.blueprint, self._services.settings.limits)
            question = questions.about_cap(
                reached, requester, expires_at, raises=budget.on_cap == "ask", admin_above=admin_above
            )
            shortfall = estimate.shortfall(connection, self._id, self._state, reached)
            return wait_at(connection, question.model_copy(update={"shortfall": shortfall}))

        await self._journal.commit(ask_or_stop)

    async def _lost_to_failures(self, blocked: Reached) -> Offline | None:
        """A reason to wait for a write-off, if calls that the provider failed used up most of a cap that can't rise."""
        stops = self._state.blueprint.budget.on_cap == "stop" and blocked.limit.pause_percent == 100
        if blocked.limit.period or not stops or self._services.offline_retry_seconds is None:
            return None

        def spent(connection: Connection) -> tuple[Reached, int, int]:
            [assumed] = ledger.assumed_in(connection, [blocked.limit], self._id)
            return blocked.refreshed(connection), assumed, after_failures(connection, self._id)

        reached, assumed, lost = await self._services.store.read(spent)
        if reached.fits or lost * 2 <= reached.balance.settled:
            return None
        no_room = questions.no_room(reached, assumed)
        reason = phrase(
            "Calls that failed may have been billed, and leave no room: {no_room}. An admin can write"
            " them off with `{command}` or in the console.",
            no_room=no_room,
            command="purser write-off",
        )
        return Offline(reason, None, False)

    async def _wait_for_answer(self) -> float:
        await self._journal.commit(lambda connection: lifecycle.set_state(connection, self._id, "waiting"))
        return min((question.expires_at for question in self._state.open_questions), default=0.0)

    async def _wait_for_provider(self, pause: Offline, *, for_write_off: bool = False) -> float | None:
        services, earlier, now = self._services, self._state.offline, self._services.clock()
        if earlier and earlier.for_write_off == for_write_off:
            wait = earlier
        else:
            until = earlier.until if earlier else now + outages.run_wait_seconds(services)
            wait = WentOffline(reason=pause.reason, at=now, until=until, for_write_off=for_write_off)
        if (wake_at := outages.next_try(services, pause, wait)) is None:
            await self._end(endings.gave_up_waiting(pause.reason, for_write_off=for_write_off))
            return None

        def park(connection: Connection) -> list[Event]:
            lifecycle.set_state(connection, self._id, "queued")
            if pause.retry_after is None and not for_write_off:  # a try may have been billed, which its card must show
                jobs.change(connection, self._id, unpresented=True)
                signal(connection, Topic.PRESENT, self._id)
            return [] if wait is earlier else [wait]

        await self._journal.commit(park)
        return wake_at

    async def _end(self, ended: RunEnded) -> None:
        state, start, exchange = self._state, self._state.start, None
        if ended.state == "succeeded" and state.answer and state.answer.text:
            exchange = past.Exchange(start.at, self._id, start.objective, self._services.mask(state.answer.text))

        def end(connection: Connection) -> list[Event]:
            events = lifecycle.end(connection, self._id, state, ended)
            if exchange:  # last, because a chat turn too locks its conversation before the memory
                past.record(connection, curated.owner_of(start.requester), exchange)
            return events

        await self._journal.commit(end)
        if exchange:
            recall.to_gateway(self._services, state.memory, exchange)
