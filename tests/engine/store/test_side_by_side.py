"""Writes that run beside others on Postgres. tests/cluster/test_races.py races the product's own."""

import asyncio
import math

import pytest
from sqlalchemy import bindparam, insert, select, text, update
from sqlalchemy.util import await_only

from engine.store import facts
from engine.store.base import StoreUnavailable
from engine.store.locks import exclude_all, lock, optimistic, with_locks
from engine.store.opening import open_store
from engine.store.pipeline import may_guess
from engine.store.prepared import Prepared, read_ahead
from engine.store.tables import audit
from engine.store.tables import facts as table
from tests.engine.store.wire import wired

NAMED = table.c.name == bindparam("fact")
VALUE = Prepared(select(table.c.value).where(NAMED))
SWAP = Prepared(update(table).where(NAMED, table.c.value == bindparam("old")))
AUDIT = Prepared(insert(audit).values(person="", place="", subject=""))


@pytest.fixture
async def stores(tmp_path, postgres_url):
    async with open_store(tmp_path, postgres_url) as one, open_store(tmp_path, postgres_url) as other:
        yield one, other


def add_one(connection):
    facts.put(connection, "n", str(int(facts.get(connection, "n") or 0) + 1))


def value(name):
    return lambda connection: facts.get(connection, name)


class Gate:
    """Holds a transaction open, without blocking its process's other ones."""

    def __init__(self):
        self._loop, self.reached, self.opened = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    def wait(self, connection):
        connection.execute(text("SELECT 1"))
        self._loop.call_soon_threadsafe(self.reached.set)
        await_only(asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self.opened.wait(), self._loop)))


async def someone_waits_for_a_lock(store):
    while not await store.read(lambda db: db.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))):
        await asyncio.sleep(0.01)


async def test_an_open_write_holds_up_only_those_with_its_lock(stores):
    (one, other), gate = stores, Gate()
    held = asyncio.create_task(one.write(with_locks(gate.wait, "a")))
    await gate.reached.wait()
    for store in stores:
        await store.write(with_locks(add_one, "b"))
    behind = asyncio.create_task(other.write(with_locks(add_one, "a")))
    await someone_waits_for_a_lock(one)
    assert await one.read(value("n")) == "2"
    gate.opened.set()
    await asyncio.gather(held, behind)
    assert await one.read(value("n")) == "3"


@pytest.mark.parametrize(
    "work", [add_one, with_locks(lambda db: [exclude_all(db), add_one(db)])], ids=["plain", "asks"]
)
async def test_a_write_that_runs_alone_waits_for_every_other(stores, work):
    (one, other), gate = stores, Gate()
    held = asyncio.create_task(one.write(with_locks(gate.wait)))
    await gate.reached.wait()
    alone = asyncio.create_task(other.write(work))
    await someone_waits_for_a_lock(one)
    assert await one.read(value("n")) is None
    gate.opened.set()
    await asyncio.gather(held, alone)
    assert await one.read(value("n")) == "1"


async def test_a_lock_taken_midway_guards_the_reads_after_it(stores):
    work = with_locks(lambda db: [facts.get(db, "n"), lock(db, "n"), add_one(db)])
    await asyncio.gather(*(store.write(work) for store in stores for _ in range(30)))
    assert await stores[0].read(value("n")) == "60"


async def test_writes_in_one_queue_keep_their_order_and_so_do_those_that_run_alone(stores):
    def entry(number):
        def work(connection):
            connection.execute(text(f"SELECT pg_sleep({0.02 * (number % 3 == 0)})"))
            AUDIT.send(connection, at=0, action=str(number))

        return work if number % 5 == 4 else with_locks(work, queue="one")

    await asyncio.gather(*(stores[0].write(entry(number)) for number in range(15)))
    stored = await stores[0].read(lambda db: db.scalars(select(audit.c.action).order_by(audit.c.id)).all())
    assert stored == [str(number) for number in range(15)]


