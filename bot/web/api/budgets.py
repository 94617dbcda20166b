"""Budgets over the API."""

from pydantic import Field

from bot.actions import budgets
from bot.actions.budgets import Standing
from bot.actions.spending import LimitUse
from bot.web.api.operation import Call, Operation
from engine.money import DOLLAR, cost_as_json
from engine.schema.limit import Period
from engine.values import Settings, Value


class BudgetPeriod(Value):
    spent_usd: float
    billed_usd: float
    assumed_usd: float
    limit_usd: float | None = Field(description="With its raises. Null where the budget sets no limit")
    raised_usd: float = Field(description="The part of `limit_usd` that ends with the period")


class NamedBudget(Value):
    name: str
    in_config: bool = Field(description="False for a budget that was made in the console")
    chats: list[str]
    people: list[str]
    blueprints: list[str]
    managers: list[str]
    day: BudgetPeriod
    month: BudgetPeriod
    month_end_usd: float = Field(description="Where the month will end at this rate")
    waiting_runs: int


class NamedBudgets(Value):
    budgets: list[NamedBudget]


class BudgetRaise(Settings):
    period: Period = "month"
    limit_usd: float = Field(gt=0, le=1e9, strict=True, description="The new limit, and not the amount to add")


async def list_budgets(call: Call) -> NamedBudgets:
    """List budgets, and how each stands.

    An admin gets them all, and anyone else those that they manage.
    """
    return NamedBudgets(budgets=list(map(_budget, await call.ask(budgets.standings))))


async def raise_budget(call: Call) -> NamedBudget:
    """Raise a budget's limit until its day or month ends.

    For the budget's managers, and admins. The same request again changes nothing.
    """
    await call.do(budgets.raise_limit, call["budget"], call.given.period, call.given.limit_usd)
    [standing] = await call.ask(budgets.standings, call["budget"])
    return _budget(standing)


def _budget(standing: Standing) -> NamedBudget:
    return NamedBudget(
        **vars(standing.budget),
        day=_period(standing.uses["day"]),
        month=_period(standing.uses["month"]),
        month_end_usd=standing.month_end / DOLLAR,
        waiting_runs=standing.waiting,
    )


def _period(use: LimitUse) -> BudgetPeriod:
    return BudgetPeriod(
        **cost_as_json(use.spent, use.assumed),
        limit_usd=None if use.limit.ceiling is None else use.ceiling / DOLLAR,
        raised_usd=(use.ceiling - (use.limit.ceiling or 0)) / DOLLAR,
    )


OPERATIONS = (
    Operation("GET", "/budgets", list_budgets, None, NamedBudgets),
    Operation("POST", "/budgets/{budget}/raise", raise_budget, BudgetRaise, NamedBudget),
)
