"""Opens the store: in the data folder, or on Postgres."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path

from pydantic import SecretStr

from engine.store.base import Store
from engine.store.sqlite import SqliteStore
from engine.values import Refusal
from purser_common.extras import install_command


@asynccontextmanager
async def open_store(data_dir: Path, database_url: str | SecretStr | None = None) -> AsyncIterator[Store]:
    url = database_url.get_secret_value() if isinstance(database_url, SecretStr) else database_url
    try:
        await asyncio.to_thread(data_dir.mkdir, mode=0o700, parents=True, exist_ok=True)
        store = await _open_postgres(url) if url else await SqliteStore.open(data_dir / "purser.db")
    except OSError as error:
        raise Refusal(f"Can't use the data folder {data_dir}: {error.strerror}.") from None
    try:
        yield store
    finally:
        await store.close()


def require_cluster_extra(package: str, key: str) -> None:
    if find_spec(package) is None:
        raise Refusal(f"{key} needs Purser's cluster extra. Run: {install_command('asyncpg temporalio')}")


async def _open_postgres(url: str) -> Store:
    require_cluster_extra("asyncpg", "database_url")
    from engine.store.postgres.store import PostgresStore

    return await PostgresStore.open(url)
