from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from engine.blueprints import library
from engine.budget import ledger, named
from engine.budget.forecast import Forecast
from engine.budget.named import Budget
from engine.budget.settings import BudgetSettings
from engine.settings import EngineSettings
from tests.engine.harness import ADMIN, ALICE, BOB, Gate, costing, plan, until
from tests.engine.run.test_money import ten_cents_a_call

HARBOUR = {"people": [ALICE.person], "monthly_usd": 0.2}


async def open_with(rig, **budgets):
    await rig.open(config={"budgets": budgets})
    ten_cents_a_call(rig.model)


async def swap(rig, **budgets):
    given = {name: BudgetSettings(**keys) for name, keys in budgets.items()}
    await rig.engine.reconfigure(rig.services.settings.model_copy(update={"budgets": given}))


@pytest.mark.on_both_databases
@pytest.mark.parametrize("stored", [False, True], ids=["config", "console"])
async def test_work_counts_in_each_budget_that_lists_its_chat_its_person_or_its_blueprint(rig, stored):
    listed = {
        "room": {"chats": ["slack:C1"]},
        "alices": {"people": [ALICE.person], "managers": [BOB.person]},
        "usual": {"blueprints": ["default"]},
        "other": {"chats": ["slack:C10"], "people": ["slack:U9"], "blueprints": ["code"], "managers": [ALICE.person]},
    }
    await open_with(rig, **({} if stored else listed))
    for name, keys in listed.items() if stored else ():
        await rig.write(lambda db, name=name, keys=keys: named.store(db, Budget.of(name, BudgetSettings(**keys))))

    await rig.run(by=ALICE.model_copy(update={"place": "slack:C1"}))
    await rig.run(by=BOB.model_copy(update={"place": "slack:C2"}))
    await rig.say("hello", by=BOB.model_copy(update={"place": "slack:C1"}))

    counted = [(call.chat, call.budgets) for call in await rig.calls()]
    assert counted == [("slack:C1", "alices room usual")] * 5 + [("slack:C2", "usual")] * 5 + [("slack:C1", "room")]


async def test_the_configs_budget_holds_over_a_stored_one_with_its_name_until_it_is_gone(rig):
    await open_with(rig, harbour=HARBOUR)
    await rig.write(lambda db: named.store(db, Budget("harbour", None, 300_000, people=(ALICE.person, BOB.person))))
    run = await rig.run()
    assert (run.row.spent, (await rig.run(by=BOB)).end.state) == (200_000, "succeeded")

    await swap(rig)

    run = await rig.settled(run.id)
    assert (run.row.spent, run.open_questions[0].ceiling) == (300_000, 300_000)


@pytest.mark.parametrize(
    ("after", "spent", "approvers"),
    [
        ({}, 500_000, None),
        ({"harbour": HARBOUR | {"people": [BOB.person]}}, 500_000, None),
        ({"harbour": HARBOUR | {"monthly_usd": None}}, 500_000, None),
        ({"harbour": HARBOUR | {"monthly_usd": 0.4}}, 400_000, ()),
        ({"harbour": HARBOUR | {"monthly_usd": 0.1}}, 200_000, ()),
        ({"harbour": HARBOUR | {"monthly_usd": 9, "daily_usd": 0.3}}, 300_000, ()),
        ({"harbour": HARBOUR | {"managers": [BOB.person]}}, 200_000, (BOB.person,)),
    ],
    ids=["removed", "left", "unlimited", "higher", "lower", "now daily", "new manager"],
)
async def test_a_run_that_waits_follows_a_change_of_its_budget(rig, after, spent, approvers):
    await open_with(rig, harbour=HARBOUR)
    run = await rig.run()
    assert (run.row.spent, run.open_questions[0].limit.budget) == (200_000, "harbour")

    await swap(rig, **after)

    run = await rig.settled(run.id)
    assert run.row.spent == spent
    assert [question.limit.approvers for question in run.open_questions] == ([] if approvers is None else [approvers])


async def test_a_budget_that_is_added_while_a_run_works_counts_from_its_next_call(rig):
    await open_with(rig)
    rig.model.on("plan", planning := Gate(costing(0.1, plan("a"))))
    run_id = await rig.start()
    await until(lambda: rig.model["plan"])

    await swap(rig, harbour=HARBOUR)
    planning.opened.set()

    run = await rig.settled(run_id)
    assert (run.row.spent, run.open_questions[0].spent) == (300_000, 200_000)


