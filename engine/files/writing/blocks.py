"""The parts of a document, which each format's writer lays out in its own way."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Literal

from engine.files.table_export import is_number
from engine.values import Refusal

ChartKind = Literal["bar", "barh", "line", "scatter", "pie"]
Series = list[tuple[str, list[float]]]  # each one's name and values; a missing value is NaN

MAX_BARS = 100
MAX_SLICES = 20
MAX_SERIES = 10  # the number of colours


@dataclass(frozen=True)
class Span:
    text: str
    bold: bool = False
    italic: bool = False
    struck: bool = False
    code: bool = False
    link: str = ""


Text = list[Span]


@dataclass(frozen=True)
class Heading:
    text: Text
    level: int  # 0 is the document's title


@dataclass(frozen=True)
class Paragraph:
    text: Text
    depth: int = 0  # how many lists it is inside
    bullet: bool = False
    number: int | None = None
    quoted: bool = False


@dataclass(frozen=True)
class Code:
    text: str
    language: str = ""


@dataclass(frozen=True)
class Table:
    rows: list[list[Text]]  # the header comes first
    aligns: list[str]  # "left", "center" or "right" for each column


@dataclass(frozen=True)
class Picture:
    data: bytes  # PNG or JPEG
    width: int
    height: int
    caption: str


@dataclass(frozen=True)
class Rule:
    pass


@dataclass(frozen=True)
class Chart:
    kind: ChartKind
    title: str
    x_name: str
    y_name: str  # empty if the legend says what the values are
    xs: list[Any]  # labels, numbers or dates
    series: Series

    def __post_init__(self) -> None:
        if len(self.series) > MAX_SERIES:
            raise Refusal(f"A chart shows at most {MAX_SERIES} series.")
        if self.kind in ("bar", "barh") and len(self.xs) > MAX_BARS:
            raise Refusal(f"A bar chart shows at most {MAX_BARS} rows. Aggregate them, or draw a line.")
        if self.kind == "pie":
            values = self.series[0][1]
            positive = all(value >= 0 for value in values) and any(values)
            if len(self.series) > 1 or len(values) > MAX_SLICES or not positive:
                raise Refusal(f"A pie needs one column of up to {MAX_SLICES} positive numbers. Draw bars instead.")

    def is_under_its_neighbour(self, series: int, row: int) -> bool | None:
        """Whether the nearest other series is higher here, so that a label belongs below. None if there is none."""
        own = self.series[series][1][row]
        gaps = [values[row] - own for at, (_, values) in enumerate(self.series) if at != series]
        known = [gap for gap in gaps if not math.isnan(gap)]
        return min(known, key=abs) > 0 if known else None

    @cached_property
    def values(self) -> list[float]:
        return [value for _, values in self.series for value in values if not math.isnan(value)]

    @cached_property
    def decimals(self) -> int:
        """The decimal places of every value label: those that the values have, up to two or three digits' worth."""
        smallest = min((abs(value) for value in self.values if value), default=1)
        most = min(max(2, 2 - math.floor(math.log10(smallest))), 8)
        return max((len(f"{value:.{most}f}".rstrip("0").partition(".")[2]) for value in self.values), default=0)


Block = Heading | Paragraph | Code | Table | Picture | Rule | Chart


def is_continuous(xs: list[Any]) -> bool:
    return all(is_number(x) or isinstance(x, date) for x in xs)


def plain(text: Text) -> str:
    return "".join(span.text for span in text)


def title_of(blocks: list[Block]) -> str:
    first = blocks[0]
    return plain(first.text) if isinstance(first, Heading) and first.level == 0 else ""


def all_text(blocks: list[Block]) -> str:
    """Everything that a reader will see as words, for choosing the fonts and the language."""
    return "\n".join(text for block in blocks for text in _texts(block))


def _texts(block: Block) -> Iterator[str]:
    match block:
        case Heading() | Paragraph():
            yield plain(block.text)
        case Code():
            yield block.text
        case Table():
            yield from (plain(cell) for row in block.rows for cell in row)
        case Picture():
            yield block.caption
        case Chart():
            yield from (block.title, block.x_name, block.y_name, *map(str, block.xs), *dict(block.series))
