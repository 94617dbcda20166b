import pytest

from bot.chat.commands import catalog
from channels.matrix.channel import MatrixChannel
from channels.matrix.settings import MatrixSettings
from channels.messages import Address
from tests.fakes.slack import until


class Storage:
    """What a gateway keeps for a channel: its cursors, and the messages that it was handed."""

    def __init__(self):
        self.cursors, self.received, self.broken = {}, [], False

    async def cursor(self, name):
        return self.cursors.get(name)

    async def save_cursor(self, name, value):
        self.cursors[name] = value

    async def receive(self, batch):
        if self.broken:
            raise OSError("the disk is full")
        self.received += batch

    async def gets(self, event_id):
        return (await until(lambda: [one for one in self.received if one.key == event_id], "the event", 60))[0]

    @property
    def keys(self):
        return [incoming.key for incoming in self.received]


@pytest.fixture
def storage():
    return Storage()


@pytest.fixture
async def ada(homeserver):
    return await homeserver.register("Ada")


@pytest.fixture
async def ben(homeserver):
    return await homeserver.register("Ben")


@pytest.fixture
async def start_channel(homeserver, storage, ada):
    """Starts a channel on the test's storage. Ada is allowed."""
    made = []

    async def start(in_turn=None, **settings):
        made.append(channel := MatrixChannel(MatrixSettings(**homeserver.settings(allow=[ada.id], **settings))))
        channel.in_turn = in_turn
        channel.use_bookmarks(storage)
        await channel.start(storage.receive, catalog.menu())
        return channel

    yield start
    for channel in made:
        await channel.stop()


@pytest.fixture
async def channel(start_channel):
    return await start_channel()


@pytest.fixture
async def direct(channel, ada):
    """Ada's private room."""
    return await ada.room_with_bot()


@pytest.fixture
async def group(channel, ada, ben):
    return await ada.room_with_bot(ben)


@pytest.fixture
def to():
    return lambda chat, **more: Address(channel="matrix", chat=chat, **more)
