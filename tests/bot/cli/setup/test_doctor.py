import os
import sys

import pytest

from bot.config import loading
from bot.gateway import app
from bot.records import outbox
from engine.budget.usage import spending
from engine.store.opening import open_store
from tests.fakes import mcp_server
from tests.fakes.oauth_server import running_tracker
from tests.fakes.provider import API_KEY, Answer, Failure
from tests.fakes.slack import until
from tests.fakes.web import running_site


@pytest.fixture
def doctor(cli, purser):
    async def run(**changes):
        # Leaving out the table tool spares each test the start of its worker.
        quick = {name: {"execute": {"enable_table": False}} for name in ("default", "data")}
        purser.write_config(sandbox={"backend": "none"}, blueprints=quick)
        purser.write_config(**changes).chmod(0o600)
        return await cli("doctor")

    return run


async def spent_by_model(purser):
    async with open_store(loading.load(purser.config_file).data_dir) as store:
        return {row.key: row.cost for row in await store.read(lambda connection: spending(connection, "model"))}


async def test_a_sound_set_up_passes_and_each_model_is_called_once_through_the_ledger(
    cli, purser, provider, telegram, slack
):
    provider.usd_per_minute = 0.375  # exact in binary, so that the fake's own sums have no rounding error
    models = {"second": provider.settings("anthropic/fake"), "voice": provider.voice_settings()}
    purser.write_config(models=models, mcp={"files": {"command": sys.executable, "args": [mcp_server.__file__]}})
    done = await cli("doctor")

    assert done.status == 0, done.text
    for words in (
        *("ok telegram @purser_bot", "ok slack @", "ok mcp files fake 1: 11 of 11 tools", "ok table"),
        *("ok model default openai/fake answers. A million tokens cost $1 in and $4 out", "ok model second"),
        *("ok model voice", "ok blueprint research", "ok gateway Not running"),
    ):
        assert done.line(words)
    assert [seen.route for seen in provider.requests] == ["openai", "anthropic", "audio"]
    assert sum((await spent_by_model(purser)).values()) == provider.bill
    assert not telegram.called("getUpdates")


async def test_every_failure_is_reported_with_its_fix_and_without_its_secret(doctor, provider, telegram, slack, purser):
    provider.next(Failure(400, f"No good: {API_KEY}"))
    done = await doctor(
        telegram={"token": "7000:revoked-token"},
        slack={"app_token": "xapp-revoked-token"},
        email={"host": "127.0.0.1", "port": provider.port, "security": "tls", "sender": "purser@example.com"},
        mcp={"gone": {"command": sys.executable, "args": ["-c", "raise SystemExit('no database')"]}},
        sandbox={"backend": "bubblewrap", "mounts": ["missing"]},
        internet={"browser_path": "./missing"},
        chat={"enable_browser": True},
    )

    assert done.status == 1
    assert "@BotFather" in done.line("FAIL telegram")
    assert "slack.app_token" in done.line("FAIL slack")
    assert "email.security" in done.line("FAIL email")
    assert "no database" in done.line("FAIL mcp gone")
    assert "No good: [secret]" in done.line("FAIL model default")
    assert "the shell tool is off" in done.line("FAIL sandbox")
    assert done.line("FAIL browser")
    assert "revoked-token" not in done.text
    assert API_KEY not in done.text


async def test_an_unpriced_model_is_not_called_and_the_tokens_are_still_tested(doctor, provider, telegram):
    done = await doctor(models={"default": {"input_usd_per_mtok": None}})

    assert done.status == 1
    assert done.line("Set input_usd_per_mtok")
    assert done.line("ok telegram")
    assert not provider.requests


async def test_a_spent_budget_holds_for_the_doctor_too(doctor, provider):
    done = await doctor(limits={"total_daily_usd": 0})

    assert "Raise total_daily_usd" in done.line("FAIL model default")
    assert not provider.requests


@pytest.mark.parametrize(
    ("answer", "finding"),
    [
        (Answer("ok", usage=False), "warn model default Its server reports no"),
        (Answer("ok", output_tokens=900), "FAIL"),
    ],
)
async def test_a_server_that_undermines_the_ledger_is_pointed_out(doctor, provider, answer, finding):
    provider.next(answer)
    assert "token" in (await doctor()).line(finding)


async def test_what_only_needs_a_look_does_not_fail(doctor, provider, telegram, monkeypatch):
    async def as_a_new_bot(form):
        return {"id": telegram.bot_id, "username": telegram.username, "can_read_all_group_messages": False}

    monkeypatch.setattr(telegram, "_api_get_me", as_a_new_bot)
    done = await doctor(
        telegram={"admins": []},
        models={"old": provider.settings("mistral/magistral-small-latest"), "default": {"supports_tools": False}},
    )

    assert done.status == 0, done.text
    assert "/setprivacy" in done.line("warn telegram")
    assert "purser users link" in done.line("warn admins")
    assert "deprecated" in done.line("warn model old")
    assert "web_search, web_fetch" in done.line("warn blueprint research", "unsupported in execute")
    assert done.line("warn sandbox")


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
async def test_a_config_that_others_can_read_is_pointed_out(doctor, cli, purser):
    assert "chmod" not in (await doctor()).text
    purser.config_file.chmod(0o644)
    assert "chmod 600" in (await cli("doctor")).line("warn config")


