"""Finds a mail's thread, and carries what a reply needs in order to join it.

A `Message-ID` can be long and hold any sign, so the rest of Purser knows a mail by a digest of it.
"""

import hashlib
import re
from collections.abc import Sequence
from email.utils import make_msgid

from channels.messages import Address, Value

MOST_REFERENCES = 10

_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
_WITH_THREAD = re.compile(r"<[0-9a-f]{32}\.([0-9a-f]{24})@")


class ReplyTo(Value):
    """The mail that is being answered. It travels as `Address.detour`, so it is stored and erased with the reply."""

    subject: str = ""
    references: tuple[str, ...] = ()  # the last one is that mail's own id

    @staticmethod
    def of(address: Address) -> "ReplyTo | None":
        return ReplyTo.model_validate_json(address.detour) if address.detour else None


def message_ids(header: str) -> list[str]:
    # An =?encoded?= word could bring a line break into the header that repeats the id.
    return [found for found in _MESSAGE_ID.findall(header) if "=?" not in found]


def short_id(message_id: str) -> str:
    return hashlib.sha256(message_id.encode(errors="replace")).hexdigest()[:24]


def new_message_id(idempotency_key: str | None, thread: str | None, domain: str) -> str:
    """Returns the id for a mail of Purser's. A mail that is sent again keeps it, so a mailbox can drop the copy.

    The id names its thread, because some clients refer only to the mail that they answer.
    """
    if idempotency_key is None:
        return make_msgid(domain=domain)
    own = hashlib.sha256(idempotency_key.encode()).hexdigest()[:32]
    return f"<{own}.{thread}@{domain}>" if thread else f"<{own}@{domain}>"


def thread_in(message_id: str) -> str | None:
    """Returns the thread that the id of one of Purser's replies names."""
    return match[1] if (match := _WITH_THREAD.match(message_id)) else None


def thread_of(references: Sequence[str]) -> str:
    """Returns the thread of a mail, from the ids of its ancestors and its own, oldest first."""
    return next(filter(None, map(thread_in, reversed(references))), short_id(references[0]))


def trimmed(references: Sequence[str]) -> tuple[str, ...]:
    """Keeps the thread's first id and its latest ones."""
    return (*references[:1], *references[1:][1 - MOST_REFERENCES :])
