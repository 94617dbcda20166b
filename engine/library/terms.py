"""Cuts text into the terms that the index holds. Documents and queries are cut the same way, on both databases.

Stored terms were made by this code, so a change to it needs a migration that makes them again.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

LONGEST_TERM = 40
MOST_IN_A_QUERY = 48
BEGINNING = 5  # letters that a word shares with most of its forms and compounds, in any language
REPEATS_THAT_MAKE_A_TOPIC = 3
TOPIC = "_"  # put before a term that a passage is about; no word has this character

_IDEOGRAPHS = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af\uac00-\ud7a3"  # Hangul's syllables too
# Scripts that put no space between words, or none before a particle: those above, kana, Thai, Lao, Burmese and Khmer.
_UNSPACED = f"{_IDEOGRAPHS}\u3041-\u3096\u30a1-\u30fa\u30fc\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
_INDIC_VOWELS = "\u0900-\u0963\u0981-\u0df3"  # `\w` leaves out the signs that sit on a consonant
_RUNS = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_INDIC_VOWELS}])+)")
_CYRILLIC = re.compile("[\u0430-\u044f]")
_SINGLES = re.compile(f"[{_IDEOGRAPHS}]")
# Accents, the optional vowels of Hebrew and Arabic, and the soft hyphen. Russian endings need their й whole.
_IGNORED = re.compile("(?!(?<=и)\u0306)[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u00ad]")
_FILLERS = frozenset(
    {"a", "an", "and", "are", "as", "at", "be", "by", "do", "doe", "for", "from", "how", "i", "in", "is", "of", "on"}
    | {"or", "our", "s", "that", "the", "this", "to", "was", "we", "what", "when", "where", "which", "with"}
)


def terms(text: str) -> list[str]:
    """The terms in order: stems by the rules of English or Russian, and overlapping pairs of unspaced letters."""
    from Stemmer import Stemmer

    english, russian = Stemmer("english", 0), Stemmer("russian", 0)  # one can't be shared between threads
    found = list[str]()
    for unspaced, word in _RUNS.findall(_folded(text)):
        if word:
            found.append((russian if _CYRILLIC.match(word) else english).stemWord(word[:LONGEST_TERM]))
        else:
            found += (unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1)))
    return found


def telling(query: Iterable[str]) -> list[str]:
    """Those of a query's terms that are looked up. Words such as "the" count only if the query has no other."""
    found = list(dict.fromkeys(query))
    return ([term for term in found if term not in _FILLERS] or found)[:MOST_IN_A_QUERY]


def beginnings(words: Iterable[str], shortest: int = BEGINNING) -> list[str]:
    """The terms by which "Urlaubstage" finds "Urlaub". The mark at their end keeps them apart from whole words."""
    return list(dict.fromkeys(f"{word[:BEGINNING]}_" for word in words if len(word) >= shortest and word.isalpha()))


def of_passage(text: str, title: str) -> str:
    """A passage's terms as they are stored. `title` is the heading above it, which it may not hold itself."""
    titled, own = terms(title), terms(text)
    repeated = (term for term, count in Counter(own).items() if count >= REPEATS_THAT_MAKE_A_TOPIC)
    about = [term for term in (*titled, *repeated) if term not in _FILLERS]
    topics = (TOPIC + term for term in (*about, *beginnings(about, BEGINNING + 1)))
    begun = beginnings([*titled, *own], BEGINNING + 1)
    singles = _SINGLES.findall(_folded(f"{title} {text}"))  # for a query of one character
    return _joined(titled, own, dict.fromkeys(singles), begun, dict.fromkeys(topics))


def _joined(*parts: Iterable[str]) -> str:
    return " ".join(term for part in parts for term in part)


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    # Composing again gives Hangul its syllables back, and kana their voicing marks.
    return unicodedata.normalize("NFC", _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold()))