async def test_a_budget_that_comes_back_has_what_it_had_spent(rig):
    await open_with(rig, harbour=HARBOUR | {"monthly_usd": 0.6})
    await rig.run()
    await swap(rig)
    await rig.run()
    await swap(rig, harbour=HARBOUR | {"monthly_usd": 0.6})
    assert (await rig.run()).row.spent == 100_000


async def test_a_raise_outlasts_a_reload_but_not_a_change_of_the_amount(rig):
    await open_with(rig, harbour=HARBOUR)
    run = await rig.run()
    await rig.stop(run.id)
    await rig.decide(run.open_questions[0], "approve", ADMIN)

    async def ceiling():
        return (await rig.read(lambda db: ledger.balances(db, [run.open_questions[0].limit])))[0].ceiling

    await swap(rig, harbour=HARBOUR | {"daily_usd": 9})
    assert await ceiling() == 300_000
    await swap(rig)
    await swap(rig, harbour=HARBOUR)
    assert await ceiling() == 200_000


async def test_a_run_at_a_daily_budget_goes_on_the_next_day_and_then_meets_the_monthly_one(rig):
    await open_with(rig, harbour={"people": [ALICE.person], "daily_usd": 0.3, "monthly_usd": 0.4})
    run = await rig.run()
    assert (run.row.spent, run.open_questions[0].limit.period) == (300_000, "day")
    rig.travel(86_400)
    await until(lambda: len(rig.model["compose"]))
    run = await rig.settled(run.id)
    assert (run.row.spent, run.open_questions[0].limit.period) == (400_000, "month")


async def test_a_waiting_run_stays_in_the_budget_of_its_renamed_blueprint(rig):
    await open_with(rig)

    def make(db):
        named.store(db, Budget("harbour", None, 200_000, blueprints=("brief",)))
        return library.create(db, "brief", library.named(db, "default").data).id

    def rename(db):
        library.rename(db, "brief", "memo")
        named.follow_rename(db, "brief", "memo")

    run = await rig.run(blueprint_id=await rig.write(make))
    await rig.write(rename)
    await rig.open()
    assert (await rig.settled(run.id)).row.spent == 200_000


def test_a_budget_is_read_as_people_write_it():
    given = {"Harbour": {"chats": "Slack:C1, slack:C1 API", "blueprints": "Research", "monthly_usd": "$1,200"}}
    expected = BudgetSettings(chats=("slack:C1", "api"), blueprints=("research",), monthly_usd=1200)
    assert EngineSettings.model_validate({"budgets": given}).budgets == {"harbour": expected}


@pytest.mark.parametrize(
    ("budgets", "reason"),
    [
        ({"a": {"monthly_usd": 5}}, "covers nothing"),
        ({"a": {"chats": [-1001]}}, "each should be a channel and an id"),
        ({"a": {"chats": ["slack:#general"]}}, "should be a channel and an id"),
        ({"a": {"people": ["telegram:@ada"]}}, "should be a channel and an id"),
        ({"a": {"people": [f"slack:U{number}" for number in range(1001)]}}, "at most 1000"),
        ({"a": HARBOUR | {"daily_usd": -1}}, "greater than or equal to 0"),
        ({"a b": HARBOUR}, "1 to 40 letters"),
        ({"a": HARBOUR, "A": HARBOUR}, "two budgets named a"),
    ],
)
def test_a_budget_that_could_not_hold_is_refused(budgets, reason):
    with pytest.raises(ValidationError, match=reason):
        EngineSettings.model_validate({"budgets": budgets})


@pytest.mark.parametrize(
    ("now", "began", "month_end"),
    [
        (datetime(2026, 6, 11, tzinfo=UTC), None, 300),
        (datetime(2028, 2, 11, tzinfo=UTC), date(2027, 1, 20), 290),
        (datetime(2026, 6, 1, 0, 1, tzinfo=UTC), None, 3000),  # a minute counts as a day
        (datetime(2026, 6, 26, tzinfo=UTC), date(2026, 6, 21), 200),
        (datetime(2026, 6, 30, 9, tzinfo=UTC), date(2026, 6, 30), 100),
        (datetime(2026, 12, 31, 23, 59, tzinfo=ZoneInfo("America/Los_Angeles")), None, 100),
    ],
)
def test_the_month_ends_where_its_rate_so_far_leads(now, began, month_end):
    forecast = Forecast(now.timestamp(), now.tzinfo, {"harbour": began} if began else {})
    assert forecast.month_end(100, "harbour") == month_end
