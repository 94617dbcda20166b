"""Reads a mail's subject and the sender's own words as a command or as a text."""

import re

from channels.base import Commands
from channels.messages import Command, Text

LONGEST_SIGN_OFF = 8  # words

_COMMAND = re.compile(r"/[A-Za-z]+(?:\s|$)")


def content_of(subject: str, text: str, commands: Commands) -> Command | Text:
    """`subject` is empty for a reply, whose subject only repeats the thread's."""
    first, _, rest = text.partition("\n")
    if _COMMAND.match(first):
        return _command(first, rest, commands)
    if _COMMAND.match(subject):
        return _command(subject, f"\n{text}", commands)
    if len(rest.split()) <= LONGEST_SIGN_OFF:  # as in "Stop", with a name under it
        word = first.strip() or subject
        if command := commands.in_message(word.rstrip(".!"), mentioned=False, private=True):
            return command
    return Text(text=text if subject in text else f"{subject}\n\n{text}".strip())


def _command(line: str, rest: str, commands: Commands) -> Command:
    """Most commands end with their line, since people sign their mail."""
    command = commands.after_prefix(line)
    return commands.after_prefix(f"{line}\n{rest}") if commands.takes_paragraphs(command) else command
