"""English strings that remember how they were put together, so that they can be stored and translated later."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Self

from purser_common.language.locales import ENGLISH, locale

# JSON. A string or a number stands for itself, and an object for a phrase: see `rendered`. Events store recipes.
Recipe = Any


class Phrase(str):
    """Any operation on it, such as `+` or an f-string, gives a plain English string, which is never translated."""

    recipe: Recipe

    def __new__(cls, recipe: Recipe, english: str | None = None) -> Self:
        self = super().__new__(cls, rendered(recipe, ENGLISH) if english is None else english)
        self.recipe = recipe
        return self

    def __getnewargs__(self) -> tuple[Recipe, str]:  # type: ignore[override]
        return self.recipe, str.__str__(self)

    def __str__(self) -> str:
        return self  # so that `str(error)` keeps the phrase that the error was made with


def phrase(message: str, /, **values: object) -> Phrase:
    """`message` is a literal with `{name}` for each value. A value may be a phrase, and a number gets separators."""
    return Phrase({"code": message, "values": recipes_of(values)})


def plural_phrase(one: str, many: str, count: int, /, **values: object) -> Phrase:
    """Like `phrase`, in the form that suits `count`, which is also the value of `{count}`."""
    return Phrase({"code": one, "plural": many, "values": recipes_of({**values, "count": count})})


def joined(parts: Iterable[str | None], separator: str = " ") -> Phrase:
    """Joins whole sentences or the items of a list, and leaves out those that are empty."""
    return Phrase({"parts": [recipe_of(part) for part in parts if part], "separator": separator})


def amount(english: str) -> Phrase:
    """An amount of dollars that is written like "-$1,200.50"."""
    return Phrase({"usd": english.replace("$", "").replace(",", ""), "english": english}, english)


def date_in_words(when: datetime, skeleton: str, english: str) -> Phrase:
    """A date or a local time. Other languages show the fields that the CLDR `skeleton` names, such as "MMMEd"."""
    return Phrase({"date": when.replace(tzinfo=None).isoformat(), "skeleton": skeleton, "english": english}, english)


def in_other_words(english: str, other: Phrase) -> Phrase:
    """For English that a library writes, and that can't be translated. Other languages say `other` in its place."""
    return Phrase({"english": english, "otherwise": other.recipe})


def recipe_of(value: object) -> Recipe:
    if isinstance(value, BaseException):
        value = str(value)
    return value.recipe if isinstance(value, Phrase) else value if isinstance(value, int | float) else str(value)


def recipes_of(values: dict[str, object]) -> dict[str, Recipe]:
    return {name: recipe_of(value) for name, value in values.items()}


def rendered(recipe: Recipe, language: str) -> str:
    """A message that the catalogue lacks, such as one from an older release, comes out in English."""
    forms = locale(language)
    match recipe:
        case int() | float():
            return forms.number(recipe)
        case {"code": one, "plural": many, "values": values}:
            return filled(forms.catalogue.ngettext(one, many, values["count"]), values, language)
        case {"code": message, "values": values}:
            return filled(forms.catalogue.gettext(message), values, language)
        case {"parts": parts, "separator": separator}:
            return str(separator).join(rendered(part, language) for part in parts)
        case {"usd": digits, "english": english}:
            return forms.dollars(digits, english)
        case {"date": when, "skeleton": skeleton, "english": english}:
            return forms.date(datetime.fromisoformat(when), skeleton, english)
        case {"english": english, "otherwise": other}:
            return str(english) if language == ENGLISH else rendered(other, language)
    return str(recipe)


def filled(template: str, values: dict[str, Recipe], language: str) -> str:
    return template.format_map({name: rendered(value, language) for name, value in values.items()})
