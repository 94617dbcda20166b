"""Gives the text of a mail that has only HTML, with quotations marked as in a plain one."""

import re

import lxml.etree

_BLOCKS = {"p", "div", "br", "li", "tr", "hr", "pre", "table", "blockquote", "h1", "h2", "h3", "h4", "h5", "h6"}
_UNSEEN = {"head", "script", "style", "title"}


def to_text(html: str) -> str:
    parser = lxml.etree.HTMLParser(target=_Lines(), encoding="utf-8")
    parser.feed(html.encode(errors="replace") or b" ")
    return str(parser.close())


class _Lines:
    """Takes the parser's events."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._words: list[str] = []
        self._open = dict.fromkeys(("blockquote", "pre", *_UNSEEN), 0)
        self._link = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _BLOCKS:
            self._end_line(even_if_empty=tag == "br")
        if tag in self._open:
            self._open[tag] += 1
        elif tag == "a":
            self._link = attributes.get("href", "")
        elif tag == "li":
            self._words.append("- ")
        elif tag in ("td", "th") and self._words:
            self._words.append(" | ")

    def end(self, tag: str) -> None:
        if tag in _BLOCKS:
            self._end_line()
        if tag == "p" and self._lines and self._lines[-1].strip("> "):
            self._end_line(even_if_empty=True)
        if tag in self._open:
            self._open[tag] -= 1
        elif tag == "a" and self._link.startswith("http") and self._link.rstrip("/") not in "".join(self._words[-5:]):
            self._words.append(f" ({self._link})")

    def data(self, text: str) -> None:
        if any(self._open[tag] for tag in _UNSEEN):
            return
        if not self._open["pre"]:
            self._words.append(re.sub(r"\s+", " ", text))
            return
        *whole_lines, rest = text.split("\n")
        for line in whole_lines:
            self._words.append(line)
            self._end_line(even_if_empty=True)
        self._words.append(rest)

    def close(self) -> str:
        self._end_line()
        return "\n".join(self._lines)

    def _end_line(self, *, even_if_empty: bool = False) -> None:
        line, self._words = "".join(self._words).rstrip(), []
        if line or even_if_empty:
            mark = "> " if self._open["blockquote"] else ""
            self._lines.append(mark + (line if self._open["pre"] else line.lstrip()))
