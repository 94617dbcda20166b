"""The language in which Purser speaks in a chat."""

from bot.actions.context import Context
from bot.errors import Missing
from bot.records import audit, chats
from channels.messages import Address
from engine.requester import Requester
from purser_common.language import LANGUAGES, language_of, phrase

AUTOMATIC = "auto"


def choose(context: Context, by: Requester, address: Address, name: str) -> str:
    """Sets the language of a whole chat, and returns the one that it now has. Any member of the chat may.

    `name` is a code or a language's name. AUTOMATIC takes an earlier choice back.
    """
    if (chosen := language_of(name)) is None and name.strip().casefold() != AUTOMATIC:
        text = phrase("Purser doesn't speak {name}. Choose from: {codes}.", name=name[:40], codes=", ".join(LANGUAGES))
        raise Missing(text, code="no_such_language", name=name[:40])
    chats.use_language(context.connection, address, chosen)
    audit.record(context.connection, by, "chose a chat's language", chosen or AUTOMATIC)
    return chats.language(context.connection, context, address)
