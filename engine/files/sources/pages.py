"""The text of a web page. It runs in an isolated process."""

import re
from typing import Any

from engine.files.sources.formats import decode
from engine.files.sources.marks import marked, spelled_out
from engine.files.sources.markup import look_of
from engine.values import Refusal
from purser_common.language import phrase

HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE)
_EMPTY = phrase("The page has no readable text. It may need a browser that runs JavaScript.")
_NOT_CONTENT = "//head|//script|//style|//noscript|//template|//svg|//iframe|//nav|//*[@hidden]|//*[@role='navigation']"
_MARGINS = (
    "//*[self::header or self::footer or self::aside][not(ancestor::main or ancestor::article or ancestor::section)]"
    "|//*[@role='banner' or @role='contentinfo' or @role='complementary']"
)
_PRICE = re.compile(r"[$€£¥₹₩₽]|\b(?:EUR|USD|GBP|CHF|kr|zł|euros?|dollars?)\b|[円元]")
_BLOCKS = (
    "p",
    "div",
    "li",
    "tr",
    "br",
    "dt",
    "dd",
    "pre",
    "section",
    "article",
    "main",
    "header",
    "aside",
    *(f"h{n}" for n in range(1, 7)),
)


def page_markdown(data: bytes, charset: str | None, url: str, links: bool) -> str:
    import trafilatura

    tree = _parsed(data, charset)
    title = " ".join((tree.findtext(".//title") or "").split())[:300]
    tree.make_links_absolute(url, handle_failures="discard")
    # These are spelt out first, since trafilatura removes the invisible marks that other readers use.
    for element in tree.xpath("//*[self::sup or self::s or self::strike or self::del][not(*)]"):
        if not (look := look_of(element)) or not element.text:
            continue
        element.text = spelled_out(f"0{marked(element.text, look)}")[1:]  # as it is spelt after a digit
        element.drop_tag()
    text = trafilatura.extract(tree, url=url, output_format="markdown", include_links=links, favor_recall=True)
    if not text or not text.strip():
        raise Refusal(_EMPTY)
    text = text.replace(r"\~\~", "~~")  # trafilatura escapes the marks of struck text
    return text if not title or title in text[:500] else f"# {title}\n\n{text}"


def page_lines(data: bytes, charset: str | None) -> str:
    """What a page shows apart from its menus and margins, with a line for each block, for noticing a change.

    `page_markdown` looks for an article. It would drop a price or a stock level that stands by itself.
    """
    from lxml import etree

    tree = _parsed(data, charset)
    for path in (_NOT_CONTENT, _MARGINS):
        for element in tree.xpath(path):
            # Shops put the price in a box at the side, or in a product's own header.
            if element.getparent() is not None and not (path == _MARGINS and _PRICE.search(element.text_content())):
                element.drop_tree()
    pieces: list[str] = []
    for event, element in etree.iterwalk(tree, events=("start", "end")):
        pieces.append("\0" if element.tag in _BLOCKS else " " if element.tag in ("td", "th") else "")
        pieces.append((element.text if event == "start" else element.tail) or "")
    lines = (" ".join(line.split()) for line in "".join(pieces).split("\0"))
    if not (text := "\n".join(filter(None, lines))):
        raise Refusal(_EMPTY)
    return text


def _parsed(data: bytes, charset: str | None) -> Any:
    import trafilatura

    html = decode(data, charset)
    # trafilatura turns down a fragment, and pages may leave these tags out.
    tree = trafilatura.load_html(html if "<html" in html[:10_000].lower() else f"<html><body>{html}</body></html>")
    if tree is None:
        raise Refusal(phrase("The page has no readable text."))
    return tree
