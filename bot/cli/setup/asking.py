"""Questions on a terminal. The answers may also come through a pipe, one on each line."""

import getpass
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from engine.money import Usd
from engine.values import Refusal

T = TypeVar("T")


class NoAnswer(Refusal):
    """The input has ended."""


def text(question: str, default: str | None = None, *, hidden: bool = False) -> str:
    prompt = f"{question}{f' [{default}]' if default else ''}: "
    while not (answer := _line(prompt, hidden=hidden)):
        if default is not None:
            return default
    return answer


def parsed(question: str, parse: Callable[[str], T], default: str | None = None) -> T:
    """Asks until `parse` raises no ValueError. The error's text is shown."""
    while True:
        try:
            return parse(text(question, default))
        except ValueError as error:
            print(f"  {error}")


def yes(question: str, *, default: bool) -> bool:
    def parse(answer: str) -> bool:
        if answer.lower() not in ("", "y", "yes", "n", "no"):
            raise ValueError("Answer y or n.")
        return answer.lower().startswith("y") if answer else default

    return parsed(f"{question} [{'Y/n' if default else 'y/N'}]", parse, "")


def choice(question: str, options: Mapping[str, str], default: str) -> str:
    """Asks for one of `options`, which maps each name to a note. People answer with a number or a name's start."""
    _show(question, options)
    return parsed("Your choice", partial(_chosen, options), default)


def choices(question: str, options: Mapping[str, str], default: str) -> list[str]:
    """Like `choice`, for one or several of the options, with commas between them."""

    def parse(answer: str) -> list[str]:
        return [_chosen(options, part.strip()) for part in answer.strip(", ").split(",")]

    _show(question, options)
    return parsed("Your choice, or several with commas", parse, default)


def _show(question: str, options: Mapping[str, str]) -> None:
    print(f"\n{question}")
    for number, (name, note) in enumerate(options.items(), 1):
        print(f"  {number}. {name}{f' ({note})' if note else ''}")


def _chosen(options: Mapping[str, str], answer: str) -> str:
    answer = answer.lower()
    exact = [name for number, name in enumerate(options, 1) if answer in (str(number), name.lower())]
    found = exact or [name for name in options if name.lower().startswith(answer)]
    if len(found) != 1:
        raise ValueError(f"Answer with a number from 1 to {len(options)}.")
    return found[0]


def usd(question: str, default: str | None = None) -> float:
    def parse(answer: str) -> float:
        try:
            amount: float = TypeAdapter(Usd).validate_python(answer)
        except ValidationError:
            raise ValueError("Answer with an amount in dollars, such as 2.50.") from None
        return int(amount) if amount.is_integer() else amount

    return parsed(question, parse, default)


def _line(prompt: str, *, hidden: bool) -> str:
    try:
        if sys.stdin.isatty():
            return (getpass.getpass(prompt) if hidden else input(prompt)).strip()
        print(prompt, flush=True)
        return input().strip().lstrip("\ufeff")  # PowerShell may begin a pipe with a byte order mark
    except EOFError:
        raise NoAnswer("The answers ended before the questions did. Nothing was changed.") from None
