"""The tool with which the chat agent learns what runs have cost, and what is left of the limits."""

from collections.abc import Iterator
from functools import partial

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from bot.actions import runs, spending
from engine.events import Heard
from engine.money import cost_in_words, dollars
from engine.questions import limit_name
from engine.run import listing
from engine.services import Services
from engine.tools.base import Result, Tool, ToolContext
from engine.values import shortened

MOST_RUNS = 5


class Enquiry(BaseModel):
    run: str = Field("", description="An id; by default, the latest")


class ShowSpending(Tool[Enquiry]):
    name = "spending"
    description = "What runs cost, and what is left of the limits."
    arguments = Enquiry
    read_only = True

    def __init__(self, services: Services, conversation_id: str, heard: Heard) -> None:
        self._services, self._viewer = services, heard.speaker

    async def run(self, arguments: Enquiry, context: ToolContext) -> Result:
        return Result(await self._services.store.read(partial(self._report, arguments.run.strip())))

    def _report(self, run_id: str, connection: Connection) -> str:
        return "\n".join([*self._runs(connection, run_id), *self._periods(connection)])

    def _runs(self, connection: Connection, run_id: str) -> Iterator[str]:
        viewer = self._viewer
        whose = {"person": viewer.person} if viewer.private else {"place": viewer.place}
        latest = [runs.visible(connection, run_id, viewer)] if run_id else None
        for run in latest or listing.search(connection, live=False, limit=MOST_RUNS, **whose):
            cost = f"{cost_in_words(run.spent, run.assumed)}, with a cap of {dollars(run.cap)}"
            yield f"Run {run.id}, {run.state}: {cost}. For: {shortened(run.objective, 80)}"

    def _periods(self, connection: Connection) -> Iterator[str]:
        periods, now = self._services.periods, self._services.clock()
        today, as_member = periods.today(now), self._viewer.model_copy(update={"admin": False})
        for name, since in (("today", today), ("this month", today.replace(day=1))):
            total = spending.report(connection, as_member, since, today).spent.total
            yield f"This person has spent {cost_in_words(total.cost, total.assumed)} {name}."
        limits = spending.limits(connection, self._viewer, periods, now)
        for use in limits:
            left = dollars(max(use.ceiling - use.spent, 0))
            yield f"The {limit_name(use.limit.scope)} limit of {dollars(use.ceiling)} has {left} left."
        if budgets := spending.budgets_here(connection, self._viewer, periods, now):
            yield f"Their work here counts in these budgets, whose managers see what is left: {', '.join(budgets)}."
        elif not limits:
            yield "There is no daily or monthly limit."
