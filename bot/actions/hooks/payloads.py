"""Reads a delivery's JSON, and applies a hook's filter and its choice of fields."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs

from bot.config.hooks import HookSettings, as_text
from engine.store.text import mended
from engine.values import Refusal

DEEPEST = 100  # levels of lists and objects


def parsed(body: bytes) -> Any:
    """Reads JSON, also from the form field in which GitHub sends it by default. Raises Refusal."""
    too_deep = Refusal(f"The JSON is nested more than {DEEPEST} levels deep.", code="not_json")
    try:
        is_a_form = body.startswith(b"payload=")
        payload = json.loads(parse_qs(body.decode(), keep_blank_values=True)["payload"][0] if is_a_form else body)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise Refusal(f"The body should be JSON. {error.msg}: {where}.", code="not_json") from None
    except UnicodeError:
        raise Refusal("The body should be JSON, in UTF-8.", code="not_json") from None
    except ValueError:
        raise Refusal("The JSON has a number with thousands of digits.", code="not_json") from None
    except RecursionError:
        raise too_deep from None
    level = [payload]
    for _ in range(DEEPEST + 1):
        level = [inner for value in level for inner in _inside(value)]
    if level:
        raise too_deep
    return payload


def why_unwanted(hook: HookSettings, event: str, payload: Any) -> str | None:
    """Names the setting that keeps a delivery out, or returns None if it is wanted."""
    if hook.events and not _matches(event.lower(), tuple(map(str.lower, hook.events))):
        return "Its X-GitHub-Event is not among the hook's events."
    for path, values in hook.filter.items():
        if not _has(payload, path, values):
            return f"Its {path} does not match the hook's filter."
    for path, values in hook.ignore.items():
        if _has(payload, path, values):
            return f"Its {path} is one that the hook ignores."
    return None


def kept(hook: HookSettings, payload: Any) -> str:
    """What a run gets of a payload, as JSON on one line. If it has none of the hook's fields, that is all of it."""
    found = {path: values for path in hook.fields if (values := list(_at(payload, path)))}
    chosen = {path: values if values[1:] else values[0] for path, values in found.items()}
    return mended(json.dumps(chosen or payload, ensure_ascii=False, separators=(",", ":")))


def _has(payload: Any, path: str, wanted: tuple[str, ...]) -> bool:
    found = (one for value in _at(payload, path) for one in (value if isinstance(value, list) else [value]))
    return any(_matches(as_text(one), wanted) for one in found)


def _matches(text: str, wanted: tuple[str, ...]) -> bool:
    return any(text.startswith(value[:-1]) if value.endswith("*") else text == value for value in wanted)


def _at(value: Any, path: str) -> Iterator[Any]:
    """The values at a path. A list stands for each of its items, and a key may itself hold dots."""
    if isinstance(value, list):
        for item in value:
            yield from _at(item, path)
    elif isinstance(value, dict):
        if path in value:
            yield value[path]
        for dot in (index for index, character in enumerate(path) if character == "."):
            yield from _at(value.get(path[:dot]), path[dot + 1 :])


def _inside(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
