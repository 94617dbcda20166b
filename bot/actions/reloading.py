"""Has every gateway and worker read its config again.

It takes two rounds, so that a cluster never ends up with two configs: each process checks its own file, and only if all
of them accept it does any put it in force. `bot/gateway/reloader.py` is a process's side of this.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from bot.records import audit, reloads
from bot.records.reloads import Reloads, Report
from engine.requester import Requester
from engine.store.base import Store
from engine.values import Refusal, new_id

ANSWER_SECONDS = 30
LOOK_SECONDS = 0.05


@dataclass(frozen=True)
class Reloaded:
    processes: int
    keys: list[str]
    needs_restart: list[str]
    warnings: list[str]

    def __str__(self) -> str:
        where = f" in {self.processes} processes" if self.processes > 1 else ""
        lines = [f"Now in force{where}: {', '.join(self.keys)}."] if self.keys else []
        if self.needs_restart:
            lines.append(f"Unchanged until a restart: {', '.join(self.needs_restart)}.")
        lines = lines or [f"The config was read again{where}, and nothing in it has changed."]
        return "\n".join([*lines, *(f"Warning: {warning}" for warning in self.warnings)])


def not_serving(data_dir: Path) -> Refusal:
    text = f"No gateway or worker is serving from {data_dir}. The config is read at the next start."
    return Refusal(text, code="not_serving")


async def reload(store: Store, data_dir: Path, by: Requester, *, seconds: float = ANSWER_SECONDS) -> Reloaded:
    """Returns once every process has the new config. Raises Refusal, which says whether anything has changed."""
    by.require_admin()
    await store.write(partial(reloads.change, data_dir=data_dir, requested=new_id()))
    everyone = partial(_wait_for_everyone, store, data_dir, seconds)
    while True:  # a later request takes the place of this one, and its outcome is this one's too
        checked = await everyone(lambda state, report: report.checked == state.requested, "Nothing has changed.")
        if await store.write(partial(_approve, data_dir, by, checked.requested)):
            break
    applied = await everyone(
        lambda state, report: report.applied == state.approved, "Any other process has the new config."
    )
    reports = list(applied.reports.values())
    keys, needs_restart = _each_once(r.keys for r in reports), _each_once(r.needs_restart for r in reports)
    return Reloaded(len(reports), keys, needs_restart, _each_once(r.warnings for r in reports))


async def _wait_for_everyone(
    store: Store, data_dir: Path, seconds: float, has_answered: Callable[[Reloads, Report], bool], or_else: str
) -> Reloads:
    """Raises Refusal, ending in `or_else`, if a process has a problem or doesn't answer in time."""
    deadline = time.monotonic() + seconds
    while True:
        state = await store.read(partial(reloads.read, data_dir=data_dir))
        if not state.reports:
            raise not_serving(data_dir)
        silent = [report for report in state.reports.values() if not has_answered(state, report)]
        if not silent or time.monotonic() >= deadline:
            break
        await asyncio.sleep(LOOK_SECONDS)
    problems = defaultdict(list)
    for report in state.reports.values():
        if problem := f"No answer within {seconds:g} seconds." if report in silent else report.problem:
            problems[problem].append(report.name)
    if problems:
        several = len(state.reports) > 1
        lines = [f"{', '.join(names)}: {problem}" if several else problem for problem, names in problems.items()]
        raise Refusal("\n".join([*lines, or_else]), code="not_reloaded")
    return state


def _approve(data_dir: Path, by: Requester, request: str, connection: Connection) -> bool:
    state = reloads.read(connection, data_dir)
    if state.requested != request:
        return False
    if state.approved != request:
        reloads.change(connection, data_dir, approved=request, approved_at=time.time())
        if keys := _each_once(report.keys for report in state.reports.values()):
            audit.record(connection, by, "reloaded the config", detail=", ".join(keys))
    return True


def _each_once(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(key for keys in lists for key in keys))
