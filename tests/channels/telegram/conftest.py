import pytest

from channels.telegram.channel import TelegramChannel
from channels.telegram.settings import TelegramSettings
from tests.fakes.telegram import FakeTelegram


@pytest.fixture
async def telegram():
    async with FakeTelegram() as server:
        yield server


@pytest.fixture
def ada(telegram):
    return telegram.user(101, "Ada")


@pytest.fixture
async def make_channel(telegram):
    made = []

    def make(public_url=None, **settings):
        values = {"token": telegram.token, "api_base": telegram.url, **settings}
        made.append(TelegramChannel(TelegramSettings(**values), public_url))
        return made[-1]

    yield make
    for channel in made:
        await channel.stop()


@pytest.fixture
def channel(make_channel):
    return make_channel()
