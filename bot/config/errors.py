"""A validation error in a person's terms: the key's path, what is wrong, and the nearest right name."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeGuard, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from engine.values import Refusal, did_you_mean

Model = TypeVar("Model", bound=BaseModel)

_PLAIN = {
    "missing": "is required",
    "model_type": "should be a section with keys of its own",
    "dict_type": "should be a section with keys of its own",
    "tuple_type": "should be a list",
    "int_parsing": "should be a whole number",
    "int_from_float": "should be a whole number",
    "float_parsing": "should be a number",
    "bool_parsing": "should be true or false",
    "string_type": "should be text in quotes",
}


def validated(model: type[Model], data: Any, prefix: str = "") -> Model:
    """Raises Refusal, with a line for each mistake. No line repeats a value that could be a secret."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        lines = dict.fromkeys(_line(model, problem, prefix) for problem in error.errors(include_url=False))
        raise Refusal("\n".join(lines)) from None


def _line(model: type[BaseModel], problem: ErrorDetails, prefix: str) -> str:
    location = [part for part in problem["loc"] if part != "[key]"]
    path = (prefix + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)).lstrip(".")
    if problem["type"] == "extra_forbidden":
        return f"{path}: unknown key.{_suggestion(model, location)}"
    text = _PLAIN.get(problem["type"]) or re.sub(r"^(Value error, |Input |String )", "", problem["msg"])
    if problem["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", text)
        return f"{path}: {text}.{did_you_mean(str(problem['input']), choices)}"
    return f"{path}: {text.rstrip('.')}." if path else f"{text.rstrip('.')}."


def _suggestion(root: type[BaseModel], location: Sequence[Any]) -> str:
    *parents, key = location
    section: Any = root
    for part in parents:
        if _is_model(section):
            section = section.model_fields[part].annotation if part in section.model_fields else None
        else:
            section = next(_models_in(section), None)  # a name in a table of tables, or a place in a list
        if get_origin(section) not in (dict, tuple, list):
            section = next(_models_in(section), None)
    if not _is_model(section):
        return ""
    # In TOML a key belongs to the last heading above it, which is easy to get wrong.
    for name, field in section.model_fields.items():
        if _is_model(field.annotation) and key in field.annotation.model_fields:
            return f" It belongs under [{'.'.join([*map(str, parents), name])}]."
    if close := did_you_mean(key, section.model_fields):
        return close
    return " It belongs at the top of the file, above every [section]." if parents and key in root.model_fields else ""


def _is_model(annotation: Any) -> TypeGuard[type[BaseModel]]:
    return get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if _is_model(annotation):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
