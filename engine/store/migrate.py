"""Brings a database up to this release's tables."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from engine.values import Refusal

MIGRATIONS = Path(__file__).with_name("migrations")


def migrate(connection: Connection) -> None:
    # A migration's file name starts with its revision, so the usual start needs no Alembic, which is slow to load.
    known = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
    current = None
    if inspect(connection).has_table("alembic_version"):
        current = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if current == known[-1]:
        return
    if current and current not in known:
        raise Refusal("This database was written by a newer Purser. Upgrade Purser to open it.")

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
