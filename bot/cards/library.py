"""What a chat is shown of its library."""

from collections.abc import Sequence

from bot.cards.text import counted, lines, quoted
from engine.library.reading import LONGEST_NAME
from engine.library.shelves import EVERYONE, GROUP, Document, Shelf
from purser_common.language import gettext, ngettext, translated


def whose(owner: str) -> str:
    """Names a library to someone who asks from its own chat."""
    return (
        gettext("everyone's library")
        if owner == EVERYONE
        else gettext("this chat's library")
        if owner.startswith(GROUP)
        else gettext("your library")
    )


def name(text: str) -> str:
    return f"**{quoted(text, LONGEST_NAME)}**"


def title(owner: str) -> str:
    """Like `whose`, for a heading or the start of a sentence."""
    if owner == EVERYONE:
        return gettext("Everyone's library")
    return gettext("This chat's library") if owner.startswith(GROUP) else gettext("Your library")


def contents(shelf: Shelf, shown: Sequence[Document]) -> str | None:
    if not shown:
        return None
    more = shelf.documents - len(shown)
    return lines(
        f"**{title(shelf.owner)}**, {translated(counted(shelf.documents, 'document'))}",
        *(f"- {_entry(one)}" for one in shown),
        "- " + ngettext("and {count} more", "and {count} more", more) if more > 0 else None,
    )


def received(document: Document) -> str:
    values = {
        "name": name(document.name),
        "library": whose(document.owner),
        "size": counted(document.passages, "passage"),
    }
    if document.version == 1:
        # Translators: {library} is such as "your library", and {size} such as "3 passages".
        done = gettext("Added {name} to {library}: {size}.", **values)
    else:
        done = gettext(
            "Replaced {name} in {library} with version {version}: {size}.", version=str(document.version), **values
        )
    return " ".join([done, *(quoted(note, 300) for note in document.notes)])


def _entry(document: Document) -> str:
    shown = quoted(document.name, LONGEST_NAME)
    if document.version == 1:
        return shown
    return gettext("{name} (version {version})", name=shown, version=str(document.version))
