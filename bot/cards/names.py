"""Words in the chat's language for names that are stored or written in English. Any other name stays as it is."""

import re

from purser_common.language import pgettext, phrase, translated

_SHIPPED = (
    # Translators: this and the next four describe a blueprint, in at most 120 characters.
    phrase("General work, with the usual tools"),
    phrase("One step of work, checked, with no plan"),
    phrase("Searches and reads the web, and cites only pages that it fetched"),
    phrase("Works out figures from tables, and sends charts and spreadsheets"),
    phrase("Writes and tests code in the sandbox, and sends the files"),
)


def stage(name: str | None) -> str:
    return {
        # Translators: this and the next eight are kinds of work that money is spent on, in a list of costs.
        "plan": pgettext("stage", "plan"),
        "execute": pgettext("stage", "execute"),
        "verify": pgettext("stage", "verify"),
        "compose": pgettext("stage", "compose"),
        "check": pgettext("stage", "check"),
        "chat": pgettext("stage", "chat"),
        "condense": pgettext("stage", "condense"),
        "learn": pgettext("stage", "learn"),
        "library": pgettext("stage", "library"),
    }.get(name or "", name or "")


def description(text: str) -> str:
    """Translates the description of a shipped blueprint, unless someone has changed it."""
    return translated(next((one for one in _SHIPPED if one == text), text))


def with_arguments(command: str) -> str:
    """Translates the words in capitals that stand for what a person fills in, as in "run OBJECTIVE"."""
    arguments = {
        # Translators: this and the next ten stand for what a person types after a command. Keep the capitals.
        "CODE": pgettext("argument", "CODE"),
        "COMMENT": pgettext("argument", "COMMENT"),
        "LINK": pgettext("argument", "LINK"),
        "NAME": pgettext("argument", "NAME"),
        "OBJECTIVE": pgettext("argument", "OBJECTIVE"),
        "PERSON": pgettext("argument", "PERSON"),
        "RUN": pgettext("argument", "RUN"),
        "TEXT": pgettext("argument", "TEXT"),
        "WHAT": pgettext("argument", "WHAT"),
        "WHEN": pgettext("argument", "WHEN"),
        "WORDS": pgettext("argument", "WORDS"),
    }
    return re.sub(r"[\w-]+", lambda word: arguments.get(word[0], word[0]), command)
