"""Waits for what has to happen, however slow the machine is."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

T = TypeVar("T")

PATIENCE_SECONDS = 90  # reached only by a case that fails


async def until(found: Callable[[], Awaitable[T] | T], what: str, seconds: float | None = None) -> T:
    """Returns what `found` gives as soon as that is true."""
    deadline = time.monotonic() + (seconds or PATIENCE_SECONDS)
    while True:
        result = found()
        if value := await result if inspect.isawaitable(result) else result:
            return cast(T, value)
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        await asyncio.sleep(0.05)
