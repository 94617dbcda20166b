"""Takes the nodes of a plan through EXECUTE, VERIFY and REPEAT, each as soon as its inputs are verified."""

import asyncio
from collections.abc import Awaitable, Callable

from engine.agent.outcomes import Pause, Waiting
from engine.faults import patiently
from engine.run.stages import Stages
from engine.run.state import NodeState, RunState
from engine.store.journal import Journal


class Graph:
    def __init__(self, stages: Stages, journal: Journal[RunState], concurrency: Callable[[], Awaitable[int]]) -> None:
        self._stages, self._journal, self._state, self._concurrency = stages, journal, journal.state, concurrency
        self._running: dict[str, asyncio.Task[Pause | None]] = {}
        self._paused: dict[str, Pause] = {}

    async def work(self) -> list[Pause]:
        """Runs nodes until none can go further, and returns what the unfinished ones wait for."""
        news = self._journal.news
        async with asyncio.TaskGroup() as group:
            while True:
                news.clear()
                self._collect()
                if startable := self._startable():
                    room = (
                        await patiently(self._concurrency) - len(self._running)
                        if len(startable) + len(self._running) > 1
                        else 1
                    )
                    for node in startable[: max(room, 0)]:
                        self._running[node.node.id] = task = group.create_task(self._run_node(node))
                        task.add_done_callback(lambda _: news.set())
                if not self._running:
                    return list(self._paused.values())
                await news.wait()

    def _collect(self) -> None:
        for name, task in list(self._running.items()):
            if task.done():
                del self._running[name]
                if pause := task.result():
                    self._paused[name] = pause
        for name, pause in list(self._paused.items()):
            if isinstance(pause, Waiting) and not self._is_asking(name, pause) and not self._state.expired:
                del self._paused[name]

    def _is_asking(self, name: str, pause: Waiting) -> bool:
        return any(
            question.thread.split("/")[1:2] == [name] or (pause.server and pause.server == question.server)
            for question in self._state.open_questions
        )

    def _startable(self) -> list[NodeState]:
        held_up = any(not isinstance(pause, Waiting) for pause in self._paused.values())
        idle = [n for n in self._state.ready if n.node.id not in self._running and n.node.id not in self._paused]
        # Finished output is verified even when the run is held up, so that it can be offered if the run ends early.
        return [node for node in idle if node.phase == "verifying" or not (held_up or self._state.fatal)]

    async def _run_node(self, node: NodeState) -> Pause | None:
        while node.phase != "verified" and not node.lost:
            if node.phase != "verifying" and self._state.fatal:
                break
            # A temporary fault is waited out here. Raising it would cancel the other nodes, and waste their open paid
            # calls.
            if pause := await patiently(lambda: self._step(node)):
                return pause
        return None

    async def _step(self, node: NodeState) -> Pause | None:
        return await (self._stages.verify(node) if node.phase == "verifying" else self._stages.execute(node))
