"""Waits for what has to happen, however slow the machine is."""

import asyncio
import inspect
import time
from collections.abc import Callable

PATIENCE_SECONDS = 90  # reached only by a case that fails


async def until(holds: Callable[[], object], what: str, seconds: float | None = None) -> None:
    """Returns as soon as `holds` gives something true. It may be a plain function or an async one."""
    deadline = time.monotonic() + (seconds or PATIENCE_SECONDS)
    while not (await result if inspect.isawaitable(result := holds()) else result):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        await asyncio.sleep(0.05)
