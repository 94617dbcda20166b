"""The config's section, and what `check` finds."""

import pytest
from pydantic import ValidationError

from channels.discord.settings import DiscordSettings
from tests.fakes.discord import Permission
from tests.fakes.discord.world import EVERYTHING, PUBLIC_THREAD

TOKEN, ADA = "MTAw.GfakeA.secret-part", 80351110224678912


def test_a_token_and_ids_are_taken_as_people_paste_them():
    settings = DiscordSettings(token=f" Bot {TOKEN}\n", admins=[ADA], allow=f"{ADA}, {ADA + 1}")
    assert (settings.token.get_secret_value(), settings.allow) == (TOKEN, (str(ADA), str(ADA + 1)))
    assert settings.parse_recipients(f"discord:{ADA}, {ADA + 1}") == [str(ADA), str(ADA + 1)]
    with pytest.raises(ValueError, match="should be a person's or a channel's id"):
        settings.parse_recipients("#general")


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        ({"token": "a-client-secret-part"}, "Bot page"),
        ({"admins": ["ada"]}, "Developer Mode"),
        ({"allow": [TOKEN]}, "person's id"),
        ({"allow_chats": ["#general"]}, "channel's id"),
        ({"api_base": "discord.test"}, "expected an address"),
    ],
)
def test_a_mistake_is_explained_without_repeating_a_secret(wrong, advice):
    with pytest.raises(ValidationError, match=advice) as refused:
        DiscordSettings(**{"token": TOKEN} | wrong)
    assert "secret-part" not in str(refused.value)


async def test_a_sound_set_up_has_no_warning_and_uses_no_sign_in(make_channel, discord, general):
    channel = make_channel(allow_chats=[general.id])
    assert (await channel.check(), channel.warnings()) == ("@purser, in Harbour", [])
    assert discord.gateway.sign_ins == 0


async def test_each_fault_of_the_set_up_is_named(make_channel, discord, general):
    discord.guild["permissions"] = str(int(EVERYTHING ^ Permission.READ_MESSAGE_HISTORY))
    discord.application["interactions_endpoint_url"] = "https://a.test/interactions"
    discord.gateway.sign_ins = 700
    thread = discord.channel("a", PUBLIC_THREAD, parent=general)
    channel = make_channel(allow_chats=[discord.guild["id"], thread.id])
    await channel.check()
    expected = ["lacks Read Message History.", "Endpoint URL", "Only 300 of", discord.guild["id"], thread.id]
    assert all(words in warning for words, warning in zip(expected, channel.warnings(), strict=True))
    assert f"permissions={int(EVERYTHING)}" in channel.warnings()[0]
