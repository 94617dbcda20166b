import asyncio
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from engine.events import Prompted, Resumed, RunEnded, Steered
from engine.model.scripted import calling
from engine.run import listing
from engine.store import jobs
from engine.store.jobs import Fenced
from tests.engine.harness import (
    PASS,
    SETTINGS,
    Gate,
    Rig,
    costing,
    cut_off,
    node,
    plan,
    reject,
    results_in,
    text_of,
    until,
)


@pytest.fixture
async def other(rig, database_url):
    """A second process on the same data."""
    other = Rig(rig.data_dir, {**SETTINGS, "database_url": database_url})
    yield other
    await other.close()


@pytest.mark.parametrize(("tool", "uses"), [("poke", 1), ("peek", 2)])
async def test_a_call_cut_off_by_a_crash_is_repeated_only_if_it_only_reads(rig, tool, uses):
    await rig.open(confirm="never", execute={"tools": [tool]})
    rig.model.on("execute", calling(tool, hang_once=True), "done")
    run_id = await rig.start()
    await until(lambda: rig.uses(run_id, tool))
    await rig.open()
    run = await rig.settled(run_id)

    assert (run.end.state, run.resumed, len(rig.uses(run_id, tool))) == ("succeeded", True, uses)
    assert ("outcome is unknown" in results_in(rig.model["execute"][1])[0]) == (tool == "poke")


async def test_a_clean_stop_keeps_the_open_reply_and_starts_nothing_new(rig):
    await rig.open(grace_seconds=100, confirm="never", execute={"tools": ["poke"]})
    rig.model.on("plan", plan("a", "b"))
    gates = {"a": Gate(calling("poke")), "b": Gate("output")}
    for name, gate in gates.items():
        rig.model.on(f"execute/{name}", gate, "done")
    run_id = await rig.start()
    await until(lambda: len(rig.model["execute"]) == 2)

    async def replying():
        await until(lambda: rig.services.traffic.closing)
        for gate in gates.values():
            gate.opened.set()
            await asyncio.sleep(0.05)

    await asyncio.gather(rig.close(), replying())
    assert (len(rig.model.requests), rig.uses(run_id)) == (3, [])
    await rig.open()
    assert ((await rig.settled(run_id)).end.state, rig.uses(run_id)) == ("succeeded", ["ok"])
    assert {call.state for call in await rig.calls()} == {"billed"}


async def test_a_run_stays_with_its_living_owner_and_is_adopted_from_a_dead_one(rig, other):
    await rig.open(adopts=False)
    rig.model.on("execute", held := Gate("never"))
    run_id = await rig.start()
    await held.reached.wait()
    await other.open(adopts=True)
    await other.run()
    assert {request.headers["X-Purser-Run"] for request in other.model.requests}.isdisjoint({run_id})

    await rig.close()
    other.travel(5)
    run = await other.settled(run_id)
    assert (run.end.state, len(other.model["plan"]), len(await other.events(run_id, Resumed))) == ("succeeded", 1, 1)


async def test_a_process_that_does_not_adopt_leaves_a_dead_ones_run(rig):
    await rig.open()
    rig.model.on("plan", held := Gate("never"), plan("a"))
    left = await rig.start()
    await held.reached.wait()
    await rig.open(adopts=False)
    await rig.run()
    assert (await rig.events(left, Resumed), len(rig.model["plan"])) == ([], 2)


async def test_a_press_and_a_stop_in_one_process_reach_the_owner_in_another(rig, other):
    await rig.open(budget={"cap_usd": 0.05})
    await other.open(budget={"cap_usd": 0.05})
    rig.model.on("plan", held := Gate("never"))
    run = await rig.run()

    await other.decide(*run.open_questions, "approve")
    await held.reached.wait()
    await other.stop(run.id)
    await held.dropped.wait()
    assert ((await rig.settled(run.id)).end.state, other.model.requests) == ("stopped", [])


async def test_a_worker_that_wakes_after_a_takeover_can_write_nothing(rig):
    await rig.open()
    rig.model.on("execute", frozen := Gate("stale output"))
    run_id = await rig.start()
    await frozen.reached.wait()
    old = await rig.read(lambda db: jobs.find(db, run_id))
    await rig.write(lambda db: jobs.change(db, run_id, fence=old.fence + 1))
    rig.model.on("execute", "fresh output")
    frozen.opened.set()
    run = await rig.settled(run_id)

    assert (run.nodes["a"].output, "stale output" in str(await rig.events(run_id))) == ("fresh output", False)
    with pytest.raises(Fenced):
        await rig.write(lambda db: jobs.append(db, run_id, [Steered(text="x", by="")], fence=old.fence))


