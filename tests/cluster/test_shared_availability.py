"""Several processes' breakers and throttles on one real Postgres. Each process here is a store and a presence."""

import asyncio
import random
import time
from contextlib import AsyncExitStack, suppress
from types import SimpleNamespace

import pytest
from sqlalchemy import select

from engine.model.cluster import replica
from engine.model.cluster.availability import shared_availability
from engine.model.messages import ModelError
from engine.model.retrying import Route
from engine.model.settings import ModelSettings
from engine.presence import Presence
from engine.secrets import Masker
from engine.store.base import Topic
from engine.store.opening import open_store
from engine.store.tables import model_availability
from purser_common.language import Phrase, phrase
from tests.cluster.test_outages import outage
from tests.engine.harness import until

KEY = "sk-personal-0123456789abcdef"
OVERLOADED = ModelError("The provider is overloaded.", kind="passing")
LIMITED = ModelError("Slow down.", kind="passing", throttled=True)
NOW = time.time()  # the clock stands still, so that a learned limit doesn't grow


class Process:
    def __init__(self, store, presence, availability):
        self.store, self.presence, self.availability = store, presence, availability
        self.breaker = availability.breaker("default")

    def throttle(self, most=None, personal=None, **settings):
        model = SimpleNamespace(
            name="default", settings=ModelSettings(model="openai/fake", max_concurrent_calls=most, **settings)
        )
        return self.availability.throttle(Route(model, personal, None), lambda: NOW)

    def count_transactions(self):
        self.transactions = 0
        for name in ("write", "read", "read_by_key"):
            if method := getattr(self.store, name, None):
                setattr(self.store, name, self._counted(method))

    def _counted(self, method):
        def counted(work):
            self.transactions += 1
            return method(work)

        return counted


class Provider:
    """Counts the calls that are open. Each stays so until the test ends it."""

    def __init__(self):
        self.open, self.order, self.most, self.tasks = {}, [], 0, []

    def call(self, throttle, name, priority=1):
        self.tasks.append(task := asyncio.create_task(self._call(throttle, name, priority)))
        return task

    async def _call(self, throttle, name, priority):
        async with throttle.slot("someone", priority):
            with suppress(ModelError), throttle.sending():
                self.open[name] = ending = asyncio.get_running_loop().create_future()
                self.order.append(name)
                self.most = max(self.most, len(self.open))
                try:
                    await ending
                finally:
                    self.open.pop(name, None)

    def end(self, name, error=None):
        ending = self.open.pop(name)
        ending.set_exception(error) if error else ending.set_result(None)


@pytest.fixture
async def start(tmp_path, postgres_url):
    async def one_more(*, hears=True):
        store = await stack.enter_async_context(open_store(tmp_path, postgres_url))
        store.shares_signals, presence = hears, Presence(tmp_path)
        stack.callback(presence.leave)
        sharing = shared_availability(store, presence, Masker([KEY]), lambda: NOW, tmp_path)
        return Process(store, presence, await stack.enter_async_context(sharing))

    async with AsyncExitStack() as stack:
        yield one_more


@pytest.fixture
async def provider(start):
    yield (made := Provider())
    for task in made.tasks:
        task.cancel()
    await asyncio.gather(*made.tasks, return_exceptions=True)


def waiting(throttle):
    return sum(calls for lease in throttle.shared.leases.values() for _, calls in lease.waiting)


@pytest.mark.parametrize("most", [1, 2, 5])
async def test_a_limit_is_reached_and_never_passed_while_calls_come_end_and_are_cancelled(start, provider, most):
    processes = [await start(), await start(), await start(hears=False)]
    chance = random.Random(most)
    for number in range(60):
        provider.call(chance.choice(processes).throttle(most), number, chance.randrange(3))
    await until(lambda: len(provider.open) == most)
    while unfinished := [task for task in provider.tasks if not task.done()]:
        if provider.open and chance.random() < 0.1:
            chance.choice(unfinished).cancel()
        elif provider.open:
            provider.end(chance.choice(list(provider.open)))
        await asyncio.sleep(chance.random() / 200)
    assert provider.most == most
    assert len(provider.order) > 40


async def test_a_free_slot_goes_to_a_chat_turn_and_then_to_each_process_in_turn(start, provider):
    busy, other, chatting = [(await start()).throttle(1) for _ in range(3)]
    provider.call(busy, "first")
    await until(lambda: provider.open)
    for number, (throttle, names, priority) in enumerate([(busy, "abc", 1), (other, "xy", 1), (chatting, ["chat"], 0)]):
        for name in names:
            provider.call(throttle, name, priority)
        await until(lambda number=number: sum(bool(one.waiting) for one in busy.shared.leases.values()) > number)
    for _ in range(6):
        provider.end(provider.order[-1])
        await until(lambda: provider.open)
    assert provider.order == ["first", "chat", "a", "x", "b", "y", "c"]


@pytest.mark.parametrize(("most", "transactions"), [(None, 0), (10, 1)])
async def test_healthy_calls_below_any_limit_leave_the_database_alone(start, monkeypatch, most, transactions):
    monkeypatch.setattr(replica, "TICK_SECONDS", 600)
    process = await start()
    process.count_transactions()
    for _ in range(50):
        async with process.throttle(most).slot("someone", 1):
            with process.throttle(most).sending():
                await asyncio.sleep(0)
        process.breaker.answered(NOW)
    assert transactions <= process.transactions <= transactions * 2  # the first lease is renewed at once


