"""Claims a job and advances it. Every runner does this in the same way, once it has decided that the job is its own."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from sqlalchemy import Connection
from structlog.contextvars import bound_contextvars

from engine.agent.state import JobState
from engine.budget import ledger
from engine.conversation import lifecycle as conversations
from engine.conversation.advance import advance_conversation
from engine.conversation.state import ConversationState
from engine.events import Event, Resumed, RunEnded
from engine.faults import local_fault, patiently
from engine.model.messages import until_ready
from engine.run import lifecycle as runs
from engine.run.advance import advance_run
from engine.run.state import RunState
from engine.runners.probation import SET_ASIDE_AFTER, Suspected, Trial
from engine.services import Services
from engine.store import jobs
from engine.store.base import StoreUnavailable, wait_for
from engine.store.jobs import AT_ONCE, Claim, Fenced
from engine.store.journal import Journal
from engine.store.locks import of_job, with_locks
from purser_common.language import phrase
from purser_common.logs import get_logger

log = get_logger(__name__)

__all__ = ["Taken", "Work", "advance", "claim_in_turn", "is_due", "take", "take_or_set_aside", "wind_down"]

T = TypeVar("T")

INTERNAL_ERROR = phrase("Purser ran into an internal error; its log has the details.")
SET_ASIDE = phrase(
    "Purser's process died {limit} times in a row while it worked on this, so it is set aside. It"
    " may need more memory than the machine has.",
    limit=SET_ASIDE_AFTER,
)
LAST_WRITES_SECONDS = 10
STORE_RETRY_SECONDS = 1
CARRY_SECONDS = 0.25

# The claim, the events to fold, and the state to fold them into if that is not an empty one.
Taken = tuple[Claim, list[tuple[int, Event]], JobState | None]


@dataclass
class Work:
    """What a runner keeps about one job while it works on it."""

    poked: asyncio.Event = field(default_factory=asyncio.Event)  # set when someone else may have written to the job
    journal: Journal[Any] | None = None
    rested: Journal[Any] | None = None  # the journal when the job was last released, which saves reading it again
    trial: Trial = field(default_factory=Trial)


def is_due(services: Services, job: Any) -> bool:
    return job.wake_at is not None and job.wake_at <= services.clock()


async def claim_in_turn(services: Services, work: Work, claim: Callable[[Connection], T]) -> T:
    """Runs `claim`, a transaction that calls `take_or_set_aside`. A suspect first waits for its turn."""
    await until_ready(services.provider)  # a process that dies while litellm loads must not count against the job
    while True:
        try:
            return await patiently(lambda: services.store.write(with_locks(claim)))
        except Suspected as suspected:
            deaths = suspected.deaths
        await work.trial.begin(deaths)


def take_or_set_aside(connection: Connection, job: Any, owner: str, work: Work) -> Taken:
    """Claims a job like `take`, but first ends one that keeps killing its process. Raises Suspected."""
    if job.starts < SET_ASIDE_AFTER:
        work.trial.require(job.starts)
        return take(connection, job, owner, work.rested)
    log.error("a job is set aside, because Purser died each time that it was under way", job=job.id)
    jobs.revoke(connection, job.id)
    if job.kind == "run":
        runs.abort(connection, job.id, RunEnded(state="failed", reason=SET_ASIDE, code="set_aside"))
    else:
        conversations.set_aside(connection, job.id, SET_ASIDE)
    return take(connection, jobs.find(connection, job.id), owner)


def take(connection: Connection, job: Any, owner: str, rested: Journal[Any] | None = None) -> Taken:
    """Claims a job, as `jobs.find` returned it, and closes what its last worker left open.

    It goes on from `rested` unless the job has been claimed, stopped or erased since, each of which moves its fence.
    """
    claim, state = jobs.claim(connection, job, owner), None
    if rested and (rested.claim.fence, owner) == (job.fence, job.owner):
        claim, state = replace(claim, base_seq=rested.seen), rested.state
    past = jobs.read(connection, job.id, claim.base_seq)
    if claim.interrupted:
        ledger.settle_job(connection, job.id)
        if claim.kind == "run" and not isinstance(past[-1][1], RunEnded):
            past.append((jobs.append(connection, job.id, [resumed := Resumed()], fence=claim.fence), resumed))
    return claim, past, state


async def advance(
    services: Services, work: Work, claim: Claim, past: list[tuple[int, Event]], state: JobState | None = None
) -> float | None:
    """Works until the job ends or must wait, and returns when it is due next."""
    with bound_contextvars(**{claim.kind: claim.id}):  # for every line that is logged meanwhile
        state = state or (RunState() if claim.kind == "run" else ConversationState())
        try:
            return await _advance(services, work, claim, past, state)
        except asyncio.CancelledError:
            await _take_back_start(services, claim)
            raise


async def _advance(
    services: Services, work: Work, claim: Claim, past: list[tuple[int, Event]], state: JobState
) -> float | None:
    store, due, work.rested = services.store, None, None
    try:
        async with asyncio.TaskGroup() as group:
            journal: Journal[Any] = Journal(store, claim, state, past)
            work.journal, journal.on_progress = journal, work.trial.end if work.trial.deaths else None
            watching = [group.create_task(_watch(work, journal)), group.create_task(_flush_soon(journal))]
            one_pass = advance_run if claim.kind == "run" else advance_conversation
            acted_on = -1
            # What came in during a pass may have been folded in too late to be acted on.
            while acted_on != journal.outside_events:
                acted_on = journal.outside_events
                wake_at = await patiently(lambda: one_pass(services, journal))
            seen = journal.seen
            for task in watching:
                task.cancel()
        due = await patiently(lambda: _write(services, claim, lambda db: jobs.release(db, claim, seen, wake_at)))
        work.rested = journal
    except* Fenced:
        due = AT_ONCE
    except* Exception as errors:
        if local_fault(errors):  # it came together with a Fenced, or from loading the job
            await asyncio.sleep(STORE_RETRY_SECONDS)
            await _take_back_start(services, claim)
            due = AT_ONCE
        else:
            log.exception("a job failed", job=claim.id)
            await patiently(lambda: _write(services, claim, lambda connection: _give_up(connection, claim)))
    finally:
        work.journal = None
    return due


async def wind_down(services: Services, tasks: "Iterable[asyncio.Task[Any]]", grace_seconds: float) -> None:
    """Lets open model calls finish, since they are paid for either way, and then cancels the jobs' tasks."""
    with suppress(TimeoutError):
        async with asyncio.timeout(grace_seconds):
            await services.open_calls.drain()
    if left := set(tasks):
        for task in left:
            task.cancel()
        # A cancelled job still settles its calls. If the database is away, closing the store ends that wait.
        await asyncio.wait(left, timeout=LAST_WRITES_SECONDS)
    services.open_calls.closing = False


