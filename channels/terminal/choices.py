"""Buttons as numbers to type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

from channels.messages import Button


@dataclass(frozen=True)
class Choice:
    number: int
    button: Button
    message_id: str

    def is_named(self, typed: str) -> bool:
        """An amount need not be typed: "approve" names "Approve +$0.50"."""
        label = self.button.label.casefold()
        return typed.casefold() in (label, label.partition(" +$")[0])


class Choices:
    """No two open choices share a number, so a question that appears while someone types can't take their answer."""

    def __init__(self) -> None:
        self.open: list[Choice] = []

    def offer(self, message_id: str, buttons: Sequence[Button]) -> list[Choice]:
        numbers = count(max((choice.number for choice in self.open), default=0) + 1)
        new = [Choice(next(numbers), button, message_id) for button in buttons]
        self.open += new
        return new

    def withdraw(self, which: Callable[[Choice], bool]) -> None:
        self.open = [choice for choice in self.open if not which(choice)]

    def find(self, typed: str) -> Choice | None:
        """By its label, else by its number."""
        typed = typed.strip()
        named = (choice for choice in self.open if choice.is_named(typed))
        numbered = (choice for choice in self.open if str(choice.number) == typed)
        return next(named, None) or next(numbered, None)
