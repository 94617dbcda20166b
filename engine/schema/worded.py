"""A base for stored values whose text a chat shows later, in a language that is not known yet."""

from typing import Any, Self

from pydantic import (
    ModelWrapValidatorHandler,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from engine.values import Value
from purser_common.language import Phrase

WORDING = "wording"


class Worded(Value):
    """A field that is given a phrase, or a tuple with phrases, still has it after being stored and read.

    The field is stored in English as any other is. The phrases' codes and values go beside it, under "wording".
    """

    @model_validator(mode="wrap")
    @classmethod
    def _with_phrases(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        value = validate(data)  # it gives plain strings
        if isinstance(data, dict):
            for name, recipe in (data.get(WORDING) or _recipes(data)).items():
                if text := vars(value).get(name):
                    vars(value)[name] = _restored(text, recipe)
        return value

    @model_serializer(mode="wrap")
    def _with_recipes(self, serialize: SerializerFunctionWrapHandler, info: SerializationInfo):  # type: ignore[no-untyped-def]  # noqa: ANN202
        """It has no return type, since pydantic would publish that in place of the fields."""
        data = serialize(self)
        if not info.mode_is_json() or info.include is not None:  # it is being shown, and not stored
            return data
        recipes = {name: recipe for name, recipe in _recipes(vars(self)).items() if name in data}
        return {**data, WORDING: recipes} if recipes else data


def _recipes(fields: dict[str, Any]) -> dict[str, Any]:
    found = {}
    for name, value in fields.items():
        if isinstance(value, Phrase):
            found[name] = value.recipe
        elif isinstance(value, tuple | list) and any(isinstance(item, Phrase) for item in value):
            found[name] = [item.recipe if isinstance(item, Phrase) else None for item in value]
    return found


def _restored(text: Any, recipe: Any) -> Any:
    if isinstance(recipe, list):
        return type(text)(map(_restored, text, recipe))
    return text if recipe is None else Phrase(recipe, text)
