import pytest

from bot.chat.commands import catalog
from channels.discord.channel import DiscordChannel
from channels.discord.settings import DiscordSettings
from tests.fakes.discord import FakeDiscord, until


class Storage:
    """Stands in for the gateway's inbox and bookmarks. It keeps every delivery, so that a repeated one shows."""

    def __init__(self):
        self.stored, self.cursors, self.recent = [], {}, []
        self.failures = 0

    async def receive(self, batch):
        if self.failures:
            self.failures -= 1
            raise OSError("the disk is full")
        self.stored += batch

    async def cursor(self, name):
        return self.cursors.get(name)

    async def save_cursor(self, name, value):
        self.cursors[name] = value

    async def recent_conversations(self, most):
        return self.recent

    @property
    def texts(self):
        return [getattr(incoming.content, "text", None) for incoming in self.stored]

    async def of(self, sent):
        """Waits until a message or an interaction is stored, and returns it."""
        return await until(lambda: next((one for one in self.stored if one.key == sent.id), None), "it to be stored")


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr("channels.discord.gateway.SECONDS_BETWEEN_SIGN_INS", 0)
    monkeypatch.setattr("channels.discord.interactions.FORM_SECONDS", 0.3)
    monkeypatch.setattr("channels.discord.receiving.FIRST_RETRY_SECONDS", 0.02)
    monkeypatch.setattr("channels.discord.status.FIRST_RETRY_SECONDS", 0.02)
    monkeypatch.setattr("channels.discord.status.LONGEST_RETRY_SECONDS", 0.05)


@pytest.fixture
async def discord():
    async with FakeDiscord() as server:
        server.bucket_seconds = 0
        yield server


@pytest.fixture
def ada(discord):
    return discord.user("Ada")


@pytest.fixture
def general(discord):
    return discord.channel("general")


@pytest.fixture
def storage():
    return Storage()


@pytest.fixture
async def make_channel(discord, storage):
    made = []

    def make(**settings):
        made.append(DiscordChannel(DiscordSettings(**discord.settings(**settings))))
        made[-1].use_bookmarks(storage)
        return made[-1]

    yield make
    for channel in made:
        await channel.stop()


@pytest.fixture
def start(make_channel, discord, storage):
    async def start(**settings):
        channel = make_channel(**settings)
        await channel.start(storage.receive, catalog.menu())
        return channel

    return start


@pytest.fixture
def channel(make_channel):
    """Not started, as in a gateway that stands by."""
    return make_channel()


@pytest.fixture
async def listening(start, discord):
    channel = await start()
    await until(lambda: discord.commands, "the menu")
    return channel
