import asyncio
import io
import json
import os
import re
import stat
import sys
import tomllib

import pytest

from bot.cli.setup import chat_questions
from bot.config import file, loading
from bot.records import people
from engine.budget.usage import spending
from engine.store.opening import open_store
from tests.fakes.provider import API_KEY, Failure

BUDGET_AND_ZONE = ["$20", "berlin"]


@pytest.fixture
def own_server(provider):
    return ["local", provider.settings()["api_base"], "fake", API_KEY, "1", "$4.00", "200k"]


def written(purser):
    return tomllib.loads(purser.config_file.read_text())


async def in_database(purser, work):
    async with open_store(loading.load(purser.config_file).data_dir) as store:
        return await store.write(work)


async def test_for_the_terminal_with_a_local_server(cli, purser, provider, own_server):
    done = await cli("init", typed=["4", *BUDGET_AND_ZONE, *own_server])

    assert done.status == 0, done.text
    assert written(purser) == {
        "timezone": "Europe/Berlin",
        "models": {"default": provider.settings()},
        "limits": {"total_monthly_usd": 20},
    }
    assert API_KEY not in done.text
    assert "purser chat --config" in done.text
    [spent] = await in_database(purser, lambda connection: spending(connection, "day"))
    assert (spent.calls, spent.cost) == (1, provider.bill)
    usage = await cli("usage")
    assert all(usage.line(row) for row in ("terminal:doctor (set-up and doctor)", "setup"))
    assert usage.text.count("(outside runs)") == 2  # by run and by blueprint
    assert usage.text.count("chat") == usage.text.count("No chat recorded") == 1  # it is not taken for a chat turn
    if os.name == "posix":
        assert stat.S_IMODE(purser.config_file.stat().st_mode) == 0o600


async def test_secrets_from_the_environment_stay_there(cli, purser, provider, telegram, slack, monkeypatch):
    secrets = {
        "TELEGRAM_BOT_TOKEN": telegram.token,
        "SLACK_BOT_TOKEN": slack.bot_token,
        "SLACK_APP_TOKEN": slack.app_token,
        "ANTHROPIC_API_KEY": API_KEY,
    }
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    done = await cli(
        *("init", "--telegram-api-base", telegram.url, "--slack-api-base", f"{slack.url}/api"),
        *("--model-api-base", f"http://127.0.0.1:{provider.port}"),
        typed=["both", *[""] * 6],
    )

    assert done.status == 0, done.text
    text = purser.config_file.read_text()
    for name, value in secrets.items():
        assert f'"${{{name}}}"' in text
        assert value not in text + done.text
    assert (provider.requests[0].key, provider.requests[0].body["model"]) == (API_KEY, "claude-sonnet-5-5")
    [code] = re.findall(r"https://t\.me/purser_bot\?start=(\w+)", done.text)
    assert f"/purser start {code}" in done.text
    assert "Start it with: purser serve" in done.text
    assert ("by HTTP" in done.text, "by Socket Mode" in done.text) == (False, True)
    assert await in_database(purser, lambda connection: people.redeem_admin_code(connection, code, "slack:U1", ""))


async def test_each_wrong_answer_is_explained_and_asked_again(cli, purser, provider, telegram, slack, own_server):
    provider.next(Failure(401))
    done = await cli(
        *("init", "--telegram-api-base", telegram.url, "--slack-api-base", f"{slack.url}/api"),
        typed=[
            *("99", "3"),
            *("no-token", "7000:revoked", telegram.token),
            *(slack.app_token, "xoxb-revoked", slack.bot_token, "xapp-revoked", slack.app_token),
            *("plenty", "20", "Europe/Berln", "UTC"),
            *own_server,
            *("maybe", "n"),
            *own_server,
        ],
    )

    assert done.status == 0, done.text
    complaints = [
        *("a number from 1 to", "not a bot token", "refused the bot token", "belongs in app_token"),
        *("refused slack.bot_token", "refused slack.app_token", "amount in dollars", "such as Europe/Berlin"),
        *("refused the API key", "Answer y or n", "It answers."),
    ]
    assert re.search(".*".join(map(re.escape, complaints)), done.text, re.DOTALL), done.text
    assert "revoked" not in done.text
    assert written(purser)["telegram"]["token"] == telegram.token
    assert written(purser)["slack"]["app_token"] == slack.app_token


async def test_a_token_can_be_kept_while_its_platform_is_down(cli, purser, telegram, own_server):
    telegram.fail("getMe", 502, times=2)
    answers = ["telegram", telegram.token, "y", *BUDGET_AND_ZONE, *own_server]
    done = await cli("init", "--telegram-api-base", telegram.url, typed=answers)

    assert written(purser)["telegram"]["token"] == telegram.token
    assert re.search(r"send /start \w+ to the bot", done.text)


async def test_slack_by_http_asks_for_the_signing_secret(cli, purser, slack, own_server):
    done = await cli(
        *("init", "--slack-api-base", f"{slack.url}/api", "--public-url", "https://purser.example.com/"),
        typed=["slack", slack.bot_token, slack.signing_secret, *BUDGET_AND_ZONE, *own_server],
    )

    assert json.loads(done.line("display_information"))["settings"]["socket_mode_enabled"] is False
    config = loading.load(purser.config_file)
    assert (config.slack.app_token, config.web.public_url) == (None, "https://purser.example.com")
    assert config.slack.signing_secret.get_secret_value() == slack.signing_secret


