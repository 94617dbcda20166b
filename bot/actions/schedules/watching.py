"""Looks at a watched page, which is slow, and so happens before the transaction that acts on it."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

from sqlalchemy import Connection

from bot.records import watched_pages
from bot.records.schedules import Schedule
from engine.faults import patiently
from engine.files.sources.intake import add_text
from engine.run import listing
from engine.schema.source import Source
from engine.services import Services
from engine.store.text import mended
from engine.tools.web.fetch import comparable_text
from engine.values import Refusal
from purser_common.language import phrase

LONGEST_PAGE = 500_000  # characters
LONGEST_SHOWN = 8000  # of each text in a prompt; the whole is in a file
CONTEXT_LINES = 2


@dataclass(frozen=True)
class Page:
    link: str
    text: str


@dataclass(frozen=True)
class Look:
    run_id: str  # of the run that it was prepared for
    before: str = ""
    after: str = ""
    sources: tuple[Source, ...] = ()  # for the run, if the page has changed
    problem: str = ""  # why the page could not be read


async def read(services: Services, person: str, link: str) -> Page:
    """Raises Refusal if the page can't be read."""
    share = services.toolbox.capacity.share(person)
    text = await patiently(partial(comparable_text, link, services.settings.internet, share))
    if len(text) > LONGEST_PAGE:
        raise Refusal(
            phrase(
                "It has {count} characters of text, and a watch takes at most {limit}.",
                count=len(text),
                limit=LONGEST_PAGE,
            )
        )
    return Page(link, services.mask(mended(text)))


async def first_look(services: Services, person: str, link: str) -> Page:
    try:
        return await read(services, person, link)
    except Refusal as refusal:
        raise Refusal(
            services.mask(phrase("That page can't be watched. {why}", why=refusal)), code="link_unreadable"
        ) from None


async def look(services: Services, watch: Schedule, run_id: str) -> Look | None:
    """Compares the page with what is known of it. Returns None while a run on its last change is unfinished."""

    def known(connection: Connection) -> str | None:
        last = listing.find(connection, watch.last_run_id or "")
        return None if last and not last.ended_at else watched_pages.known_text(connection, watch)

    if (before := await services.store.read(known)) is None:
        return None
    try:
        after = (await read(services, watch.person, watch.link)).text
    except Refusal as refusal:
        return Look(run_id, problem=services.mask(str(refusal)))
    if after == before:
        return Look(run_id, before, after)
    sources = await asyncio.to_thread(_sources, services.workspaces.of(run_id), watch.link, before, after)
    return Look(run_id, before, after, sources)


def _sources(workspace: Path, link: str, before: str, after: str) -> tuple[Source, ...]:
    changes = f"Before (- marks what has gone):\n{_only_in(before, after, '-')}\n\n"
    changes += f"Now (+ marks what is new):\n{_only_in(after, before, '+')}"
    # Of a long page, the changes say more than its beginning would.
    shown = LONGEST_SHOWN if max(len(before), len(after)) <= LONGEST_SHOWN else 0
    return (
        add_text(workspace, "the page before", "before.txt", before, shown),
        add_text(workspace, link, "now.txt", after, shown),
        add_text(workspace, "what has changed", "changes.txt", changes, LONGEST_SHOWN),
    )


def _only_in(text: str, other: str, mark: str) -> str:
    """The lines of `text` that `other` lacks in that place, with the lines above them.

    difflib can take minutes over a long page that repeats itself. This takes linear time: a line is in the same place
    if it follows the same line, so two prices that have changed places show too.
    """
    lines, unmatched = text.splitlines(), Counter(pairwise(["", *other.splitlines()]))
    changed = []
    for number, pair in enumerate(pairwise(["", *lines])):
        unmatched[pair] -= 1
        if unmatched[pair] < 0:
            changed.append(number)
    # The line after a change follows a different line too, but is no change itself if it has only moved along.
    new = Counter(lines) - Counter(other.splitlines())
    follows = {number + 1 for number in changed}
    marked = {number for number in changed if lines[number] in new or number not in follows}
    shown = sorted({near for number in changed for near in range(max(number - CONTEXT_LINES, 0), number + 1)})
    return "\n".join(
        ("…\n" if number > previous + 1 else "") + f"{mark if number in marked else ' '} {lines[number]}"
        for previous, number in pairwise([-1, *shown])
    )
