"""Changing the config of a running gateway. tests/cluster has the same across processes."""

import asyncio
import time
from contextlib import AsyncExitStack

import pytest

from bot.actions import reloading
from bot.config import changes, loading
from bot.gateway.reloader import Reloader
from bot.records import audit, reloads
from engine.engine import OWNER, Engine
from engine.presence import Presence
from engine.requester import Requester
from engine.values import NeedsAdmin, Refusal
from tests.bot.hooks.support import ALERTS
from tests.fakes.slack import until


@pytest.fixture
async def stack(purser):
    async with AsyncExitStack() as opened:
        yield opened


async def serving(purser, stack, **settings):
    await purser.start(**settings)
    reloader = Reloader("gateway", purser.config_file, purser.config, time.time(), purser.engine)
    await stack.enter_async_context(reloader.following(asyncio.Event(), OWNER, purser.gateway.use))


async def another_process(stack, path, config=None, read_at=None):
    config = config or loading.load(path)
    engine = await stack.enter_async_context(Engine.open(config, config.data_dir))
    reloader = Reloader("worker", path, config, read_at or time.time(), engine)
    await stack.enter_async_context(reloader.following(asyncio.Event(), OWNER))
    return engine


async def reload(purser, seconds=30, **settings):
    if settings:
        purser.write_config(**settings)
    return await reloading.reload(purser.engine.store, purser.config.data_dir, OWNER, seconds=seconds)


@pytest.mark.on_both_databases
async def test_a_raised_limit_lets_a_waiting_run_go_on(purser, stack, ada):
    await serving(purser, stack, limits={"user_daily_usd": 0.0001})
    await ada.command("run compare X and Y")
    await ada.sees("daily limit")

    done = await reload(purser, limits={"user_daily_usd": 5})

    assert str(done) == "Now in force: limits.user_daily_usd."
    await ada.sees("The composed answer")
    entries = await purser.read(lambda connection: audit.entries(connection, None, 1))
    assert (entries[0].action, entries[0].detail) == ("reloaded the config", "limits.user_daily_usd")


async def test_a_lowered_limit_holds_for_the_next_message(purser, stack, provider, ada):
    await serving(purser, stack)
    await reload(purser, limits={"total_daily_usd": 0.0001})
    await ada.say("hello")
    await ada.sees("daily limit")
    assert not provider.requests


async def test_new_models_and_blueprints_are_used(purser, stack, provider, ada):
    await serving(purser, stack)
    other = provider.settings() | {"model": "openai/other", "api_key": "the-second-secret-key"}
    await reload(purser, models={"other": provider.settings() | {"model": "openai/other"}}, chat={"model": "other"})
    await ada.say("hello")
    await ada.sees("Echo: hello")
    assert provider.requests[-1].body["model"] == "other"

    done = await reload(purser, models={"other": other}, blueprints={"frugal": {"budget": {"cap_usd": 0.6}}})
    assert done.keys == ["models.other.api_key", "blueprints.frugal"]
    assert "second-secret" not in purser.engine.services.mask("the-second-secret-key")
    await ada.command("use frugal")
    await ada.command("run compare X and Y")
    await ada.sees("$0.60")


async def test_a_model_stays_while_an_unfinished_run_needs_it(purser, stack, provider, ada):
    frugal = {"execute": {"model": "other"}, "budget": {"cap_usd": 0.001}}
    await serving(purser, stack, models={"other": provider.settings()}, blueprints={"frugal": frugal})
    await ada.command("use frugal")
    await ada.command("run compare X and Y")
    await ada.sees("could pass the cap")
    [run] = await purser.runs()

    with pytest.raises(Refusal, match=f"models.other: .* need it: {run.id}"):
        await reload(purser, models={"other": None}, blueprints={"frugal": None})
    assert purser.engine.services.settings is purser.config

    await ada.press("Stop")
    await purser.settle()
    done = await reload(purser)
    assert done.keys == ["models.other", "blueprints.frugal"]
    assert "Warning: The blueprint frugal can't start runs without [models.other]." in str(done)


async def test_a_reload_warns_of_names_that_match_nothing(purser, stack, ada):
    await serving(purser, stack)
    hooks = {"alerts": ALERTS | {"blueprint": "quik"}}
    team = {"blueprints": ["reserch", "new"], "people": ["hook:alert", "hook:alerts"]}

    done = await reload(purser, hooks=hooks, budgets={"team": team}, blueprints={"new": {"confirm": "never"}})

    assert done.warnings == [
        "The hook alerts can't start runs. There is no blueprint named quik. Did you mean quick?",
        "The budget team: There is no blueprint named reserch. Did you mean research?",
        "The budget team: There is no hook named alert. Did you mean alerts?",
    ]
    assert not (await reload(purser, hooks={"alerts": ALERTS}, budgets={"team": None})).warnings


async def test_an_allow_list_admits_one_person_and_ends_the_work_of_another(purser, stack, provider, ada):
    working, eve = provider.hold(stage="execute"), ada.other("Eve")
    await serving(purser, stack)
    await ada.command("run compare X and Y")
    await working.reached.wait()

    await reload(purser, telegram={"allow": [eve.id]})

    assert [run.state for run in await purser.runs()] == ["stopped"]
    await eve.say("hello")
    await eve.sees("Echo: hello")


