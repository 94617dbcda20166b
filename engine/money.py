"""Dollars as people write them, and the integer micro-dollars that everything is counted in."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from purser_common import language
from purser_common.language import joined, phrase

DOLLAR = 1_000_000
CENT = 10_000

_EXPECTED = "should be an amount in dollars, such as 0.50"
_SIGN = r"(?:usd|us\$|\$)"
_WRITTEN = re.compile(rf"(?P<before>{_SIGN})?(?P<digits>[-+\d\s.,_e]+)(?:{_SIGN}|dollars?)?", re.IGNORECASE)


class AmbiguousAmount(ValueError):
    """Its comma could be a decimal point, or could set off thousands."""


def _as_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(_EXPECTED)
    if not isinstance(value, str):
        return value
    if not (found := _WRITTEN.fullmatch(value.strip())):
        raise ValueError(_EXPECTED)
    digits = found["digits"].strip()
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits) and not found["before"]:
        # Where the sign goes first, a comma is never a decimal point.
        whole, part = digits.replace(",", ""), digits.replace(",", ".")
        raise AmbiguousAmount(
            phrase("{typed} can be read in two ways; write {whole} or {part}", typed=digits, whole=whole, part=part)
        )
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", digits):
        digits = digits.replace(",", "")
    elif re.fullmatch(r"[1-9]\d{0,2}(\s\d{3})+([.,]\d+)?", digits):
        digits = "".join(digits.split())
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        raise ValueError(_EXPECTED) from None


Usd = Annotated[float, Field(ge=0, le=1e9), BeforeValidator(_as_number)]
PositiveUsd = Annotated[float, Field(gt=0, le=1e9), BeforeValidator(_as_number)]


def micro(usd: float) -> int:
    return round(Decimal(str(usd)) * DOLLAR)


def whole_cents(amount: int) -> int:
    """Rounds up to whole cents, so that a button can show exactly the amount that it approves."""
    return -(-amount // CENT) * CENT


def dollars(amount: int) -> str:
    """An amount for people to read: in cents, or with more places where cents would hide it."""
    return language.amount(f"{'-' if amount < 0 else ''}{_unsigned_dollars(abs(amount))}")


def _unsigned_dollars(amount: int) -> str:
    if amount % CENT and amount < 10 * CENT:
        return f"${max(amount, 100) / DOLLAR:.4f}".rstrip("0").ljust(5, "0")
    return f"${amount / DOLLAR:,.2f}"


def exact_usd(amount: int) -> str:
    """An amount for a form's field. It is not rounded, so that saving the form unchanged keeps the amount."""
    whole, part = divmod(amount, DOLLAR)
    return f"{whole}.{f'{part:06}'.rstrip('0'):0<2}"


def cost_in_parts(cost: int, assumed: int, ceiling: int | None = None) -> tuple[str, str]:
    """A cost as people see it everywhere: the figure, and how it divides if a part of it is only assumed."""
    figure = dollars(cost) if ceiling is None else phrase("{cost} of {cap}", cost=dollars(cost), cap=dollars(ceiling))
    if not assumed:
        return figure, ""
    # Translators: "assumed" is the cost of calls that failed, and may or may not have been billed.
    division = phrase("{billed} billed, {assumed} assumed", billed=dollars(cost - assumed), assumed=dollars(assumed))
    return phrase("at most {cost}", cost=figure), division


def cost_in_words(cost: int, assumed: int, ceiling: int | None = None) -> str:
    """Such as "$0.02 of $1.00", or "at most $0.29 of $1.00 ($0.02 billed, $0.27 assumed)"."""
    figure, division = cost_in_parts(cost, assumed, ceiling)
    return joined([figure, " (", division, ")"], "") if division else figure


def cost_as_json(cost: int, assumed: int) -> dict[str, float]:
    return {"spent_usd": cost / DOLLAR, "billed_usd": (cost - assumed) / DOLLAR, "assumed_usd": assumed / DOLLAR}
