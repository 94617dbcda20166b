"""Versions of Purser that meet on one Postgres database. Another version is this one with another protocol number."""

import asyncio
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import asyncpg
import pytest

from engine.store import facts
from engine.store.base import StoreUnavailable
from engine.store.opening import open_store
from engine.store.postgres import upgrading, versions
from engine.store.postgres.connecting import lock_key
from engine.values import Refusal

NEXT = versions.PROTOCOL + 1
# Opens the store when it is told to, says how that went, and stays until its input ends.
OTHER_VERSION = """
import asyncio, pathlib, sys
from engine.store.opening import open_store
from engine.store.postgres import store, upgrading, versions
from engine.values import Refusal

async def main(url):
    try:
        async with open_store(pathlib.Path(sys.argv[2]), url) as opened:
            await opened.write(lambda connection: None)
            print("RESULT works", flush=True)
            await asyncio.to_thread(input)
    except Refusal as refusal:
        print("RESULT", " ".join(str(refusal).split()), flush=True)
        input()

versions.PROTOCOL, upgrading.PATIENCE_SECONDS = int(sys.argv[1]), 0.5
print("RESULT ready", flush=True)
for url in sys.stdin:
    asyncio.run(main(url.strip()))
"""


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setattr(upgrading, "PATIENCE_SECONDS", 0.5)


@pytest.fixture
async def connect(postgres_url):
    """A plain session, which knows nothing of versions."""

    async def plain(name="test"):
        driver = await asyncpg.connect(postgres_url, server_settings={"application_name": name})
        stack.callback(driver.terminate)
        return driver

    async with AsyncExitStack() as stack:
        yield plain


async def write_as_released(driver):
    """The statements of release 0.1's writer."""
    async with driver.transaction():
        await driver.execute(f"SELECT pg_advisory_xact_lock({lock_key('write')})")
        await driver.execute("INSERT INTO facts VALUES ('old', 'write')")
        await driver.execute(
            "WITH signed AS (INSERT INTO receipts VALUES ('old', 1, now())"
            " ON CONFLICT (writer) DO UPDATE SET batch = 1) SELECT 1"
        )


@pytest.mark.parametrize("name", ["purser", "purser - 127.0.0.1:50000"], ids=["directly", "through a pooler"])
async def test_a_released_process_stops_an_upgrade_and_cannot_write_after_one(connect, postgres_url, tmp_path, name):
    admin, released = await connect(), await connect(name)
    await admin.execute("DROP TABLE protocol; DROP FUNCTION refuse_older_purser CASCADE")
    await write_as_released(released)
    with pytest.raises(Refusal, match=f"(?s)older Purser is connected.*sessions {released.get_server_pid()}\n.*Stop"):
        async with open_store(tmp_path, postgres_url):
            pass
    assert await versions.stored(admin) is None

    await admin.execute("DELETE FROM facts")
    await released.close()
    async with open_store(tmp_path, postgres_url) as store:
        await upgrading.require_no_older(postgres_url)
        with pytest.raises(asyncpg.RaiseError, match="upgraded by a newer Purser"):
            await write_as_released(await connect(name))
        assert await store.read(lambda db: facts.get(db, "old")) is None
        with pytest.raises(Refusal, match="older Purser is still connected"):
            await upgrading.require_no_older(postgres_url)
    async with open_store(tmp_path, postgres_url):  # as a backup does
        pass


async def test_a_released_process_on_another_database_is_no_obstacle(connect, servers, postgres_url, tmp_path):
    await (await connect()).execute("DROP TABLE protocol")
    elsewhere = await asyncpg.connect(servers.database_url("postgres"), server_settings={"application_name": "purser"})
    async with AsyncExitStack() as stack:
        stack.push_async_callback(elsewhere.close)
        await stack.enter_async_context(open_store(tmp_path, postgres_url))
        assert await versions.stored(await connect()) == versions.ours()


@pytest.mark.parametrize("newer", ["schema", "protocol"])
async def test_a_newer_version_waits_for_an_older_and_then_shuts_it_out(postgres_url, tmp_path, monkeypatch, newer):
    async def open_and_close():
        async with open_store(tmp_path, postgres_url):
            pass

    def as_newer(patch):
        if newer == "protocol":
            patch.setattr(versions, "PROTOCOL", NEXT)
        else:
            patch.setattr(versions, "newest_revision", lambda: "9999")
            patch.setattr(upgrading, "migrate", lambda db: db.exec_driver_sql(to_9999))

    to_9999 = "UPDATE alembic_version SET version_num = '9999'"
    async with open_store(tmp_path, postgres_url):
        with monkeypatch.context() as patch:
            as_newer(patch)
            with pytest.raises(Refusal, match=f"(?s)older Purser is connected.*- {versions.session_name()[:30]}"):
                await open_and_close()
    with monkeypatch.context() as patch:
        as_newer(patch)
        await open_and_close()
    with pytest.raises(Refusal, match="newer Purser"):
        await open_and_close()


async def test_a_process_that_was_cut_off_during_an_upgrade_neither_reads_nor_writes(connect, postgres_url, tmp_path):
    admin = await connect()
    async with open_store(tmp_path, postgres_url) as store:
        await store.write(lambda db: facts.put(db, "n", "before"))
        await admin.execute("UPDATE protocol SET number = $1", NEXT)
        await admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        for transaction in (store.write, store.read):
            with pytest.raises(StoreUnavailable, match="newer Purser"):
                await transaction(lambda db: facts.put(db, "n", "after"))
    assert await admin.fetchval("SELECT value FROM facts WHERE name = 'n'") == "before"


async def test_stores_of_one_version_may_all_open_an_older_database_at_once(connect, postgres_url, tmp_path):
    await (await connect()).execute("DROP TABLE protocol")
    async with AsyncExitStack() as stack:
        stores = await asyncio.gather(
            *(stack.enter_async_context(open_store(tmp_path, postgres_url)) for _ in range(5))
        )
        await stores[0].write(lambda db: facts.put(db, "n", "1"))
        assert [await store.read(lambda db: facts.get(db, "n")) for store in stores] == ["1"] * 5


@pytest.mark.slow
async def test_of_two_versions_that_start_at_the_same_moment_exactly_one_works(servers, new_database, tmp_path):
    async def result(process):
        while not (line := (await process.stdout.readline()).decode()).startswith("RESULT"):
            assert line, "the process has ended"
        return line.removeprefix("RESULT").strip()

    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "cwd": Path(__file__).parents[3]}
    processes = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", OTHER_VERSION, str(number), tmp_path, **pipes)
        for number in (NEXT, NEXT + 1)
    ]
    try:
        await asyncio.gather(*map(result, processes))
        for head_start in (0, 0, 0.005, 0.02, 0.05):
            url = servers.database_url(new_database())
            for process in processes:
                process.stdin.write(f"{url}\n".encode())
                await asyncio.sleep(head_start)
            older, newer = await asyncio.gather(*map(result, processes))
            assert (older == "works" and "older Purser" in newer) or (newer == "works" and "newer Purser" in older)
            for process in processes:
                process.stdin.write(b"\n")
    finally:
        for process in processes:
            process.kill()
            await process.wait()
