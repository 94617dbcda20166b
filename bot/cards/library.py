"""What a chat is shown of its library."""

from collections.abc import Sequence

from bot.cards.text import counted, lines, quoted
from engine.library.reading import LONGEST_NAME
from engine.library.shelves import EVERYONE, GROUP, Document, Shelf


def whose(owner: str) -> str:
    """Names a library to someone who asks from its own chat."""
    return (
        "everyone's library"
        if owner == EVERYONE
        else "this chat's library"
        if owner.startswith(GROUP)
        else "your library"
    )


def name(text: str) -> str:
    return f"**{quoted(text, LONGEST_NAME)}**"


def contents(shelf: Shelf, shown: Sequence[Document]) -> str | None:
    if not shown:
        return None
    more = shelf.documents - len(shown)
    return lines(
        f"**{whose(shelf.owner).capitalize()}**, {counted(shelf.documents, 'document')}",
        *(
            f"- {quoted(one.name, LONGEST_NAME)}{f' (version {one.version})' if one.version > 1 else ''}"
            for one in shown
        ),
        f"- and {more:,} more" if more > 0 else None,
    )


def received(document: Document) -> str:
    size = counted(document.passages, "passage")
    if document.version == 1:
        done = f"Added {name(document.name)} to {whose(document.owner)}: {size}."
    else:
        done = f"Replaced {name(document.name)} in {whose(document.owner)} with version {document.version}: {size}."
    return " ".join([done, *(quoted(note, 300) for note in document.notes)])
