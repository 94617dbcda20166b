"""Dollars as people write them, and the integer micro-dollars that everything is counted in."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

DOLLAR = 1_000_000
CENT = 10_000


def _as_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be an amount in dollars, such as 0.50")
    if not isinstance(value, str):
        return value
    text = re.sub(r"(?i)usd|us\$|\$|\s", "", value)
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    elif re.fullmatch(r"\d+,\d+", text):
        text = text.replace(",", ".")
    try:
        return float(text)
    except ValueError:
        raise ValueError("should be an amount in dollars, such as 0.50") from None


Usd = Annotated[float, Field(ge=0, le=1e9), BeforeValidator(_as_number)]
PositiveUsd = Annotated[float, Field(gt=0, le=1e9), BeforeValidator(_as_number)]


def micro(usd: float) -> int:
    return round(Decimal(str(usd)) * DOLLAR)


def whole_cents(amount: int) -> int:
    """Rounds up, so that an amount on a button is exactly the amount that it stands for."""
    return -(-amount // CENT) * CENT


def dollars(amount: int) -> str:
    """For people: cents, or more places where cents would hide the amount."""
    if amount < 0:
        return f"-{dollars(-amount)}"
    if amount % CENT and amount < 10 * CENT:
        return f"${max(amount, 100) / DOLLAR:.4f}".rstrip("0").ljust(5, "0")
    return f"${amount / DOLLAR:,.2f}"
