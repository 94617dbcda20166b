"""Lets people press a button by replying with its code, on a channel that has no buttons."""

import unicodedata
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import Connection

from bot.cards.text import escaped
from bot.chat import presses
from bot.chat.request import Effect, Request
from bot.outbox.fallbacks import CHOOSE, CODE, code_of
from bot.records import outbox
from channels.commands import first_word
from channels.messages import Command, Outgoing, Press, Text
from engine.values import Refusal
from purser_common.language import phrase

MOST_MESSAGES = 500  # how far back in a chat a code is looked for

USED = phrase("That code has been used, and each works only once.")
UNKNOWN = phrase(
    "That code does nothing here. A code works in the chat that it was sent to, while its question is open."
)

_WRAPPING = "`*_\"'“”„«»「」.!¡。 \t\r"  # what a copied code may bring along


@dataclass(frozen=True)
class _Choice:
    row: outbox.Row
    code: str
    payload: str


async def handle(request: Request) -> Effect | None:
    """Handles a message that is a reply code as a press of its button. Returns None for any other message."""
    if request.channel.capabilities.buttons:
        return None
    code, meant = _read(request)
    if not (meant or (isinstance(request.incoming.content, Text) and CODE.fullmatch(code))):
        return None
    if (choice := await request.services.store.read(partial(_find, request, code))) is None:
        if not meant:  # it only looks like a code
            return None
        raise Refusal(UNKNOWN)
    as_press = {"content": Press(payload=choice.payload), "message_id": choice.row.message_id or None}
    pressed = await presses.handle(
        replace(request, incoming=request.incoming.model_copy(update=as_press)), choice.payload
    )

    def effect(connection: Connection) -> Outgoing | str | None:
        # If the press is refused, this is rolled back with it, so nobody can use up a code that is not theirs to use.
        if not outbox.use_code(connection, choice.row, choice.code):
            raise Refusal(USED)
        reply = pressed(connection)
        return escaped(reply) if isinstance(reply, str) else reply  # a press's reply is plain text, for a toast

    return effect


def _read(request: Request) -> tuple[str, bool]:
    """Returns what may be a code, and whether `choose` came before it.

    Only the first line counts. What follows may be a signature, or a quotation with every code in it.
    """
    # Chinese keyboards can type full-width letters and marks.
    line = unicodedata.normalize("NFKC", request.text.partition("\n")[0]).lower().strip(_WRAPPING)
    content = request.incoming.content
    if isinstance(content, Command):
        return line, content.name == CHOOSE
    # A channel that knows commands by their list hands this one on as text.
    command, argument = first_word(line.removeprefix(request.channel.command_prefix.lower()))
    if command == CHOOSE and CODE.fullmatch(argument):
        return argument, True
    return line, False


def _find(request: Request, code: str, connection: Connection) -> _Choice | None:
    for row in outbox.with_codes(connection, request.address, MOST_MESSAGES):
        if code in row.used_codes:
            raise Refusal(USED)
        for button in row.message.buttons:
            if code_of(row, button) == code:
                return _Choice(row, code, button.payload)
    return None
