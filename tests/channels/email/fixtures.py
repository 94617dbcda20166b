"""Fixtures for the tests of email, in this folder and beyond."""

import pytest

from tests.channels.email import dovecot as server
from tests.channels.email.provider import Provider


@pytest.fixture(scope="session")
def dovecot():
    with server.running() as running:
        yield running


@pytest.fixture
async def post(dovecot):
    async with Provider(dovecot).running() as provider:
        yield provider
