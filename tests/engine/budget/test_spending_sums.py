"""Reports from stored sums have the figures of the calls themselves, whatever happens to those calls later."""

import random
from datetime import UTC, date, datetime, timedelta, timezone
from functools import partial

import pytest
from sqlalchemy import delete, insert, select, update

from bot.actions.backup import copying
from bot.records import erasure
from bot.records.people import Person
from bot.records.personal_data import PersonalData
from engine.budget import assumed, ledger
from engine.budget.assumed import Selection
from engine.budget.ledger import Call
from engine.requester import Requester
from engine.run import summing, totals
from engine.run.spending import GROUPINGS, Breakdown
from engine.run.totals import Totals
from engine.schema.limit import Subject, Today
from engine.schema.messages import Usage
from engine.store import tables as t
from engine.store.opening import open_store
from engine.values import new_id

pytestmark = pytest.mark.on_both_databases

DAY = 86_400
START = datetime(2026, 1, 20, tzinfo=UTC).timestamp()
ADMIN = Requester(person="t:0", admin=True)
BUDGETS = ("a", "a_b", "axb")
EVER = (date.min, date.max)


@pytest.fixture
async def store(tmp_path, database_url):
    async with open_store(tmp_path, database_url) as opened:
        yield opened


def reserve(connection, now, person="t:1", *, zone=UTC, budgets=(), chat="", run=None, stage="chat", model="m", **more):
    today = Today(datetime.fromtimestamp(now, zone).date(), zone)
    limits = [today.limit(whose, "day", None) for whose in (Subject("total"), *(Subject("budget", b) for b in budgets))]
    call = Call(new_id(16), run or "j", run, person, stage, None, model, 1000, now, 60, chat=chat, **more)
    ledger.reserve(connection, call, limits, now, str(today.day))
    return call.id


def pay(connection, now, person="t:1", **more):
    ledger.settle(connection, reserve(connection, now, person, **more), 7)


def erase(person, connection):
    none = frozenset()
    data = PersonalData(person, none, none, (), none, none)
    erasure.make_anonymous(connection, data, Person(person=person), f"erased:{new_id()}")


def stored(connection):
    return connection.execute(select(t.spending_sums).order_by("span", "whose")).all()


async def spans(store):
    return sorted({row.span for row in await store.read(stored)})


async def spent(store, since=date.min, until=date.max):
    return (await Totals.load(store, ADMIN, since, until)).total.cost


def figures(report):
    return {"total": report.total, **{grouping: report.by(grouping) for grouping in GROUPINGS}}


