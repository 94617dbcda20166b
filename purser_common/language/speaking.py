"""Translates into the language of the chat that is being written to."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from purser_common.language.locales import ENGLISH, locale
from purser_common.language.phrases import Phrase, filled, recipes_of, rendered

_language: ContextVar[str] = ContextVar("language", default=ENGLISH)


@contextmanager
def speaking(language: str) -> Iterator[None]:
    """Sets the language for the block, and for the tasks and transactions that it starts."""
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


def current() -> str:
    return _language.get()


def gettext(message: str, /, **values: object) -> str:
    """Translates a literal with `{name}` for each value. A value that is a phrase or a number is translated too."""
    return filled(locale(current()).catalogue.gettext(message), recipes_of(values), current())


def ngettext(one: str, many: str, count: int, /, **values: object) -> str:
    """Like `gettext`, in the form that suits `count`, which is also the value of `{count}`."""
    template = locale(current()).catalogue.ngettext(one, many, count)
    return filled(template, recipes_of({**values, "count": count}), current())


def pgettext(context: str, message: str, /, **values: object) -> str:
    """Like `gettext`, for words whose translation depends on where they stand, such as on a "button"."""
    return filled(locale(current()).catalogue.pgettext(context, message), recipes_of(values), current())


def translated(text: str) -> str:
    """Translates a phrase. Any other text stays as it is."""
    if not isinstance(text, Phrase):
        return text
    return in_english(text) if current() == ENGLISH else rendered(text.recipe, current())


def in_english(text: str) -> str:
    """Gives a plain string, for code that takes no subclass of `str`, as `pathlib` doesn't."""
    return str.__str__(text)
