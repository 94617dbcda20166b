"""Moving the database to Postgres and compacting it. Both need the data to be out of use."""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bot.actions.backup import copying
from bot.actions.backup.copying import Tally
from engine.store.opening import open_store
from engine.values import Refusal

DATABASE = "purser.db"


class InUse(Refusal):
    code = "data_in_use"


@contextmanager
def exclusive_access(data_dir: Path) -> Iterator[None]:
    """Keeps gateways from starting during the block. Raises InUse if a gateway, worker or terminal is running."""
    serving = FileLock(data_dir / "serve.lock", thread_local=False)
    try:
        try:
            serving.acquire(timeout=1)
            for process in data_dir.glob("processes/*.lock"):
                with FileLock(process, timeout=0):
                    pass
        except Timeout:
            raise InUse(f"Purser is running on {data_dir}. Stop every gateway, worker and terminal first.") from None
        yield
    finally:
        serving.release()


async def to_postgres(data_dir: Path, database_url: str) -> Tally:
    """Copies the SQLite database into an empty Postgres database. The SQLite file stays where it is."""
    if not (data_dir / DATABASE).exists():
        raise Refusal(f"There is no SQLite database in {data_dir} to move.")
    with exclusive_access(data_dir):
        return await load(data_dir / DATABASE, data_dir, database_url)


async def load(file: Path, data_dir: Path, database_url: str) -> Tally:
    """Copies a SQLite file into Postgres in one transaction, so a failure leaves Postgres as it was."""
    with copying.sqlite_file(file) as source:
        expected = await asyncio.to_thread(copying.tally, source)
        async with open_store(data_dir, database_url) as store:
            await store.write(lambda target: copying.copy(source, target, expected))
    return expected


def compact(data_dir: Path) -> bool:
    """Rewrites the SQLite file without what was deleted from it. Returns False if Purser is running on it."""
    try:
        with (
            exclusive_access(data_dir),
            closing(sqlite3.connect(data_dir / DATABASE, isolation_level=None)) as database,
        ):
            # The words of deleted passages stay in the full-text index until its segments are merged.
            database.execute("INSERT INTO library_index (library_index) VALUES ('optimize')")
            database.execute("VACUUM")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except InUse:
        return False
    except sqlite3.Error as error:
        raise Refusal(f"The rows are deleted, but the database's file can't be compacted: {error}.") from None
    return True
