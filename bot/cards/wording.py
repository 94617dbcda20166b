"""Words a message that goes to several chats, whose languages may differ."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

from sqlalchemy import Connection

from bot.records import chats
from channels.messages import Address
from purser_common.language import speaking

T = TypeVar("T")


def for_each_chat(connection: Connection, default: chats.HasLanguage, word: Callable[[], T]) -> Callable[[Address], T]:
    """Returns a function that gives `word()` in the language of a chat. `outbox.revise` takes it for a message.

    `word` runs once for each language, since it may be slow or store a file.
    """

    @cache
    def worded(language: str) -> T:
        with speaking(language):
            return word()

    return lambda address: worded(chats.language(connection, default, address))
