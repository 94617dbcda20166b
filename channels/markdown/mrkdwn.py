"""Slack's own markup. It can escape only & < and >, so invisible characters do the rest."""

import re
from collections import Counter
from html import escape

from channels.markdown.document import Span, Spans, Style, merged, text_of
from channels.markdown.layout import Marks, lay_out, styled
from channels.markdown.links import encoded
from channels.markdown.mentions import defused
from channels.markdown.parsing import parse

# Slack reads a mark only at the edge of a word. The first of these makes such an edge, and the second hides one.
_ZERO_WIDTH_SPACE = "\u200b"
_SOFT_HYPHEN = "\u00ad"

_SIGNS = {Style.BOLD: "*", Style.ITALIC: "_", Style.STRIKE: "~"}
# A sign can't act as a mark inside a word or between spaces.
_LIVE_SIGN = re.compile(r"`|(?!(?<=[^\W_]).[^\W_]|(?<=\s).\s)[*_~]")


def to_mrkdwn(markdown: str) -> str:
    text = lay_out(
        parse(markdown), line=_line, preformatted=_fenced, quoted=lambda text: "> " + text.replace("\n", "\n> ")
    )
    return defused(text)


def _line(line: Spans) -> str:
    # Nothing can put a backtick inside inline code.
    spans = merged(Span(s.text, s.styles, href=s.href) if "`" in s.text else s for s in line)
    signs = Counter(_LIVE_SIGN.findall(text_of(span for span in spans if span.is_prose)))
    signs.update(_SIGNS[style] for span in spans for style in span.styles)
    signs["`"] += sum(span.code for span in spans)

    def write(span: Span) -> str:
        text = escape(span.text, quote=False)
        if span.href:
            address = escape(encoded(span.href), quote=False)
            return f"<{address}>" if text == address else f"<{address}|{text}>"
        if span.code:
            return f"`{text}`"
        return _LIVE_SIGN.sub(lambda m: f"{_SOFT_HYPHEN}{m[0]}{_SOFT_HYPHEN}" if signs[m[0]] > 1 else m[0], text)

    marks: Marks = {style: (sign, sign) for style, sign in _SIGNS.items()}
    return styled(_with_word_edges(spans), marks, write)


def _with_word_edges(spans: Spans) -> Spans:
    result = list(spans[:1])
    for span in spans[1:]:
        last = result[-1]
        closes = (last.code or last.styles - span.styles) and span.text[0].isalnum() and not last.text[-1].isspace()
        opens = (span.code or span.styles - last.styles) and last.text[-1].isalnum() and not span.text[0].isspace()
        if closes or opens:
            result.append(Span(_ZERO_WIDTH_SPACE, last.styles & span.styles))
        result.append(span)
    return tuple(result)


def _fenced(text: str, _language: str) -> str:
    body = re.sub("(?<=``)(?=`)", _ZERO_WIDTH_SPACE, escape(text, quote=False))
    return f"```\n{body}\n```"
