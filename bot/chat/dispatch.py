"""Decides what a message is, and commits its effect together with marking it as handled."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import structlog
from sqlalchemy import Connection

from bot.cards.text import duration, quoted
from bot.chat import access, edits, latest, presses, quotes, reply_codes, stale, text
from bot.chat.commands import catalog
from bot.chat.commands.people import home
from bot.chat.request import Effect, Request
from bot.context import GatewayContext
from bot.records import chats, inbox, outbox, people
from channels.errors import RateLimited, Unavailable
from channels.markdown import escape
from channels.messages import Attention, Command, HomeOpened, Incoming, Moved, Outgoing, Press, Text, Toast
from engine.faults import patiently
from engine.store.base import read_by_key
from engine.store.locks import with_locks
from engine.values import Refusal
from purser_common.language import gettext, phrase, speaking, translated

log = structlog.get_logger()

RETRY_DELAYS = (1, 2, 4, 8, 15, 30)


async def dispatch(gateway: GatewayContext, incoming: Incoming, ids: Sequence[int]) -> None:
    """Handles one message. While the machine lacks disk space or file handles, this and later messages wait."""
    if incoming.private and not incoming.sender.language:
        locale = await gateway.channels[incoming.address.channel].locale_of(incoming.sender.id)
        incoming = incoming.model_copy(update={"sender": incoming.sender.model_copy(update={"language": locale})})
    own = access.platform_language(incoming)
    look_up = partial(chats.language, default=gateway.config, address=incoming.address, platform_language=own)
    with speaking(await patiently(lambda: read_by_key(gateway.services.store, look_up))):
        await _handle(gateway, incoming, ids)


async def _handle(gateway: GatewayContext, incoming: Incoming, ids: Sequence[int]) -> None:

    async def commit(effect: Effect) -> str:
        work = with_locks(partial(_commit, incoming, ids, effect), *access.locks_of(incoming))
        return await patiently(lambda: gateway.services.store.write(work))

    try:
        toast = await commit(await patiently(lambda: _prepare(gateway, incoming, ids)))
    except Refusal as refusal:
        toast = await commit(partial(_say, incoming, translated(str(refusal))))
    except Exception:
        log.exception("a message could not be handled", chat=incoming.address.chat_key)
        apology = gettext("Purser ran into an internal error with that; its log has the details.")
        toast = await commit(partial(_say, incoming, apology))
    if isinstance(incoming.content, Press):
        gateway.in_background(gateway.cue(incoming, Toast(text=toast)))


def set_aside(gateway: GatewayContext, incoming: Incoming, ids: Sequence[int], connection: Connection) -> None:
    """Gives up a message that keeps killing the process. The notice quotes none of it, since that could do the same."""
    address, sender = incoming.address, incoming.sender
    person = f"{address.channel}:{sender.id}"
    known, role = people.find(connection, person), people.role(connection, gateway.config, person, address.chat)
    # A member of an allowed Slack workspace is in no list. They have a stored name and no role, which no stranger has.
    let_in = role in ("admin", "member") or (known.name and not known.role)
    with speaking(chats.language(connection, gateway.config, address, access.platform_language(incoming))):
        notice = Outgoing(markdown=f"⚠ {_why_set_aside(incoming, sender.name or known.name or person)}")
    _commit(
        incoming, ids, lambda _: notice if let_in and incoming.attention is not Attention.NONE else None, connection
    )


def _why_set_aside(incoming: Incoming, name: str) -> str:
    age = duration(time.time() - incoming.sent_at)
    if incoming.private:
        return gettext(
            "Purser's process died each time that it read your message of {age} ago, so that message is set aside. "
            "If it had a large file, try a smaller one.",
            age=age,
        )
    return gettext(
        "Purser's process died each time that it read a message from {name} of {age} ago, so that message is set "
        "aside. If it had a large file, try a smaller one.",
        name=quoted(name, 60),
        age=age,
    )


async def _prepare(gateway: GatewayContext, incoming: Incoming, ids: Sequence[int]) -> Effect:
    if isinstance(incoming.content, Moved):
        former = incoming.address.model_copy(update={"chat": incoming.content.from_chat})
        return partial(chats.moved, old=former, new=incoming.address)
    delays = iter(RETRY_DELAYS)
    while True:
        try:
            admitted = await access.admit(gateway, incoming)
            if not isinstance(admitted, Request):
                return admitted
            return partial(_unless_removed, admitted, await _route(admitted, ids))
        except (Unavailable, RateLimited) as error:
            if (delay := next(delays, None)) is None:
                raise Refusal(
                    phrase("That could not be fetched ({error}). Please send it again.", error=error)
                ) from None
            await asyncio.sleep(error.retry_after if isinstance(error, RateLimited) else delay)


async def _route(request: Request, ids: Sequence[int]) -> Effect:
    if refusal := request.channel.refusal(request.incoming):
        raise Refusal(refusal)
    edited = request.incoming.is_edit
    edit = await read_by_key(request.services.store, partial(edits.meaning, request)) if edited else None
    if edited and edit is None:
        return lambda _: None
    if chosen := await reply_codes.handle(request):  # like a press, it counts however late it arrives
        return chosen
    if stale.is_stale(request):
        return partial(stale.hold, request, ids[0])
    if isinstance(edit, edits.AsNew):
        request = edits.as_new(request)
    elif edit:
        return await edits.handle(request, edit)
    request = replace(request, replied_to=await quotes.replied_to(request))
    match request.incoming.content:
        case Text():
            return partial(_remembered, request, edited, await text.handle(request))
        case Command(name=name):
            return partial(_remembered, request, edited, await catalog.handler(name)(request))
        case Press(payload=payload):
            return await presses.handle(request, payload)
        case HomeOpened():
            return await home(request)
        case Moved():
            raise AssertionError("a move is nobody's request")


def _remembered(request: Request, edited: bool, effect: Effect, connection: Connection) -> Outgoing | str | None:
    """Records the message for the sake of later edits, and applies its effect."""
    if latest.add(request, connection, edited=edited):
        return effect(connection)
    request.alongside.clear()
    return None


def _unless_removed(request: Request, effect: Effect, connection: Connection) -> Outgoing | str | None:
    """Applies the effect, unless the sender was removed after the access check, while their files were being read."""
    if people.role(connection, request.gateway.config, request.requester.person) == "removed":
        return None
    reply = effect(connection)
    for write in request.alongside:
        write(connection)
    return reply


def _commit(incoming: Incoming, ids: Sequence[int], effect: Effect, connection: Connection) -> str:
    if not inbox.are_new(connection, ids):  # another gateway took the lead meanwhile, and has handled it
        return ""
    inbox.finish(connection, ids)
    reply = effect(connection)
    if isinstance(reply, str):
        reply = translated(reply)
        if isinstance(incoming.content, Press):
            return reply
    if reply:
        outbox.put(connection, incoming.address, reply)
    return ""


def _say(incoming: Incoming, reply: str, connection: Connection) -> str:
    return reply if isinstance(incoming.content, Press) else escape(reply)
