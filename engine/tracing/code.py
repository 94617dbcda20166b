"""Tells code from figures and tables that are only set as code, in backticks or a fence."""

import re

from engine.tracing import tables
from engine.tracing.characters import BLANK, hidden

_FENCE = re.compile(
    r"^[ \t>]*+(`{3,}+(?=[^`\n]*+$)|~{3,}+)(?P<tag>[^\n]*+)(?P<body>.*?)(?:^[ \t>]*+\1[`~]*+[ \t\r]*$|\Z)",
    re.MULTILINE | re.DOTALL,
)
_INLINE = re.compile(r"(?<!`)(`{1,3})(?!`)(?P<body>[^\n]{1,1000}?)(?<!`)\1(?!`)")
_SHOWS_DATA = re.compile(r"(?:text|txt|plain|plaintext|none|output|console|table|[ct]sv|jsonl?|md|markdown|chart\b.*)?")
_PROGRAM = re.compile(
    r"\s*(?:(?i:select\s.{0,2000}?\bfrom\s|with \w+ as\b)|SELECT\s|(?:import|def|class|function|const|let|var) \w"
    r"|from [\w.]+ import |#!|#include|<[a-z!?])",
    re.DOTALL,
)
_COMMAND = r"(?:sudo|pip|npm|npx|git|curl|wget|docker|python3?|node|bash|cd|ls|chmod|ssh|kill|sleep|head|tail|purser) "
_CODE_LINE = re.compile(rf"^[ \t]*+(?:(?:\$|>>>) [A-Za-z./]|{_COMMAND}|(?:\w+ = )?[\w.]+\(.*\);?$).*", re.MULTILINE)
_CODE_SPAN = re.compile(rf"^{_COMMAND}|^/|[A-Za-z_][(\[=_]|[A-Za-z][:./]\w|(?<!\S)--?[A-Za-z]|[{{}};\\]")
_ADDRESS = re.compile(r"(?:https?://|www\.)\S+")
_QUOTES = str.maketrans('"`', BLANK * 2)  # a string in data quotes nobody


def without_code(markdown: str) -> str:
    """Hides what is code, and moves nothing."""
    return _INLINE.sub(_span, _FENCE.sub(_block, markdown))


def _block(found: re.Match[str]) -> str:
    tag, body = found["tag"].strip().lower(), found["body"]
    if not _SHOWS_DATA.fullmatch(tag) or _PROGRAM.match(body):
        return BLANK * len(found[0])
    is_csv = tag == "csv" or tables.looks_like_csv(body.lstrip())
    return _only(found, hidden(tables.without_delimiters(body) if is_csv else body, _CODE_LINE))


def _span(found: re.Match[str]) -> str:
    body = found["body"]
    return BLANK * len(found[0]) if _PROGRAM.match(body) or _CODE_SPAN.search(body) else _only(found, body)


def _only(found: re.Match[str], body: str) -> str:
    start, end = found.span("body")
    return BLANK * (start - found.start()) + hidden(body, _ADDRESS).translate(_QUOTES) + BLANK * (found.end() - end)
