"""Workers as real processes. It is one story, because each start takes many seconds."""

import asyncio
import signal

from sqlalchemy import func, select
from temporalio.client import Client

from engine.store import jobs
from engine.store.tables import calls
from tests.engine.harness import until
from tests.fakes.provider import API_KEY, Answer, Gate, call

CAP = 400_000  # micro-dollars, for Ben's day


async def test_runs_outlive_their_workers_and_pass_no_cap(cluster, provider, ada, temporal):
    ben, olga = ada.other("Ben"), ada.other("Olga")
    stage = {"max_tokens": 10_000}
    purser = await cluster.purser.start(
        limits={"user_daily_usd": CAP / 1e6},
        cluster={"jobs_per_worker": 3},
        blueprints={
            "default": {"execute": {**stage, "tools": ["edit_file", "read_file"]}, "plan": stage, "verify": stage}
        },
    )
    first = await cluster.worker()

    async def states(person):
        return [run.state for run in await purser.runs() if run.person == person.person]

    # Stop reaches a worker from the gateway.
    gate = provider.hold(stage="execute")
    await olga.command("run to be stopped")
    stopped = await provider.arrival(stage="execute")
    await olga.press("Stop")
    await stopped.dropped.wait()

    gate.open()

    # Ada's run writes a file on the first worker, and is then held there in mid-call.
    provider.next(call("edit_file", action="create", path="notes.txt", text="kept on the way"), stage="execute")
    provider.next(Answer("From the frozen worker", gate=(late := Gate())), stage="execute")
    await ada.command("run a confidential objective")
    await late.reached.wait()
    second = await cluster.worker()

    # Both workers spend from one day's allowance: a worker takes three runs, and each call costs what it reserved.
    provider.script = lambda seen: Answer("Dear", output_tokens=seen.max_tokens) if seen.stage == "execute" else None
    provider.nodes, planning = 4, provider.hold(stage="plan")
    for number in range(4):
        await ben.command(f"run spend {number}")
    await provider.arrival(2 + 4, stage="plan")
    planning.open()
    await until(lambda: _at_rest(states(ben)))
    # The day has room for ten of the sixteen nodes, so up to two runs can finish if they get ahead of the others.
    assert sorted(await states(ben)) in (["succeeded"] * done + ["waiting"] * (4 - done) for done in range(3))
    bens = {run.id for run in await purser.runs() if run.person == ben.person}
    assert CAP / 2 < sum(seen.cost for seen in provider.requests if seen.run in bens) <= CAP
    provider.script, provider.nodes = lambda seen: None, 1

    # A frozen worker's run moves, with its files. When it wakes, it has an answer in hand and may do nothing with it.
    provider.next(call("read_file", path="notes.txt"), Answer("Never sent", gate=(never := Gate())), stage="execute")
    first.send_signal(signal.SIGSTOP)
    await never.reached.wait()
    moved = provider.requests[-1]
    assert "kept on the way" in moved.last
    late.open()
    first.send_signal(signal.SIGCONT)
    await ada.say("hello")
    await ada.sees("Echo: hello")
    assert provider.seen(run=moved.run)[-1] is moved
    assert not moved.dropped.is_set()

    # A killed worker's run moves too.
    second.kill()
    await provider.arrival(stage="compose", run=moved.run)
    await ada.sees("The composed answer")
    await purser.settle()
    assert len(ada.showing("The composed answer")) == len(provider.seen(stage="plan", run=moved.run)) == 1
    assert "From the frozen worker" not in str(await purser.read(lambda connection: jobs.read(connection, moved.run)))
    spent = await purser.read(lambda connection: connection.scalar(select(func.sum(calls.c.cost))))
    assert spent >= provider.bill

    first.send_signal(signal.SIGTERM)
    assert await first.wait() == 0
    assert "Traceback" not in first.log()

    client = await Client.connect(temporal)
    workflows = client.list_workflows(f"TaskQueue = '{purser.config.cluster.queue}'")
    told = b"".join(
        [event.SerializeToString() async for history in workflows.map_histories() for event in history.events]
    )
    assert moved.run.encode() in told
    assert not [words for words in ("confidential", "kept on the way", "hello", API_KEY) if words.encode() in told]


async def _at_rest(states):
    await asyncio.sleep(0.1)
    return not {"queued", "running"} & set(await states)
