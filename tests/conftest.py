import logging

import pytest

import channels.telegram.lazy_models  # noqa: F401  # so that the tests meet aiogram as the gateway does
from tests.channels.email.fixtures import dovecot, post  # noqa: F401
from tests.channels.matrix.homeserver import homeserver, synapse_url  # noqa: F401
from tests.cluster.backends import (  # noqa: F401
    database_url,
    new_database,
    postgres_url,
    pytest_generate_tests,
    servers,
    temporal,
)
from tests.empty_database import copies_of_the_empty_database, empty_database  # noqa: F401
from tests.loopback.plugin import pytest_configure, pytest_runtest_teardown  # noqa: F401
from tests.selection import pytest_addoption, pytest_collection_modifyitems  # noqa: F401


@pytest.fixture(autouse=True)
def _same_logging():
    """A command that runs in the tests' own process sets the log's level, and sends it to that test's stderr.

    The level would hide later tests' warnings, and that stderr is closed by then.
    """
    root = logging.getLogger()
    level, handlers = root.level, set(root.handlers)
    yield
    root.setLevel(level)
    for handler in set(root.handlers) - handlers:
        root.removeHandler(handler)
