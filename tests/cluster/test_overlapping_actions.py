"""Two actions on one thing, from two stores on one Postgres, where the second begins before the first has committed.

The transactions name no lock of their own, so each test shows that the function which reads and writes takes one.
"""

import asyncio
import time
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import asyncpg
import pytest
from sqlalchemy import func, select

from bot.actions import budgets, memory
from bot.actions import people as people_actions
from bot.actions.hooks import receiving
from bot.actions.library import documents
from bot.actions.schedules import changes, firing, reminders
from bot.actions.standalone import engine_context
from bot.config import loading
from bot.records import hooks, people, schedules
from channels.messages import Address
from engine.engine import Engine
from engine.library import shelves, vectors
from engine.memory import curated, past
from engine.model.scripted import Scripted
from engine.requester import Requester
from engine.run import feedback, lifecycle, starting
from engine.skills import reports, review
from engine.store import facts, tables
from engine.store.locks import Concurrent, with_locks
from engine.store.opening import open_store
from engine.tools.mcp import grants
from engine.values import Refusal
from tests.engine.teaching import skill, states

CONFIG = """
data_dir = "data"
database_url = "{url}"
models.default = {{ model = "openai/scripted", api_key = "sk-test", input_usd_per_mtok = 0, output_usd_per_mtok = 1 }}
telegram = {{ token = "1:test", allow = [101] }}
library.max_documents = 1
budgets.team = {{ people = ["telegram:101"], monthly_usd = 10 }}
hooks.alerts = {{ secret = "hook-0123456789abcdef", objective = "Explain", to = "telegram:-1", per_minute = 1 }}
"""
GATE = 1  # an advisory lock, at which the first transaction waits once it has done its work
WAITING = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


def person(number, *, admin=False):
    home = Address(channel="telegram", chat=str(number))
    return Requester(person=home.chat_key, place=home.chat_key, admin=admin, reply_to=home.model_dump_json())


OLGA, PIA, ADA, EVE = person(99, admin=True), person(100, admin=True), person(101), person(666)


class Pair:
    def __init__(self, services, other_store, watcher):
        self.services, self._other_store, self._watcher = services, other_store, watcher
        self.read, self.write = services.store.read, services.store.write

    def action(self, action, *args, **kwargs):
        return lambda db: action(replace(engine_context(db, self.services), channels={"telegram": 0}), *args, **kwargs)

    async def count(self, table):
        return await self.read(lambda db: db.scalar(select(func.count()).select_from(table)))

    async def overlap(self, first, second):
        """Returns what the second gave, or the code of its refusal."""
        first, second = (work if isinstance(work, Concurrent) else with_locks(work) for work in (first, second))

        def held_open(db):
            first(db)
            db.execute(select(func.pg_advisory_xact_lock(GATE)))

        await self._watcher.execute("SELECT pg_advisory_lock($1)", GATE)
        try:
            earlier = await self._until_it_waits(self.write(replace(first, work=held_open)), 1)
            later = await self._until_it_waits(self._other_store.write(second), 2)
        finally:
            await self._watcher.execute("SELECT pg_advisory_unlock($1)", GATE)
        await earlier
        try:
            return await later
        except Refusal as refusal:
            return refusal.code

    async def _until_it_waits(self, write, waiting):
        task = asyncio.ensure_future(write)
        async with asyncio.timeout(60):
            while not task.done() and await self._watcher.fetchval(WAITING) < waiting:
                await asyncio.wait([task], timeout=0.01)
        return task


@pytest.fixture
async def pair(tmp_path, postgres_url):
    (tmp_path / "config.toml").write_text(CONFIG.format(url=postgres_url), encoding="utf-8")
    config, watcher = loading.load(tmp_path / "config.toml"), await asyncpg.connect(postgres_url)
    async with (
        Engine.open(config, config.data_dir, provider=Scripted(lambda _: "unused")) as engine,
        open_store(config.data_dir, postgres_url) as other_store,
    ):
        yield Pair(engine.services, other_store, watcher)
    await watcher.close()


