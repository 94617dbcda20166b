"""Brings a database up to this release's tables."""

import logging
import os
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from engine.presence import anyone_is_alive
from engine.values import Refusal

MIGRATIONS = Path(__file__).with_name("migrations")


def is_current(connection: Connection) -> bool:
    """Whether the tables are this release's. It only reads, so it need not wait for another process's write."""
    return _stored_revision(connection) == _known_revisions()[-1]


@cache
def newest_revision() -> str:
    return _known_revisions()[-1]


def migrate(connection: Connection, *, keeps_copy: bool = True) -> None:
    """Upgrades the tables. The caller holds the database's write lock.

    With `keeps_copy`, a SQLite file is first copied as it is.
    """
    known, current = _known_revisions(), _stored_revision(connection)
    if current == known[-1]:
        return
    if current and current not in known:
        raise Refusal("This database was written by a newer Purser. Upgrade Purser to open it.")
    if keeps_copy and current and connection.dialect.name == "sqlite" and (file := connection.engine.url.database):
        if anyone_is_alive(Path(file).parent):
            raise Refusal("An older Purser is still running on this data. Stop it, and then this one can upgrade it.")
        kept = _keep_copy(Path(file), current)
        # The standard logger, whose last resort is stderr: a quick command sets up no logging, and may print JSON.
        logging.getLogger(__name__).warning("Upgrading the database. The old one is kept as %s.", kept)

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def _known_revisions() -> list[str]:
    # A migration's file name starts with its revision, so the usual start needs no Alembic, which is slow to load.
    return sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))


def _stored_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def snapshot(database: Path, to: Path) -> None:
    """Copies a SQLite database as it stands at one moment, into one private file. Others may go on writing."""
    os.close(os.open(to, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
    with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(to)) as copy:
        source.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")


def _keep_copy(database: Path, revision: str) -> Path:
    kept = database.with_name(f"{database.name}.schema-{revision}")
    draft = kept.with_name(f"{kept.name}.new")
    try:
        snapshot(database, draft)
        draft.replace(kept)
    except (OSError, sqlite3.Error) as error:
        draft.unlink(missing_ok=True)
        raise Refusal(f"Can't back up the database before upgrading it, so it is unchanged: {error}.") from None
    return kept
