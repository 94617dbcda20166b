"""Starts a test's new SQLite database as a copy of an empty one, since migrating takes longer than most tests do.

The tests of the store and of operations migrate their own, and so does every process that a test starts.
"""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import pytest
from sqlalchemy import URL, create_engine

from engine.store.migrate import migrate
from engine.store.sqlite import SqliteStore

MIGRATE_THEIR_OWN = [Path(__file__).parent / folder for folder in ("engine/store", "bot/operations")]


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    file = tmp_path_factory.mktemp("empty") / "purser.db"
    engine = create_engine(URL.create("sqlite", database=str(file)))
    with engine.begin() as connection:
        migrate(connection)
    engine.dispose()
    return file.read_bytes()


@pytest.fixture(autouse=True)
def copies_of_the_empty_database(request, empty_database):
    prepare = SqliteStore._prepare

    def copy_and_prepare(store, path):
        # A link appears whole, and never replaces a database that is there.
        with suppress(OSError), NamedTemporaryFile(dir=path.parent) as copy:
            copy.write(empty_database)
            copy.flush()
            os.link(copy.name, path)
        prepare(store, path)

    with pytest.MonkeyPatch.context() as patch:
        if not any(map(request.path.is_relative_to, MIGRATE_THEIR_OWN)):
            patch.setattr(SqliteStore, "_prepare", copy_and_prepare)
        yield