async def test_a_fact_is_first_set_by_two(pair):
    await pair.overlap(*(partial(facts.put, name="colour", value=value) for value in ("red", "blue")))
    assert await pair.read(partial(facts.get, name="colour")) in ("red", "blue")


async def test_a_firing_does_not_undo_a_pause(pair):
    await pair.write(pair.action(reminders.set_from_text, ADA, "r1", "every day at 9 stretch"))
    await pair.write(lambda db: schedules.save(db, schedules.get(db, "r1").changed(next_at=time.time() - 1)))
    await pair.overlap(pair.action(changes.pause, OLGA, "r1"), pair.action(firing.fire, "r1", None))
    found = await pair.read(partial(schedules.get, schedule_id="r1"))
    assert (found.state, found.fired_at) == ("paused", None)


async def test_an_admins_undo_and_a_new_reminder_do_not_share_the_last_place(pair, monkeypatch):
    monkeypatch.setattr("bot.actions.schedules.proposals.MOST_REMINDERS", 1)
    await pair.write(pair.action(reminders.set_from_text, ADA, "r1", "in 2 hours stretch"))
    await pair.write(pair.action(changes.delete, ADA, "r1"))
    another = pair.action(reminders.set_from_text, ADA, "r2", "in 3 hours drink")
    assert await pair.overlap(pair.action(changes.restore, OLGA, "r1"), another) == "too_many_schedules"


async def test_an_admin_code_makes_one_admin(pair):
    code = await pair.write(people.new_admin_code)
    assert await pair.overlap(*(pair.action(people_actions.redeem_admin_code, by, code) for by in (ADA, EVE))) is False


async def test_a_pairing_request_is_decided_once(pair):
    code = await pair.write(lambda db: people.start_pairing(db, EVE.person, "Eve"))
    presses = (pair.action(people_actions.decide_pairing, by, code, admitted=True) for by in (OLGA, PIA))
    assert await pair.overlap(*presses) == "unknown_pairing_code"


async def test_the_last_two_admins_cannot_demote_each_other(pair):
    for admin in (OLGA, PIA):
        await pair.write(partial(people.change, person=admin.person, role="admin"))
    both = (pair.action(people_actions.admit, by, whom.person, "member") for by, whom in ((OLGA, PIA), (PIA, OLGA)))
    assert await pair.overlap(*both) == "last_admin"


async def test_two_raises_to_one_amount_raise_a_budget_once(pair):
    raises = (pair.action(budgets.raise_limit, by, "team", "month", 15) for by in (OLGA, PIA))
    assert "$15.00 already" in await pair.overlap(*raises)


async def test_two_people_each_remove_an_entry_from_one_memory(pair):
    await pair.write(lambda db: curated.write(db, ADA.person, "user", "- likes tea\n- has a cat\n- sails"))
    await pair.overlap(
        *(pair.action(memory.remove_entry, by, ADA.person, w) for by, w in ((ADA, "tea"), (OLGA, "cat")))
    )
    assert (await pair.read(partial(curated.read, owner=ADA.person))).texts["user"] == "- sails"


async def test_an_edit_of_memory_does_not_overwrite_one_that_it_has_not_seen(pair):
    edits = (partial(curated.write, owner=ADA.person, target="user", text=text, expected="") for text in "ab")
    assert await pair.overlap(*edits) == Refusal.code
    assert (await pair.read(partial(curated.read, owner=ADA.person))).texts["user"] == "a"


@pytest.mark.parametrize("order", [1, -1], ids=["erased first", "recorded first"])
async def test_an_exchange_does_not_outlive_an_erasure(pair, order):
    record = partial(past.record, owner=ADA.person, exchange=past.Exchange(time.time(), None, "My PIN?", "1234"))
    await pair.overlap(*[partial(curated.forget, owner=ADA.person), record][::order])
    assert await pair.count(tables.past) == 0


