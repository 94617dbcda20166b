"""Turns files into passages with their terms. It runs in an isolated process, where it holds up no chat."""

import time
from pathlib import PurePosixPath
from typing import TypedDict

from engine.files.sources.pages import HTML_START
from engine.files.sources.reading import MAIN_TEXT, MAX_TEXT_CHARS, read
from engine.library import passages, terms
from engine.library.reading import MOST_CHARACTERS, MOST_PASSAGES
from engine.values import Refusal
from purser_common.language import phrase

ENOUGH_SECONDS = 10


class Extract(TypedDict):
    passages: list[tuple[str, str, str]]  # the place, the text and the terms of each
    notes: list[str]


def extract_some(files: list[tuple[str, str, bytes]]) -> list[Extract | str]:
    """Reads the first files, until it has a document's worth of text. A text in the list says why a file was refused.

    Each file is the document's name, a name whose ending fits the format, and the content.
    """
    found: list[Extract | str] = []
    characters, stop_at = 0, time.monotonic() + ENOUGH_SECONDS
    for file in files:
        try:
            found.append(extract := _extract(*file))
            characters += sum(len(text) for _, text, _ in extract["passages"])
        except Refusal as refusal:
            found.append(str(refusal))
        if characters > MOST_CHARACTERS // 3 or time.monotonic() > stop_at:
            break
    return found


def _extract(name: str, file_name: str, data: bytes) -> Extract:
    # A web page that counts as long is read for its main text, without the markup.
    content = read(file_name, data, small=0 if HTML_START.match(data) else MAX_TEXT_CHARS, pictures=0)
    if content["kind"] == "image":
        raise Refusal(phrase("It is an image, and the library holds only text."))
    text = content["text"].removeprefix(MAIN_TEXT).replace("\0", "")
    if len(text) > MOST_CHARACTERS:
        raise Refusal(
            phrase(
                "It has {count} characters, and the limit is {limit}. Split it.", count=len(text), limit=MOST_CHARACTERS
            )
        )
    is_original = content["format"] in ("text", "csv") and not HTML_START.match(data)
    title, found = str(PurePosixPath(name).with_suffix("")), list[tuple[str, str, str]]()
    for passage in passages.cut(text, is_table=content["kind"] == "table", numbers_lines=is_original):
        if len(found) == MOST_PASSAGES:
            raise Refusal(phrase("It has more than the limit of {limit} passages. Split it.", limit=MOST_PASSAGES))
        # Only the first passage is found by the document's name. Otherwise they all would be, for that alone.
        above = passage.heading if found else f"{title} {passage.heading}"
        found.append((passage.place, passage.text, terms.of_passage(passage.text, above)))
    if not found:
        raise Refusal(phrase("It has no text. If it is a scan, have its text recognised first."))
    return Extract(passages=found, notes=content["notes"])