@pytest.mark.parametrize("answers", [[], [""], ["n"], ["y", "4", "20"]], ids=str)
async def test_a_config_is_left_alone_unless_the_answers_are_yes_and_complete(cli, purser, answers):
    purser.config_file.write_text("# mine")
    done = await cli("init", typed=answers)

    assert (done.status, purser.config_file.read_text()) == (1, "# mine")
    assert "Nothing was changed" in done.text


async def test_a_replaced_config_keeps_its_data_and_becomes_private(cli, purser, own_server):
    purser.write_config().chmod(0o644)
    await cli("init", typed=["y", "4", *BUDGET_AND_ZONE, *own_server])

    assert (written(purser)["data_dir"], written(purser)["timezone"]) == ("data", "Europe/Berlin")
    assert os.name != "posix" or stat.S_IMODE(purser.config_file.stat().st_mode) == 0o600


async def test_without_an_option_it_writes_where_other_commands_look(cli, own_server):
    await cli("init", typed=["4", *BUDGET_AND_ZONE, *own_server], config=False)
    assert loading.load(file.find(None)).limits.total_monthly_usd == 20


async def test_a_place_that_cannot_be_written_is_refused_before_any_question(cli, tmp_path):
    (tmp_path / "file").touch()
    done = await cli("init", "--config", tmp_path / "file" / "config.toml", config=False)
    assert done.text.startswith("Can't write")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
async def test_on_a_terminal_from_the_first_question_to_an_admins_first_message(spawn, telegram, own_server):
    import pty

    keyboard, terminal = pty.openpty()
    process = await spawn("init", "--telegram-api-base", telegram.url, stdin=terminal, stdout=terminal)
    screen, loop = bytearray(), asyncio.get_running_loop()
    loop.add_reader(keyboard, lambda: screen.extend(os.read(keyboard, 65536)))
    try:
        for answer in ["", telegram.token, *BUDGET_AND_ZONE, *own_server, ""]:
            await telegram.until(lambda: re.search(rb"[\w)\]]: $", screen), f"a question after {screen}", 120)
            screen.extend(b"|")
            os.write(keyboard, f"{answer}\n".encode())
        owner = telegram.user(555, "Olga")
        owner.say(f"/start {re.search(rb'start=([0-9a-f]+)', screen)[1].decode()}")
        await owner.sees("You are now an admin")
        owner.say("hello")
        await owner.sees("Echo")
        process.terminate()
        assert await process.wait() == 0
    finally:
        loop.remove_reader(keyboard)
        os.close(keyboard)
        os.close(terminal)
    shown = screen.decode()
    assert "berlin" in shown
    assert telegram.token not in shown
    assert API_KEY not in shown
    assert "Traceback" not in shown


async def test_the_manifest_needs_neither_a_config_nor_its_tokens(cli, purser):
    assert json.loads((await cli("manifest", config=False)).text)["settings"]["socket_mode_enabled"] is True

    purser.config_file.write_text('[web]\npublic_url = "https://a.example"\n[slack]\nbot_token = "${NOT_YET}"')
    settings = json.loads((await cli("manifest")).text)["settings"]
    assert settings["event_subscriptions"]["request_url"] == "https://a.example/slack/events"

    purser.config_file.write_text('[web]\npublic_url = "https://a.example"\n[slack]\napp_token = "${NOT_YET}"')
    assert json.loads((await cli("manifest")).text)["settings"]["socket_mode_enabled"] is True


async def test_a_restore_on_a_new_machine_says_that_a_config_is_still_needed(cli, purser, tmp_path):
    await purser.start()
    await cli("backup", archive := tmp_path / "all.zip")
    assert str(file.usual_path()) in (await cli("restore", archive, config=False)).line("holds no config")


async def test_it_says_where_a_key_comes_from_and_what_to_type_next(cli, provider, monkeypatch):
    monkeypatch.setenv("PURSER_PROGRAM", "scripts/run")
    answers = ["4", *BUDGET_AND_ZONE, "anthropic", API_KEY]
    done = await cli("init", "--model-api-base", f"http://127.0.0.1:{provider.port}", typed=answers)
    assert done.line("Make an API key at https://platform.claude.com")
    assert done.line("Now try: scripts/run chat")


@pytest.mark.parametrize(("answer", "allowed"), [("y", True), ("", None)])
async def test_on_a_terminal_it_offers_to_let_a_slack_workspace_in(slack, monkeypatch, answer, allowed):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("SLACK_BOT_TOKEN", slack.bot_token)
    monkeypatch.setenv("SLACK_APP_TOKEN", slack.app_token)
    monkeypatch.setattr(sys, "stdin", Terminal(f"y\ny\n{answer}\n"))
    keys = await asyncio.to_thread(chat_questions.slack, f"{slack.url}/api", None)
    assert keys.get("allow_workspace") is allowed
