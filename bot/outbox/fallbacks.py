"""What is sent in place of buttons and edits, on a channel that lacks them."""

import hashlib
import re
from dataclasses import replace
from itertools import count

from bot.records.outbox import UNEDITABLE, Row
from channels.base import Channel
from channels.markdown import escape
from channels.messages import Button, Outgoing
from purser_common.language import gettext

CHOOSE = "choose"  # the command that presses a button by its code
_SYMBOLS = "23456789bcdfghjkmnpqrstvwxz"  # no vowels, so that a code spells no word, and nothing like 0 or 1
_CODE_LENGTH = 6
CODE = re.compile(f"[{_SYMBOLS}]{{{_CODE_LENGTH}}}")


def code_of(row: Row, button: Button) -> str:
    """Returns the code that presses a button of this message.

    It stays the same through retries and edits until it is used. If the message is then shown again, it has a new one.
    """
    # Stop has one code on all of a run's messages, so it still works when copied from a question that is settled.
    owner = "" if button.payload.startswith("stop:") else row.id
    digests = (hashlib.sha256(f"{owner}:{button.payload}:{use}".encode()).digest() for use in count())
    codes = ("".join(_SYMBOLS[byte % len(_SYMBOLS)] for byte in digest[:_CODE_LENGTH]) for digest in digests)
    return next(code for code in codes if code not in row.used_codes)


def is_skipped(row: Row, channel: Channel) -> bool:
    """Says whether a row has nothing to send: it is progress, a draft or an edit, and the channel can't show it."""
    capabilities = channel.capabilities
    if row.message.quiet and not capabilities.progress:
        return True
    if capabilities.edits:
        return row.is_moot
    if row.message.draft:
        return True  # The whole reply follows as one message.
    if row.message_id is None:
        return row.is_moot
    # The outcome of a question is the only response to a choice, so it is sent as a new message.
    if row.state == "revised" and capabilities.receives and not row.message.quiet:
        return False
    return replace(row, message_id=UNEDITABLE).is_moot


def message_for(row: Row, channel: Channel) -> Outgoing:
    """Returns a row's message. If the channel has no buttons, words on how to answer take their place."""
    message = row.message
    if channel.capabilities.buttons or not message.buttons:
        return message
    if channel.capabilities.receives:
        how = "\n".join(
            _in_words(one, f"{channel.command_prefix}{CHOOSE} {code_of(row, one)}") for one in message.buttons
        )
    elif row.job_id:
        how = gettext(
            "This can't be answered here. Open run `{run}` in the console, "
            "or type `{command} {run}` on the machine that Purser runs on.",
            run=row.job_id,
            command="purser resume",
        )
    else:
        how = gettext("This can't be answered here. Use a chat or the console.")
    return message.model_copy(update={"markdown": f"{message.markdown}\n\n{how}", "buttons": ()})


def _in_words(button: Button, command: str) -> str:
    # Translators: stands for a button where there are none, as in "Allow: send `/choose k7b2xq`".
    return "- " + gettext("{label}: send `{command}`", label=escape(button.label), command=command)
