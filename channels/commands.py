"""The bot's commands, in the form in which a channel is handed them."""

from collections.abc import Collection

from channels.messages import Command
from purser_common.language import ENGLISH, speaking, translated


class Commands(dict[str, str]):
    """Maps each command's name to its one-line help, and reads commands out of what people type.

    The bot hands over a subclass that knows which arguments each command takes.
    """

    default = "help"  # what the command prefix means with nothing after it, and so does a bare mention
    description = "Send a command"  # for a platform that lists all commands as one entry of its menu
    usage_hint = "COMMAND"  # what may follow that entry
    language = ENGLISH  # of the menu, for people whose own language Purser lacks

    @staticmethod
    def of(names: Collection[str]) -> "Commands":
        """Returns `names` itself if it is a Commands, and otherwise the commands with those names."""
        return names if isinstance(names, Commands) else Commands(dict.fromkeys(names, ""))

    def in_language(self, language: str) -> dict[str, str]:
        """Returns each command's help, translated. The first use of a language reads its catalogue."""
        with speaking(language):
            return {name: translated(description) for name, description in self.items()}

    def after_prefix(self, text: str) -> Command:
        """Reads what follows the platform's command prefix. That is always a command, though it may not exist."""
        name, argument = first_word(text)
        return Command(name=name.lstrip("/").lower() or self.default, argument=argument)

    def in_message(self, text: str, *, mentioned: bool, private: bool) -> Command | None:
        """Reads an ordinary message, without its mention of the bot. Returns None if it is not a command."""
        command = self.after_prefix(text)
        addressed = mentioned or (private and (text.startswith("/") or not command.argument))
        return command if text and addressed and command.name in self else None

    def takes_people(self, text: str) -> bool:
        """Says whether `text` is a command about people, in which a mention must be written as the person's id."""
        return False

    def takes_paragraphs(self, command: Command) -> bool:
        """Says whether the lines below a command belong to it, on a platform where they may be just a sign-off."""
        return True


def first_word(text: str) -> tuple[str, str]:
    """Splits a text into its first word and the rest."""
    first, *rest = text.split(maxsplit=1) or [""]
    return first, "".join(rest).strip()
