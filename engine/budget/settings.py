"""A named budget as people write it, in the config or in the console."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from engine.money import Usd
from engine.values import Settings, shortened

__all__ = ["BudgetSettings", "BudgetsByName"]

MOST_LISTED = 1000
OTHER_PLACES = ("console", "api")  # work can be asked for here, so they may stand among the chats


def budget_name(name: str) -> str:
    """Returns the name in lower case, or raises ValueError."""
    if not re.fullmatch(r"[^\W_][\w-]{0,39}", name := name.strip().lower()):
        raise ValueError("a budget's name is 1 to 40 letters, digits, hyphens or underscores")
    return name


def _with_channel(item: str, example: str) -> str:
    found = re.fullmatch(r"([A-Za-z][\w-]*):(\S{1,255})", item)
    # A name in place of an id would match nothing, and so limit nothing. Matrix's ids begin with @ but hold a colon.
    if not found or not item.isprintable() or re.fullmatch(r"#.*|@[^:]*", found[2]):
        raise ValueError(f"each should be a channel and an id on it, such as {example}")
    return f"{found[1].lower()}:{found[2]}"


def _person(item: str) -> str:
    return _with_channel(item, "slack:U0123ABCD or telegram:123")


def _chat(item: str) -> str:
    return item.lower() if item.lower() in OTHER_PLACES else _with_channel(item, "slack:C0123ABCD or telegram:-100123")


def _list_of(read: Callable[[str], str]) -> BeforeValidator:
    def items(given: Any) -> Any:
        if isinstance(given, str):
            given = given.replace(",", " ").split()
        if not isinstance(given, list | tuple):
            return given
        return tuple(dict.fromkeys(read(str(item).strip()) for item in given))

    return BeforeValidator(items)


class BudgetSettings(Settings):
    """Work counts in a budget if its chat, its person or its blueprint is listed."""

    chats: Annotated[tuple[str, ...], Field(max_length=MOST_LISTED), _list_of(_chat)] = ()
    people: Annotated[tuple[str, ...], Field(max_length=MOST_LISTED), _list_of(_person)] = ()
    blueprints: Annotated[tuple[str, ...], Field(max_length=MOST_LISTED), _list_of(str.lower)] = ()
    daily_usd: Usd | None = None
    monthly_usd: Usd | None = None  # with neither amount, the budget only counts
    managers: Annotated[tuple[str, ...], Field(max_length=MOST_LISTED), _list_of(_person)] = ()

    @model_validator(mode="after")
    def _covers_something(self) -> Self:
        if not (self.chats or self.people or self.blueprints):
            raise ValueError("covers nothing: list some chats, people or blueprints")
        return self


def _by_proper_name(given: dict[str, BudgetSettings]) -> dict[str, BudgetSettings]:
    named: dict[str, BudgetSettings] = {}
    for written, budget in given.items():
        try:
            name = budget_name(written)
        except ValueError as error:
            raise ValueError(f"{shortened(written, 60)!r} can't be used: {error}") from None
        if name in named:
            raise ValueError(f"has two budgets named {name}, since names ignore case")
        named[name] = budget
    return named


BudgetsByName = Annotated[dict[str, BudgetSettings], AfterValidator(_by_proper_name)]
