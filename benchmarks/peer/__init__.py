"""`purser serve` beside nanobot, the lightest comparable gateway, on the same work.

Each is a real process that polls a fake Telegram and streams from a fake model, one after the other. Purser goes
through litellm and keeps a Slack connection open as well; its sending pace is lifted, since nanobot has none. Every
message is "hi" in a new chat, and the reply is one word, timed when it reaches Telegram. After one start to fill
caches, three starts with a message waiting give the time to a first reply. The last process then answers 30 chats in
turn with an instant model, and 100 at once with a model that takes 0.2 s. The CPU for those includes what it does in
the two seconds after the last reply, and its memory is read then. Repeated timings are medians.
"""

import asyncio
import statistics
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import Figure, require
from benchmarks.peer import gateways
from benchmarks.peer.outside import Outside, running_outside
from benchmarks.processes import cpu_seconds, resident_mb

STARTS, IN_TURN, AT_ONCE = 3, 30, 100
SLOW_MODEL_SECONDS = 0.2
PAUSE_SECONDS = 0.2  # so that a reply doesn't wait for the end of the one before
AFTERMATH_SECONDS = 2
NANOBOT_WAIT_MS = 200  # its Telegram channel sleeps this long on purpose, so that messages sent together stay in order
# Each figure's unit, and the most that Purser's may be as a multiple of nanobot's.
TARGETS = {
    "Time to reply": ("ms", 0.25),
    "CPU a message": ("ms", 0.25),
    f"Time to answer {AT_ONCE}": ("s", 0.25),
    "Sent to the model": ("bytes", 0.15),
    "Memory": ("MB", 2.05),
    "Start to first reply": ("s", 2.2),
}

Start = Callable[[Path, Outside], AbstractAsyncContextManager[int]]  # runs a gateway, and gives its process id


async def measure(nanobot_venv: Path = gateways.NANOBOT_VENV) -> list[Figure]:
    gateways.install_nanobot(nanobot_venv)
    ours, theirs = await _work(gateways.purser), await _work(partial(gateways.nanobot, nanobot_venv))
    figures = []
    for name, (unit, target) in TARGETS.items():
        figures += [
            Figure(f"{name}, Purser", ours[name], unit),
            Figure(f"{name}, nanobot", theirs[name], unit),
            Figure(f"{name}, Purser ÷ nanobot", ours[name] / theirs[name], at_most=target),
        ]
    without_wait = theirs["Time to reply"] - NANOBOT_WAIT_MS
    return [*figures, Figure("Time to reply, Purser ÷ nanobot without its wait", ours["Time to reply"] / without_wait)]


async def _work(start: Start) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        async with running_outside() as outside:
            starts = []
            for turn in range(STARTS + 1):
                greeting = outside.greet()
                async with start(Path(folder), outside) as pid:
                    starts.append(await outside.replied_to(greeting))
                    await asyncio.sleep(AFTERMATH_SECONDS)
                    if turn == STARTS:
                        figures = await _under_load(pid, outside)
    return figures | {"Start to first reply": statistics.median(starts[1:])}


async def _under_load(pid: int, outside: Outside) -> dict[str, float]:
    replies = []
    for _ in range(IN_TURN):
        replies.append(await outside.replied_to(outside.greet()))
        await asyncio.sleep(PAUSE_SECONDS)
    await asyncio.sleep(AFTERMATH_SECONDS)
    outside.model_seconds, cpu, calls = SLOW_MODEL_SECONDS, cpu_seconds(pid), len(outside.request_sizes)
    burst = await outside.replied_to(outside.greet(AT_ONCE))
    await asyncio.sleep(AFTERMATH_SECONDS)
    sizes = outside.request_sizes[calls:]
    require(len(sizes) >= AT_ONCE, f"{AT_ONCE} replies came of {len(sizes)} calls to the model")
    return {
        "Time to reply": statistics.median(replies) * 1000,
        "CPU a message": (cpu_seconds(pid) - cpu) * 1000 / AT_ONCE,
        f"Time to answer {AT_ONCE}": burst,
        "Sent to the model": sum(sizes) / AT_ONCE,
        "Memory": resident_mb(pid),
    }
