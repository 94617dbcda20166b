"""Email in `purser init` and `purser doctor`, and without its extra."""

import re
import subprocess
import sys
import tomllib

import pytest

from bot.config import loading
from bot.gateway import platforms
from channels.email import EmailChannel
from channels.email_settings import EmailSettings
from channels.errors import Misconfigured
from tests.channels.email.dovecot import PASSWORD
from tests.channels.email.provider import ADA, BOT, SERVER, written
from tests.fakes.provider import API_KEY


def answers(post, provider, *receiving):
    the_rest = ["20", "UTC", "local", provider.settings()["api_base"], "fake", API_KEY, "1", "4", "200k"]
    return ["email", BOT, "127.0.0.1", "none", str(post.smtp_port), "", "", *receiving, *the_rest]


async def test_from_the_mailbox_to_the_first_admin(cli, purser, provider, post):
    imap = ["127.0.0.1", "none", str(post.dovecot.port), post.user]
    done = await cli("init", typed=answers(post, provider, "y", *imap, "wrong", SERVER, *imap, PASSWORD, SERVER))
    assert done.status == 0, done.text
    assert re.search("refused the login.*reading INBOX", done.text, re.DOTALL), done.text
    assert PASSWORD not in done.text
    [command] = re.findall(rf"{BOT} whose subject is (/start \w+)", done.text)
    assert "reading INBOX" in (await cli("doctor")).line("ok email")

    section = tomllib.loads(purser.config_file.read_text())["email"] | {"poll_seconds": 0.05}
    await purser.start(email=section, data_dir=str(loading.load(purser.config_file).data_dir))
    await post.deliver(written("Thanks, Ada", subject=command))
    await post.mail_with("You are now an admin", ADA)
    await purser.stop()


async def test_a_section_that_only_sends_is_no_way_to_reach_purser(cli, purser, provider, post):
    done = await cli("init", typed=answers(post, provider, "n"))
    assert done.status == 0, done.text
    assert "/start" not in done.text
    assert platforms.receiving(loading.load(purser.config_file)) == []


async def test_without_the_extra_receiving_says_what_to_install(post, monkeypatch):
    monkeypatch.setitem(sys.modules, "imapclient", None)
    with pytest.raises(Misconfigured, match=r"extra `email`.*pip install imapclient authres"):
        await EmailChannel(EmailSettings(**post.section())).check()


async def test_where_uv_installed_purser_the_command_does_not_need_pip(post, monkeypatch):
    monkeypatch.setitem(sys.modules, "imapclient", None)
    monkeypatch.setitem(sys.modules, "pip", None)
    with pytest.raises(Misconfigured, match=r"Run: uv pip install --python .+ imapclient authres"):
        await EmailChannel(EmailSettings(**post.section())).check()


def test_the_channel_loads_without_the_extra():
    script = "import sys; sys.modules.update(imapclient=None, authres=None); import channels.email"
    subprocess.run([sys.executable, "-c", script], check=True)
