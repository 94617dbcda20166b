"""Turns pydantic's errors into plain ones: the key's path, what is wrong, and the key that was probably meant."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeGuard, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from engine.values import Refusal, did_you_mean, nearest

Model = TypeVar("Model", bound=BaseModel)
Location = Sequence[str | int]
Form = Literal["toml", "json", "assignments"]  # how the data was written

MOST_KEYS_LISTED = 16
_SECTION = "should be a section with keys of its own"
_PLAIN = {
    "missing": "is required",
    "model_type": _SECTION,
    "dict_type": _SECTION,
    "tuple_type": 'should be a list in brackets, such as ["a", "b"]',
    "string_too_short": "should not be empty",
    "string_pattern_mismatch": "should be a name alone, with no spaces and no scheme such as https://",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "should be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing", "decimal_type", "decimal_parsing"), "should be a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "should be true or false"),
    **dict.fromkeys(("string_type", "path_type"), "should be text in quotes"),
}


class InvalidSettings(Refusal):
    """Its text has a line for each problem. `problems` has the same reasons by key, such as "plan.model"."""

    code = "invalid_settings"

    def __init__(self, problems: Mapping[str, str]) -> None:
        lines = (f"{key}: {why}" if key else why for key, why in problems.items())
        super().__init__("\n".join(lines), keys=", ".join(problems))
        self.problems = dict(problems)


def validated(model: type[Model], data: Any, prefix: str = "", *, form: Form = "toml") -> Model:
    """Reads `data` as `model`, or raises InvalidSettings. No reason repeats a value, which could be a secret."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = error.errors(include_url=False)
    # A required key that was misspelt is one mistake, not two.
    misspelt = {
        (*problem["loc"][:-1], _intended_key(str(problem["loc"][-1]), _keys(model, problem["loc"][:-1])))
        for problem in problems
        if problem["type"] == "extra_forbidden"
    }
    reasons: dict[str, list[str]] = {}
    for problem in problems:
        if problem["type"] != "missing" or problem["loc"] not in misspelt:
            location = [part for part in problem["loc"] if part != "[key]"]
            reasons.setdefault(_path([prefix, *location]), []).append(_reason(model, problem, location, prefix, form))
    raise InvalidSettings({key: " ".join(dict.fromkeys(found)) for key, found in reasons.items()})


def _reason(root: type[BaseModel], problem: ErrorDetails, location: Location, prefix: str, form: Form) -> str:
    if problem["type"] == "extra_forbidden":
        is_heading = isinstance(problem["input"], dict)
        return f"unknown key.{_suggestion(root, location, prefix, form, is_heading=is_heading)}"
    if form == "json" and problem["type"] in ("model_type", "dict_type"):
        keys = _keys(root, location)
        listed = f" with the keys {', '.join(keys)}" if 0 < len(keys) <= MOST_KEYS_LISTED else ""
        return f"should be an object{listed}."
    if problem["type"] == "model_type" and location and location[-1] in _keys(root, location):
        return f"belongs in a section with a name, such as [{_path([prefix, *location[:-1]])}.default]."
    if problem["type"] == "model_type" and isinstance(problem["input"], list):
        return "should be one section, with single brackets around its heading."
    text = _PLAIN.get(problem["type"]) or re.sub(r"^(Value error, |Input |String )", "", problem["msg"])
    if problem["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", text)
        return f"{text}.{did_you_mean(str(problem['input']), choices)}"
    return f"{text.rstrip('.')}."


def _path(location: Location) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def _suggestion(root: type[BaseModel], location: Location, prefix: str, form: Form, *, is_heading: bool) -> str:
    """Advice for an unknown key: its right spelling, the section that it belongs in, or the keys that exist."""
    *parents, key = location
    keys = _keys(root, parents)

    def with_the_key(candidates: Iterator[Location]) -> list[str]:
        return [_path([prefix, *section]) for section in candidates if key in _keys(root, section)]

    # In TOML a key belongs to the last heading above it, which is easy to get wrong.
    above = with_the_key(parents[:depth] for depth in reversed(range(len(parents))))
    sections, close = with_the_key(_sections_in(root, parents)) or above[:1], _intended_key(str(key), keys)
    if close and (is_heading or not sections):
        return f" Did you mean {close}?"
    if sections and form != "toml":
        return f" Did you mean {' or '.join(_path([section, key]) for section in sections)}?"
    if sections == [""]:
        return " It belongs at the top of the file, above every [section]."
    if sections:
        return f" It belongs under {' or '.join(f'[{section}]' for section in sections)}."
    listed = f" The keys here are {', '.join(keys)}." if 0 < len(keys) <= MOST_KEYS_LISTED else ""
    beside = [f"[{section}]" for section in with_the_key(_sections_in(root, parents[:-1]))]
    where = " and ".join(filter(None, [", ".join(beside[:-1]), *beside[-1:]]))
    return listed + (f" There is a key of that name under {where}." if where else "")


def _intended_key(key: str, keys: list[str]) -> str | None:
    """The known key nearest to a misspelt one. A missing unit is tried first: "cap" means cap_usd, not on_cap."""
    return nearest(key, [known for known in keys if known.startswith(f"{key.lower()}_")]) or nearest(key, keys)


def _sections_in(root: type[BaseModel], location: Location) -> Iterator[Location]:
    """The sections directly inside `location`. NAME stands for a name that the user chooses, as in [models.NAME]."""
    for key in _keys(root, location):
        yield (*location, key) if _keys(root, (*location, key)) else (*location, key, "NAME")


def _keys(root: type[BaseModel], location: Location) -> list[str]:
    """The keys of the section at `location`, or none if something else is there."""
    here: Any = root
    for part in location:
        if _is_model(here):
            here = here.model_fields[part].annotation if part in here.model_fields else None
            if get_origin(here) in (dict, tuple, list):
                continue  # the next part is a name in a table of tables, or a place in a list
        here = next(_models_in(here), None)
    return list(here.model_fields) if _is_model(here) else []


def _is_model(annotation: Any) -> TypeGuard[type[BaseModel]]:
    return get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if _is_model(annotation):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
