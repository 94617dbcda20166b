import aiohttp
import pytest

from tests.bot.hooks.support import Hooks
from tests.bot.operations.conftest import cli  # noqa: F401
from tests.bot.web.console.conftest import visitor  # noqa: F401


@pytest.fixture
async def hooks(purser, telegram, database_url):
    purser.write_config(database_url=database_url)
    async with aiohttp.ClientSession() as session:
        yield Hooks(purser, session)


@pytest.fixture
def group(ada):
    """Ada in the group that a hook answers in, unless a test says otherwise."""
    return ada.in_group()
