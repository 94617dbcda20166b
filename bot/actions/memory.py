"""Reading, changing and erasing MEMORY.md and USER.md. Secrets are masked on the way in and on the way out.

An owner is a person or a group. People reach the memory of the place that they ask from, and admins reach any.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from bot.actions.context import Context
from bot.errors import Missing
from bot.records import audit
from engine.memory import curated, entries
from engine.memory.curated import FILES, Memory, Target
from engine.requester import Requester
from engine.values import NeedsAdmin, Refusal, did_you_mean
from purser_common.language import joined, phrase, plural_phrase


class NoSingleEntry(Refusal):
    code = "no_single_entry"


def owners(context: Context, by: Requester) -> list[str]:
    """The owners who have something in either file, and whose memory the requester may read."""
    return [owner for owner in curated.owners(context.connection) if _may_read(by, owner)]


def sizes(context: Context, by: Requester) -> dict[str, list[int]]:
    """For each of `owners`, the length of each file in characters."""
    kept = {owner: curated.read(context.connection, owner) for owner in owners(context, by)}
    return {owner: [len(text) for text in memory.texts.values()] for owner, memory in kept.items()}


def find_owner(context: Context, by: Requester, given: str) -> str:
    """Turns a typed name into an owner's id. The owner needs no memory yet, so that one can be imported for them."""
    name, known = given.strip(), owners(context, by)
    if name.lower() == "me":
        return by.person
    if matches := [one for one in known if name.lower() in (one.lower(), one.lower().removeprefix(curated.GROUP))]:
        return name if name in matches else matches[0]
    if not re.fullmatch(r"(group:)?(?!group:)[a-z][\w-]*:\S+", name):
        raise Refusal(
            f"{name!r} names nobody. Write a person as telegram:123, or a group as group:telegram:-100123."
            + did_you_mean(name, known),
            code="unknown_owner",
        )
    return name


def read(context: Context, by: Requester, owner: str) -> Memory:
    _require_access(by, owner)
    stored = curated.read(context.connection, owner)
    return replace(stored, texts={target: context.mask(text) for target, text in stored.texts.items()})


def write(
    context: Context,
    by: Requester,
    owner: str,
    texts: Mapping[Target, str],
    began_with: Mapping[Target, str] | None = None,
) -> dict[Target, str]:
    """Replaces whole files, and returns those that it wrote, as they are stored.

    An editor passes the texts that it showed as `began_with`. Then a file that was not edited is left alone, and one
    that someone else has changed meanwhile is refused.
    """
    require_control(by, owner, "replace")
    stored, written = curated.read_locked(context.connection, owner).texts, {}
    for target, text in texts.items():
        expected = None
        if began_with is not None:
            shown = curated.tidy(began_with[target])
            if curated.tidy(text) == shown:
                continue
            expected = stored[target] if context.mask(stored[target]) == shown else shown
        written[target] = _store(context, by, owner, target, text, expected)
    return written


def remove_entry(context: Context, by: Requester, owner: str, words: str) -> tuple[Target, str]:
    """Removes the one entry that has these words, and returns its file and its text. A group's members may do this."""
    _require_access(by, owner)
    texts = curated.read_locked(context.connection, owner).texts
    found = [(target, entry) for target, text in texts.items() for entry in entries.holding(text, words)]
    if len(found) != 1:
        several = plural_phrase(
            "{count} entry has those words, so nothing was erased.",
            "{count} entries have those words, so nothing was erased.",
            len(found),
        )
        raise NoSingleEntry(
            several if found else phrase("No entry has those words, so nothing was erased."), matches=len(found)
        )
    [(target, entry)] = found
    _store(context, by, owner, target, entries.remove(texts[target], entry))
    return target, context.mask(entry)


def erase(context: Context, by: Requester, owner: str) -> None:
    """Erases both files and the searchable past. The owner's conversations start afresh."""
    require_control(by, owner, "erase")
    curated.forget(context.connection, owner)
    audit.record(context.connection, by, "erased the memory of", owner)


def require_control(by: Requester, owner: str, verb: str) -> None:
    """Refuses unless the requester may replace or erase the whole memory. For a group's, that takes an admin."""
    _require_access(by, owner)
    if owner != by.person and not by.admin:
        problem = (
            phrase("Only an admin can erase a group's memory.")
            if verb == "erase"
            else phrase("Only an admin can replace a group's memory.")
        )
        raise NeedsAdmin(joined([problem, phrase("For your own, ask me in our private chat.")]))


def _may_read(by: Requester, owner: str) -> bool:
    return by.admin or owner == curated.owner_of(by)


def _require_access(by: Requester, owner: str) -> None:
    if not _may_read(by, owner):
        raise Missing(phrase("There is no such memory."))


def _store(context: Context, by: Requester, owner: str, target: Target, text: str, expected: str | None = None) -> str:
    stored = curated.write(context.connection, owner, target, context.mask(text), expected=expected)
    audit.record(context.connection, by, f"edited {FILES[target]} of", owner)
    return stored