async def test_a_stored_blueprint_whose_model_has_left_the_config_fails(doctor, cli, purser, provider):
    purser.write_config(models={"extra": provider.settings()})
    await cli("blueprint", "create", "mine", "verify.model=extra")
    done = await doctor(models={"extra": None})

    assert done.status == 1
    assert done.line("FAIL blueprint mine")
    assert done.line("verify.model: There is no model named 'extra'")


async def test_a_model_that_only_people_pay_for_is_not_called(doctor, provider):
    done = await doctor(
        models={"theirs": provider.settings("openai/theirs", api_key=None)},
        blueprints={"own": {"plan": {"model": "theirs", "charge": "personal"}, "execute": {"tools": []}}},
    )
    assert "was not called" in done.line("ok model theirs")
    assert [seen.body["model"] for seen in provider.requests] == ["fake"]


async def test_a_configured_search_is_tried_and_paid_for(doctor, purser):
    async with running_site() as site:
        site.serve("/search", '{"results": []}', "application/json")
        done = await doctor(
            internet={"search": "searxng", "search_url": site.url("", "127.0.0.1"), "search_usd": 0.005}
        )

    assert done.line("ok search searxng answers")
    assert (await spent_by_model(purser))["searxng search"] == 5000


async def test_beside_a_gateway_it_shows_its_trouble_and_resends_what_failed(purser, spawn, telegram, ada):
    await purser.start(sandbox={"backend": "none"})
    telegram.blocked.add(ada.id)
    await ada.command("help")
    await purser.settle()
    assert [row.state for row in await purser.read(outbox.undelivered)] == ["failed"]
    telegram.blocked.clear()
    telegram.conflict()
    await until(purser.gateway.context.channels["telegram"].problem, "the conflict")

    with app.sole_gateway(purser.config.data_dir):
        process = await spawn("doctor", "--resend")
        text = (await process.communicate())[0].decode()

    assert process.returncode == 1
    assert "another program is polling" in text
    assert "openai/fake answers" in text
    await ada.sees("/run")


async def test_undelivered_messages_are_listed_without_their_text(purser, doctor, telegram, ada):
    await purser.start()
    telegram.blocked.add(ada.id)
    await ada.say("a private matter")
    await purser.settle()
    await purser.stop()
    done = await doctor()

    assert "may not write to this chat" in done.line("telegram:101 was not delivered")
    assert done.line("purser doctor --resend")
    assert "private matter" not in done.text


async def test_an_archived_default_blueprint_is_pointed_out(doctor, cli, purser):
    purser.write_config()
    await cli("blueprint", "archive", "default")
    assert "purser blueprint restore default" in (await doctor()).line("warn blueprint default")


async def test_a_zone_without_summer_time_is_pointed_out(cli, purser):
    purser.write_config(timezone="EST")
    assert (await cli("doctor")).line("warn", "EST has no summer time")


async def test_a_wrong_learning_model_fails(cli, purser):
    purser.write_config(learning={"model": "cheap"})
    done = await cli("doctor")
    assert done.status == 1
    assert done.line("learning: its model should be a name under [models]")


async def test_a_guard_that_another_blueprint_lacks_is_pointed_out(doctor):
    guarded = {"budget": {"admin_above_usd": 2}, "permissions": {"shell": "ask"}}
    done = await doctor(blueprints={"default": guarded}, chat={"enable_shell": True})
    assert done.status == 0
    assert done.line("warn blueprints admin_above_usd", "not on code, data, research.")
    assert done.line("warn blueprints", "shell in default, quick, but none in code, data, [chat].")

    others = {"code": {"permissions": {"member": {"sh*": "deny"}}}, "data": {"permissions": {"shell": "allow"}}}
    done = await doctor(blueprints=others, chat={"enable_shell": False}, limits={"admin_above_usd": 2})
    assert "A member may choose" not in done.text
    assert done.line("Any member may spend").startswith("warn blueprint code Any member may spend the cap of $3.00")


async def test_rules_that_match_no_tool_are_pointed_out(doctor):
    done = await doctor(
        mcp={"notes": {"command": sys.executable, "args": [mcp_server.__file__], "safe": ["notes__echo"]}},
        blueprints={"default": {"permissions": {"note__*": "deny", "notes__*": "ask"}}},
    )
    assert done.status == 0
    assert done.line("warn mcp notes", "no tool matches notes__echo")
    for name in ("default", "quick"):  # the second follows the first
        assert done.line(f"warn blueprint {name}", "permissions: note__* matches no tool")
    assert done.text.count("matches no tool") == 2


@pytest.mark.parametrize(
    ("registers", "status", "words"),
    [(True, 0, "It needs signing in."), (False, 1, "with the redirect URI http://127.0.0.1:")],
)
async def test_a_server_that_wants_a_sign_in_is_not_down(doctor, registers, status, words):
    async with running_tracker(registers=registers) as tracker:
        done = await doctor(mcp={"tracker": {"url": tracker.url}})
    assert (done.status, words in done.text, "is down" in done.text) == (status, True, False), done.text
