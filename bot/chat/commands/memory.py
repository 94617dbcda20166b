"""Showing, exporting, importing and erasing the memory of a chat."""

import asyncio
from functools import partial

from sqlalchemy import Connection

from bot.actions import memory as actions
from bot.cards.text import lines, paragraphs
from bot.chat.request import DEAD_BUTTON, Effect, Request
from bot.records import outbox
from channels.errors import Misconfigured, TooLarge, Undeliverable
from channels.markdown import code_block
from channels.messages import Attachment, Button, File, Outgoing
from engine.files.sources.intake import safe_name
from engine.memory import curated
from engine.memory.curated import FILES, LIMITS, Target
from engine.values import Refusal, id_for
from purser_common.language import gettext, ngettext, pgettext, phrase


async def memory(request: Request) -> Effect:
    verb = next(iter(request.text.lower().split()), "")
    if verb in ("import", "edit") or (request.incoming.files and (not verb or curated.target_named(verb))):
        return await _import(request, curated.target_named(request.text))
    if verb in ("export", "files"):
        return await _export(request)
    if verb in ("", "show"):
        return partial(_show, request)
    return lambda _: paragraphs(
        gettext("Nothing was changed. To add something, just tell me to remember it."), _instructions(request)
    )


async def forget(request: Request) -> Effect:
    if request.text and request.text.lower().rstrip(".!") not in ("all", "everything"):
        return partial(_forget_entry, request)
    actions.require_control(request.requester, _owner(request), "erase")
    # The bare command asks first, because one touch in a command menu sends it.
    return partial(_erase if request.text else _ask_to_erase, request)


async def forget_pressed(request: Request, argument: str) -> Effect:
    question_id, _, choice = argument.partition(":")
    if choice not in ("erase", "keep"):
        raise Refusal(DEAD_BUTTON)
    actions.require_control(request.requester, _owner(request), "erase")

    def effect(connection: Connection) -> None:
        asked = outbox.in_slot(connection, slot := _question_slot(request, question_id))
        if asked is None:
            raise Refusal(phrase("Only the person who asked can decide this, in the chat where they asked."))
        if not asked.message.buttons:
            raise Refusal(phrase("This has already been settled."))
        outcome = _erase(request, connection) if choice == "erase" else gettext("Nothing was erased.")
        outbox.revise(connection, slot, Outgoing(markdown=outcome))

    return effect


def _ask_to_erase(request: Request, connection: Connection) -> None:
    question_id = id_for(request.key)
    asks = (
        gettext("Erase all of your memory here?")
        if request.requester.private
        else gettext("Erase all of the shared memory here?")
    )
    question = Outgoing(
        markdown=lines(
            f"**{asks}**",
            gettext("That is both memory files and the past that I can search, and it can't be undone."),
            gettext("To remove one entry, use {command}.", command=request.command("forget WORDS")),
        ),
        buttons=(
            Button(label=pgettext("button", "Erase everything"), payload=f"forget:{question_id}:erase", style="danger"),
            Button(label=pgettext("button", "Keep it"), payload=f"forget:{question_id}:keep"),
        ),
    )
    outbox.put_once(connection, request.address, question, _question_slot(request, question_id))


def _question_slot(request: Request, question_id: str) -> str:
    """The slot names the person and the memory, so that nobody else's press finds the question."""
    asker = id_for(f"{request.requester.person} {_owner(request)}")
    return f"forget:{question_id}:{asker}"


def _erase(request: Request, connection: Connection) -> str:
    request.do(connection, actions.erase, _owner(request))
    return lines(
        gettext("Erased: both memory files, and the past that I could search. Our conversation starts afresh."),
        gettext("The Memory Gateway keeps its own copy, which only its operator can erase.")
        if request.services.memory_gateway
        else None,
    )


def _forget_entry(request: Request, connection: Connection) -> str:
    try:
        target, entry = request.do(connection, actions.remove_entry, _owner(request), request.text)
    except actions.NoSingleEntry as refusal:
        return gettext("{refusal} {command} shows them all.", refusal=refusal, command=request.command("memory"))
    return paragraphs(
        gettext("Removed from {file}:", file=FILES[target]),
        code_block(entry),
        gettext(
            "Our conversations may still mention it. {command} erases those too.", command=request.command("forget all")
        ),
    )


def _show(request: Request, connection: Connection) -> str:
    texts = request.do(connection, actions.read, _owner(request)).texts
    private = request.requester.private
    if not any(texts.values()):
        empty = (
            gettext("Your memory is empty. Tell me what to remember.")
            if private
            else gettext("This group's memory is empty. Tell me what to remember.")
        )
        return paragraphs(empty, _instructions(request))
    shown = [
        lines(
            f"**{FILES[target]}** ({_fullness(target, text)})",
            code_block(text) if text else None,
        )
        for target, text in texts.items()
    ]
    return paragraphs(
        gettext("Your memory:") if private else gettext("This group's memory:"), *shown, _instructions(request)
    )


def _fullness(target: Target, text: str) -> str:
    return ngettext("{used} of {count} character", "{used} of {count} characters", LIMITS[target], used=len(text))


def _instructions(request: Request) -> str:
    return gettext(
        "{export} sends MEMORY.md and USER.md. To replace one, send it back with {caption} as its caption. "
        "{forget} erases everything.",
        export=request.command("memory export"),
        caption=request.caption("memory import"),
        forget=request.command("forget all"),
    )


async def _export(request: Request) -> Effect:
    services, kept = request.services, await request.gateway.ask(actions.read, request.requester, _owner(request))
    files = []
    for name, text in kept.files.items():
        if text:  # platforms refuse an empty file
            data = f"{text}\n".encode()
            delivery = await asyncio.to_thread(services.workspaces.store, id_for(request.key), name, data)
            files.append(File(name=name, path=services.workspaces.path(delivery)))
    if not files:
        return partial(_show, request)
    advice = gettext(
        "To replace one, send it back with {caption} as its caption.", caption=request.caption("memory import")
    )
    return lambda _: Outgoing(markdown=advice, files=tuple(files))


async def _import(request: Request, chosen: Target | None) -> Effect:
    actions.require_control(request.requester, _owner(request), "replace")
    incoming = request.incoming
    files = incoming.files or (incoming.quoted.files if incoming.quoted else ())
    if not files:
        return lambda _: _instructions(request)
    targets = curated.targets_of([safe_name(file.name) for file in files], chosen)
    texts = {target: await _text_of(request, file) for target, file in zip(targets, files, strict=True)}

    def effect(connection: Connection) -> str:
        stored = request.do(connection, actions.write, _owner(request), texts)
        return lines(
            *(gettext("Replaced {file}: {size}.", file=FILES[t], size=_fullness(t, text)) for t, text in stored.items())
        )

    return effect


async def _text_of(request: Request, file: Attachment) -> str:
    name = safe_name(file.name)
    try:
        data = await request.channel.download(file, curated.LARGEST_FILE)
    except TooLarge:
        raise curated.too_large(name) from None
    except (Undeliverable, Misconfigured) as error:
        raise Refusal(phrase("Can't download {name}: {error}.", name=name, error=error)) from None
    return curated.decoded(name, data)


def _owner(request: Request) -> str:
    return curated.owner_of(request.requester)
