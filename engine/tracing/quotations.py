"""Finds quotations in a text, and looks for their words in a document."""

import re
import string
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from engine.tracing.arguments import Echoes
from engine.tracing.characters import BLANK, LETTER
from engine.tracing.claims import TextClaim
from engine.tracing.document import Document, Place

FEWEST_WORDS = 4  # fewer are usually a term or a title, and not what someone said

_PAIRS = zip("“„„«»「『", "”“”»«」』", strict=True)
_QUOTED = re.compile(
    "|".join(rf"{left}((?:[^{left}{right}\n]|\n(?!\n)){{1,2000}}){right}" for left, right in _PAIRS)
    + r'|(?<![0-9A-Za-z=])"(?=\S)((?:[^"\n]|\n(?!\n)){1,2000})(?<=\S)"'
    + r"|(?<!\w)‘((?:[^‘’\n]|’(?=\w)){1,2000})’(?!\w)"
)
_BLOCK = re.compile(r"(?:^ {0,3}> ?[^\n]*\n?)+", re.MULTILINE)
_CALLOUT = re.compile(r"\*\*|\[!|\w+:|[^\w\s*_\[….]")  # "> **Note:** …" quotes nobody
_ATTRIBUTION = re.compile(r"\n> ?(?:—|–|--).*\Z")
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]+(?:['’.,-]\w+)*")
_OMISSION = re.compile(rf"\.{{3}}|\. \. \.|…|\[[^\[\]]{{0,80}}\](?!{BLANK})")
_ASCII_SIGNS = (string.punctuation + string.whitespace + BLANK).encode()
_OTHER_SIGNS = re.compile("[\u0080-\u00bf\u0300-\u036f\u2000-\u206f\u2212\u3000-\u3003\u3008-\u301f]+")
_CHUNK = 500  # characters
_LONGEST_OMISSION = 2000  # letters
_INSIDE_A_WORD = re.compile(f"(?<={LETTER}){LETTER}")


def find_quotations(text: str) -> Iterator[TextClaim]:
    spans = [found.span(found.lastindex or 0) for found in _QUOTED.finditer(text)]
    for block in _BLOCK.finditer(text):
        words = _ATTRIBUTION.sub("", block[0].rstrip()).lstrip("> ")
        if not _CALLOUT.match(words) and not _QUOTED.search(words):
            start = block.end() - len(block[0].lstrip("> "))
            spans.append((start, start + len(words)))
    for start, end in spans:
        if len(_WORD.findall(text, start, end)) >= FEWEST_WORDS:
            yield TextClaim("quotation", start, end, text=text[start:end])


def look_for_quotations(claims: Sequence[TextClaim], document: Document, echoes: Echoes) -> None:
    if not (claims := [claim for claim in claims if not claim.place]):
        return
    letters, echoed = _Letters(document.plain), _Letters(echoes.text)
    for claim in claims:
        pieces = [piece for part in _OMISSION.split(claim.text) if (piece := folded(part))]
        if pieces and (span := letters.find(pieces)) and not echoed.find(pieces):
            claim.offer(Place(document, *span))


def folded(text: str) -> bytes:
    """Only the letters and digits, as case, punctuation and line breaks change when a passage is copied."""
    if not text.isascii():
        text = _OTHER_SIGNS.sub("", unicodedata.normalize("NFKD", text))
    return text.casefold().encode(errors="replace").translate(None, _ASCII_SIGNS)


class _Letters:
    """A folded text, with the way back to places in the original."""

    def __init__(self, text: str) -> None:
        chunks = [folded(text[start : start + _CHUNK]) for start in range(0, len(text), _CHUNK)]
        self._text, self._letters = text, b"".join(chunks)
        self._starts = [0, *accumulate(map(len, chunks))]

    def find(self, pieces: list[bytes]) -> tuple[int, int] | None:
        """The first place where the pieces stand in order and near each other."""
        first, *rest = pieces
        if not all(piece in self._letters for piece in rest):
            return None
        start = -1
        while (start := self._letters.find(first, start + 1)) >= 0:
            end = start + len(first)
            for piece in rest:
                if (found := self._letters.find(piece, end, end + _LONGEST_OMISSION + len(piece))) < 0:
                    break
                end = found + len(piece)
            else:
                # "legal to sail" is not a quotation from "illegal to sail".
                if not _INSIDE_A_WORD.match(self._text, origin := self._origin(start)):
                    return origin, self._origin(end - 1) + 1
        return None

    def _origin(self, at: int) -> int:
        chunk = bisect_right(self._starts, at) - 1
        start = chunk * _CHUNK
        return start + bisect_right(
            range(_CHUNK), at - self._starts[chunk], key=lambda last: len(folded(self._text[start : start + last + 1]))
        )
