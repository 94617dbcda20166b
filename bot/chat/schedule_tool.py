"""The chat agent's tools for reminders and schedules.

Whatever would spend money in a new way waits for a person's Save. Anything else is done at once, and confirmed by a
message that Purser words and that shows how to take it back. So a page that misleads the agent can't do so unseen.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Literal, TypeVar

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from bot.actions.context import EngineContext
from bot.actions.schedules import changes, proposals, reminders, views, watching
from bot.actions.standalone import engine_context
from bot.cards import schedules as cards
from bot.cards.text import address_of
from bot.records import chats, outbox
from bot.records.schedule_status import Status
from bot.records.schedules import Schedule
from channels.messages import Outgoing
from engine.events import Heard
from engine.services import Services
from engine.store.locks import of_person, with_locks
from engine.tools.base import Args, Result, Tool, ToolContext
from engine.values import Refusal, id_for, shortened
from purser_common.language import ENGLISH, speaking

T = TypeVar("T")
WHEN = "English, local time: cron, 'in 2 hours', 'every Monday at 9 until 3 May'"


class _ScheduleTool(Tool[Args]):
    repeatable = True  # a new schedule's id comes from the call
    deadline = None  # its write would land after a time-out all the same

    def __init__(self, services: Services, conversation_id: str, heard: Heard) -> None:
        self._services, self._heard, self._by = services, heard, heard.speaker

    def risky(self, arguments: Args, context: ToolContext) -> bool:
        return False

    async def _do(self, work: Callable[[EngineContext], T]) -> T:
        """Does `work` in a transaction. The cards that it posts are in the chat's language."""

        def write(connection: Connection) -> T:
            context, address = engine_context(connection, self._services), address_of(self._by)
            with chats.speaking_in(connection, context.config, address) if address else nullcontext():
                return work(context)

        return await self._services.store.write(with_locks(write, of_person(self._by.person)))


class Reminder(BaseModel):
    when: str = Field(description=WHEN)
    text: str


class Remind(_ScheduleTool[Reminder]):
    name = "remind"
    description = "Set a reminder, which only posts its text."
    arguments = Reminder

    async def run(self, arguments: Reminder, context: ToolContext) -> Result:
        reminder_id = id_for(context.call_key)
        await self._do(
            lambda inside: reminders.set_from_text(inside, self._by, reminder_id, arguments.text, arguments.when)
        )
        return Result(f"Set as {reminder_id}, and confirmed to the person.", final=True)


class Proposal(BaseModel):
    when: str = Field(description="As for remind")
    objective: str = Field(description="Complete by itself")
    watch: str = Field("", description="A page's address, to run only when it changes")


class ProposeSchedule(_ScheduleTool[Proposal]):
    name = "propose_schedule"
    description = "Propose a new later or recurring run."
    arguments = Proposal

    async def run(self, arguments: Proposal, context: ToolContext) -> Result:
        by, schedule_id, blueprint_id = self._by, id_for(context.call_key), self._heard.blueprint_id
        link = arguments.watch and context.allowed_address(arguments.watch)
        page = await watching.first_look(self._services, by.person, link) if link else None
        await self._do(
            lambda inside: proposals.propose_from_text(
                inside, by, schedule_id, arguments.objective, blueprint_id, arguments.when, page
            )
        )
        return Result("Shown with buttons. It is not scheduled until the person saves it.", final=True)


class Change(BaseModel):
    action: Literal["list", "change", "pause", "resume", "delete"]
    id: str = ""
    when: str = Field("", description="The whole new timing")
    objective: str = ""


class ManageSchedules(_ScheduleTool[Change]):
    name = "schedules"
    description = "List or alter the person's schedules and reminders."
    arguments = Change
    repeatable = False

    async def run(self, arguments: Change, context: ToolContext) -> Result:
        if arguments.action == "list":
            watched = [status.schedule.link for status in (await self._do(self._own)).values()]
            return Result(await self._do(self._listed), fetched=tuple(filter(None, watched)))
        return Result(
            await self._do(lambda inside: self._alter(inside, arguments, id_for(context.call_key))), final=True
        )

    def _own(self, context: EngineContext) -> dict[str, Status]:
        """Even an admin's agent reaches only their own schedules, and in a group only those of that group."""
        found = views.statuses(context, self._by, self._services.periods.zone)
        return {status.schedule.id: status for status in found if status.schedule.person == self._by.person}

    def _listed(self, context: EngineContext) -> str:
        with speaking(ENGLISH):  # The model has to give a changed timing back in English.
            entries = [
                f"{key}: {shortened(status.schedule.objective, 500)}\n{cards.timing_and_outlook(status)}"
                for key, status in self._own(context).items()
            ]
        return "\n\n".join(entries) or "Nothing is scheduled."

    def _alter(self, context: EngineContext, change: Change, proposal_id: str) -> str:
        if (status := self._own(context).get(change.id.strip().lower())) is None:
            raise Refusal(f"Give the id of one of these:\n{self._listed(context)}")
        by, found = self._by, status.schedule
        if change.action == "change":
            return self._change(context, found, change, proposal_id)
        if change.action == "delete":
            self._show(context, cards.deleted(changes.delete(context, by, found.id)))
        else:
            (changes.pause if change.action == "pause" else changes.resume)(context, by, found.id)
            self._show(context, cards.statuses([self._own(context)[found.id]]))
        return "Done, and shown to the person."

    def _change(self, context: EngineContext, before: Schedule, change: Change, proposal_id: str) -> str:
        by, objective = self._by, change.objective.strip()
        reworded = objective not in ("", before.objective)
        if not (change.when or reworded):
            raise Refusal("Give a new `when`, a new `objective`, or both.")
        moved, notes = changes.move(context, by, before.id, change.when) if change.when else (before, ())
        if reworded and before.kind == "reminder":
            reminders.reword(context, by, before.id, objective)
        if change.when or before.kind == "reminder":
            self._show(context, cards.moved(before, self._own(context)[before.id], notes))
        if reworded and before.kind != "reminder":
            proposals.propose_rewording(context, by, proposal_id, moved, objective)
            return "Shown with buttons. The objective changes once the person saves it."
        return "Done, and shown to the person."

    def _show(self, context: EngineContext, message: Outgoing) -> None:
        if address := address_of(self._by):
            outbox.put(context.connection, address, message)
