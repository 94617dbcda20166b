"""Spending over the API."""

from bot.actions import budgets, spending, write_offs
from bot.web.api import models
from bot.web.api.operation import Call, Operation
from engine.budget.assumed import Selection
from engine.budget.usage import Spending
from engine.money import DOLLAR, cost_as_json, micro


async def read_usage(call: Call) -> models.Usage:
    """Read what was spent.

    An admin gets everyone's spending, and a member their own. Days are in the installation's time zone.
    A call counts in every budget that covers it, so the rows by budget may add up to more than the total.
    """
    today = call.services.periods.today(call.services.clock())
    since, until = call.given.since or today.replace(day=1), call.given.until or today
    services, by = call.services, call.given.by
    budget = await call.ask(budgets.to_report_on, call.given.budget) if call.given.budget else None
    report = await spending.report_in_steps(services.store, call.by, since, until, budget)
    outlook = await services.store.read(
        lambda connection: spending.outlook(connection, call.by, services.periods.zone, services.clock(), budget)
    )
    total = report.spent.total
    return models.Usage(
        since=since,
        until=until,
        total=_row(total, outlook.of_row(report, "total", total)),
        rows=[_row(row, outlook.of_row(report, by, row)) for row in report.spent.by(by)],
    )


async def write_off(call: Call) -> models.WriteOff:
    """Write assumed costs off against the provider's bill.

    The same request again writes off only what has been assumed since.
    """
    given: models.NewWriteOff = call.given
    bill = None if given.bill_usd is None else micro(given.bill_usd)
    done = await call.do(write_offs.write_off, Selection(given.since, given.until, given.model), bill)
    return models.WriteOff(
        billed_usd=done.total.billed / DOLLAR,
        assumed_usd=done.total.assumed / DOLLAR,
        written_off_usd=done.amount / DOLLAR,
    )


def _row(spent: Spending, month_end: int | None) -> models.UsageRow:
    return models.UsageRow(
        **vars(spent),
        **cost_as_json(spent.cost, spent.assumed),
        written_off_usd=spent.written_off / DOLLAR,
        own_key_usd=spent.own_key / DOLLAR,
        paid_calls=spent.paid_calls,
        month_end_usd=None if month_end is None else month_end / DOLLAR,
    )


OPERATIONS = (
    Operation("GET", "/usage", read_usage, models.UsageQuery, models.Usage),
    Operation("POST", "/usage/write-offs", write_off, models.NewWriteOff, models.WriteOff, admin=True),
)
