"""The languages, with their catalogues and their forms of numbers and dates. English needs no Babel."""

import re
from datetime import datetime
from decimal import Decimal
from functools import cache
from gettext import GNUTranslations, NullTranslations
from io import BytesIO
from pathlib import Path

ENGLISH = "en"
LANGUAGES = {ENGLISH: "English", "de": "Deutsch", "es": "Español", "ru": "Русский", "zh": "中文"}
CATALOGUES = Path(__file__).with_name("catalogues")
_IN_ENGLISH = {"english": ENGLISH, "german": "de", "spanish": "es", "russian": "ru", "chinese": "zh"}


def language_of(text: str) -> str | None:
    """Reads a tag such as "de-AT" or "zh_Hans", or a language's name. Returns None for one that Purser lacks."""
    names = _IN_ENGLISH | {name.casefold(): code for code, name in LANGUAGES.items()}
    word = re.split(r"[-_.]", text.strip().casefold())[0]
    return word if word in LANGUAGES else names.get(word)


class English:
    catalogue = NullTranslations()

    def number(self, value: float) -> str:
        return f"{value:,}" if isinstance(value, int) else f"{value:,g}"

    def dollars(self, digits: str, english: str) -> str:
        return english

    def date(self, when: datetime, skeleton: str, english: str) -> str:
        return english


class Translated:
    def __init__(self, language: str) -> None:
        from babel.messages.mofile import write_mo
        from babel.messages.pofile import read_po

        self._language = language
        with (CATALOGUES / f"{language}.po").open("rb") as source:
            write_mo(compiled := BytesIO(), read_po(source, language), use_fuzzy=False)
        self.catalogue = GNUTranslations(BytesIO(compiled.getvalue()))

    def number(self, value: float) -> str:
        from babel.numbers import format_decimal

        return format_decimal(value, locale=self._language)

    def dollars(self, digits: str, english: str) -> str:
        from babel.numbers import format_currency

        return format_currency(Decimal(digits), "USD", locale=self._language, decimal_quantization=False)

    def date(self, when: datetime, skeleton: str, english: str) -> str:
        from babel.dates import format_skeleton

        return format_skeleton(skeleton, when, locale=self._language)


@cache
def locale(language: str) -> English | Translated:
    return Translated(language) if language != ENGLISH and language in LANGUAGES else English()