class World:
    """An installation in which anything may happen that changes a call."""

    def __init__(self, seed):
        self.chance, self.now, self.zone, self.calls = random.Random(seed), START, UTC, []
        self.people = ["t:1", "t:2", "terminal:ada"]

    def begin(self, connection):
        connection.execute(insert(t.blueprints).values(id="b1", name="first", revision=1))
        run = {"objective": "o", "state": "succeeded", "person": "t:9", "place": "", "revision": 1, "created_at": 0}
        for run_id, name, key in (("r1", "first", "b1"), ("r2", "second", None), ("r3", "gone", "b3")):
            connection.execute(insert(t.runs).values(id=run_id, blueprint=name, blueprint_id=key, **run))

    def step(self, connection):
        steps = {self.call: 12, self.settle: 8, self.wait: 6, self.write_off: 1, self.erase: 0.4, self.rename: 0.5}
        steps[self.move] = 1
        for step in self.chance.choices(list(steps), list(steps.values()), k=4):
            step(connection)

    def call(self, connection):
        pick = self.chance.choice
        described = {
            "budgets": self.chance.sample(BUDGETS, pick((0, 1, 2))),
            "chat": pick(("", "t:-1", "terminal:x", "terminal:y", *self.people)),
            "run": pick((None, "r1", "r2", "r3")),
            "stage": pick(("plan", "execute")),
            "model": pick("mn"),
            "own_key": pick((False, True)),
        }
        self.calls.append(reserve(connection, self.now, pick(self.people), zone=self.zone, **described))
        if pick((False, True, True)):
            self.settle(connection, self.calls[-1])

    def settle(self, connection, call=None):
        cost = self.chance.choice((None, None, 0, 1000, self.chance.randrange(1000)))
        usage = Usage(input_tokens=cost, output_tokens=3, cache_read_tokens=2) if cost else None
        ledger.settle(connection, call or self.chance.choice(self.calls or ["none"]), cost, usage)

    def wait(self, _):
        self.now += self.chance.choice((3600, 8 * 3600, DAY, 6 * DAY))

    def move(self, _):
        self.zone = timezone(timedelta(hours=self.chance.choice((-12, 0, 14))))

    def write_off(self, connection):
        selection = Selection(*self.period(), self.chance.choice(("m", None)))
        amount = sum(costs.assumed for costs in assumed.by_model(connection, selection).values())
        assumed.write_off(connection, selection, self.chance.choice((amount, amount // 3)))

    def erase(self, connection):
        erase(self.chance.choice(self.people), connection)

    def rename(self, connection):
        connection.execute(update(t.blueprints).values(name=self.chance.choice(("first", "second", "b3"))))

    def period(self):
        days = (datetime.fromtimestamp(self.chance.uniform(START, self.now + DAY), UTC).date() for _ in range(2))
        since, until = sorted(days)
        return self.chance.choice(((since, until), (since.replace(day=1), until), (since, date.max), EVER))

    def view(self):
        member = Requester(person=self.chance.choice(self.people))
        return self.chance.choice(((ADMIN, None), (ADMIN, None), (member, None), (ADMIN, self.chance.choice(BUDGETS))))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
async def test_totals_are_always_those_of_the_calls(store, seed):
    world = World(seed)
    await store.write(world.begin)
    for _ in range(60):
        await store.write(world.step)
        (viewer, budget), period = world.view(), world.period()
        for asked in ((viewer, *period, budget), (ADMIN, *EVER, None)):
            plain = await Breakdown.load(store, *asked[:3], budget=asked[3])
            assert figures(await Totals.load(store, *asked)) == figures(plain)
        assert figures(await store.read(lambda c: Totals.read(c, ADMIN, *EVER))) == figures(plain)
        if world.chance.random() < 0.6:
            await summing.catch_up(store, world.now)
    await summing.catch_up(store, world.now + 40 * DAY)
    # With everything summed, no call is read.
    await store.write(lambda connection: connection.execute(update(t.calls).values(cost=10**9)))
    assert figures(await Totals.load(store, ADMIN, *EVER)) == figures(plain)


async def test_a_day_is_summed_once_it_is_over_in_every_time_zone(store):
    await store.write(partial(pay, now=START + 11 * DAY))  # 31 January
    await summing.catch_up(store, START + 12 * DAY + 12 * 3600)
    assert await spans(store) == []
    await summing.catch_up(store, START + 12 * DAY + 13 * 3600)
    assert await spans(store) == ["2026-01", "2026-01-31"]


async def test_a_whole_month_is_read_from_its_own_sums(store):
    for day in (0, 1):
        await store.write(partial(pay, now=START + day * DAY))
    await summing.catch_up(store, START + 20 * DAY)
    await store.write(lambda c: c.execute(update(t.spending_sums).filter_by(span="2026-01-20").values(figures="{}")))
    assert await spent(store, date(2026, 1, 1), date(2026, 1, 31)) == 14
    assert await spent(store, date(2026, 1, 2), date(2026, 1, 31)) == 7


async def test_a_changed_day_is_summed_again_and_no_other(store, monkeypatch):
    call = await store.write(partial(reserve, now=START))
    await store.write(partial(pay, now=START + DAY))
    await summing.catch_up(store, START + 20 * DAY)
    await store.write(lambda connection: ledger.settle(connection, call, 5))
    current = partial(totals.current_spans, since=date.min, until=date.max)
    assert (await spent(store), await store.read(current)) == (12, {"2026-01-21"})

    written, write = [], store.write
    monkeypatch.setattr(store, "write", lambda work: written.append(work) or write(work))
    for _ in range(2):
        await summing.catch_up(store, START + 20 * DAY)
    assert (len(written), await store.read(current)) == (2, {"2026-01", "2026-01-20", "2026-01-21"})


@pytest.mark.parametrize("change", ["erasure", "settlement"])
async def test_what_happens_while_a_day_is_added_up_is_not_undone(store, monkeypatch, change):
    call = await store.write(partial(reserve, now=START, person="t:1"))
    meanwhile = [partial(erase, "t:1") if change == "erasure" else lambda c: ledger.settle(c, call, 5)]
    write = store.write

    async def late(work):
        if meanwhile:
            await write(meanwhile.pop())
        return await write(work)

    monkeypatch.setattr(store, "write", late)
    await summing.catch_up(store, START + 20 * DAY)
    assert not meanwhile
    assert figures(await Totals.load(store, ADMIN, *EVER)) == figures(await Breakdown.load(store, ADMIN, *EVER))
    assert change != "erasure" or "t:1" not in str(await store.read(stored))


async def test_erasure_leaves_no_id_in_the_sums_and_keeps_those_of_other_days(store):
    await store.write(partial(pay, now=START, person="t:1"))
    await store.write(partial(pay, now=START + DAY, person="t:2", chat="t:1"))
    await store.write(partial(pay, now=START + 2 * DAY, person="t:2"))
    await summing.catch_up(store, START + 20 * DAY)
    await store.write(partial(erase, "t:1"))
    assert (await spans(store), await spent(store)) == (["2026-01-22"], 21)


async def test_sums_that_a_wrong_clock_left_are_mended(store):
    await store.write(partial(pay, now=START))
    await summing.catch_up(store, START + 400 * DAY)  # the clock is ahead, and is then put right
    await summing.catch_up(store, START)
    assert await spans(store) == []

    await summing.catch_up(store, START + 20 * DAY)
    await store.write(partial(pay, now=START))  # by a worker whose clock is weeks behind
    await summing.catch_up(store, START + 20 * DAY)
    assert (await spans(store), await spent(store)) == (["2026-01", "2026-01-20"], 14)


async def test_a_copy_of_the_database_has_sums_that_hold(store, tmp_path):
    async with open_store(tmp_path / "old") as old:
        call = await old.write(partial(reserve, now=START))
        await old.write(partial(pay, now=START + DAY))
        await summing.catch_up(old, START + 20 * DAY)
        await old.write(lambda connection: ledger.settle(connection, call, 5))
    with copying.sqlite_file(tmp_path / "old/purser.db") as source:
        await store.write(partial(copying.copy, source, expected=copying.tally(source)))
    assert (len(await spans(store)), await spent(store)) == (3, 12)
    await store.write(lambda connection: connection.execute(delete(t.spending_sums)))
    assert await spent(store) == 12
