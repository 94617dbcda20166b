"""Another package's channel in `purser init` and `purser doctor`."""

import re
import tomllib

import pytest
from pydantic import Field, SecretStr

from channels.base import Question
from channels.errors import Misconfigured
from channels.settings import ChannelSettings
from tests.fakes import channels as fakes
from tests.fakes.provider import API_KEY


class Radio(fakes.TextOnly):
    """Says nothing about its set-up."""

    name = "radio"

    class Settings(ChannelSettings):
        station: str = Field(description="Your station")
        key: SecretStr
        band: int = 2

    def __init__(self, settings):
        self.settings = settings

    async def check(self):
        if self.settings.key.get_secret_value() != "right-key":
            raise Misconfigured("the station refused the key")
        return self.settings.station

    def warnings(self):
        return ["The aerial is down."] if self.settings.band == 2 else []


class Walkie(Radio):
    name = "walkie"

    @classmethod
    def set_up(cls, interview):
        interview.tell("The key is under the battery.")
        interview.section["station"] = "base"
        interview.ask(Question("key", "Key", secret=True), Question("band", "Band", default="", parse=int))

    async def how_to_redeem(self, code):
        return f"say {code}, over"


@pytest.fixture
def the_rest(provider, tmp_path, monkeypatch):
    channels = {"radio": f"{__name__}:Radio", "walkie": f"{__name__}:Walkie", "broken": f"{__name__}:Missing"}
    fakes.install(tmp_path, monkeypatch, **channels)
    return ["20", "UTC", "local", provider.settings()["api_base"], "fake", API_KEY, "1", "4", "200k"]


async def test_a_plugin_is_offered_asked_for_and_checked(cli, purser, the_rest):
    radio = ["harbour", "wrong-key", "", "right-key"]  # the second time, the station is the default
    done = await cli("init", typed=["broken", "radio, walk", *radio, "right-key", "high", "7", *the_rest])

    assert done.status == 0, done.text
    assert tomllib.loads(purser.config_file.read_text())["channels"] == {
        "radio": {"station": "harbour", "key": "right-key"},
        "walkie": {"station": "base", "key": "right-key", "band": 7},
    }
    said = ["Radio", "can't be loaded", "Your station", "refused the key", "Connected as harbour", "the battery"]
    assert re.search(".*".join(said), done.text, re.DOTALL), done.text
    assert "-key" not in done.text
    [code] = re.findall(r"Radio: send /start (\w+)", done.text)
    assert f"Walkie: say {code}, over" in done.text

    report = await cli("doctor")
    assert "harbour" in report.line("ok radio")
    assert "aerial" in report.line("warn radio")


async def test_a_plugins_secret_can_stay_in_the_environment(cli, purser, the_rest, monkeypatch):
    monkeypatch.setenv("RADIO_KEY", "right-key")
    await cli("init", typed=["radio", "harbour", "y", *the_rest])
    assert tomllib.loads(purser.config_file.read_text())["channels"]["radio"]["key"] == "${RADIO_KEY}"


async def test_the_doctor_goes_on_past_a_channel_that_cannot_be_loaded(cli, purser, slack, monkeypatch):
    purser.write_config()
    monkeypatch.setattr("bot.config.channel_plugins.entry_points", lambda group: [])
    report = await cli("doctor")
    assert "Install Purser again" in report.line("FAIL slack")
    assert report.line("ok data")
