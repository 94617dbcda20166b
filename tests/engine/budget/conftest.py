import pytest

from tests.fakes.purses import open_bank


@pytest.fixture
async def bank(tmp_path):
    async with open_bank(tmp_path) as opened:
        yield opened
