"""One piece of evidence, made ready for searching. It names a place in itself and shows the passage there."""

import re
from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from engine.tracing import tables
from engine.tracing.characters import hidden, simplified
from engine.tracing.evidence import Evidence
from engine.tracing.numbers import decimal_mark
from engine.values import shortened
from purser_common.language import joined, phrase

PASSAGE_REACH = 150  # characters on each side of a match

_MARK = re.compile(r"\[(?<![^\n]\[)(?:(Page|Slide) ([0-9]+)[^\]\n]{0,200}|(Sheet|File) ([^\n]{1,200}))\]")
_SENTENCE = re.compile(r"(?:\b[^\W\d]{1,20},? ){8}|[\u3040-\u9fff]{15}")
_ADDRESS = re.compile(r"https?://[^\s<>\"|)\]，。]+")
_FOOTNOTE = re.compile(r"\[(?:\^\w{1,9}|(?<=[^\s=:]\[)[0-9]{1,3})\]")
_LINE_NUMBER = re.compile(r"^(?:[0-9]+\t|[^\s:]{1,200}\.\w{1,5}:[0-9]+: )", re.MULTILINE)
_NUMBERED = re.compile(r"([0-9]+)\t[^\n]*(?:\n([0-9]+)\t|\n?\Z)|[^\s:]{1,200}\.\w{1,5}:[0-9]+: ")
_PLAIN_FILE = re.compile(r"[^:]+\.(?:txt|md|log|json|ya?ml|toml)", re.IGNORECASE)


def _named(mark: re.Match[str]) -> str:
    if mark[3]:
        # Translators: of a spreadsheet. This and the like say where in a file a figure was found.
        return phrase("sheet {name}", name=mark[4])
    return phrase("page {number}", number=mark[2]) if mark[1] == "Page" else phrase("slide {number}", number=mark[2])


class Document:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        text = evidence.text
        numbered = _NUMBERED.match(text) if evidence.arguments else None
        has_line_numbers = bool(numbered and (not numbered[2] or numbered[2][-1] == str(int(numbered[1][-1]) + 1)[-1]))
        self.is_table = evidence.is_table or (not has_line_numbers and tables.looks_like_csv(text))
        self.text = tables.with_tabs(text) if self.is_table else text
        # The numbers of pages, lines and footnotes, and those in addresses, vouch for nothing.
        self.plain = hidden(simplified(self.text), _MARK, _ADDRESS, _FOOTNOTE)
        if has_line_numbers and not self.is_table:
            self.plain = hidden(self.plain, _LINE_NUMBER)

    @property
    def _is_call(self) -> bool:
        """Whether it is a tool's result other than a fetched page."""
        return bool(self.evidence.arguments) and not _ADDRESS.match(self.evidence.name)

    @cached_property
    def is_computed(self) -> bool:
        """Whether it is a program's output, whose numbers come with no unit and no rounding."""
        return self._is_call and (self.is_table or not _SENTENCE.search(self.text, 0, 2000))

    @cached_property
    def decimal_mark(self) -> str:
        is_spelled_by_us = self.evidence.needs_inputs or (self.is_table and self._is_call)
        return "." if is_spelled_by_us else self.evidence.decimal_mark or decimal_mark(self.plain)

    @cached_property
    def _marks(self) -> list[re.Match[str]]:
        return list(_MARK.finditer(self.text))

    def _mark_before(self, at: int) -> re.Match[str] | None:
        index = bisect_right(self._marks, at, key=lambda mark: mark.start())
        return self._marks[index - 1] if index else None

    def top(self, at: int) -> int:
        """Where the page or sheet that holds `at` begins."""
        mark = self._mark_before(at)
        return mark.end() + 1 if mark else 0

    def where(self, at: int) -> str:
        parts = [self.evidence.name]
        if self._is_call:
            return self.evidence.name
        files = [mark[4] for mark in self._marks if mark[3] == "File" and mark.start() <= at]  # those in an archive
        parts += files[-1:]
        if (mark := self._mark_before(at)) and mark[3] != "File":
            parts.append(_named(mark))
        if self.evidence.is_table:
            cells, column, heading = tables.cell_at(self.text, at, self.top(at))
            if not mark:
                parts.append(phrase("row {number}", number=str(self._line(at))))
            elif label := next(
                filter(None, cells), ""
            ):  # a sheet's text leaves out empty rows, so a count would mislead
                parts.append(phrase("row “{label}”", label=shortened(label, 40)))
            parts.append(phrase("column {heading}", heading=shortened(heading, 40) or str(column + 1)))
        elif not mark and _PLAIN_FILE.fullmatch(self.evidence.name):
            parts.append(phrase("line {number}", number=str(self._line(at))))
        return joined(parts, ", ")

    def _line(self, at: int) -> int:
        return self.text.count("\n", 0, at) + 1

    def passage(self, start: int, end: int) -> str:
        text = self.text
        first, last = max(start - PASSAGE_REACH, 0), min(end + PASSAGE_REACH, len(text))
        if self.is_table:
            return self._row(start, end, first, last)
        # An archive's other files are no part of the passage.
        first = max(first, text.rfind("\n[File ", first, start))
        last = cut + 1 if (cut := text.find("\n[File ", end, last)) >= 0 else last
        # A cut goes at a space, as half a number would be another number.
        if first and (space := re.search(r"\s", text[first:start])):
            first += space.end()
        if last < len(text) and (space := re.search(r"\s\S*\Z", text[end:last])):
            last = end + space.start()
        return f"{'…' if first else ''}{' '.join(text[first:last].split())}{'…' if last < len(text) else ''}"

    def _row(self, start: int, end: int, first: int, last: int) -> str:
        """The cells around a match, under the table's header."""
        text, top = self.text, self.top(start)
        row_start = text.rfind("\n", 0, start) + 1
        left = text[row_start:start] if row_start >= first else "…" + text[first:start].split("\t", 1)[-1]
        right, line_end, _ = text[end:last].partition("\n")
        if not line_end and last < len(text):
            right = right.rsplit("\t", 1)[0] + "…"
        above = text[top : min(row_start, top + 2000)].splitlines()
        header = next((line for line in above if "\t" in line), above[0] if above else "")
        lines = [shortened(header.replace("\t", " | "), PASSAGE_REACH), f"{left}{text[start:end]}{right}".strip()]
        return "\n".join(filter(None, lines)).replace("\t", " | ")


class Place(NamedTuple):
    document: Document
    start: int
    end: int
