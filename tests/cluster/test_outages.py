"""Postgres and Temporal go away, and come back."""

import asyncio
import signal
from contextlib import asynccontextmanager

from tests.engine.harness import until


@asynccontextmanager
async def outage(stop, start):
    await asyncio.to_thread(stop)
    try:
        yield
    finally:
        await asyncio.to_thread(start)


async def test_work_waits_and_then_goes_on(cluster, servers, provider, telegram, ada):
    ben, working = ada.other("Ben"), provider.hold(stage="execute")
    purser = await cluster.purser.start()
    await cluster.worker_in_this_process()
    await ada.command("run compare X and Y")
    await provider.arrival(stage="execute")

    async with outage(servers.stop_postgres, servers.start_postgres):
        working.open()
        await ben.say("during the first")
        await asyncio.sleep(2)
        assert telegram.pending, "it was acknowledged, and can't have been stored"
        assert not provider.seen(stage="verify"), "a call was made with no reservation"
    await provider.arrival(stage="check")
    await ada.sees("The composed answer")
    await ben.sees("Echo: during the first")
    assert len(provider.seen(stage="execute")) == 1, "the reply that came during the outage was paid for twice"

    # The message is stored, and its wake-up is lost.
    async with outage(servers.stop_temporal, servers.start_temporal):
        await ben.say("during the second")
        await until(lambda: not telegram.pending)
        await purser.settle(jobs_too=False)
        await asyncio.sleep(1)
        assert len(provider.seen(stage="chat")) == 1
    await provider.arrival(2, stage="chat")
    await ben.sees("Echo: during the second")
    await purser.settle()
    assert (len(ben.messages), len(ada.showing("The composed answer"))) == (2, 1)


async def test_a_busy_worker_can_be_stopped_while_both_are_away(cluster, servers, provider, ada):
    provider.hold(stage="execute")
    await cluster.purser.start()
    worker = await cluster.worker()
    await ada.command("run compare X and Y")
    await provider.arrival(stage="execute")
    async with (
        outage(servers.stop_postgres, servers.start_postgres),
        outage(servers.stop_temporal, servers.start_temporal),
    ):
        worker.send_signal(signal.SIGTERM)
        assert await worker.wait() == 0
