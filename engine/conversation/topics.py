"""Guesses from its words whether a message is about some material, or about something else."""

import re

_MOST_COMPARED = 100
_TELLING_WORD = re.compile(r"[\u3040-\u9fff]{2}|[^\W\d_]{5,}|(?<=\w )[A-Z][a-z]{2,3}\b")
_WORD = re.compile(r"[^\W\d_]+")
_COMMON_WORDS = """
    a about after again all also an and another any anything are as at be because been before being between both but by
    can could d did do does each else even every explain for from get give good great had has have he hello her here his
    how i if in into is it its just know let like ll long m make many maybe me might more most much my need never no
    not now of ok okay on one only or other our out over please re really right s say see shall she should show since so
    some something sorry still t tell than thank thanks that the their them then there these they thing things think
    this those through to today under until up us ve very want was we well were what when where whether which while
    who why will with without would yes you your
"""
# People ask these of any file, whatever its own words are.
_WORDS_FOR_FIGURES = """
    add altogether amount amounts average biggest cheapest column combined compare cost costs count date difference
    document due expensive figure figures file first growth highest largest last lowest max mean median min month number
    numbers overall owe page paid pay per percent percentage price quarter rate row rows second share sheet smallest
    spend spent sum summarise summarize summary table third together top total totals value week year
"""
_COMMON, _ABOUT_FIGURES = frozenset(_COMMON_WORDS.split()), frozenset(_WORDS_FOR_FIGURES.split())


def shares_a_word(text: str, material: str) -> bool:
    """Whether a name or a long, uncommon word of the text stands in the material, which is in lower case."""
    words = dict.fromkeys(word.casefold() for word in _TELLING_WORD.findall(text))
    return any(word in material for word in [word for word in words if word not in _COMMON][:_MOST_COMPARED])


def has_own_subject(message: str) -> bool:
    """True of "how do I boil an egg?", but not of "and the total?". It is False for any language but English."""
    words = _WORD.findall(message.casefold())
    rest = [word for word in words if word not in _COMMON]
    return len(rest) * 2 <= len(words) and len(set(rest)) > 1 and _ABOUT_FIGURES.isdisjoint(rest)
