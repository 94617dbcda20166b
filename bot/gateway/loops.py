"""Keeps a process's background loops running."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import structlog

log = structlog.get_logger()

RESTART_SECONDS = 5


@asynccontextmanager
async def in_background(*loops: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    tasks = {asyncio.create_task(_restarting(loop)) for loop in loops}
    await asyncio.sleep(0)  # so that they are listening before anything is signalled
    try:
        yield
    finally:
        await cancel(tasks)


async def cancel(tasks: "set[asyncio.Task[Any]]") -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _restarting(loop: Callable[[], Awaitable[None]]) -> None:
    """Restarts a loop that fails, on a full disk say. That is safe, since all its state is in the database."""
    while True:
        try:
            await loop()
        except Exception:
            log.exception("a background loop failed, and will start again")
            await asyncio.sleep(RESTART_SECONDS)
