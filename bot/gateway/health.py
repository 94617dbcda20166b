"""Whether the store takes a write, and the disk has room."""

import asyncio
import math
import shutil
import time
from pathlib import Path

import structlog

from engine.store import facts
from engine.store.base import Store, StoreUnavailable
from engine.store.locks import with_locks

log = structlog.get_logger()

FRESH_SECONDS = 5
PATIENCE_SECONDS = 3
LEAST_FREE_BYTES = 32 << 20


class StorageHealth:
    """Probes the database and the disk.

    Anyone may ask, so callers share one probe, whose result is reused for some seconds.
    """

    def __init__(self, store: Store, data_dir: Path) -> None:
        self._store, self._data_dir = store, data_dir
        self._probe: asyncio.Task[dict[str, str]] | None = None
        self._ended_at = -math.inf

    async def problems(self) -> dict[str, str]:
        if self._probe is None or (self._probe.done() and time.monotonic() - self._ended_at >= FRESH_SECONDS):
            self._probe = asyncio.create_task(self._check())
        probe = self._probe
        await asyncio.wait([probe], timeout=PATIENCE_SECONDS)
        return probe.result() if probe.done() else {"store": "The database or the data folder does not answer."}

    async def close(self) -> None:
        if self._probe:
            self._probe.cancel()
            await asyncio.gather(self._probe, return_exceptions=True)

    async def _check(self) -> dict[str, str]:
        found = {"store": await self._try_writing(), "disk": await asyncio.to_thread(self._try_disk)}
        self._ended_at = time.monotonic()
        return {part: problem for part, problem in found.items() if problem}

    async def _try_writing(self) -> str | None:
        try:
            await self._store.write(with_locks(lambda connection: facts.put(connection, "probed_at", str(time.time()))))
        except StoreUnavailable as error:
            return str(error)
        except Exception:
            log.exception("the database refused a write")
            return "The database refused a write; the log has the details."
        return None

    def _try_disk(self) -> str | None:
        """Checks the free space. A database write can succeed on a full disk, and workspaces need the room too."""
        try:
            free = shutil.disk_usage(self._data_dir).free
        except OSError as error:
            return f"The data folder can't be reached: {error.strerror}."
        return f"The data folder's disk is full: {free >> 20} MB are free." if free < LEAST_FREE_BYTES else None
