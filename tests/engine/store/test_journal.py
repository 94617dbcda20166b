import asyncio

import pytest

from engine.events import Answered, Prompted
from engine.store import facts, jobs
from engine.store.base import Topic

ANSWER = Answered(question_id="q", choice="allow")


def step(text):
    return Prompted(thread="t", text=text)


async def test_a_frozen_workers_writes_are_refused_whole(bank):
    frozen = await bank.journal()
    await frozen.append(first := step("before"))
    successor = await bank.journal()
    assert successor.claim.interrupted
    with pytest.raises(jobs.Fenced):
        await frozen.commit(lambda connection: facts.put(connection, "effect", "x") or [step("late")])
    with pytest.raises(jobs.Fenced):
        await frozen.refresh()
    await bank.store.write(lambda connection: jobs.rest(connection, frozen.claim, frozen.seen, None))

    await successor.append(second := step("after"))
    [job] = await bank.rows("jobs")
    assert (job.active, job.wake_at, await bank.rows("facts")) == (True, jobs.AT_ONCE, [])
    assert (frozen.state, successor.state) == ([first], [first, second])


async def test_events_from_outside_are_folded_in_their_place(bank):
    journal, woken = await bank.journal(), []

    async def from_outside():
        await bank.store.write(lambda connection: jobs.append(connection, "r1", [ANSWER]))

    with bank.store.signals.listening(Topic.DUE, woken.append):
        await asyncio.gather(*(from_outside() if n % 3 == 0 else journal.append(step(str(n))) for n in range(30)))
    await journal.refresh()
    assert journal.state == (await bank.journal()).state
    assert (len(journal.state), journal.outside_events, set(woken)) == (30, 10, {"r1"})


async def test_an_append_whose_caller_was_cancelled_is_folded_once(bank):
    journal = await bank.journal()
    task = asyncio.create_task(journal.append(first := step("first")))
    await asyncio.sleep(0)
    task.cancel()
    await journal.append(second := step("second"))
    assert journal.state == [first, second]


async def test_a_job_stays_due_while_it_has_events_that_its_worker_missed(bank):
    journal = await bank.journal()
    await bank.store.write(lambda connection: jobs.append(connection, "r1", [ANSWER]))
    assert await bank.store.write(lambda c: jobs.rest(c, journal.claim, journal.seen, 99.0)) == jobs.AT_ONCE
    journal = await bank.journal()
    assert not journal.claim.interrupted
    assert await bank.store.write(lambda c: jobs.rest(c, journal.claim, journal.seen, 99.0)) == 99.0


async def test_only_milestones_need_presenting(bank):
    journal = await bank.journal()
    await journal.append(step("quiet"))
    assert not (await bank.rows("jobs"))[0].unpresented
    await journal.append(ANSWER)
    assert (await bank.rows("jobs"))[0].unpresented
    assert await bank.store.read(lambda connection: jobs.read(connection, "r1", milestones=True)) == [(2, ANSWER)]
