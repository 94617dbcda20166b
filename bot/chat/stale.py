"""Holds messages that waited long for Purser, and asks before spending on them: they may no longer be wanted."""

import time

from sqlalchemy import Connection

from bot.cards.text import duration, lines, quoted
from bot.chat.joining import RUN_COMMANDS, text_of
from bot.chat.request import Effect, Request
from bot.records import inbox, outbox
from bot.records.inbox import MOST_SHOWN
from channels.messages import Button, Command, Incoming, Outgoing, Text
from engine.values import Refusal
from purser_common.language import gettext, ngettext, pgettext, phrase


def is_stale(request: Request) -> bool:
    content = request.incoming.content
    spends = isinstance(content, Text) or (isinstance(content, Command) and content.name in RUN_COMMANDS)
    return spends and time.time() - request.incoming.sent_at > request.gateway.config.intake.ask_after_minutes * 60


def hold(request: Request, row_id: int, connection: Connection) -> None:
    """Holds a message. One question covers all of a person's held messages in a conversation."""
    inbox.hold(connection, row_id, request.incoming)
    held, count = inbox.first_held(connection, request.incoming)
    first = held[0]
    age = duration(time.time() - first.incoming.sent_at)
    waited = ngettext(
        "{count} message waited for up to {age} while I was away. Shall I answer?",
        "{count} messages waited for up to {age} while I was away. Shall I answer?",
        count,
        age=age,
    )
    question = Outgoing(
        markdown=lines(
            f"🕓 {waited}",
            *(
                f"- {quoted(request.services.mask(text_of(row.incoming)), 80) or _without_words(row.incoming)}"
                for row in held[:MOST_SHOWN]
            ),
        ),
        buttons=(
            Button(label=pgettext("button", "Yes, answer"), payload=f"held:{first.id}:yes", style="primary"),
            Button(label=pgettext("button", "No, discard"), payload=f"held:{first.id}:no"),
        ),
    )
    outbox.put(connection, request.address, question, f"held:{first.id}:")


def _without_words(incoming: Incoming) -> str:
    return f"({quoted(incoming.enclosures[0].about, 80)})" if incoming.enclosures else gettext("(files)")


async def decide(request: Request, argument: str) -> Effect:
    row_id, _, choice = argument.partition(":")

    def effect(connection: Connection) -> None:
        first = inbox.find_held(connection, int(row_id)) if row_id.isdecimal() and len(row_id) < 18 else None
        if first is None or choice not in ("yes", "no"):
            raise Refusal(phrase("This has already been settled."))
        sender = first.incoming.sender.id
        if not request.requester.admin and f"{first.incoming.address.channel}:{sender}" != request.requester.person:
            raise Refusal(phrase("Only their sender or an admin can decide this."))
        held, settle = inbox.held_with(connection, first), inbox.release if choice == "yes" else inbox.discard
        for row in held:
            settle(connection, row)
        if choice == "yes":
            outcome = ngettext("Answering {count} waiting message.", "Answering {count} waiting messages.", len(held))
        else:
            outcome = ngettext("Discarded {count} waiting message.", "Discarded {count} waiting messages.", len(held))
        outbox.revise(connection, f"held:{first.id}:", Outgoing(markdown=outcome))

    return effect
