"""What a benchmark reports."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None  # the target, where there is one
    at_least: float | None = None

    @property
    def missed(self) -> bool:
        # Written with `not`, so that NaN misses too.
        too_high = self.at_most is not None and not self.value <= self.at_most
        return too_high or (self.at_least is not None and not self.value >= self.at_least)


class NotDone(Exception):
    """The work that was to be measured did not happen, so there is no figure."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise NotDone(otherwise)


def table(figures: Sequence[Figure]) -> str:
    width = max(len(figure.name) for figure in figures)
    lines = []
    for figure in figures:
        bounds = {"at least": figure.at_least, "at most": figure.at_most}
        target = ", ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)
        target += ": MISSED" if figure.missed else ""
        lines.append(f"  {figure.name:{width}} {_rounded(figure.value):>9} {figure.unit:6} {target}".rstrip())
    return "\n".join(lines)


def _rounded(value: float) -> str:
    decimals = 0 if isinstance(value, int) or abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{decimals}f}"
