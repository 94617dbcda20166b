"""The job that pays for one draft and its reports. Its journal lets it resume after a crash."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Self

from sqlalchemy import Connection, delete

from engine.agent.loop import Agent
from engine.agent.outcomes import Blocked, Done, Failed, Offline
from engine.agent.session import Assignment, Session
from engine.agent.state import JobState
from engine.agent.structured import Expectation
from engine.budget import ledger
from engine.budget.job_budget import JobBudget, Purpose
from engine.events import Event, Prompted
from engine.money import micro
from engine.prompts import instructions
from engine.questions import name_of, no_room
from engine.requester import Requester
from engine.schema.blueprint import Policy, Stage
from engine.schema.limit import Limit
from engine.services import Services
from engine.store import jobs
from engine.store.journal import Journal
from engine.store.locks import with_locks
from engine.store.tables import events
from purser_common.language import phrase

LEARNER = Requester(person="purser:learning", name="Learning")  # not an admin, so it can decide nothing
PURPOSE = Purpose("learn")
MOST_STEPS = 6  # for a draft or a verdict


class Halted(Exception):
    """No learning can go on for now."""


class Postponed(Exception):
    """This draft can't go on for now, though others may."""


class CapReached(Postponed):
    pass


@dataclass(frozen=True)
class _LearningBudget(JobBudget):
    """A job's usual limits, plus the monthly limit on learning and an optional tally."""

    monthly_cap: int = 0
    tally: Limit | None = None

    def limits(self, connection: Connection) -> list[Limit]:
        *periods, own = super().limits(connection)
        month = next(limit for limit in periods if limit.scope == "total_monthly")
        account = month.account.replace("total", "learning")
        monthly = Limit(scope="learning_monthly", account=account, ceiling=self.monthly_cap, ends_at=month.ends_at)
        return [*periods, monthly, own, *filter(None, [self.tally])]


class LearningJob:
    def __init__(self, services: Services, journal: Journal[JobState], closing: AsyncExitStack) -> None:
        settings, self.id = services.settings.learning, journal.claim.id
        cap = Limit(scope="learning", account=f"learning:{self.id}", ceiling=micro(settings.cap_usd))
        self.services, self.journal = services, journal
        # Nobody is there to ask, and no tool here can change anything.
        self.session = services.session(journal, LEARNER, Policy(confirm="never"), lambda: cap, closing)
        self._budget = _LearningBudget(**vars(self.session.meter.budget), monthly_cap=micro(settings.monthly_usd))

    @classmethod
    @asynccontextmanager
    async def taken(cls, services: Services, job_id: str) -> AsyncIterator[Self]:
        """Claims the job. Its previous owner, dead or alive, is fenced out, and its open calls count in full."""

        def take(connection: Connection) -> tuple[jobs.Claim, list[tuple[int, Event]]]:
            jobs.create(connection, job_id, "learning", None)
            claim = jobs.claim(connection, jobs.find(connection, job_id), services.process)
            ledger.settle_job(connection, job_id)
            # With no wake-up time, no runner takes the job. The claim's fence stays valid.
            jobs.release(connection, claim, jobs.last_seq(connection, job_id), None)
            return claim, jobs.read(connection, job_id, claim.base_seq)

        claim, past = await services.store.write(with_locks(take))
        async with AsyncExitStack() as closing:
            yield cls(services, Journal(services.store, claim, JobState(), past), closing)

    async def ask(self, thread: str, prompt: str, text: str, expects: Expectation) -> Done | Failed:
        """Puts a question to the learning model."""
        settings = self.services.settings.learning
        stage = Stage(model=settings.model, max_tokens=settings.max_tokens, max_iterations=MOST_STEPS)
        assignment = Assignment(thread, PURPOSE, stage, self.services.catalog[stage.model], expects=expects)
        system = f"{instructions(prompt)}\n\n{instructions('data')}"
        outcome = await self.work(assignment, Prompted(thread=thread, system=system, text=text))
        if isinstance(outcome, Failed) and outcome.cause == "provider":
            raise Postponed(outcome.reason)
        return outcome

    async def work(self, assignment: Assignment, task: Prompted, tally: str | None = None) -> Done | Failed:
        """Runs an agent to its end, and adds its cost to `tally` if one is named. Raises Halted or CapReached."""
        if not self.journal.state.threads[assignment.thread].task:
            await self.journal.append(task)
        budget = replace(self._budget, tally=self._tally(tally) if tally else None)
        session: Session = replace(self.session, meter=replace(self.session.meter, budget=budget))
        match outcome := await Agent(session, assignment).run():
            case Blocked(reached) if reached.limit.scope == "learning":
                raise CapReached(
                    phrase("It reached cap_usd under [learning]: {no_room}.", no_room=await self._no_room(reached))
                )
            case Blocked(reached):
                name = (
                    phrase("monthly learning") if reached.limit.scope == "learning_monthly" else name_of(reached.limit)
                )
                raise Halted(
                    phrase("The {limit} limit is reached: {no_room}.", limit=name, no_room=await self._no_room(reached))
                )
            case Offline(reason):
                raise Halted(reason)
        assert isinstance(outcome, Done | Failed)
        return outcome

    def erase_steps(self, connection: Connection) -> None:
        """Deletes the finished job's steps, because they hold copies of people's tasks. Raises Fenced."""
        last = jobs.last_seq(connection, self.id, self.journal.claim.fence)
        connection.execute(delete(events).filter_by(job_id=self.id, milestone=False))
        jobs.change(connection, self.id, base_seq=last)

    async def spent(self, tally: str) -> int:
        [balance] = await self.services.store.read(lambda connection: ledger.balances(connection, [self._tally(tally)]))
        return balance.settled

    async def _no_room(self, reached: ledger.Reached) -> str:
        [assumed] = await self.services.store.read(lambda c: ledger.assumed_in(c, [reached.limit], self.id))
        return no_room(reached, assumed)

    def _tally(self, name: str) -> Limit:
        """A limit with no ceiling, which only adds up what one replay costs."""
        return Limit(scope="learning", account=f"learning:{self.id}:{name}", ceiling=None)
