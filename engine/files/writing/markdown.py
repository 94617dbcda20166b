"""Reads Markdown into blocks. HTML and anything else that it doesn't know stay as text."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.tree import SyntaxTreeNode as Node

from engine.files.writing.blocks import Block, Code, Heading, Paragraph, Picture, Rule, Span, Table, Text, plain
from engine.files.writing.chart_block import read_chart
from engine.files.writing.language import east_asian_language
from engine.values import Refusal

MAX_CELLS = 10_000
MAX_COLUMNS = 16
MAX_DEPTH = 6

_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]")
_AMOUNT = re.compile(
    r"[(+\-−–~≈]?(?:[A-Z]{3} ?|[A-Z]{0,2}[$€£¥₽₹₩] ?)?[-−]?\d[\d\s.,'’]*[^\d\s]{0,3}(?: [^\d\s]{1,3})?\)?"
)
_BLANK = ("", "-", "–", "—", "n/a")
_DEEPEST_TOKEN = 50  # markdown-it silently drops what is nested 100 deep


def read_markdown(source: str, load_picture: Callable[[str, str], Picture]) -> list[Block]:
    """`load_picture` gets an image's address and its caption."""
    source = re.sub(r"\r\n?", "\n", _NOT_TEXT.sub("", source))
    # Without "reference", a list of sources such as "[1]: https://…" is shown and not swallowed.
    tokens = MarkdownIt("js-default", {"html": True}).disable(["html_block", "reference"]).parse(source)
    if any(part.level > _DEEPEST_TOKEN for token in tokens for part in [token, *(token.children or ())]):
        raise Refusal("Its lists, quotations or emphasis are nested too deeply.")
    if sum(token.type in ("td_open", "th_open") for token in tokens) > MAX_CELLS:
        raise Refusal(f"Its tables may have {MAX_CELLS:,} cells in all. Send the data as a spreadsheet.")
    blocks = list(_Reader(source.split("\n"), load_picture).blocks(Node(tokens), Paragraph([])))
    if all(isinstance(block, Rule) for block in blocks):
        raise Refusal("It has no content.")
    return _with_title(blocks)


def _with_title(blocks: list[Block]) -> list[Block]:
    """Makes an opening `#` the title, and the highest of the other headings level 1."""
    first = blocks[0]
    title: list[Block] = [replace(first, level=0)] if isinstance(first, Heading) and first.level == 1 else []
    rest = blocks[len(title) :]
    top = min((block.level for block in rest if isinstance(block, Heading)), default=1)
    return title + [replace(one, level=one.level - top + 1) if isinstance(one, Heading) else one for one in rest]


class _Reader:
    def __init__(self, lines: list[str], load_picture: Callable[[str, str], Picture]) -> None:
        self._lines = lines
        self._load_picture = load_picture

    def blocks(self, parent: Node, place: Paragraph) -> Iterator[Block]:
        """`place` is an empty paragraph that says which lists and quotations surround these blocks."""
        for node in parent.children:
            match node.type:
                case "heading":
                    yield Heading(_text(node.children[0].children), int(node.tag[1]))
                case "paragraph":
                    yield from self._paragraph(node.children[0], place)
                case "bullet_list" | "ordered_list":
                    yield from self._list(node, place)
                case "blockquote":
                    yield from self.blocks(node, replace(place, quoted=True))
                case "fence" if node.info.split()[:1] == ["chart"]:
                    yield read_chart(node.info.strip().removeprefix("chart"), node.content)
                case "fence" | "code_block":
                    yield Code(node.content.rstrip("\n").expandtabs(4), node.info.strip())
                case "table":
                    yield self._table(node)
                case "hr":
                    yield Rule()

    def _paragraph(self, inline: Node, place: Paragraph) -> Iterator[Block]:
        for are_images, nodes in groupby(inline.children, lambda node: node.type == "image"):
            if are_images:
                for image in nodes:
                    yield self._load_picture(unquote(str(image.attrs["src"])), plain(_text(image.children)))
            elif plain(text := _text(list(nodes))).strip():
                text[0] = replace(text[0], text=text[0].text.lstrip())
                text[-1] = replace(text[-1], text=text[-1].text.rstrip())
                yield replace(place, text=text)

    def _list(self, node: Node, place: Paragraph) -> Iterator[Block]:
        if place.depth == MAX_DEPTH:
            raise Refusal(f"Lists may be nested {MAX_DEPTH} deep.")
        inside = replace(place, depth=place.depth + 1)
        for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
            blocks = list(self.blocks(item, inside))
            opening = inside
            if blocks and isinstance(blocks[0], Paragraph) and blocks[0].depth == inside.depth:
                opening, blocks = blocks[0], blocks[1:]
            yield replace(opening, number=number) if node.type == "ordered_list" else replace(opening, bullet=True)
            yield from blocks

    def _table(self, node: Node) -> Table:
        rows = [row for section in node.children for row in section.children]
        header = rows[0].children
        if len(header) > MAX_COLUMNS:
            raise Refusal(f"A table may have {MAX_COLUMNS} columns. Split it.")
        for line in (self._lines[row.map[0]].strip(" \t>") for row in rows[1:] if row.map):
            if any(cell.strip() for cell in escapedSplit(line.removeprefix("|"))[len(header) :]):
                raise Refusal(f"This row has more cells than its header. Write a | in a cell as \\|. {line[:200]}")
        cells = [[_text(cell.children[0].children) for cell in row.children] for row in rows]
        given = [str(cell.attrs.get("style", "")).removeprefix("text-align:") for cell in header]
        return Table(cells, [align or _natural_align(cells[1:], column) for column, align in enumerate(given)])


def _natural_align(rows: list[list[Text]], column: int) -> str:
    """Amounts line up on the right. The first column names its row, even when it holds years."""
    filled = [text for row in rows if (text := plain(row[column]).strip()).lower() not in _BLANK]
    amounts = all(len(text) < 40 and _AMOUNT.fullmatch(text) for text in filled)
    return "right" if column and filled and amounts else "left"


def _text(nodes: list[Node]) -> Text:
    return [span for span in _spans(nodes, Span("")) if span.text]


def _spans(nodes: list[Node], style: Span) -> Iterator[Span]:
    for node in nodes:
        match node.type:
            case "strong":
                yield from _spans(node.children, replace(style, bold=True))
            case "em":
                yield from _spans(node.children, replace(style, italic=True))
            case "s":
                yield from _spans(node.children, replace(style, struck=True))
            case "link":
                address = str(node.attrs["href"])
                leads_out = address.lower().startswith(("https://", "http://", "mailto:"))
                yield from _spans(node.children, replace(style, link=address if leads_out else ""))
            case "image":
                raise Refusal("An image can't be inside a heading, a table, a link or emphasis. Give it its own line.")
            case "code_inline":
                yield replace(style, text=node.content, code=True)
            case "softbreak" | "hardbreak":
                yield replace(style, text="\n")
            case "html_inline" if re.fullmatch(r"<br\s*/?>", node.content, re.IGNORECASE):
                yield replace(style, text="\n")
            case "text" if east_asian_language(node.content):
                # CommonMark misses bold that ends in punctuation with no space after it, as it does in these languages.
                for index, part in enumerate(re.split(r"\*\*([^*]+)\*\*", _clean(node.content))):
                    yield replace(style, text=part, bold=style.bold or index % 2 == 1)
            case _:
                yield replace(style, text=_clean(node.content))


def _clean(text: str) -> str:
    return _NOT_TEXT.sub("", text)  # an entity such as &#12; becomes a character only while it is parsed
