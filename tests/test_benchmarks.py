"""The in-process benchmarks, at a tiny size. Each raises unless its work was really done."""

import math
import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy import func, select

from benchmarks import crowd, everyday, history, library, spending, splitting, waiting
from benchmarks.cloning import multiply
from benchmarks.figures import Figure, NotDone, table
from benchmarks.rig import ANSWER, QUESTION, RUN, serving
from engine.run import listing
from engine.run.state import RunState
from engine.store import tables

pytestmark = pytest.mark.slow


def targets(figures):
    assert all(math.isfinite(figure.value) for figure in figures)
    return [figure.name for figure in figures if figure.at_most is not None]


async def test_small_jobs_meet_their_targets():
    """These figures are counts, and so the same on any machine."""
    figures = await everyday.measure()
    assert [figure.value for figure in figures if "calls" in figure.name] == [2, 1, 0, 0, 2, 3, 1]
    assert [figure.value for figure in figures if "messages" in figure.name] == [1, 1, 1, 0, 1, 1, 1]


async def test_crowd():
    figures = await crowd.measure(few=3, many=4, room=1)
    assert targets(figures) == ["CPU a call, 4 ÷ 3 runs", "CPU a call, 4 ÷ 3 runs, queued"]


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
async def test_waiting():
    figures = await waiting.measure(parked=3, seconds=0.1)
    assert targets(figures) == [f"{name}, the difference" for name in ("Idle CPU", "Tasks", "Memory")]


async def test_history():
    figures = await history.measure(stored=3, messages=4, turns=1, replies=1)
    assert targets(figures) == [
        f"{what}, {past} ÷ empty" for what in history.TARGETS for past in ("3 runs", "4 messages")
    ]


async def test_library():
    assert len(targets(await library.measure(few=20, many=200, searches=4, largest=5000))) == len(library.QUERIES) + 3


async def test_spending():
    figures = await spending.measure(runs_a_day=2, days=10, turns=1)
    periods = ("as it opens", "all days")
    assert targets(figures) == [f"{view} page, {period}, year ÷ week" for period in periods for view in spending.VIEWS]


async def test_splitting():
    assert len(targets(await splitting.measure(short=50))) == 2 * len(splitting.CHANNELS)


async def test_a_copy_of_a_run_has_all_its_rows_under_ids_of_its_own(tmp_path):
    def sizes(connection):
        names = ("jobs", "events", "runs", "calls", "inbox", "outbox", "past")
        return [connection.scalar(select(func.count()).select_from(tables.metadata.tables[name])) for name in names]

    async with serving(tmp_path) as rig:
        await rig.chats.ask(RUN, ANSWER)
        await rig.settle()
        before, [original] = await rig.engine.store.read(sizes), await rig.engine.store.read(listing.search)
    multiply(tmp_path, 3)
    async with serving(tmp_path) as rig:
        assert all(before)
        assert await rig.engine.store.read(sizes) == [3 * size for size in before]
        runs = await rig.engine.store.read(listing.search)
        assert [run.settled for run in runs] == [original.settled] * 3
        for run in runs:
            state = await rig.engine.store.read(lambda connection, run=run: RunState.load(connection, run.id))
            assert (state.answer.text, state.start.conversation_id) == (ANSWER, run.conversation_id)


async def test_an_answer_that_never_comes_is_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.rig.PATIENCE_SECONDS", 0.1)
    async with serving(tmp_path) as rig:
        with pytest.raises(NotDone, match="1 of 1 answers had not come"):
            await rig.chats.ask(QUESTION, "Something that the model never says")


def test_the_table_marks_a_missed_target():
    figures = [Figure("Time", 1234.5, "ms"), Figure("Met", 0.5, at_most=0.5), Figure("Over", 0.51, at_most=0.5)]
    assert [figure.missed for figure in figures] == [False, False, True]
    assert Figure("Unknown", math.nan, at_most=1).missed
    assert [" ".join(line.split()) for line in table(figures).splitlines()] == [
        "Time 1,234 ms",
        "Met 0.50 at most 0.5",
        "Over 0.51 at most 0.5: MISSED",
    ]


def test_an_unknown_name_is_refused_before_anything_runs():
    command = [sys.executable, "-m", "benchmarks", "crowd", "crwod"]
    ended = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "there is no benchmark crwod" in ended.stderr
