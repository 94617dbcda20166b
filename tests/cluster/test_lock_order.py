"""While a transaction waits for one lock, it holds none that comes later in the order, so it causes no deadlock."""

import asyncio
from contextlib import asynccontextmanager, suppress

import asyncpg
import pytest

from benchmarks.rig import Chats
from channels.messages import Command, Text
from engine.store.jobs import Fenced
from engine.store.locks import of_chat, of_person
from engine.store.postgres.transaction import _take
from tests.cluster.racer import Racer, person
from tests.cluster.test_races import SETTINGS

pytestmark = pytest.mark.slow

IS_WAITED_FOR = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
JOB = "SELECT FROM jobs WHERE id = '{}' FOR UPDATE NOWAIT"
ACCOUNTS = "SELECT FROM accounts FOR UPDATE NOWAIT"


@pytest.fixture
async def racer(tmp_path, postgres_url):
    racer = Racer()
    async with racer._stack:
        await racer.open(SETTINGS | {"data_dir": tmp_path, "database_url": postgres_url})
        yield racer


@pytest.fixture
async def rival(racer, postgres_url):
    rival = await asyncpg.connect(postgres_url)
    yield rival
    await rival.close()


@asynccontextmanager
async def waiting(move, rival, lock):
    """In the block, `move` waits for a lock that the rival's transaction has."""
    async with asyncio.timeout(60):
        try:
            async with rival.transaction():
                await rival.execute(lock)
                moving = asyncio.create_task(move)
                while not await rival.fetchval(IS_WAITED_FOR):
                    await asyncio.wait([moving], timeout=0.01)
                yield
        finally:
            await moving


async def close(call):
    with suppress(Fenced):
        await call.aclose()


async def working(racer, calls=1):
    run = await racer.start("ada")
    await racer.claim(run)
    for _ in range(calls):
        assert await racer.reserve(run, 500) == "reserved"
        racer._stack.push_async_callback(close, racer._open_calls.pop(run)[0])
    return run


async def states(rival):
    return [row["state"] for row in await rival.fetch("SELECT state FROM runs ORDER BY id")]


async def test_stop_in_a_chat_locks_the_run_before_its_conversation(racer, rival):
    run = await racer.start("ada")
    await racer.message("ada", Text(text="Hello"))
    async with waiting(racer.message("ada", Command(name="stop")), rival, JOB.format(run)):
        await rival.execute(JOB.format(await rival.fetchval("SELECT conversation_id FROM runs")))
    assert await states(rival) == ["stopped"]


@pytest.mark.parametrize("busy", [0, 1])
async def test_stop_in_a_chat_locks_every_run_before_the_accounts(racer, rival, busy):
    runs = [await working(racer), await working(racer)]
    async with waiting(racer.message("ada", Command(name="stop")), rival, JOB.format(runs[busy])):
        await rival.execute(ACCOUNTS)
    assert await states(rival) == ["stopped", "stopped"]


async def test_stop_in_a_chat_stops_the_other_runs_when_one_has_just_ended(racer, rival):
    runs = sorted([await racer.start("ada"), await racer.start("ada")])
    async with waiting(racer.message("ada", Command(name="stop")), rival, JOB.format(runs[0])):
        await rival.execute("UPDATE runs SET state = 'succeeded', ended_at = 1 WHERE id = $1", runs[0])
    assert await states(rival) == ["succeeded", "stopped"]


async def test_a_stop_locks_the_conversation_before_the_accounts(racer, rival):
    run = await working(racer, calls=2)
    await racer.message("ada", Text(text="Hello"))
    async with waiting(racer.stop(run), rival, JOB.format(await rival.fetchval("SELECT conversation_id FROM runs"))):
        await rival.execute(ACCOUNTS)
    assert await states(rival) == ["stopped"]


async def test_a_start_that_names_a_chat_locks_the_chat_before_the_person(racer, rival):
    async with waiting(racer.start("ada"), rival, _take(of_chat(f"{Chats.name}:ada"))):
        assert await rival.fetchval(_take(of_person(person("ada"))).replace("pg_advisory", "pg_try_advisory"))
    assert await states(rival) == ["queued"]
