"""Hooks that change, leave the config or can't start; their deliveries' backup and retention; and the doctor."""

import time

import pytest
from sqlalchemy import select

from bot.cli.setup import hook_checks
from bot.config import loading
from bot.records import hooks as stored
from engine.store import tables
from tests.bot.hooks.support import ALERTS, DAY, SECRET


async def with_one_waiting(hooks):
    await hooks.start(min_interval_seconds=3600)
    await hooks.post("first", key="one")
    await hooks.runs(1)
    await hooks.post("second", key="two")
    await hooks.purser.settle()


async def diagnosis(purser):
    found = await purser.read(lambda connection: hook_checks.everything(purser.config, connection))
    return "\n".join(f"{finding.level} {finding.subject}: {finding.text}" for finding in found)


async def reload(purser, **changes):
    config = loading.load(purser.write_config(**changes))
    await purser.engine.reconfigure(config)
    await purser.gateway.use(config)


async def test_a_hook_is_added_changed_and_removed_while_the_gateway_runs(hooks, purser):
    await purser.start()
    assert (await hooks.post(1)).outcome == (404, "unknown_hook")
    await reload(purser, hooks={"alerts": ALERTS | {"monthly_usd": 0}})
    await hooks.post(1)
    await hooks.runs(1, "waiting")
    await hooks.post(2)
    await reload(purser, hooks={"alerts": {"monthly_usd": 1, "secret": SECRET[::-1], "objective": "Sum up"}})
    assert (await hooks.post(3)).outcome == (401, "signed_out")
    assert [run.objective for run in await hooks.runs(2)] == [ALERTS["objective"], "Sum up"]
    await reload(purser, hooks=None)
    assert (await hooks.post(4, token=SECRET[::-1])).outcome == (404, "unknown_hook")


async def test_a_hook_whose_channel_needs_a_restart_holds_up_no_other(hooks, purser):
    await hooks.start()
    early = purser.config.hooks["alerts"].model_copy(update={"to": "slack:CTEAM"})
    await purser.gateway.use(purser.config.model_copy(update={"hooks": purser.config.hooks | {"early": early}}))
    refused = await hooks.post(1, name="early")
    assert (refused.outcome, "restart" in refused.json["error"]) == ((503, "not_now"), True)
    await hooks.post(2)
    await hooks.runs(1)


@pytest.mark.on_both_databases
async def test_a_removed_hooks_deliveries_wait_for_it_to_come_back(hooks, purser, group):
    await with_one_waiting(hooks)
    await purser.restart(hooks=None)
    await group.sees("has left the config, with 1 delivery waiting")
    assert "1 delivery waiting. It has left the config" in await diagnosis(purser)
    await purser.restart(hooks={"alerts": ALERTS})
    assert hooks.payloads_of((await hooks.runs(2))[1]) == ["second"]
    assert len(group.showing("has left the config")) == 1


async def test_they_are_deleted_after_thirty_days_with_a_word_to_the_chat(hooks, purser, group):
    await with_one_waiting(hooks)
    await purser.restart(hooks=None)
    await group.sees("has left the config")
    await hooks.let_pass(31 * DAY)
    await group.sees("deleted its 1 delivery")
    assert (await hooks.waiting(), await purser.read(stored.everything)) == (0, {})


@pytest.mark.on_both_databases
async def test_tidying_forgets_old_ids_and_never_a_delivery_that_waits(hooks, purser):
    await with_one_waiting(hooks)
    payloads = select(tables.hook_deliveries.c.payload).order_by("id")
    for days, left in ((29, ["", '"second"']), (31, ['"second"'])):
        await purser.write(lambda c, days=days: stored.forget_old(c, time.time() + days * DAY))
        assert await purser.read(lambda c: c.scalars(payloads).all()) == left


async def test_deliveries_wait_while_no_run_can_start(hooks, purser, group):
    await hooks.start(blueprint="triage")
    await hooks.post(1)
    await group.sees("can't start its run")
    assert "FAIL hook alerts" in await diagnosis(purser)
    await purser.restart()
    await hooks.post(2)
    await purser.restart(blueprints={"triage": {"pipeline": "direct"}})
    [run] = await hooks.runs(1)
    assert (hooks.payloads_of(run), len(group.showing("can't start its run"))) == ([1, 2], 1)


@pytest.mark.needs_program
async def test_waiting_deliveries_and_ids_outlive_a_backup_and_the_move_to_postgres(
    hooks, purser, cli, tmp_path, postgres_url
):
    await with_one_waiting(hooks)
    await cli("backup", tmp_path / "b.zip")
    await purser.stop()
    purser.write_config(data_dir="new")
    await cli("restore", tmp_path / "b.zip")
    purser.write_config(database_url=postgres_url)
    await cli("migrate-db")
    await hooks.start(min_interval_seconds=0)
    assert hooks.payloads_of((await hooks.runs(2))[1]) == ["second"]
    assert (await hooks.post("first", key="one")).outcome == (200, "duplicate")
    assert (await hooks.post("third", key="three")).outcome == (202, "accepted")


async def test_the_doctor_gives_the_address_and_never_the_secret(hooks, purser, cli):
    own_key = {"execute": {"charge": "personal"}}
    both = {"alerts": ALERTS, "mine": ALERTS | {"blueprint": "mine"}}
    purser.write_config(hooks=both, blueprints={"mine": own_key}, limits={"user_monthly_usd": 2})
    report = await cli("doctor")
    assert f"POST {purser.url}/hooks/alerts answers in telegram:-1001, for up to $5.00 a month" in report
    assert "user_monthly_usd holds it at $2.00" in report
    assert "charged to a person's own key" in report
    assert SECRET not in report
