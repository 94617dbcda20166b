"""A file of tasks, each with the answer that is expected. Nothing in the file is ever executed."""

import re
from collections import Counter
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from bot.config import file
from bot.evaluation.answers import as_items, as_number, as_text
from engine.values import Refusal, Settings, did_you_mean

SHIPPED = Path(__file__).with_name("tasks.toml")
MOST_PROBLEMS_SHOWN = 10

_CHECKS = ("number", "text", "set", "sequence", "pattern")
_Word = Annotated[str, Field(min_length=1)]
_Words = Annotated[
    tuple[_Word, ...],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]


class Task(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    id: str = Field(min_length=1, max_length=60)
    prompt: str = Field(min_length=1)
    number: int | float | None = None
    tolerance: float = Field(0, ge=0)
    text: _Words | None = None  # any one of these
    set: _Words | None = None
    sequence: _Words | None = None
    pattern: _Word | None = None

    @field_validator("number", mode="before")
    @classmethod
    def _is_a_number(cls, value: Any) -> Any:
        if type(value) not in (int, float) or not abs(value) < 1e300:
            raise ValueError("should be a number, without quotes")
        return value

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        return pattern

    @field_validator("set", "sequence")
    @classmethod
    def _can_be_told_apart(cls, items: tuple[str, ...]) -> tuple[str, ...]:
        if as_items(", ".join(items)) != list(map(as_text, items)):
            raise ValueError('an item can\'t hold a comma, a semicolon or "and", which separate items')
        return items

    @model_validator(mode="after")
    def _has_one_check(self) -> Self:
        if sum(getattr(self, check) is not None for check in _CHECKS) != 1:
            raise ValueError(f"needs exactly one of {', '.join(_CHECKS)}")
        if self.tolerance and self.number is None:
            raise ValueError("tolerance goes with number")
        return self

    @property
    def objective(self) -> str:
        """What a run and a plain call are both told, word for word."""
        what = "the answer"
        if self.number is not None:
            what = "one number"
        elif self.set or self.sequence:
            what = "the items, separated by commas"
        return f'{self.prompt}\n\nEnd with a line that begins with "Answer:" and holds nothing but {what}.'

    def accepts(self, answer: str) -> bool:
        if self.number is not None:
            given = as_number(answer)
            return given is not None and abs(given - Fraction(str(self.number))) <= Fraction(str(self.tolerance))
        if self.text:
            return as_text(answer) in map(as_text, self.text)
        if self.set:
            return {*as_items(answer)} == {*map(as_text, self.set)}
        if self.sequence:
            return as_items(answer) == list(map(as_text, self.sequence))
        return re.fullmatch(self.pattern or "", answer, re.IGNORECASE) is not None


def load(path: Path) -> list[Task]:
    """Raises Refusal, which names each mistake and the task that it is in."""
    data = file.read(path)
    entries = data.get("task")
    if data.keys() != {"task"} or not isinstance(entries, list) or not entries:
        raise Refusal(f"{path} should hold one [[task]] table for each task, and nothing else.")
    tasks, problems = [], []
    for position, entry in enumerate(entries, 1):
        try:
            tasks.append(Task.model_validate(entry))
        except ValidationError as error:
            name = f" ({str(entry['id'])[:60]})" if isinstance(entry, dict) and "id" in entry else ""
            problems += [f"task {position}{name}: {_described(found)}" for found in error.errors()]
    problems += [f"the id {name} is used more than once." for name, n in Counter(t.id for t in tasks).items() if n > 1]
    if problems:
        more = [f"and {left} more."] if (left := len(problems) - MOST_PROBLEMS_SHOWN) > 0 else []
        raise Refusal("\n  ".join([f"{path} has mistakes:", *problems[:MOST_PROBLEMS_SHOWN], *more]))
    return tasks


def _described(problem: Any) -> str:
    key = str(problem["loc"][0]) if problem["loc"] else ""
    match problem["type"]:
        case "extra_forbidden":
            return f"there is no key {key[:60]}.{did_you_mean(key, Task.model_fields)}"
        case "missing":
            return f"{key} is missing."
        case "model_type":
            return "should be a [[task]] table."
    return f"{key and f'{key}: '}{problem['msg'].removeprefix('Value error, ')}."
