"""The real Discord client, behind a proxy and a private authority."""

import pytest

from channels.discord.channel import DiscordChannel
from channels.discord.settings import DiscordSettings
from channels.errors import Unavailable
from channels.messages import Outgoing
from tests.channels.discord.conftest import Storage
from tests.fakes.discord import FakeDiscord, Upload
from tests.fakes.network import HOST


@pytest.fixture
async def discord(network):
    async with FakeDiscord() as fake:
        fake.origin = await network.publish(fake.port)
        yield fake


@pytest.fixture
async def channel(discord):
    yield (made := DiscordChannel(DiscordSettings(**discord.settings())))
    await made.stop()


async def test_it_listens_downloads_and_sends(proxied, discord, channel):
    storage, ada = Storage(), discord.user("Ada")
    channel.use_bookmarks(storage)
    await channel.start(storage.receive, {})
    got = await storage.of(ada.say(files=[Upload("notes.txt", b"tides")]))
    assert await channel.download(got.files[0], 100) == b"tides"
    await channel.send(got.address, Outgoing(markdown="Read it"))
    await ada.sees("Read it")
    assert set(proxied.asked) == {HOST}


async def test_a_broken_way_out_is_explained(complaint, discord, channel):
    with pytest.raises(Unavailable, match=complaint) as failure:
        await channel.check()
    assert discord.token not in str(failure.value)
