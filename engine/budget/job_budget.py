"""Reserves and settles the money for one job's paid calls."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sqlalchemy import Connection

from engine.budget import ledger, waiters
from engine.budget.ledger import Call, Held, Queued, Reached, Standing
from engine.budget.limits import Periods
from engine.budget.wait_queue import Waiter, WaitQueue
from engine.events import Event, NearLimit, Overrun
from engine.faults import patiently
from engine.requester import Requester
from engine.schema.limit import Allowance, Limit, Spender
from engine.schema.messages import Usage
from engine.store import jobs
from engine.store.base import wait_for
from engine.store.journal import Journal
from engine.store.locks import of_job, with_locks
from engine.values import new_id
from purser_common.logs import get_logger

log = get_logger(__name__)

ASK_AGAIN_SECONDS = 5
RENEW_SECONDS = waiters.PLACE_KEPT_SECONDS / 3
DEADLINE_MARGIN_SECONDS = 60


class OutOfBudget(Exception):
    """The call doesn't fit a limit, and waiting for other calls would not help."""

    def __init__(self, reached: Reached) -> None:
        super().__init__(reached.limit.account)
        self.reached = reached


@dataclass(frozen=True)
class Purpose:
    """What a call is for, as the ledger records it."""

    stage: str
    node: str | None = None


@dataclass
class Bill:
    """What a call turned out to cost. If `cost` is never set, the call counts at its whole reservation."""

    cost: int | None = None
    usage: Usage | None = None
    events: Sequence[Event] = ()  # the call's result, which commits together with its cost
    failure: str | None = None  # why the provider failed the call, if it did
    on_settle: Callable[[Connection], None] | None = None  # other bookkeeping that shares the settlement's transaction

    def waive(self) -> None:
        self.cost = 0


@dataclass
class OpenCalls:
    """This process's paid calls: those that wait, and the open ones, which a shutdown lets finish."""

    open: int = 0
    closing: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    queue: WaitQueue = field(default_factory=WaitQueue)

    async def drain(self) -> None:
        """Lets no further call begin, and waits for the open ones."""
        self.closing = True
        while self.open:
            await wait_for(self.changed, None)


