"""What Purser says in a chat, in the chat's language. docs/languages.md is the guide.

Code that words a chat message calls `gettext` inside `speaking`. Code that doesn't know its reader, such as the engine,
makes a `phrase`: an English string that can be translated later.
"""

from purser_common.language.locales import ENGLISH, LANGUAGES, language_of
from purser_common.language.phrases import Phrase, amount, date_in_words, joined, phrase, plural_phrase
from purser_common.language.speaking import current, gettext, in_english, ngettext, pgettext, speaking, translated

__all__ = [
    "ENGLISH",
    "LANGUAGES",
    "Phrase",
    "amount",
    "current",
    "date_in_words",
    "gettext",
    "in_english",
    "joined",
    "language_of",
    "ngettext",
    "pgettext",
    "phrase",
    "plural_phrase",
    "speaking",
    "translated",
]
