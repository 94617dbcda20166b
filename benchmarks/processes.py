"""Fresh processes, and what Linux says that one has used."""

import asyncio
import gc
import multiprocessing
import os
from collections.abc import Callable, Coroutine
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from bot import logs
from engine.secrets import Masker

T = TypeVar("T")


async def apart(work: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
    """Does `work` in a new interpreter, whose memory and caches owe nothing to what came before."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return await asyncio.wrap_future(pool.submit(_run, work, *arguments))


def _run(work: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
    logs.configure("error", Masker([]))
    gc.freeze()  # as `purser serve` does once its libraries are loaded
    return asyncio.run(work(*arguments))


def cpu_seconds(pid: int) -> float:
    """In all of its threads."""
    return sum(map(int, _stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def cpu_seconds_with_children(pid: int) -> float:
    """Also in its children, both those that live and those that have ended."""
    ticks = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            if pid in (int(process.name), int((fields := _stat(int(process.name)))[1])):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def _stat(pid: int) -> list[str]:
    """The fields after the program's name, which may hold spaces."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