@dataclass(frozen=True)
class JobBudget:
    """One job's access to the ledger. Every paid call is made inside its `reserve` block."""

    journal: Journal[Any]
    requester: Requester
    own_limit: Callable[[], Limit]  # the run's or the turn's cap
    periods: Periods
    open_calls: OpenCalls
    allowance: Allowance | None = None
    clock: Callable[[], float] = time.time
    # Where settings can be swapped while the job works, this gives those in force and is used in place of `periods`.
    latest_periods: Callable[[], Periods] | None = None

    @property
    def _periods(self) -> Periods:
        return self.latest_periods() if self.latest_periods else self.periods

    @property
    def run_id(self) -> str | None:
        return self.journal.claim.id if self.journal.claim.kind == "run" else None

    def limits(self, connection: Connection) -> list[Limit]:
        """The daily and monthly limits come first: approving more for a run is no use while its day is spent."""
        spender = Spender(self.requester.person, self.allowance, self.requester.place, self.journal.claim.id)
        return [*self._periods.limits_of(connection, spender, self.clock()), self.own_limit()]

    @asynccontextmanager
    async def reserve(
        self, purpose: Purpose, what: str, amount: int, seconds: float, *, own_key: bool = False
    ) -> AsyncIterator[Bill]:
        """Holds `amount` during the block, then settles it. `what` is the model or service. Raises OutOfBudget."""
        call = Call(
            id=new_id(16),
            job_id=self.journal.claim.id,
            run_id=self.run_id,
            person=self.requester.person,
            stage=purpose.stage,
            node=purpose.node,
            model=what,
            reserved=amount,
            since=self.clock(),
            seconds=seconds + DEADLINE_MARGIN_SECONDS,
            own_key=own_key,
            chat=self.requester.place,
        )
        try:
            limits = await self._hold(call)
        except asyncio.CancelledError:
            await self._write(lambda connection: ledger.cancel(connection, call.id))
            raise
        bill = Bill()
        self.open_calls.open += 1
        try:
            yield bill
        except asyncio.CancelledError:
            with suppress(jobs.Fenced):
                await self._close(call, limits, bill)
            raise
        except Exception:
            await self._close(call, limits, bill)
            raise
        else:
            await self._close(call, limits, bill)
        finally:
            self.open_calls.open -= 1
            self.open_calls.changed.set()

    async def _hold(self, call: Call) -> list[Limit]:
        """Waits until the call's money is reserved, and returns the limits that it counts in."""
        store, queue, waiter = self.journal.store, self.open_calls.queue, Waiter(call.since, call.id, call.reserved)

        def attempt(others: list[str], connection: Connection) -> tuple[list[Limit], Held | Queued | Reached, set[str]]:
            limits, now = self.limits(connection), self.clock()
            lapsed = waiters.keep_places(connection, others, now) if others else set()
            return limits, ledger.reserve(connection, call, limits, now, self._periods.today(now).isoformat()), lapsed

        try:
            while True:
                if self.open_calls.closing:
                    # A call begun now would be paid for and then cut off.
                    queue.set_accounts(waiter, (), store.signals)
                    await self._write(lambda connection: ledger.cancel(connection, call.id))
                    await self.journal.flush()
                    await asyncio.Event().wait()  # until the shutdown cancels this job
                renewing = queue.to_renew(self.clock(), RENEW_SECONDS)
                limits, verdict, lapsed = await self.journal.write(partial(attempt, renewing))
                queue.wake(lapsed)  # they lost their places in the ledger's queue, and have to join it again
                if isinstance(verdict, Reached):
                    raise OutOfBudget(verdict)
                if isinstance(verdict, Queued):
                    queue.set_accounts(waiter, verdict.accounts, store.signals)
                    queue.wake_too_large(verdict.rooms)
                    await wait_for(waiter.moved, ASK_AGAIN_SECONDS if queue.is_first(waiter) else None)
                elif not self.open_calls.closing:
                    return limits
        finally:
            queue.set_accounts(waiter, (), store.signals)

    async def _close(self, call: Call, limits: list[Limit], bill: Bill) -> None:
        """Settles the call and commits its result. A cancellation waits for this, since it would lose both."""

        async def commit() -> None:
            if bill.cost is not None and bill.cost > call.reserved:
                log.error("usage above the reservation", model=call.model, reserved=call.reserved, cost=bill.cost)
            try:
                await self.journal.commit(lambda connection: self._settle(connection, call, limits, bill))
            except Exception:
                # The result was refused, after a Stop for instance, but the money is spent all the same.
                await self._write(
                    lambda connection: ledger.settle(connection, call.id, bill.cost, bill.usage, bill.failure)
                )
                raise

        committing = asyncio.create_task(commit())
        try:
            await asyncio.shield(committing)
        except asyncio.CancelledError:
            with suppress(jobs.Fenced):
                await asyncio.shield(committing)
            raise

    async def _write(self, work: Callable[[Connection], object]) -> None:
        """Writes to the ledger without the job's fence, since money must be recorded even after a Stop."""
        await patiently(lambda: self.journal.store.write(with_locks(work, queue=of_job(self.journal.claim.id))))

    def _settle(self, connection: Connection, call: Call, limits: list[Limit], bill: Bill) -> list[Event]:
        opened = Standing("open", call.reserved, call.reserved, [limit.account for limit in limits])
        ledger.settle(connection, call.id, bill.cost, bill.usage, bill.failure, as_reserved=opened)
        if bill.on_settle:
            bill.on_settle(connection)
        events = list(bill.events)
        if bill.cost is not None and bill.cost > call.reserved:
            events.append(Overrun(model=call.model, reserved=call.reserved, cost=bill.cost, requester=self.requester))
        for limit, balance in ledger.newly_near(connection, limits):
            events.append(
                NearLimit(
                    limit=limit,
                    ceiling=balance.ceiling,
                    spent=balance.settled,
                    assumed=balance.assumed,
                    requester=self.requester,
                )
            )
        return events
