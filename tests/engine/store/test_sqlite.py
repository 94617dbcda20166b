import asyncio
import os
import sqlite3
import sys
import threading
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest
from sqlalchemy import text

from engine.store import facts
from engine.store.base import Topic, signal
from engine.store.opening import open_store
from engine.values import Refusal

pytestmark = pytest.mark.slow

COUNTING = """
import asyncio, os, pathlib, sys
from engine.store import facts
from engine.store.opening import open_store

async def main():
    async with open_store(pathlib.Path(sys.argv[1])) as store:
        for _ in range(50):
            await store.write(lambda c: facts.put(c, "n", str(int(facts.get(c, "n") or 0) + 1)))
        await store.write(lambda c: (facts.put(c, "n", "half done"), os._exit(9)))

asyncio.run(main())
"""


def putting(name, value="x", then=lambda: None):
    def work(connection):
        facts.put(connection, name, value)
        signal(connection, Topic.DUE, name)
        return then()

    return work


async def names(store):
    return await store.read(lambda connection: set(connection.scalars(text("SELECT name FROM facts"))))


@asynccontextmanager
async def one_batch(store):
    """Holds the writer, so that the writes begun in the block commit together."""
    busy, free = threading.Event(), threading.Event()
    holding = asyncio.create_task(store.write(putting("held", then=lambda: (busy.set(), free.wait(60)))))
    await asyncio.to_thread(busy.wait)
    tasks = []
    yield lambda work: tasks.append(asyncio.create_task(store.write(work))) or tasks[-1]
    await asyncio.sleep(0)
    free.set()
    await asyncio.gather(holding, *tasks, return_exceptions=True)


async def dying_counter(folder):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", COUNTING, folder, cwd=Path(__file__).parents[3]
    )
    assert await process.wait() == 9


@pytest.mark.parametrize(
    ("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError), (BaseException, BaseException)]
)
async def test_a_failing_write_takes_nothing_else_in_its_batch_with_it(bank, raised, seen):
    def fail():
        raise raised

    heard = []
    with bank.store.signals.listening(Topic.DUE, heard.append):
        async with one_batch(bank.store) as write:
            tasks = [write(putting("a", then=lambda: 1)), write(putting("b", then=fail)), write(putting("c"))]
    assert tasks[0].result() == 1
    assert isinstance(tasks[1].exception(), seen)
    assert await names(bank.store) == set(heard) == {"held", "a", "c"}


async def test_a_full_disk_fails_the_batch_and_the_store_goes_on(bank):
    await bank.store.write(lambda connection: connection.exec_driver_sql("PRAGMA max_page_count = 200").all())
    async with one_batch(bank.store) as write:
        tasks = {"a": write(putting("a")), "big": write(putting("big", "x" * 2_000_000)), "c": write(putting("c"))}
    assert "full" in str(tasks["big"].exception())
    await bank.store.write(putting("later"))
    assert await names(bank.store) == {"held", "later", *(name for name, t in tasks.items() if not t.exception())}


async def test_a_write_lands_and_signals_although_its_caller_was_cancelled(bank):
    heard = []
    with bank.store.signals.listening(Topic.DUE, heard.append, "a"):
        async with one_batch(bank.store) as write:
            task = write(putting("a"))
            await asyncio.sleep(0)
            task.cancel()
        await bank.store.write(lambda _: None)
    assert task.cancelled()
    assert (heard, await names(bank.store)) == (["a"], {"held", "a"})


async def test_a_signal_comes_only_once_others_can_read_the_write(bank, tmp_path):
    visible = []

    def look(name):
        with closing(sqlite3.connect(tmp_path / "purser.db")) as other:
            visible.extend(other.execute("SELECT name FROM facts"))

    with (
        bank.store.signals.listening(Topic.DUE, lambda _: 1 / 0),
        bank.store.signals.listening(Topic.DUE, look, "held"),
    ):
        async with one_batch(bank.store):
            assert (visible, await names(bank.store)) == ([], set())
    assert visible == [("held",)]


async def test_a_read_sees_one_moment_and_cannot_write(bank, tmp_path):
    def twice(connection):
        before = facts.get(connection, "a")
        with closing(sqlite3.connect(tmp_path / "purser.db")) as other, other:
            other.execute("INSERT INTO facts VALUES ('a', 'new')")
        return before, facts.get(connection, "a")

    assert await bank.store.read(twice) == (None, None)
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        await bank.store.read(lambda connection: facts.put(connection, "b", "x"))
    assert await asyncio.gather(*(names(bank.store) for _ in range(9))) == [{"a"}] * 9


async def test_closing_finishes_what_was_begun_and_leaves_no_thread(tmp_path):
    before = set(threading.enumerate())
    async with open_store(tmp_path) as store:
        writes = [asyncio.create_task(store.write(putting(str(n)))) for n in range(100)]
        reads = [asyncio.create_task(names(store)) for _ in range(9)]
        await asyncio.sleep(0)
        for task in reads:
            task.cancel()
    await asyncio.gather(*writes)
    for late in (store.write, store.read):
        with pytest.raises(RuntimeError, match="closed"):
            await late(lambda _: None)
    for thread in set(threading.enumerate()) - before:
        if not thread.name.startswith("asyncio"):
            thread.join(30)
            assert not thread.is_alive()
    async with open_store(tmp_path) as store:
        assert len(await names(store)) == 100


async def test_processes_that_start_together_and_die_mid_write_lose_nothing(tmp_path):
    await asyncio.gather(dying_counter(tmp_path), dying_counter(tmp_path))
    async with open_store(tmp_path) as store:
        assert await store.read(lambda connection: facts.get(connection, "n")) == "100"


async def test_only_another_process_gives_the_elsewhere_signal(bank, tmp_path):
    heard = asyncio.Event()
    with bank.store.signals.listening(Topic.ELSEWHERE, lambda _: heard.set()):
        for name in "abc":
            await bank.store.write(putting(name))
        assert not heard.is_set()
        await dying_counter(tmp_path)
        await heard.wait()


async def test_it_is_durable_and_private(bank, tmp_path):
    def pragmas(connection):
        return [connection.scalar(text(f"PRAGMA {name}")) for name in ("journal_mode", "synchronous")]

    assert await bank.store.write(pragmas) == ["wal", 2]
    if os.name == "posix":
        assert {(tmp_path / name).stat().st_mode & 0o777 for name in ("purser.db", "purser.db-wal")} == {0o600}


async def refusal_of(folder):
    with pytest.raises(Refusal) as caught:
        async with open_store(folder):
            pass
    return str(caught.value)


async def test_a_newer_database_is_refused(tmp_path):
    async with open_store(tmp_path) as store:
        await store.write(
            lambda connection: connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
        )
    assert "newer Purser" in await refusal_of(tmp_path)


@pytest.mark.parametrize("damage", [lambda data: b"not a database" * 99, lambda data: data[:20_000]])
async def test_a_damaged_database_is_refused_and_left_as_it_is(tmp_path, damage):
    async with open_store(tmp_path):
        path = tmp_path / "purser.db"
    path.write_bytes(damaged := damage(path.read_bytes()))
    assert f"Can't open the database {path}" in await refusal_of(tmp_path)
    assert path.read_bytes() == damaged


async def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "data").touch()
    assert "Can't use the data folder" in await refusal_of(tmp_path / "data")