class Dying:
    """A store whose process is killed after some commits: nothing later reaches the disk."""

    def __init__(self, store, commits):
        self.signals, self.read, self._write, self.left = store.signals, store.read, store.write, commits

    async def write(self, work):
        if not self.left:
            raise asyncio.CancelledError
        self.left -= 1
        return await self._write(work)


def script(model):
    """Each reply depends on its request alone, so a call that is made again gets the same one."""

    def by_step(*replies):
        return lambda request: replies[sum(message["role"] == "assistant" for message in request.messages)]

    def a(request):
        if "Say more" in text_of(request):
            return "a, in full"
        return by_step(calling("poke"), calling("peek"), "a, in short")(request)

    def b(request):
        helping = "helping another agent" in text_of(request)
        steps = (calling("peek"), "helped") if helping else (calling("delegate", task="Help"), cut_off("b, "), "whole")
        return by_step(*steps)(request)

    model.on("chat", calling("start_task", objective="Do the work"))
    model.on("plan", by_step(plan(node("a", "a")), plan("a", "b", node("c", "a", "b"))))
    model.on("execute/a", a)
    model.on("execute/b", b)
    model.on("execute/c", costing(0.1, "c"))
    model.on("verify/a", lambda request: PASS if "a, in full" in text_of(request) else reject("Say more"))
    model.on("compose", lambda request: "Final" if "Tidy it" in text_of(request) else "Draft")
    model.on("check", lambda request: PASS if "Final" in text_of(request) else reject("Tidy it"))


async def work_through(cuts):
    """A message becomes a run with a bad plan, consent, a helper, a repeat and a second draft."""
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        script(rig.model)

        async def moved_on():
            """Answers what is asked, and says whether the run has ended or its process has died."""
            runs = await rig.read(listing.search)
            for question in await rig.open_questions(runs[0].id) if runs else ():
                await rig.decide(question, "allow")
            return not rig.services.store.left or (runs and runs[0].ended_at)

        for number, commits in enumerate([*cuts, -1]):
            tools = {"tools": ["poke", "peek", "delegate"]}
            await rig.open(wrap_store=lambda store, commits=commits: Dying(store, commits), execute=tools)
            if number == 0:
                await rig.hear("Please do the work")
            await until(moved_on)
        [row] = await rig.read(listing.search)
        run, calls = await rig.settled(row.id), await rig.calls()
        turns, events = await rig.turns(), await rig.events(run.id)
        await rig.close()

        # Only a call that was in flight is made again, and it is counted in full.
        unknown = [call for call in calls if call.state == "at_most"]
        assert len(rig.model.requests) <= len(calls)
        assert len(unknown) <= 2 * len(cuts)
        assert (run.row.held, run.row.spent) == (0, sum(call.cost for call in calls if call.run_id))
        assert (len(rig.uses(run.id)) <= 1, rig.model.malformed) == (True, [])
        return {
            "ends": [event.state for event in events if isinstance(event, RunEnded)] + [turn.state for turn in turns],
            "answer": run.answer.text,
            "nodes": {name: (part.output, part.attempt) for name, part in run.nodes.items()},
            "prompts": sum(isinstance(event, Prompted) for event in events),
            "questions": len(run.questions),
            "paid": Counter((call.stage, call.node) for call in calls if call.state != "at_most"),
        }


@pytest.fixture
def uncut(test_tools):
    result = asyncio.run(work_through([]))
    assert (result["ends"], result["answer"]) == (["succeeded", "answered"], "Final")
    assert result["nodes"] == {"a": ("a, in full", 2), "b": ("b, whole", 1), "c": ("c", 1)}
    return result


@settings(
    max_examples=10,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(cuts=st.lists(st.integers(1, 45), min_size=1, max_size=4))
def test_a_journal_cut_after_any_commit_resumes_to_the_same_result(uncut, cuts):
    assert asyncio.run(work_through(cuts)) == uncut