@pytest.mark.parametrize("fate", ["dies", "freezes"])
async def test_the_slots_and_the_probe_of_a_lost_process_are_freed(start, provider, monkeypatch, fate):
    monkeypatch.setattr(replica, "TICK_SECONDS", 0.1)
    monkeypatch.setattr(replica, "SILENT_TICKS", 10 if fate == "freezes" else 100_000)
    lost, other = await start(), await start()
    provider.call(lost.throttle(1), "lost")
    await until(lambda: provider.open)
    provider.call(other.throttle(1), "next")
    async with lost.breaker.turn_to_probe(NOW) as may_probe:
        await asyncio.sleep(1.5)  # longer than a silent process keeps a lease
        assert (may_probe, other.breaker.may_probe(NOW), provider.order) == (True, False, ["lost"])
        await lost.availability.stop()
        if fate == "dies":
            lost.presence.leave()
        await until(lambda: "next" in provider.open and other.breaker.may_probe(NOW))

    if fate == "freezes":  # once awake, it must not use the slot that it remembers
        provider.call(lost.throttle(1), "late")
        provider.end("lost")
        await asyncio.sleep(0.1)
        assert provider.order == ["lost", "next"]


@pytest.mark.slow
async def test_nobody_loses_a_slot_because_postgres_was_away(start, provider, servers, monkeypatch):
    monkeypatch.setattr(replica, "TICK_SECONDS", 0.2)
    holder, other = (await start()).throttle(1), (await start()).throttle(1)
    provider.call(holder, "open")
    await until(lambda: provider.open)
    provider.call(other, "next")
    await until(lambda: waiting(holder))
    async with outage(servers.stop_postgres, servers.start_postgres):
        await asyncio.sleep(3)
    await until(lambda: holder.is_renewed and other.is_renewed)
    assert provider.order == ["open"]
    provider.end("open")
    await until(lambda: "next" in provider.open)


async def test_a_429_teaches_the_number_of_calls_that_were_open_in_all(start, provider):
    one, two = (await start()).throttle(), (await start()).throttle()
    for throttle, names in ((one, "ab"), (two, "xyz")):
        for name in names:
            provider.call(throttle, name)
    await until(lambda: len(provider.open) == 5)
    provider.end("a", LIMITED)
    await until(lambda: one.pace.learned == two.pace.learned == 4)
    provider.end("x", LIMITED)
    await until(lambda: one.pace.learned == two.pace.learned == 3)

    provider.most = 0
    for number in range(6):
        provider.call((one, two)[number % 2], number)
    while len(provider.order) < 11:
        provider.end(next(iter(provider.open)))
        await until(lambda: len(provider.open) >= 3)
    assert provider.most == 3


async def test_a_stated_wait_holds_for_one_key_everywhere_and_gives_no_key_away(start, provider):
    first, notices = await start(), []
    with first.store.signals.listening(Topic.AVAILABILITY, notices.append):
        provider.call(first.throttle(personal=KEY), "call")
        await until(lambda: provider.open)
        provider.end("call", ModelError(f"{KEY} is limited.", kind="passing", throttled=True, retry_after=600))
        await until(lambda: notices)
    later = await start()
    pace = later.throttle(personal=KEY).pace
    assert (pace.resume_at, str(pace.failure)) == (NOW + 600, "[secret] is limited.")
    assert later.throttle().pace.resume_at == later.throttle(personal="sk-another").pace.resume_at == 0

    stored = await later.store.read(lambda db: [*map(tuple, db.execute(select(model_availability)))])
    assert not Masker([KEY]).finds(f"{stored}{notices}".encode())


async def test_a_wait_ends_with_the_shared_key_that_was_told_it(start):
    process = await start()
    assert process.throttle(api_key="sk-old") is process.throttle(api_key="sk-old")
    assert process.throttle(api_key="sk-old") is not process.throttle(api_key="sk-new")


async def test_failures_add_up_to_open_the_breaker_and_one_process_probes_for_all(start):
    processes = [await start(), await start(), await start(hears=False)]
    for process in processes:
        process.breaker.failed(
            ModelError(phrase("The provider of {model} is failing.", model="m"), kind="passing"), NOW
        )
    await until(lambda: all(process.breaker.is_open for process in processes))
    processes.append(late := await start())
    assert late.breaker.is_open
    assert isinstance(str(late.breaker.circuit.failure), Phrase), "the reason can no longer be translated"

    async def try_to_probe(breaker):
        async with breaker.turn_to_probe(NOW + 2) as may_probe:
            turns.append(may_probe)
            if may_probe:
                await until(lambda: len(turns) == len(processes))
                breaker.answered(NOW + 2, probe=True)

    turns = []
    await asyncio.gather(*(try_to_probe(process.breaker) for process in processes))
    assert sorted(turns) == [False, False, False, True]
    await until(lambda: all(process.breaker.circuit.is_proven for process in processes))


async def test_a_changed_model_s_failures_are_forgotten_by_all(start):
    one, two = await start(), await start()
    for _ in range(3):
        one.breaker.failed(OVERLOADED, NOW)
    await until(lambda: two.breaker.is_open)
    two.availability.forget("default")
    await until(lambda: not one.breaker.is_open)
