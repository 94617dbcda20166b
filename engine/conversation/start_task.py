"""The chat agent's way to hand real work to a run."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from engine.blueprints import library
from engine.events import Heard, Remembered
from engine.memory import curated
from engine.run import lifecycle
from engine.run.gather import copy_sources
from engine.schema.source import Source
from engine.services import Services
from engine.store import jobs
from engine.store.jobs import Claim
from engine.store.locks import of_person, with_locks
from engine.tools.base import Result, Tool, ToolContext
from engine.values import id_for
from engine.wiring import recall


class Objective(BaseModel):
    objective: str = Field(
        min_length=1, description="The run also gets the person's last messages, files and last run, not your replies"
    )
    one_step: bool = Field(False, description="It needs no plan; quicker and cheaper")


class StartTask(Tool[Objective]):
    name = "start_task"
    description = "Start a run. Its progress and answer are posted here."
    arguments = Objective
    repeatable = True  # the run's id comes from the message and the objective
    deadline = None  # it only waits for the disk and the database, and its write would land after a time-out too

    def __init__(
        self,
        services: Services,
        conversation: Claim,
        heard: Heard,
        sources: Sequence[Source],
        recalled: Sequence[str],
        said: Sequence[tuple[float, str]] = (),
    ) -> None:
        """`said` is the chat's latest messages, oldest first, each with its time."""
        self._recalled, self._said = tuple(recalled), tuple(said)
        self._services, self._conversation, self._heard, self._sources = services, conversation, heard, tuple(sources)

    def risky(self, arguments: Objective, context: ToolContext) -> bool:
        return False

    async def run(self, arguments: Objective, context: ToolContext) -> Result:
        services, conversation = self._services, self._conversation
        order = lifecycle.Order(
            id=id_for(f"{conversation.id} {self._heard.at} {arguments.objective.strip()}"),
            objective=arguments.objective,
            requester=self._heard.speaker,
            blueprint_id=self._heard.blueprint_id,
            sources=self._sources,
            conversation_id=conversation.id,
        )
        if self._sources and not await services.store.read(lambda connection: jobs.find(connection, order.id)):
            await asyncio.to_thread(copy_sources, self._sources, context.workspace, services.workspaces.of(order.id))
        await services.store.write(
            with_locks(
                lambda connection: self._start(connection, order, one_step=arguments.one_step),
                of_person(order.requester.person),
            )
        )
        return Result(f"Started run {order.id}.", final=True)

    def _start(self, connection: Connection, order: lifecycle.Order, *, one_step: bool) -> None:
        # The fence keeps a turn that was stopped a moment ago from starting anything.
        jobs.last_seq(connection, self._conversation.id, self._conversation.fence)
        if not jobs.find(connection, order.id):
            direct = one_step and _leaves_the_choice(library.current(connection, order.blueprint_id))
            own_words = self._own_words(connection)
            lifecycle.start(connection, self._services, replace(order, direct=direct, own_words=own_words))
            # The run gets what the turn recalled, and makes no calls of its own to the Memory Gateway.
            found = Remembered(recalled=self._recalled)
            jobs.append(connection, order.id, [recall.with_curated(connection, self._services, order.requester, found)])

    def _own_words(self, connection: Connection) -> tuple[str, ...]:
        """The last message, and as many before it as fit the text limit: people often paste first and ask after."""
        forgotten_at = curated.read(connection, curated.owner_of(self._heard.speaker)).forgotten_at
        words: list[str] = []
        room = self._services.settings.limits.max_text_chars
        for at, text in reversed(self._said):
            room -= len(text)
            if words and (room < 0 or at <= forgotten_at):
                break
            words.append(text)
        return tuple(reversed(words))


def _leaves_the_choice(revision: library.Revision) -> bool:
    """Whether the agent may skip the plan. A blueprint that someone chose, or gave a pipeline, runs as it is."""
    return revision.name == library.DEFAULT and "pipeline" not in revision.data
