"""What a document says, as plain text. The file itself doesn't show every link and chart value as text."""

import math
from collections.abc import Iterator
from decimal import Decimal

from engine.files.writing.blocks import Block, Chart, Code, Heading, Paragraph, Picture, Table, Text, plain
from engine.files.writing.markdown import read_markdown


def text_of(markdown: str) -> str:
    """Simple Markdown, in which a chart is a table. Raises Refusal if the writer would."""
    blocks = read_markdown(markdown, lambda address, caption: Picture(b"", 0, 0, caption))
    return "\n\n".join("\n".join(_lines(block)) for block in blocks)


def titles_in(blocks: list[Block]) -> list[str]:
    headings = [plain(block.text) for block in blocks if isinstance(block, Heading)]
    return headings + [block.title for block in blocks if isinstance(block, Chart) and block.title]


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Heading():
            yield f"# {_words(block.text)}"
        case Paragraph():
            yield ("> " if block.quoted else "") + _words(block.text)
        case Code():
            yield f"```{block.language}\n{block.text}\n```"
        case Table():
            yield from (_row([_words(cell) for cell in row]) for row in block.rows)
        case Picture():
            yield block.caption
        case Chart():
            yield from (block.title, _row([block.x_name, *(name for name, _ in block.series)]))
            for at, x in enumerate(block.xs):
                cells = [_number(values[at]) + ("%" if "%" in name else "") for name, values in block.series]
                yield _row([x if isinstance(x, str) else _number(x), *cells])


def _words(text: Text) -> str:
    spans = ((f"`{span.text}`" if span.code else span.text, span.link) for span in text)
    return "".join(f"[{words}]({link})" if link and link != words else words for words, link in spans)


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _number(value: float) -> str:
    return "" if math.isnan(value) else f"{Decimal(repr(value)).normalize():f}"