async def test_a_deadlock_is_retried(stores):
    gates, tries = (Gate(), Gate()), []

    def crossing(first, second, gate):
        def work(connection):
            tries.append(first)
            lock(connection, first)
            gate.wait(connection)
            lock(connection, second)
            add_one(connection)

        return with_locks(work)

    both = asyncio.gather(stores[0].write(crossing("a", "b", gates[0])), stores[1].write(crossing("b", "a", gates[1])))
    await asyncio.gather(*(gate.reached.wait() for gate in gates))
    for gate in gates:
        gate.opened.set()
    await both
    assert (len(tries), await stores[0].read(value("n"))) == (3, "2")


async def test_a_wrong_guess_stores_nothing_and_the_work_runs_again_without_one(stores):
    store, guessed = stores[0], []
    await store.write(add_one)

    def work(connection):
        guessed.append(may_guess(connection))
        facts.put(connection, f"try {len(guessed)}", "stored")
        SWAP.require(connection, fact="n", old="wrong" if guessed[-1] else facts.get(connection, "n"), value="new")

    await store.write(optimistic(work, "queue"))
    assert guessed == [True, False]
    assert [await store.read(value(name)) for name in ("try 1", "try 2", "n")] == [None, "stored", "new"]


async def test_a_condition_that_never_holds_is_given_up(stores):
    with pytest.raises(StoreUnavailable, match="not stored"):
        await stores[0].write(with_locks(lambda db: SWAP.require(db, fact="n", old="never", value="new")))


@pytest.mark.parametrize("refuses", [False, True], ids=["it returns", "it raises"])
async def test_a_recalled_row_that_has_changed_decides_nothing(stores, refuses):
    one, other = stores

    def work(connection):
        if (found := VALUE.recall_first(connection, fact="n").value) == "1" and refuses:
            raise ValueError(found)
        return found

    await other.write(add_one)
    await one.write(with_locks(lambda db: VALUE.recall(db, fact="n")))
    await other.write(add_one)
    assert await one.write(with_locks(work)) == "2"


async def test_a_write_reads_what_it_has_sent_though_it_read_ahead(stores):
    def work(connection):
        read_ahead(connection, (VALUE, {"fact": "n"}))
        before = VALUE.scalar(connection, fact="n")
        facts.put(connection, "n", "new")
        return before, VALUE.scalar(connection, fact="n"), VALUE.recall_first(connection, fact="n").value

    assert await stores[0].write(optimistic(work, "queue")) == (None, "new", "new")


@pytest.mark.parametrize(
    ("sent", "stored"),
    [("'); DROP TABLE audit; -- $1 \\u0000 \" 雪 🙂\n", None), ("a\0b", "a\N{REPLACEMENT CHARACTER}b"), ("null", None)],
)
@pytest.mark.parametrize("at", [1798761600.123456, 1e-300, math.inf])
async def test_values_that_travel_together_arrive_as_they_were(stores, sent, stored, at):
    await stores[0].write(with_locks(lambda db: AUDIT.send(db, at=at, action=sent)))
    assert await stores[0].read(lambda db: db.execute(select(audit.c.at, audit.c.action)).one()) == (at, stored or sent)


@pytest.mark.parametrize("delivers", [True, False], ids=["its answer is lost", "it is lost itself"])
async def test_a_write_of_one_round_trip_that_is_cut_off_takes_effect_once(servers, postgres_url, tmp_path, delivers):
    async with wired(servers, postgres_url) as (wire, url), open_store(tmp_path, url) as store:
        wire.cut_at, wire.delivers = b"the entry", delivers
        await store.write(with_locks(lambda db: AUDIT.send(db, at=0, action="the entry")))
        assert (wire.cut_at, await store.read(lambda db: db.scalars(select(audit.c.action)).all())) == (
            None,
            ["the entry"],
        )
