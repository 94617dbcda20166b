"""What every store promises, on SQLite and on Postgres."""

import asyncio
import sqlite3

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, insert, select
from sqlalchemy.exc import DBAPIError, IntegrityError

from engine.events import Prompted
from engine.store import facts, jobs
from engine.store.base import Topic, insert_new, signal
from engine.store.opening import open_store
from engine.store.tables import accounts, metadata, outbox

pytestmark = pytest.mark.on_both_databases


def add_one(connection):
    facts.put(connection, "n", str(int(facts.get(connection, "n") or 0) + 1))


async def test_writes_from_several_stores_run_as_if_alone(bank, tmp_path, database_url):
    async with open_store(tmp_path, database_url) as other:
        await asyncio.gather(*(store.write(add_one) for _ in range(40) for store in (bank.store, other)))
    assert await bank.store.read(lambda connection: facts.get(connection, "n")) == "80"


async def test_a_write_that_the_database_refuses_takes_no_other_with_it(bank):
    def opening(*keys):
        def work(connection):
            signal(connection, Topic.ACCOUNT, keys[0])
            for key in keys:
                connection.execute(insert(accounts).values(key=key))

        return bank.store.write(work)

    heard = []
    with bank.store.signals.listening(Topic.ACCOUNT, heard.append):
        ends = await asyncio.gather(opening("a"), opening("b", "a"), opening("c"), return_exceptions=True)
    assert [type(end) for end in ends] == [type(None), IntegrityError, type(None)]
    assert sorted(row.key for row in await bank.rows("accounts")) == heard == ["a", "c"]


async def test_a_read_cannot_write_and_its_errors_are_its_own(bank, tmp_path):
    with pytest.raises((DBAPIError, sqlite3.OperationalError), match=r"read-?only"):  # `Prepared` uses the driver
        await bank.store.read(add_one)
    with pytest.raises(FileNotFoundError):
        await bank.store.read(lambda _: (tmp_path / "missing").read_text())
    assert await bank.rows("facts") == []


async def test_another_stores_signal_arrives_as_elsewhere(bank, tmp_path, database_url):
    heard, keys = asyncio.Event(), []
    with (
        bank.store.signals.listening(Topic.ELSEWHERE, lambda _: heard.set()),
        bank.store.signals.listening(Topic.DUE, keys.append),
    ):
        async with open_store(tmp_path, database_url) as other:
            await other.write(lambda connection: (add_one(connection), signal(connection, Topic.DUE, "theirs")))
        await heard.wait()
    assert keys == []


async def test_sums_are_integers_and_a_repeated_key_is_not_inserted(bank):
    def work(connection):
        inserted = [insert_new(connection, accounts, key=key, settled=2**60 + 1) for key in "aab"]
        return inserted, connection.scalar(select(func.sum(accounts.c.settled)))

    inserted, total = await bank.store.write(work)
    assert (inserted, total, type(total)) == ([True, False, True], 2**61 + 2, int)


async def test_nul_is_kept_in_a_journal_and_breaks_no_other_text(bank):
    await (await bank.journal()).append(event := Prompted(thread="t", text="a\0b"))
    await bank.store.write(lambda connection: facts.put(connection, "x\0", "a\0b"))
    assert await bank.store.read(lambda connection: jobs.read(connection, "r1")) == [(1, event)]
    assert await bank.store.read(lambda connection: facts.get(connection, "x\0")) in ("a\0b", "a\ufffdb")


async def test_a_range_of_slots_holds_those_with_its_prefix(bank):
    def work(connection):
        row = {"chat": "c", "address": "", "message": "", "state": "sent", "urgent": True, "position": 0}
        for slot in ("ask:1:", "ask:1:7", "ask:1:Z", "ask:17", "ASK:1:7"):
            insert_new(connection, outbox, slot=slot, **row)
        return set(
            connection.scalars(select(outbox.c.slot).where(outbox.c.slot >= "ask:1:", outbox.c.slot < "ask:1:~"))
        )

    assert await bank.store.write(work) == {"ask:1:", "ask:1:7", "ask:1:Z"}


async def test_the_migrations_make_exactly_the_tables(bank):
    # The Postgres store has two tables of its own, and the library's full-text index differs by database.
    options = {"include_name": lambda name, *_: not str(name).startswith(("receipts", "protocol", "library_index"))}

    def differences(connection):
        return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)

    assert await bank.store.read(differences) == []
