import pytest

from engine.model.provider import LiteLlm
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


@pytest.fixture(scope="session", autouse=True)
def _models_loaded():
    """Imports litellm first, as `purser serve` does. On a busy machine that outlasts a test's wait for a message."""
    LiteLlm().load()
