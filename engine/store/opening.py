"""Opens the store in a data folder."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from engine.store.base import Store
from engine.store.sqlite import SqliteStore
from engine.values import Refusal


@asynccontextmanager
async def open_store(data_dir: Path) -> AsyncIterator[Store]:
    try:
        await asyncio.to_thread(data_dir.mkdir, mode=0o700, parents=True, exist_ok=True)
        store = await SqliteStore.open(data_dir / "purser.db")
    except OSError as error:
        raise Refusal(f"Can't use the data folder {data_dir}: {error.strerror}.") from None
    try:
        yield store
    finally:
        await store.close()
