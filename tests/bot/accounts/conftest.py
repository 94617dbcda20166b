import pytest

from tests.bot.accounts.support import configure
from tests.bot.operations.conftest import cli  # noqa: F401
from tests.bot.web.console.conftest import visitor  # noqa: F401
from tests.fakes.oauth_server import running_tracker


@pytest.fixture
async def tracker(purser):
    async with running_tracker() as tracker:
        configure(purser, tracker)
        yield tracker
        await purser.stop()
