"""Discord's own Markdown, which has no tables and reads marks by other rules than CommonMark."""

import re

from channels.markdown.document import Span, Spans, Style, without_link
from channels.markdown.layout import Marks, lay_out, styled
from channels.markdown.links import encoded
from channels.markdown.mentions import defused
from channels.markdown.parsing import parse

_ZERO_WIDTH_SPACE = "\u200b"
_MARKS: Marks = {Style.BOLD: ("**", "**"), Style.ITALIC: ("*", "*"), Style.STRIKE: ("~~", "~~")}
# Discord drops a backslash before any sign. `<` begins a mention, an emoji or a time, and `|` a spoiler.
_SPECIAL = re.compile(r"[\\`*_~|\[<]")
_STARTS_A_BLOCK = re.compile(r"^(\s*)([#>-])")
# Discord shows a link as it was written if its label looks like an address. A label can't hold escapes either.
_UNFIT_LABEL = re.compile(r"[\\`*_~|\[\]<@]|://")


def to_discord(markdown: str) -> str:
    text = lay_out(
        parse(markdown), line=_line, preformatted=_fenced, quoted=lambda text: "> " + text.replace("\n", "\n> ")
    )
    return defused(text)


def literal(text: str) -> str:
    """Returns markup that shows a text exactly as it is."""
    return defused("\n".join(_no_block(_escaped(line)) for line in text.split("\n")))


def _line(line: Spans) -> str:
    return _no_block(styled(line, _MARKS, _span))


def _span(span: Span) -> str:
    if span.href:
        return _link(span)
    if not span.code:
        return _escaped(span.text)
    return f"`` {_backticks_apart(span.text)} ``" if "`" in span.text else f"`{span.text}`"


def _link(span: Span) -> str:
    if not span.href.lower().startswith("http"):  # Discord links no mail address
        return "".join(map(_span, without_link(span)))
    address = f"<{encoded(span.href)}>"  # The brackets keep Discord from showing a preview.
    if span.text == span.href:
        return address
    if _UNFIT_LABEL.search(span.text):
        return f"{_escaped(span.text)} ({address})"
    return f"[{span.text}]({address.replace('(', '%28').replace(')', '%29')})"


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def _no_block(line: str) -> str:
    return _STARTS_A_BLOCK.sub(r"\1\\\2", line)


def _fenced(text: str, language: str) -> str:
    return f"```{language}\n{_backticks_apart(text)}\n```"


def _backticks_apart(code: str) -> str:
    """Nothing can be escaped inside code, so an invisible character keeps backticks from closing it."""
    return re.sub("(?<=`)(?=`)", _ZERO_WIDTH_SPACE, code)
