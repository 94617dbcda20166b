"""Cuts text into the terms that the index holds. Documents and queries are cut the same way, on both databases.

Stored terms were made by this code, so a change to it needs a migration that makes them again.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

LONGEST_TERM = 40
MOST_IN_A_QUERY = 24
REPEATS_THAT_MAKE_A_TOPIC = 3
TOPIC = "_"  # put before a term that a passage is about; no word has this character

_IDEOGRAPHS = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af\uac00-\ud7a3"  # Hangul's syllables too
# Scripts that put no space between words, or none before a particle: those above, kana, Thai, Lao, Burmese and Khmer.
_UNSPACED = f"{_IDEOGRAPHS}\u3041-\u3096\u30a1-\u30fa\u30fc\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
_INDIC_VOWELS = "\u0900-\u0963\u0981-\u0df3"  # `\w` leaves out the signs that sit on a consonant
_RUNS = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_INDIC_VOWELS}])+)")
_SINGLES = re.compile(f"[{_IDEOGRAPHS}]")
# Accents, the optional vowels of Hebrew and Arabic, and the soft hyphen.
_IGNORED = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u00ad]")
_FILLERS = frozenset(
    {"a", "an", "and", "are", "as", "at", "be", "by", "do", "doe", "for", "from", "how", "i", "in", "is", "of", "on"}
    | {"or", "our", "s", "that", "the", "this", "to", "was", "we", "what", "when", "where", "which", "with"}
)


def terms(text: str) -> list[str]:
    """The text's terms in order: English stems, other words as they are, and overlapping pairs of unspaced letters."""
    from Stemmer import Stemmer

    stem, found = Stemmer("english", 0).stemWord, list[str]()  # one can't be shared between threads
    for unspaced, word in _RUNS.findall(_folded(text)):
        if word:
            found.append(stem(word[:LONGEST_TERM]))
        else:
            found += (unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1)))
    return found


def telling(query: Iterable[str]) -> list[str]:
    """Those of a query's terms that are looked up. Words such as "the" count only if the query has no other."""
    found = list(dict.fromkeys(query))
    return ([term for term in found if term not in _FILLERS] or found)[:MOST_IN_A_QUERY]


def of_passage(text: str, title: str) -> str:
    """A passage's terms as they are stored. `title` is the heading above it, which it may not hold itself."""
    titled, own = terms(title), terms(text)
    repeated = (term for term, count in Counter(own).items() if count >= REPEATS_THAT_MAKE_A_TOPIC)
    topics = (TOPIC + term for term in (*titled, *repeated) if term not in _FILLERS)
    singles = _SINGLES.findall(_folded(f"{title} {text}"))  # for a query of one character
    return _joined(titled, own, dict.fromkeys(singles), dict.fromkeys(topics))


def _joined(*parts: Iterable[str]) -> str:
    return " ".join(term for part in parts for term in part)


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    # Composing again gives Hangul its syllables back, and kana their voicing marks.
    return unicodedata.normalize("NFC", _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold()))
