"""Changes one entry of a Markdown file, and leaves the rest as its person wrote it.

An entry is a line other than a heading, with the indented lines that continue it.
"""

import re

from engine.values import Refusal, shortened
from purser_common.language import joined, phrase, plural_phrase

_BULLET = r"(?:[-*+•]|\d{1,3}[.)])[ \t\xa0]+"
_ENTRY = re.compile(rf"^(?!#+ )[ \t]*(?:{_BULLET})?(?P<words>\S.*(?:\n[ \t]+(?!{_BULLET})\S.*)*)\n?", re.MULTILINE)


def add(document: str, text: str) -> str:
    entry = _new(text)
    if any(_key(found["words"]) == _key(entry) for found in _ENTRY.finditer(document)):
        return document
    return f"{document}\n- {entry}".lstrip("\n")


def replace(document: str, old: str, text: str) -> str:
    found = _find(document, old)
    return document[: found.start("words")] + _new(text) + document[found.end("words") :]


def remove(document: str, old: str) -> str:
    found = _find(document, old)
    return document[: found.start()] + document[found.end() :]


def holding(document: str, words: str) -> list[str]:
    return [found["words"] for found in _matching(document, words)]


def _matching(document: str, words: str) -> list[re.Match[str]]:
    """Finds the entry that is exactly these words, or else every entry that contains them."""
    if not (wanted := _key(words)):
        raise Refusal(phrase("Say which entry, with a few of its words."))
    matching = [found for found in _ENTRY.finditer(document) if wanted in _key(found["words"])]
    return [found for found in matching if wanted == _key(found["words"])][:1] or matching


def _find(document: str, words: str) -> re.Match[str]:
    if len(matching := _matching(document, words)) != 1:
        words = shortened(words, 80)
        if matching:
            problem = plural_phrase(
                "{count} entry has the words “{words}”.",
                "{count} entries have the words “{words}”.",
                len(matching),
                words=words,
            )
        else:
            problem = phrase("No entry has the words “{words}”.", words=words)
        raise Refusal(joined([problem, phrase("Nothing was changed.")]))
    return matching[0]


def _new(text: str) -> str:
    if not (entry := _line(text)):
        raise Refusal(phrase("An entry can't be empty."))
    return entry


def _line(text: str) -> str:
    return " ".join(text.split()).removeprefix("- ")


def _key(text: str) -> str:
    return _line(text).casefold().rstrip(".")
