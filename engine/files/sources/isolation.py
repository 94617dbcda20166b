"""Runs a parser or a query in a process of its own, where a hostile file can use up only its own time and memory."""

import asyncio
import json
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from engine.files import folders
from engine.files.disk import worth_waiting
from engine.files.processes import running
from engine.values import Refusal
from purser_common.language import phrase
from purser_common.language.packing import unpacked

MEMORY_BYTES = 1536 * 2**20
_PIECE_BYTES = 2**18
_INHERITED = ("PATH", "HOME", "USERPROFILE", "SYSTEMROOT", "LD_LIBRARY_PATH", "XDG_CACHE_HOME", "MPLCONFIGDIR")


async def run_isolated(function: str, *arguments: object, seconds: float, memory: int = MEMORY_BYTES) -> Any:
    """Calls `module:name` in a scratch folder, without our environment, and gives back its JSON result.

    The caller holds a turn of the kind "readers". Cancelling ends the process. A passing shortage of file handles or
    processes raises OSError, and every other failure is a Refusal.
    """
    request: list[bytes] = []  # in parts, so that a large file's content isn't copied
    pickle.dump((function, arguments, memory), SimpleNamespace(write=request.append))
    try:
        with folders.scratch("purser-", ignore_errors=True) as scratch:
            async with asyncio.timeout(seconds):
                output = await _ask_worker(request, str(scratch))
    except TimeoutError:
        raise Refusal(phrase("It takes more than the limit of {seconds} seconds.", seconds=seconds)) from None
    except OSError as error:
        if worth_waiting(error):
            raise
        raise Refusal(phrase("The reader could not be started: {why}.", why=error.strerror)) from None
    try:
        answer = json.loads(output, object_hook=unpacked)
    except ValueError:
        raise Refusal(
            phrase(
                "It crashed the reader, or needs more than the limit of {memory} MB of memory.",
                memory=str(memory >> 20),
            )
        ) from None
    if "refusal" in answer:
        raise Refusal(answer["refusal"])
    return answer["result"]


async def _ask_worker(request: list[bytes], scratch: str) -> bytes:
    command = (sys.executable, "-P", "-m", "engine.files.sources.worker")
    async with running(*command, stderr=asyncio.subprocess.DEVNULL, cwd=scratch, env=_environment(scratch)) as process:
        assert process.stdin
        assert process.stdout
        # The pipe stays open: the worker ends itself when it closes, as it does if we are killed.
        with suppress(ConnectionError):  # the worker has died, which its empty answer will show
            for part in request:
                for start in range(0, len(part), _PIECE_BYTES):
                    process.stdin.write(part[start : start + _PIECE_BYTES])
                    await process.stdin.drain()
        output = await process.stdout.read()
        await process.wait()
        return output


def _environment(scratch: str) -> dict[str, str]:
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **dict.fromkeys(("TMPDIR", "TEMP"), scratch),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "PYTHONUTF8": "1",
        "OPENBLAS_NUM_THREADS": "1",  # each thread's buffers count against the memory limit
    }
