import asyncio
import threading

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.util import await_only

from engine.store import facts
from engine.store.base import StoreUnavailable, Topic, signal
from engine.store.opening import open_store
from engine.store.postgres.leader import Leader
from engine.values import Refusal
from tests.engine.harness import until
from tests.engine.store.wire import wired


def add_one(connection):
    facts.put(connection, "n", str(number := int(facts.get(connection, "n") or 0) + 1))
    return number


def counted(connection):
    return int(facts.get(connection, "n") or 0)


@pytest.fixture
async def store(tmp_path, postgres_url):
    async with open_store(tmp_path, postgres_url) as opened:
        yield opened


@pytest.mark.parametrize("delivers", [True, False], ids=["its answer is lost", "it is lost itself"])
async def test_a_commit_that_is_cut_off_takes_effect_once(servers, postgres_url, tmp_path, delivers):
    async with wired(servers, postgres_url) as (wire, url), open_store(tmp_path, url) as store:
        wire.cut_at, wire.delivers = b"COMMIT\0", delivers
        assert await store.write(add_one) == 1
        assert (wire.cut_at, await store.read(counted)) == (None, 1)


async def test_a_server_that_vanishes_without_a_word_is_noticed(servers, postgres_url, tmp_path, monkeypatch):
    monkeypatch.setattr("engine.store.postgres.store.PING_EVERY_SECONDS", 0.1)
    monkeypatch.setattr("engine.store.postgres.connecting.PING_SECONDS", 1)
    async with wired(servers, postgres_url) as (wire, url), open_store(tmp_path, url) as store:
        await asyncio.gather(store.write(add_one), store.read(counted))
        wire.go_silent()
        written, read = await asyncio.gather(store.write(add_one), store.read(counted))
        assert (written, read in (1, 2)) == (2, True)


async def test_a_stalled_writer_loses_the_lock_and_starts_over(tmp_path, postgres_url, store, monkeypatch):
    monkeypatch.setattr("engine.store.postgres.writer.STALL_SECONDS", 1)
    inside, thawed = threading.Event(), threading.Event()

    def stalling(connection):
        number = counted(connection) + 1
        inside.set()
        thawed.wait(60)
        facts.put(connection, "n", str(number))

    async with open_store(tmp_path, postgres_url) as frozen:
        late = asyncio.create_task(frozen.write(stalling))
        await asyncio.to_thread(inside.wait)
        assert await store.write(add_one) == 1
        thawed.set()
        await late
    assert await store.read(counted) == 2


async def test_a_write_that_always_loses_its_connection_is_given_up(store):
    def fatal(connection):
        add_one(connection)
        connection.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))

    with pytest.raises(StoreUnavailable, match="not stored"):
        await store.write(fatal)
    assert await store.write(add_one) == 1


async def test_a_read_sees_one_moment(store):
    def twice(connection):
        before = counted(connection)
        await_only(store.write(add_one))
        return before, counted(connection)

    assert await store.read(twice) == (0, 0)
    assert await store.read(counted) == 1


async def test_in_a_cluster_every_signal_crosses_with_its_key(store, tmp_path, postgres_url):
    store.shares_signals, heard = True, []
    keys = [f"job '{number}'\n\\é" for number in range(1500)]  # more than one notice holds
    with store.signals.listening(Topic.DUE, heard.append):
        await store.write(lambda connection: signal(connection, Topic.DUE, "own"))
        async with open_store(tmp_path, postgres_url) as other:
            await other.write(lambda connection: [signal(connection, Topic.DUE, key) for key in keys])
        await until(lambda: keys[-1] in heard)
    assert heard == ["own", *keys]


async def test_an_office_has_one_holder_and_passes_on_when_that_one_is_cut_off(servers, postgres_url, monkeypatch):
    for name, seconds in {"RENEW": 0.05, "TERM": 2, "SILENCE": 3}.items():
        monkeypatch.setattr(f"engine.store.postgres.leader.{name}_SECONDS", seconds)
    story, tasks = [], []

    def stand(name, url):
        async def duty():
            story.append(f"{name} begins")
            try:
                await asyncio.Event().wait()
            finally:
                story.append(f"{name} ends")

        office = Leader(url, "test")
        tasks.extend(map(asyncio.create_task, (office.run(), office.while_held(duty))))

    async with wired(servers, postgres_url) as (wire, url):
        try:
            stand(0, url)
            await until(lambda: story)
            stand(1, postgres_url)
            wire.go_silent()
            await until(lambda: len(story) >= 3)
            assert story[:2] == ["0 begins", "0 ends"]
            assert story[2:] in (["0 begins"], ["1 begins"])  # the first may stand again on a new connection
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def test_what_is_wrong_with_the_url_is_said_without_the_password(servers, postgres_url, tmp_path):
    password = servers.about["password"]
    mistakes = {
        postgres_url.replace(password, "hunter22"): "password authentication failed",
        postgres_url + "x": "does not exist",
        postgres_url.replace("@127.0.0.1:", "@127.0.0.1:hunter22"): "should look like",
    }
    for url, said in mistakes.items():
        with pytest.raises(Refusal, match=said) as refusal:
            async with open_store(tmp_path, url):
                pass
        assert "hunter22" not in str(refusal.value)
        assert password not in str(refusal.value)


@pytest.mark.parametrize(("condition", "seen"), [("disk_full", StoreUnavailable), ("division_by_zero", DBAPIError)])
async def test_a_fault_of_the_server_is_told_from_one_of_the_transaction(postgres_url, tmp_path, condition, seen):
    async with open_store(tmp_path, postgres_url) as store:
        for transaction in (store.write, store.read):
            with pytest.raises(seen):
                await transaction(lambda db: db.exec_driver_sql(f"DO $$ BEGIN RAISE {condition}; END $$"))


async def test_a_write_that_a_read_only_server_refuses_can_be_waited_out(postgres_url, tmp_path):
    def as_on_a_standby(connection):
        connection.exec_driver_sql("SET LOCAL transaction_read_only = on")
        connection.exec_driver_sql("DELETE FROM facts")

    async with open_store(tmp_path, postgres_url) as store:
        with pytest.raises(StoreUnavailable, match="25006"):
            await store.write(as_on_a_standby)