async def test_slack_asks_its_workspace_once_the_config_says_so(purser, stack, slack, ada_on_slack):
    await serving(purser, stack, slack={"allow": []})
    channel = purser.gateway.context.channels["slack"]
    assert not await channel.vouches_for("UADA")
    await reload(purser, slack={"allow_workspace": True})
    await ada_on_slack.say("hello")
    await ada_on_slack.sees("Echo: hello")


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (lambda text: "this is not TOML", "line 1"),
        (lambda text: "\n", "is empty"),
        (lambda text: text + "[limits]\nuser_daly_usd = 1\n", "Did you mean user_daily_usd"),
        (lambda text: text + "[limits]\nuser_daily_usd = 1\n[chat]\nmodel = 'missing'\n", "chat.model"),
        (lambda text: text + "[secrets]\nNAME = '${NOT_SET_ANYWHERE}'\n", "NOT_SET_ANYWHERE is not set"),
    ],
)
async def test_a_bad_file_changes_nothing_and_says_why(purser, stack, edit, why):
    await serving(purser, stack)
    purser.config_file.write_text(edit(purser.config_file.read_text()))

    with pytest.raises(Refusal, match=why) as refused:
        await reload(purser)

    assert str(refused.value).endswith("Nothing has changed.")
    assert purser.engine.services.settings is purser.gateway.context.config is purser.config
    assert (await reload(purser, limits={"user_daily_usd": 7})).keys == ["limits.user_daily_usd"]


async def test_keys_that_need_a_restart_are_named_each_time_and_the_rest_changes(purser, stack, ada):
    await serving(purser, stack)
    fixed = {"web": {"listen": "127.0.0.1:1"}, "telegram": {"messages_per_second": 5, "admins": [101]}}

    assert str(await reload(purser, **fixed)) == (
        "Now in force: telegram.admins.\nUnchanged until a restart: telegram.messages_per_second, web.listen."
    )
    assert purser.gateway.context.config.web == purser.config.web
    assert str(await reload(purser)) == "Unchanged until a restart: telegram.messages_per_second, web.listen."


def test_a_channel_that_comes_or_goes_needs_a_restart(purser, ada):
    with_it = loading.load(purser.write_config())
    without = loading.load(purser.write_config(telegram=None))
    for old, new in ((with_it, without), (without, with_it)):
        change = changes.between(old, new)
        assert (change.keys, change.needs_restart, change.config.telegram) == ((), ("telegram",), old.telegram)


async def test_if_one_process_refuses_its_file_no_other_changes(purser, stack):
    await serving(purser, stack)
    its_file = purser.config_file.with_name("worker.toml")
    its_file.write_text(purser.config_file.read_text())
    worker = await another_process(stack, its_file)
    its_file.write_text("[broken")

    with pytest.raises(Refusal, match=r"worker \d+ on .*worker\.toml"):
        await reload(purser, limits={"user_daily_usd": 7})
    assert purser.engine.services.settings is purser.config

    its_file.write_text(purser.config_file.read_text())
    assert (await reload(purser)).processes == 2
    assert worker.services.settings.limits.user_daily_usd == purser.gateway.context.config.limits.user_daily_usd == 7


async def test_a_silent_process_holds_a_reload_back_and_a_dead_one_does_not(purser, stack):
    await serving(purser, stack)
    frozen = Presence(purser.config.data_dir)
    await purser.write(lambda c: reloads.report(c, purser.config.data_dir, frozen.id, reloads.Report(name="frozen")))

    with pytest.raises(Refusal, match="frozen: No answer within"):
        await reload(purser, seconds=0.3, limits={"user_daily_usd": 7})
    assert purser.engine.services.settings is purser.config

    frozen.leave()
    assert (await reload(purser)).keys == ["limits.user_daily_usd"]


async def test_a_process_that_was_starting_during_a_reload_catches_up(purser, stack):
    await serving(purser, stack)
    read_at = time.time()
    await reload(purser, limits={"user_daily_usd": 7})
    late = await another_process(stack, purser.config_file, purser.config, read_at)
    await until(lambda: late.services.settings.limits.user_daily_usd == 7, "the new limit")


async def test_requests_at_the_same_time_all_succeed(purser, stack):
    await serving(purser, stack)
    worker = await another_process(stack, purser.config_file)
    purser.write_config(limits={"user_daily_usd": 7})
    assert [done.processes for done in await asyncio.gather(*(reload(purser) for _ in range(4)))] == [2] * 4
    assert worker.services.settings.limits.user_daily_usd == 7


async def test_only_an_admin_reloads_and_only_where_something_serves(purser):
    await purser.start()
    with pytest.raises(NeedsAdmin):
        await reloading.reload(purser.engine.store, purser.config.data_dir, Requester(person="telegram:101"))
    with pytest.raises(Refusal, match="No gateway or worker is serving"):
        await reload(purser)
