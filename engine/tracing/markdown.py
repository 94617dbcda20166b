"""Finds the claims in a Markdown text. Code, list numbers, footnote marks and references are not claims."""

import re
from collections.abc import Iterator
from functools import cache

from engine.tracing import numbers, tables
from engine.tracing.characters import BLANK, LETTER, hidden, simplified
from engine.tracing.claims import Claim, DateClaim, NumberClaim, line_around
from engine.tracing.code import without_code
from engine.tracing.dates import find_dates
from engine.tracing.figures import Figure, read_figure
from engine.tracing.links import find_links
from engine.tracing.matching import wanted
from engine.tracing.quotations import find_quotations
from engine.tracing.units import heading_scales

_MARKUP = (
    re.compile(r"(?<=\])\([^()\n]{0,500}\)"),  # a link's target
    re.compile(r"\[\^\w{1,20}\]|\[[0-9]{1,3}(?:(?:, ?|[-–])[0-9]{1,3}){0,20}\]|【[0-9][^】\n]{0,40}】"),
    re.compile(r"<sup>[^<]{0,20}</sup>|</?[a-z]{1,10}(?: [a-z-]+=[^<>\n]{0,300})?/?>|&#x?[0-9a-f]{1,6};"),
)
_LIST_NUMBER = re.compile(
    r"^[ \t>#*_•-]*+(?:[0-9]{1,3}(?:\.[0-9]{1,2})*[.)][*_]*[ \t]+(?=\S)|[0-9]{1,2}、)", re.MULTILINE
)
_HAS_NO_UNIT = r"(?![.,]?[0-9]| [0-9]{3}\b| ?(?:%|[$€£]|[mb]illion|thousand)|[kKmMbB]n?\b)"
_NO_FIGURES = (
    re.compile(r"^#++ [0-9]{1,2}(?:\.[0-9]{1,2})+ (?=[A-Z])", re.MULTILINE),
    re.compile(rf"[(（][1-9][)）](?= ?[^\W\d])(?! ?(?:million|billion|thousand))|(?<={LETTER})\([1-9]\)"),
    re.compile(
        r"(?:\b(?:pages?|pp?\.|rows?|lines?|columns?|slides?|sheet|tables?|figures?|fig\.|charts?|sections?|chapters?|"
        r"clauses?|articles?|paragraphs?|appendix|exhibit|version|no\.|seite|zeile|abschnitt)|§|№)"
        rf" ?[0-9]{{1,3}}(?:\.[0-9]{{1,2}}){{0,3}}(?:[-–][0-9]{{1,3}})?{_HAS_NO_UNIT}",
        re.IGNORECASE,
    ),
    # These words may also stand before an amount, so only a short number is taken for a label.
    re.compile(
        rf"\b(?:(?:foot)?notes?|steps?|phase|stage|tier|level|option|item|part|question|top)"
        rf" [0-9]{{1,2}}{_HAS_NO_UNIT}",
        re.IGNORECASE,
    ),
    re.compile(
        r"\b(?:ISO|IEC|RFC|IFRS|IAS|ASC|Form|Rule|S&P|FTSE|Fortune|Windows|Android|iOS|iPhone|Python|Boeing)"
        rf" [0-9]{{1,5}}(?:\.[0-9]{{1,2}})?{_HAS_NO_UNIT}"
    ),
    re.compile(r"(?<=\b(?:19|20)[0-9]{2}[-–/])(?:1[3-9]|[2-9][0-9])\b(?![-/%]|[.,][0-9])"),  # the 24 of 2023/24
    re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w.-]+|\b24/7\b|\+[0-9]{1,3}(?:[ -]\(?[0-9]{2,4}\)?){3,5}\b(?![.,][0-9])"),
    re.compile(r"(?<=\b[QH][1-4] ['’])[0-9]{2}\b|(?<=\b[QH][1-4]['’])[0-9]{2}\b"),  # the year of Q2 '26
    re.compile(r"(?<![\w.,:/-])0(?= ?[-–] ?[$€£]?[1-9])"),  # where the first band begins, as in "0-30 days"
    re.compile(r"\b9[059] ?% (?=CI\b|(?:confidence|prediction) interval)|\b80/20(?= (?:rule|principle))"),  # methods
    re.compile(r"\bHTTP [45][0-9]{2}\b|(?<=\b[aA] )[45]0[0-4](?= error\b(?! [a-z]{5}))"),
    re.compile(r"^\[(?:Page|Slide|Sheet) [^\n]*\]$", re.MULTILINE),  # a reader's marks
)
_PADDED = re.compile("0[0-9]{2,}")  # a code such as 0042, or the heading $000
_FIRST_CELL = re.compile(r"^\| *+\**([0-9]{1,3})\.?\** *\|[^\n]*\n?", re.MULTILINE)
_BLOCK = 1000  # characters. A heading holds for its own block and the two that follow


