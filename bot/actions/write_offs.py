"""Writes assumed costs off against the provider's bill."""

from dataclasses import dataclass
from functools import partial

from pydantic import TypeAdapter, ValidationError

from bot.actions.context import Context
from bot.cards import questions as cards
from bot.cards.text import counted
from bot.cards.wording import for_each_chat
from bot.records import audit, outbox
from engine import questions
from engine.budget import assumed, ledger
from engine.budget.assumed import Costs, Selection
from engine.money import DOLLAR, Usd, dollars, micro
from engine.requester import Requester
from engine.store.locks import exclude_all
from engine.values import Refusal, shortened


@dataclass(frozen=True)
class Review:
    """The selected calls before a write-off, beside the provider's bill for them."""

    selection: Selection
    models: dict[str, Costs]
    bill: int | None  # all that the provider charged for these calls; None says that it charged for no assumed one

    @property
    def total(self) -> Costs:
        each = self.models.values()
        return Costs(
            billed=sum(model.billed for model in each),
            assumed=sum(model.assumed for model in each),
            assumed_calls=sum(model.assumed_calls for model in each),
        )

    @property
    def amount(self) -> int:
        """The amount to write off."""
        return self.total.excess(self.bill)

    @property
    def terms(self) -> str:
        total = self.total
        words = f"{dollars(self.amount)} of the {dollars(total.assumed)} assumed"
        words += f" for {counted(total.assumed_calls, 'call')}"
        return words if self.bill is None else f"{words}, against a bill of {dollars(self.bill)}"

    @property
    def outcome(self) -> str:
        if self.amount:
            return f"Wrote off {self.terms}."
        reason = "The bill covers all that is assumed" if self.total.assumed else "Nothing is assumed in that period"
        return f"{reason}, so there is nothing to write off."


def read_bill(typed: str) -> int | None:
    try:
        return micro(TypeAdapter(Usd).validate_python(typed)) if typed.strip() else None
    except ValidationError:
        raise Refusal("The bill is an amount in dollars, such as 12.40 or 0.", code="invalid_amount") from None


def review(context: Context, by: Requester, selection: Selection, bill: int | None = None) -> Review:
    """Works out what `write_off` would do, and changes nothing."""
    by.require_admin()
    models = assumed.by_model(context.connection, Selection(selection.since, selection.until))
    if name := selection.model:
        if name not in models:
            known = f" The calls were to {', '.join(models)}." if models else ""
            raise Refusal(
                f"There was no call to {shortened(name, 80)} in that period.{known}", code="no_such_calls", model=name
            )
        models = {name: models[name]}
    return Review(selection, models, bill)


def write_off(
    context: Context,
    by: Requester,
    selection: Selection,
    bill: int | None = None,
    shown: int | None = None,
) -> Review:
    """Writes off what is assumed beyond the bill, and lets whatever waited for that money go on.

    `shown` is the assumed cost that the admin looked at before deciding. If there is more by now, this is refused.
    """
    by.require_admin()
    exclude_all(context.connection)
    connection, reviewed = context.connection, review(context, by, selection, bill)
    if shown is not None and reviewed.total.assumed > shown:
        raise Refusal(
            f"The assumed cost has risen from {dollars(shown)} to {dollars(reviewed.total.assumed)} since you looked."
            " Nothing was written off: look at it again.",
            code="assumed_cost_rose",
            shown_usd=shown / DOLLAR,
            assumed_usd=reviewed.total.assumed / DOLLAR,
        )
    if not reviewed.amount:
        return reviewed
    warned = ledger.warnings(connection)
    accounts = assumed.write_off(connection, selection, reviewed.amount)
    audit.record(connection, by, "wrote off assumed costs", selection.model or "", f"{reviewed.terms} ({selection})")
    # Freed slots let the admins hear of it if the same limit is reached again.
    for question in questions.lift_where_room(connection, accounts, by):
        lifted = for_each_chat(connection, context, partial(cards.written_off, question, by.label))
        outbox.revise(connection, cards.slot(question.id), lifted)
        outbox.vacate_all(connection, cards.slot(question.id))
    for account, ceiling in warned - ledger.warnings(connection):
        outbox.vacate_all(connection, f"{cards.warning_slot(account, ceiling)}:")
    return reviewed
