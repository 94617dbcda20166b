"""Finds the phrases in the code. Run as a program, by scripts/phrases, it merges them into each catalogue."""

from functools import cache
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po, write_po

from purser_common.language.locales import CATALOGUES, ENGLISH, LANGUAGES

ROOT = Path(__file__).parents[3]
KEYWORDS = {"gettext": None, "phrase": None, "ngettext": (1, 2), "plural_phrase": (1, 2), "pgettext": ((1, "c"), 2)}
TRANSLATED = [language for language in LANGUAGES if language != ENGLISH]


@cache
def in_the_code():
    found = Catalog()
    for package in ("bot", "channels", "engine", "purser_common"):
        for file, _, text, notes, context in extract_from_dir(
            ROOT / package, keywords=KEYWORDS, comment_tags=("Translators:",), strip_comment_tags=True
        ):
            found.add(text, locations=[(f"{package}/{file}", None)], auto_comments=notes, context=context)
    return found


def catalogue(language):
    with (CATALOGUES / f"{language}.po").open("rb") as file:
        return read_po(file, language)


def forms(text):
    return [text] if isinstance(text, str) else list(text)


def is_translated(message):
    return message is not None and not message.fuzzy and all(forms(message.string or ""))


def save(language, messages):
    with (CATALOGUES / f"{language}.po").open("wb") as file:
        write_po(file, messages, width=0, ignore_obsolete=True, include_lineno=False, sort_by_file=True)


if __name__ == "__main__":
    for language in TRANSLATED:
        messages = catalogue(language)
        messages.update(in_the_code(), no_fuzzy_matching=True, update_creation_date=False)
        save(language, messages)
        print(f"{language}: {sum(not is_translated(message) for message in messages if message.id)} to translate")
