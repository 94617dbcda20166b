"""Discord in `purser init` and `purser doctor`, and without its extra."""

import re
import subprocess
import sys
import tomllib
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest

from bot.cli.setup import chat_questions
from bot.config import channel_plugins, loading
from engine.values import Refusal
from tests.fakes.discord import FakeDiscord
from tests.fakes.provider import API_KEY

PROJECT = tomllib.loads((Path(__file__).parents[4] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


@pytest.fixture
async def discord(purser, monkeypatch):
    async with FakeDiscord() as fake:
        # `init` has no option for Discord's address.
        section = chat_questions.section
        monkeypatch.setattr(chat_questions, "section", lambda channel, _, url: section(channel, fake.url, url))
        monkeypatch.delenv("DISCORD_BOT_TOKEN", raising=False)
        yield fake
        await purser.stop()


async def test_from_the_token_to_the_first_admin(cli, purser, provider, discord):
    discord.in_guild = False
    the_rest = ["20", "UTC", "local", provider.settings()["api_base"], "fake", API_KEY, "1", "4", "200k"]
    done = await cli("init", typed=["discord", "a-client-secret", "an.old.token", discord.token, *the_rest])
    assert done.status == 0, done.text
    assert tomllib.loads(purser.config_file.read_text())["discord"] == discord.settings()
    said = ["Reset Token", "not a bot token", "refused the bot token", "Connected as @purser"]
    assert re.search(".*".join(said), done.text, re.DOTALL), done.text
    assert discord.token not in done.text
    [command] = re.findall(rf"client_id={discord.application['id']}.* (/start \w+)", done.text)
    assert "in no server" in (await cli("doctor")).line("warn discord")

    discord.in_guild = True
    assert "@purser, in Harbour" in (await cli("doctor")).line("ok discord")
    data_dir = loading.load(purser.config_file).data_dir
    await purser.start(discord=discord.settings(), data_dir=str(data_dir))
    (olga := discord.user("Olga")).say(command)
    await olga.sees("You are now an admin")


def test_without_the_extra_the_command_to_install_it_is_given(tmp_path, monkeypatch):
    [requirement] = PROJECT["optional-dependencies"]["discord"]
    (tmp_path / "METADATA").write_text(f"Name: purser-gateway\nRequires-Dist: {requirement}; extra == 'discord'\n")
    entry = PROJECT["entry-points"]["purser.channels"]["discord"]
    (tmp_path / "entry_points.txt").write_text(f"[purser.channels]\ndiscord = {entry}\n")
    monkeypatch.setattr(channel_plugins, "entry_points", lambda group: PathDistribution(tmp_path).entry_points)
    for module in ("channels.discord.channel", "channels.discord.api"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    monkeypatch.setitem(sys.modules, "discord", None)
    with pytest.raises(Refusal, match=f'needs the extra `discord`. Run: .* install .*"{re.escape(requirement)}"'):
        channel_plugins.channel_class("discord")


@pytest.mark.slow
def test_reading_a_config_does_not_load_the_library():
    program = "import sys, bot.config.loading, bot.gateway.platforms; sys.exit('discord' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
