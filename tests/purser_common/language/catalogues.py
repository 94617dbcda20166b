"""Finds the phrases in the code. Run as a program, by scripts/phrases, it merges them into each catalogue."""

import ast
from functools import cache
from itertools import takewhile
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.pofile import read_po, write_po

from purser_common.language.locales import CATALOGUES, ENGLISH, LANGUAGES

ROOT = Path(__file__).parents[3]
# Each marking function, and what its first arguments are.
MARKERS = {
    "gettext": ("one",),
    "phrase": ("one",),
    "ngettext": ("one", "many"),
    "plural_phrase": ("one", "many"),
    "pgettext": ("context", "one"),
}
NOTE = "# Translators:"
TRANSLATED = [language for language in LANGUAGES if language != ENGLISH]


@cache
def marked_calls():
    """Reads the syntax tree, which also shows each call's values. A text that is no literal is an error."""
    found = []
    for path in sorted(path for package in ("bot", "channels", "engine") for path in (ROOT / package).rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        if "purser_common" not in source:
            continue
        calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
        for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
            if roles := MARKERS.get(getattr(call.func, "id", None) or getattr(call.func, "attr", None)):
                texts = {role: ast.literal_eval(text) for role, text in zip(roles, call.args, strict=False)}
                notes = _notes_above(source.splitlines()[: call.lineno - 1])
                found.append((path.relative_to(ROOT).as_posix(), texts, notes, call))
    return found


def _notes_above(lines):
    comment = " ".join(reversed(list(takewhile(lambda line: line.startswith("#"), map(str.strip, reversed(lines))))))
    return [comment.partition(NOTE)[2].replace(" # ", " ").strip()] if NOTE in comment else []


def in_the_code():
    found = Catalog()
    for file, texts, notes, _ in marked_calls():
        text = (texts["one"], texts["many"]) if "many" in texts else texts["one"]
        found.add(text, locations=[(file, None)], auto_comments=notes, context=texts.get("context"))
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
