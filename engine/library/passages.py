"""Cuts a document's text into passages, each of which lies on one page or under one heading."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from engine.values import shortened

LONGEST = 1200  # characters, apart from a table's header, which each of the table's passages repeats
FULL = 700  # a passage of this length ends with its paragraph
LONGEST_HEADER = 400

_MARK = re.compile(r"\[(?:(Page|Slide) ([0-9]{1,6})[^\]]*|(Sheet|File) (.{1,200})|(Form fields))\]")
_HEADING = re.compile(r"#{1,6} +(\S.*)")
_BREAKS = (re.compile(r".*(?:[.!?;] |[。！？；])"), re.compile(r".*[\s，、]"))  # after a sentence, or else after a word


class Passage(NamedTuple):
    place: str  # such as "page 3"; empty if the document gives no hint
    heading: str
    text: str


def cut(text: str, *, is_table: bool = False, numbers_lines: bool = False) -> Iterator[Passage]:
    """`numbers_lines` says that the text is the file itself, so that a line's number helps to find a passage."""
    cutter = _Cutter(is_table, numbers_lines)
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        yield from cutter.take(number, line.rstrip())
    yield from cutter.finish()


def without_headings(text: str) -> str:
    """A passage without the headings that it begins with, for showing it under its place."""
    return re.sub(rf"\A(?:{_HEADING.pattern}\s*)+", "", text)


class _Cutter:
    def __init__(self, is_table: bool, numbers_lines: bool) -> None:
        self._is_table, self._numbers_lines = is_table, numbers_lines
        self._file = self._page = self._heading = self._header = ""
        self._in_code = self._has_body = False
        self._lines: list[str] = []
        self._length = self._first_line = 0

    def take(self, number: int, line: str) -> Iterator[Passage]:
        if mark := _MARK.fullmatch(line):
            yield from self.finish()
            self._turn_page(mark)
            return
        self._in_code ^= line.startswith(("```", "~~~"))
        heading = None if self._in_code or self._is_table else _HEADING.fullmatch(line)
        if (heading and self._has_body) or (not line and self._length >= FULL):
            yield from self.finish()
        if heading:
            self._heading = shortened(heading[1].strip("#*_ "), 80)
        if not (self._is_table or line.startswith("|")):
            self._header = ""
        for piece in _pieces(line):
            if self._length + len(piece) > LONGEST and (self._has_body or self._length >= FULL):
                yield from self.finish()
            self._add(number, piece)
            self._has_body = self._has_body or bool(piece and not heading)
        if not self._header and (line.startswith("|") or (self._is_table and not line.startswith("["))):
            self._header = line[:LONGEST_HEADER]

    def finish(self) -> Iterator[Passage]:
        if self._lines:
            yield Passage(self._place(), self._heading, "\n".join(self._lines).rstrip())
        self._lines, self._length, self._has_body = [], 0, False

    def _add(self, number: int, piece: str) -> None:
        if not self._lines:
            if not piece:
                return
            self._lines, self._first_line = [self._header] if self._header else [], number
        self._lines.append(piece)
        self._length += len(piece) + 1

    def _turn_page(self, mark: re.Match[str]) -> None:
        self._heading = self._header = ""
        self._in_code = False
        if mark[3] == "File":
            self._file, self._page = shortened(mark[4].partition(" is left out.")[0], 80), ""
        else:
            self._page = shortened(f"{(mark[1] or mark[3] or mark[5]).lower()} {mark[2] or mark[4] or ''}", 80)

    def _place(self) -> str:
        section = self._heading and f"section “{self._heading}”"
        line = f"from line {self._first_line}" if self._numbers_lines and self._first_line > 1 else ""
        return ", ".join(filter(None, (self._file, self._page or section or line)))


def _pieces(line: str) -> Iterator[str]:
    """A line in pieces that each fit a passage."""
    start = 0
    while len(line) - start > LONGEST:
        found = (pattern.match(line, start + FULL, start + LONGEST) for pattern in _BREAKS)
        end = next((match.end() for match in found if match), start + LONGEST)
        yield line[start:end].rstrip()
        start = end
    yield line[start:]
