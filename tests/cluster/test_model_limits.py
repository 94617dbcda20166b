"""Real workers share a breaker and a limit, by the provider's count. It is one story, because each start is slow."""

import asyncio
import time

from sqlalchemy import select

from engine.store.tables import model_availability
from tests.engine.harness import until
from tests.fakes.provider import API_KEY, Failure
from tests.fakes.provider.server import FakeProvider

WORKERS, LIMIT = 3, 2


async def test_workers_keep_to_one_limit_one_stated_wait_and_one_breaker(cluster, provider, ada, monkeypatch):
    at_once, counts, arrivals, respond = set(), [], [], FakeProvider._respond

    async def slowly(self, request, seen, answer):
        at_once.add(id(seen))
        counts.append(len(at_once))
        arrivals.append(time.time())
        try:
            await answering.wait()
            await asyncio.sleep(0.1)
            return await respond(self, request, seen, answer)
        finally:
            at_once.discard(id(seen))

    async def start_runs(number):
        before = len(await purser.runs())
        for _ in range(number):
            await ada.command("run compare X and Y")
        await until(lambda: has_runs(before + number))

    async def has_runs(number):
        return len(await purser.runs()) == number

    async def all_succeeded():
        await asyncio.sleep(0.2)
        return {run.state for run in await purser.runs()} == {"succeeded"}

    async def shared():
        await asyncio.sleep(0.1)
        return str(await purser.read(lambda db: [*map(tuple, db.execute(select(model_availability)))]))

    async def is_shared(text, times=1):
        return (await shared()).count(text) >= times

    answering = asyncio.Event()
    monkeypatch.setattr(FakeProvider, "_respond", slowly)
    purser = await cluster.purser.start(
        models={"default": {"max_concurrent_calls": LIMIT}},
        limits={"max_runs_per_user": 20},
        cluster={"jobs_per_worker": 2},
    )

    # The first worker takes every slot, and is killed while two others wait for one.
    first = await cluster.worker()
    await start_runs(LIMIT)
    await provider.arrival(LIMIT)
    await asyncio.gather(*(cluster.worker() for _ in range(WORKERS - 1)))
    await start_runs(4)
    await until(lambda: is_shared('"renewals"', WORKERS))
    assert len(provider.requests) == LIMIT
    first.kill()
    await provider.arrival(2 * LIMIT)
    answering.set()
    await until(all_succeeded)
    assert max(counts) == LIMIT

    # One worker is told to wait, and the other's calls wait too.
    provider.next(Failure(429, headers={"Retry-After": "5"}))
    refused = len(arrivals)
    await start_runs(1)
    await until(lambda: is_shared("limiting requests"))
    await start_runs(3)
    await until(all_succeeded)
    assert arrivals[refused + 1] >= arrivals[refused] + 5

    # An outage opens the breaker. Nothing but one probe goes out, even from a worker that starts later.
    provider.script = lambda seen: None if seen.stage == "probe" else Failure(503)
    probing = provider.hold(stage="probe")
    await start_runs(4)
    await provider.arrival(stage="probe")
    sent = len(provider.requests)
    await cluster.worker()
    await start_runs(6)
    await asyncio.sleep(6)  # long enough for each waiting run to come back
    assert len(provider.requests) == sent
    provider.script = lambda seen: None
    probing.open()
    await until(all_succeeded)
    assert (len(provider.seen(stage="probe")), max(counts)) == (1, LIMIT)
    assert API_KEY not in await shared()
