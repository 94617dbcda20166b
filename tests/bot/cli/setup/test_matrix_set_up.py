"""`purser init` and `purser doctor` against a real Synapse."""

import re
import tomllib

import pytest

from bot.config import loading
from tests.channels.matrix.homeserver import PASSWORD
from tests.fakes.provider import API_KEY


@pytest.fixture
def the_rest(provider):
    return ["20", "UTC", "local", provider.settings()["api_base"], "fake", API_KEY, "1", "4", "200k"]


async def test_init_signs_in_and_keeps_only_the_token(cli, purser, homeserver, provider, the_rest):
    bot = homeserver.bot
    addresses = [provider.settings()["api_base"], f"{homeserver.url}/"]
    done = await cli(
        "init", typed=["matrix", *addresses, bot.id, "wrong", bot.id.partition(":")[0], PASSWORD, *the_rest]
    )

    assert done.status == 0, done.text
    said = ["no Matrix homeserver", "refused that name and password", f"Connected as {bot.id}", f"chat with {bot.id}"]
    assert re.search(".*".join(said), done.text, re.DOTALL), done.text
    section = tomllib.loads(purser.config_file.read_text())["matrix"]
    assert (set(section), section["homeserver"]) == ({"homeserver", "access_token"}, homeserver.url)
    assert PASSWORD not in done.text
    assert section["access_token"] not in done.text

    [code] = re.findall(r"!start (\w+)", done.text)
    await purser.start(matrix=section, data_dir=str(loading.load(purser.config_file).data_dir))
    olga = await homeserver.register("Olga")
    await olga.say(room := await olga.create_room(bot, is_direct=True), f"!start {code}")
    await olga.sees(room, "You are now an admin")


async def test_init_takes_a_token_from_the_environment(cli, purser, homeserver, the_rest, monkeypatch):
    monkeypatch.setenv("MATRIX_ACCESS_TOKEN", homeserver.bot.token)
    done = await cli("init", typed=["matrix", homeserver.url, "", "y", *the_rest])
    assert done.status == 0, done.text
    assert tomllib.loads(purser.config_file.read_text())["matrix"]["access_token"] == "${MATRIX_ACCESS_TOKEN}"


async def test_doctor_names_what_keeps_the_bot_from_working(cli, purser, homeserver):
    bot, ada = homeserver.bot, await homeserver.register("Ada")
    fine, encrypted, absent = [await ada.create_room(bot, encrypted=flag) for flag in (False, True, False)]
    await bot.join(fine), await bot.join(encrypted)
    purser.write_config(matrix=homeserver.settings(admins=[bot.id], allow_chats=[fine, encrypted, absent]))

    report = await cli("doctor")
    assert bot.id in report.line("ok matrix")
    for words in (("listed as a person",), (encrypted, "encrypted"), (absent, "not in")):
        assert report.line("warn matrix", *words)
    assert report.text.count("matrix ") == 4
    assert not any(path.endswith("/sync") for _, path, _ in homeserver.seen)

    await bot.call("POST", "logout", {})
    report = await cli("doctor")
    assert "matrix.access_token" in report.line("FAIL matrix")
    assert bot.token not in report.text
