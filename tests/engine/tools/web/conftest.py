import pytest

from tests.fakes.web import running_site


@pytest.fixture
async def site():
    async with running_site() as site:
        yield site