async def test_a_skill_is_published_or_rejected(pair):
    version = await pair.write(lambda db: review.submit(db, OLGA, skill()))
    for report in (reports.Safety, reports.Evaluation):
        await pair.write(partial(reports.record, version=version, report=report(digest=version.digest)))
    decisions = (partial(one, by=OLGA, name=version.name, number=1) for one in (review.reject, review.approve))
    assert await pair.overlap(*decisions) == "already_decided"
    assert await pair.read(states) == {version.label: "rejected"}


async def publishing(pair, name):
    """Stores a draft, and returns it with the transaction that publishes it."""
    draft = shelves.Document(name, shelves.EVERYONE, name, name, "", 1, 10, [], OLGA.person, time.time())
    await pair.write(partial(shelves.begin_draft, draft=draft))
    return draft, partial(shelves.publish, draft=draft, settings=pair.services.settings.library)


async def test_two_documents_do_not_share_a_librarys_last_place(pair):
    assert await pair.overlap(*[(await publishing(pair, name))[1] for name in "ab"]) == "library_full"


async def test_a_document_is_removed_once(pair):
    await pair.write((await publishing(pair, "a"))[1])
    assert await pair.overlap(*(pair.action(documents.remove, by, "a") for by in (OLGA, PIA))) == "unknown_document"


@pytest.mark.parametrize("order", [1, -1], ids=["removed first", "embedded first"])
async def test_embeddings_do_not_outlive_their_document(pair, order):
    document, publish = await publishing(pair, "a")
    await pair.write(publish)
    embed = partial(vectors.put, document, 0, pair.services.catalog["default"], [[0.5, -0.5]])
    await pair.overlap(*[partial(shelves.remove, document=document), embed][::order])
    assert await pair.count(tables.library_vectors) == 0


@pytest.mark.parametrize("rival", ["refresh", "disconnect"])
async def test_a_refresh_fails_if_its_tokens_have_just_been_replaced_or_ended(pair, rival):
    from engine.tools.mcp.oauth import Records

    async def unrun(work):
        """In place of a store's `write`, it hands the transaction to the test."""
        return work

    class Key(str):
        kind = "lease"

    records = Records(SimpleNamespace(write=unrun), pair.services.keys, pair.services.mask, ADA.person, "tracker")
    swap = partial(records.compare_and_set, Key("key"))
    await pair.write(await swap(None, "first", None))
    first = await swap("first", "second", None) if rival == "refresh" else partial(grants.end, owner=ADA.person)
    assert await pair.overlap(first, await swap("first", "third", None)) is False


@pytest.mark.parametrize(("key", "outcome"), [("a", False), ("b", "too_often")], ids=["repeated", "over the rate"])
async def test_a_hook_counts_a_delivery_that_is_still_being_stored(pair, key, outcome):
    later = await pair.overlap(
        *(pair.action(receiving.receive, "alerts", hooks.Delivery(one, "digest", "", "{}")) for one in ("a", key))
    )
    assert getattr(later, "code", later) == outcome
    assert await pair.count(tables.hook_deliveries) == 1


async def test_an_idempotency_key_serves_one_request(pair):
    requests = (starting.PreparedRun(lifecycle.Order(text, ADA, "run1"), digest=text) for text in ("This", "That"))
    starts = (partial(starting.start, services=pair.services, ready=ready) for ready in requests)
    assert await pair.overlap(*starts) == "key_reused"


async def test_the_later_feedback_on_a_run_stands(pair):
    await pair.write(partial(lifecycle.start, services=pair.services, order=lifecycle.Order("This", ADA, "run1")))
    await pair.write(partial(lifecycle.stop, run_id="run1", by=ADA))
    await pair.overlap(*(partial(feedback.discard, run_id="run1", by=by) for by in (ADA, OLGA)))
    assert (await pair.read(partial(feedback.find, run_id="run1"))).person == OLGA.person