def find_claims(markdown: str) -> list[Claim]:
    is_table = tables.has_sheets(markdown) or tables.looks_like_csv(markdown)  # a run may send a spreadsheet
    text = without_code(tables.without_delimiters(markdown) if is_table else markdown)
    links = list(find_links(text))
    text = hidden(simplified(_without(text, [(link.start, link.end) for link in links])), *_MARKUP)
    quotations = list(find_quotations(text))
    text = hidden(_without(text, list(_row_numbers(text))), *_NO_FIGURES)
    dates = list(_dates(text))
    # A list's number is looked for after the dates, because "5. März" begins as an item does.
    text = hidden(_without(text, [(date.start, date.end) for date in dates]), _LIST_NUMBER)
    return sorted([*links, *quotations, *dates, *_numbers(text)], key=lambda claim: claim.start)


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    signs = list(text)
    for start, end in spans:
        signs[start:end] = BLANK * (end - start)
    return "".join(signs)


def _row_numbers(text: str) -> Iterator[tuple[int, int]]:
    """The cells of a table's first column, where it counts 1, 2, 3."""
    counted: list[re.Match[str]] = []
    for row in _FIRST_CELL.finditer(text):
        if not (counted and counted[-1].end() == row.start() and int(row[1]) == len(counted) + 1):
            counted = []
        if int(row[1]) == len(counted) + 1:
            counted.append(row)
            if len(counted) > 1:
                yield from (each.span(1) for each in counted[-2:])


def _dates(text: str) -> Iterator[DateClaim]:
    last_end = 0
    for start, end, moments in sorted(find_dates(text)):
        if start >= last_end:
            last_end = end
            yield DateClaim("date", start, end, line_around(text, start, end), moments=moments)


def _numbers(text: str) -> Iterator[NumberClaim]:
    headings = cache(lambda block: heading_scales(text, (block - 2) * _BLOCK, (block + 1) * _BLOCK))
    for figure in _figures(text):
        start, end = figure.start, figure.end
        scales = frozenset() if figure.is_year else headings(start // _BLOCK)
        yield NumberClaim(_kind(figure), start, end, line_around(text, start, end), wanted=wanted(figure, text, scales))


def _figures(text: str) -> Iterator[Figure]:
    mark, at = numbers.decimal_mark(text), 0
    while run := numbers.RUN.search(text, at):
        start, at = run.span()
        if _PADDED.fullmatch(run[0]):
            continue
        spaced = numbers.SPACED.match(text, start)
        figure = spaced and read_figure(text, start, spaced.end(), mark)
        if figure := figure or read_figure(text, start, at, mark):
            at = figure.end
            yield figure
        elif "," in run[0] and not numbers.readings(run[0]):  # a list with no spaces, or a mistyped number
            for cell in re.compile("[^,]+").finditer(text, start, at):
                if figure := read_figure(text, *cell.span(), "."):
                    yield figure


def _kind(figure: Figure) -> str:
    if figure.is_percentage:
        return "percentage"
    if figure.is_year:
        return "date"
    return "count" if figure.is_bare and numbers.last_place(figure.values[0]) >= 1 else "amount"