async def _take_back_start(services: Services, claim: Claim) -> None:
    """Takes back the start that the claim counted. It tries only once, so as not to hold up a shutdown."""
    with suppress(StoreUnavailable, RuntimeError):  # the second is from a store that has been closed
        await _write(services, claim, lambda connection: jobs.excuse(connection, claim))


async def _write(services: Services, claim: Claim, work: Callable[[Connection], T]) -> T:
    """A transaction that follows those of the job's journal."""
    return await services.store.write(with_locks(work, queue=of_job(claim.id)))


async def _watch(work: Work, journal: Journal[Any]) -> None:
    """Folds in what others append. After a Stop it raises Fenced, which cancels the work and its open calls."""
    while True:
        await wait_for(work.poked, None)
        await journal.refresh()


async def _flush_soon(journal: Journal[Any]) -> None:
    """Stores progress that was left to the next commit, if that is slow to come. A card and a Stop need it."""
    carried = asyncio.Event()
    journal.on_carried = carried.set
    while True:
        await wait_for(carried, None)
        seen = journal.seen
        await asyncio.sleep(CARRY_SECONDS)
        if journal.seen == seen:
            await journal.flush()


def _give_up(connection: Connection, claim: Claim) -> None:
    if jobs.find(connection, claim.id).fence != claim.fence:
        return
    if claim.kind == "run":
        runs.abort(connection, claim.id, RunEnded(state="failed", reason=INTERNAL_ERROR, code="internal_error"))
    elif not conversations.stop(connection, claim.id, None, INTERNAL_ERROR):
        jobs.change(connection, claim.id, wake_at=None, active=False, starts=0)
