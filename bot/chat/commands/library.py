"""Listing, adding and removing the standing documents of a chat."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from sqlalchemy import Connection

from bot.actions.library import adding, documents, embedding, owners
from bot.actions.library.adding import Outcome, Wanted
from bot.cards import library as cards
from bot.cards.text import escaped, lines, paragraphs
from bot.chat.request import Effect, Request
from bot.records import outbox
from channels.commands import first_word
from channels.errors import Misconfigured, TooLarge, Undeliverable
from channels.markdown import escape
from channels.messages import Attachment
from engine.files.sources.intake import MAX_SOURCE_BYTES
from engine.library import shelves
from engine.library.shelves import EVERYONE, Document
from engine.links import links
from engine.run.starting import MOST_FILES
from engine.store.locks import with_locks
from engine.values import Refusal
from purser_common.language import gettext, phrase, plural_phrase

MOST_LISTED = 30
_FOR_EVERYONE = re.compile(r"(?:(?:for|to|from) )?everyone(?:\s+|$)", re.IGNORECASE)


async def library(request: Request) -> Effect:
    verb, rest = first_word(request.text)
    for_everyone = _FOR_EVERYONE.match(rest)
    owner = EVERYONE if for_everyone else shelves.owner_of(request.requester)
    rest = rest[for_everyone.end() :] if for_everyone else rest
    match verb.lower():
        case "add":
            return await _add(request, owner, rest)
        case "" if request.incoming.files:
            return await _add(request, owner, "")
        case "remove" | "delete" if rest:
            return partial(_remove, request, owner, rest)
        case "" | "list":
            return partial(_show, request)
    return lambda _: paragraphs(gettext("Nothing was changed."), _instructions(request))


def _show(request: Request, connection: Connection) -> str:
    searched = shelves.searched_by(request.requester)
    shown = [cards.contents(*request.do(connection, documents.listed, one, limit=MOST_LISTED)) for one in searched]
    empty = (
        gettext("Your library is empty. I search what you add to it whenever that may help.")
        if request.requester.private
        else gettext("This chat's library is empty. I search what you add to it whenever that may help.")
    )
    return paragraphs(shown[0] or empty, shown[1], _instructions(request))


def _instructions(request: Request) -> str:
    return lines(
        gettext(
            "To add a file, send it with {caption} as its caption, or reply to it with that. {add_link} adds a "
            "page. A file of the same name replaces the old version, and {remove} takes one out.",
            caption=request.caption("library add"),
            add_link=request.command("library add LINK"),
            remove=request.command("library remove NAME"),
        ),
        gettext("{command} adds it for every chat.", command=request.caption("library add everyone"))
        if request.requester.admin
        else None,
    )


def _remove(request: Request, owner: str, name: str, connection: Connection) -> str:
    removed = request.do(connection, documents.remove_named, owner, name)
    return gettext("Removed {name} from {library}.", name=cards.name(removed.name), library=cards.whose(owner))


async def _add(request: Request, owner: str, text: str) -> Effect:
    services, by = request.services, request.requester
    owners.require_editor(by, owner)
    files, addresses = await _offered(request, text)
    if not (files or addresses):
        return lambda _: paragraphs(gettext("There is no file or link here to add."), _instructions(request))
    wanted = [Wanted.file(file.name, partial(_download, request, file)) for file in files]
    wanted += [Wanted.link(services, by, address) for address in addresses]
    if len(wanted) > MOST_FILES:
        raise Refusal(
            plural_phrase(
                "That is {count} file or link, and the limit is {most} in one message.",
                "That is {count} files and links, and the limit is {most} in one message.",
                len(wanted),
                most=MOST_FILES,
            )
        )
    async with services.toolbox.capacity.share(by.person).turn("uploads") if files else nullcontext():
        prepared = [one async for group in adding.prepare(services, by, owner, wanted) for one in group]
    request.gateway.in_background(_embed(request, [one.document for one in prepared if one.document]))
    return lambda connection: paragraphs(*map(_receipt, request.do(connection, adding.publish, prepared)))


async def _offered(request: Request, text: str) -> tuple[Sequence[Attachment], list[str]]:
    """The message's own files and links, or else those of the message that it replies to."""
    incoming = request.incoming
    files, addresses = [*incoming.files, *(file for one in incoming.enclosures for file in one.files)], links(text)
    if not (files or addresses) and (quoted := await request.channel.quoted_by(incoming)):
        return quoted.files, [] if quoted.files else links(quoted.text)
    return files, addresses


async def _download(request: Request, file: Attachment) -> bytes:
    try:
        return await request.channel.download(file, MAX_SOURCE_BYTES)
    except TooLarge:
        raise Refusal(
            phrase("It is larger than the limit of {megabytes} MB.", megabytes=MAX_SOURCE_BYTES >> 20)
        ) from None
    except (Undeliverable, Misconfigured) as error:
        raise Refusal(phrase("It can't be downloaded: {error}.", error=error)) from None


def _receipt(outcome: Outcome) -> str:
    if outcome.document is None:
        return "⚠ " + gettext(
            "{name} was not added. {reason}", name=cards.name(outcome.name), reason=escaped(outcome.reason)
        )
    if outcome.state == "unchanged":
        return gettext(
            "{name} is in {library} already, and has not changed.",
            name=cards.name(outcome.name),
            library=cards.whose(outcome.document.owner),
        )
    return cards.received(outcome.document)


async def _embed(request: Request, added: Sequence[Document]) -> None:
    """It runs beside the chat, which can search the documents by their words meanwhile."""
    try:
        await embedding.embed(request.services, request.requester, added)
    except Refusal as refusal:
        notice = escape("⚠ " + gettext("{refusal} Add it again later to finish that.", refusal=refusal))
        await request.services.store.write(with_locks(lambda c: outbox.put(c, request.address, notice)))
