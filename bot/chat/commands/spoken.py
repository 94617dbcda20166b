"""Tells a command from a sentence, for channels where `@Purser stop` has to work, such as in a Slack thread."""

import re
import time
from collections.abc import Collection
from datetime import UTC
from difflib import get_close_matches

from bot.actions.languages import AUTOMATIC
from bot.chat.words import STOP_COMMANDS, bare
from bot.schedule_parser import reminders
from channels.commands import Commands, first_word
from channels.messages import Command
from engine.links import links
from purser_common.language import language_of

_TAKE_ANY_TEXT = frozenset({"run", "steer"})
_ALIASES = frozenset({"models", "reminders", "schedules"})
_NEED_NO_MENTION = frozenset({"help", "stop"})
_FILLER_WORDS = frozenset({"everything", "it", "now", "please", "pls", "that", "this"})
_SUBCOMMANDS = frozenset({"all", "delete", "list", "pause", "resume", "run", "show"})
_USERS_SUBCOMMANDS = frozenset({"admit", "cap", "remove"})
_SKILLS_SUBCOMMANDS = frozenset({"check", "edit", "import", "retire", "review", "rollback"})
_WHOLE_ID = re.compile(r"[2-9a-hjkmnp-z]{10}")
_ID = re.compile(r"\D*\d.*|[a-hjkmnp-z]{10}")  # an id without a digit is ten letters, none of them i, l or o
_PERIODS = frozenset({"day", "month", "today", "week"})
_START_OF_A_TIME = re.compile(
    r"(every|each|hourly|daily|weekly|monthly|yearly|weekdays|weekends|today|tonight|tomorrow|next|once|at|in|on|cron"
    r"|everyday|nightly|fortnightly|tmrw|weekday|mornings|evenings|mon|tues?|weds?|thu(rs?)?|fri|sat|sun"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)days?)\b|[\d*@]",
    re.IGNORECASE,
)


class BotCommands(Commands):
    """The commands as channels are handed them."""

    description = "Start a run, or see what is running"
    usage_hint = "run OBJECTIVE | status | stop | help"

    def in_message(self, text: str, *, mentioned: bool, private: bool) -> Command | None:
        # In a run's thread a bare "stop" would otherwise be taken for a correction, and the run would go on spending.
        if bare(text).lstrip("/") in STOP_COMMANDS:
            return Command(name="stop")
        return _read(text, self, mentioned=mentioned) if mentioned or private else None

    def takes_people(self, text: str) -> bool:
        command = self.after_prefix(text)
        subcommand, rest = first_word(command.argument)
        return command.name == "users" and subcommand.lower() in _USERS_SUBCOMMANDS and bool(rest)

    def takes_paragraphs(self, command: Command) -> bool:
        subcommand = first_word(command.argument)[0].lower()
        if command.name in ("remind", "schedule", "watch"):
            return bool(subcommand) and subcommand not in (*_SUBCOMMANDS, "cap")
        return command.name in (*_TAKE_ANY_TEXT, "quick", "revise") or (command.name, subcommand) == ("skills", "edit")


def _read(text: str, known: Collection[str], *, mentioned: bool) -> Command | None:
    """Returns the command in a message to the bot. In doubt it is a sentence, which the chat agent can act on."""
    first, argument = first_word(text)
    name = first.lower().removeprefix("/").rstrip(".,:!?")
    if name not in known and name not in _ALIASES:
        misspelt = not argument and _is_misspelt(name, known, slash=first.startswith("/"), mentioned=mentioned)
        return Command(name=name) if misspelt else None
    if first.startswith("/"):
        return Command(name=name, argument=argument)
    if not mentioned:
        return Command(name=name) if name in _NEED_NO_MENTION and not argument else None
    if name in _TAKE_ANY_TEXT:
        return Command(name=name, argument=argument)
    words = [word.strip(".,!?") for word in argument.lower().split()]
    if name == "forget":  # "forget it" is a turn of phrase, and must erase nothing
        return None if words else Command(name=name)
    if name == "memory" and words[:1] in (["export"], ["import"]) and len(words) <= 2:
        return Command(name=name, argument=argument)
    if name in ("quick", "remind", "watch") and words:
        return Command(name=name, argument=argument) if _is_a_request_for(name, argument) else None
    if name != "use" and _FILLER_WORDS.issuperset(words):
        return Command(name=name)
    return Command(name=name, argument=argument) if _is_argument_of(name, words, known) else None


def _is_a_request_for(name: str, argument: str) -> bool:
    """These commands' names begin many sentences, as in "quick question" or "remind me what we agreed"."""
    if name == "remind":
        return reminders.is_one(argument, time.time(), UTC)
    return name == "watch" and bool(_START_OF_A_TIME.match(argument) and links(argument))


def _is_misspelt(name: str, known: Collection[str], *, slash: bool, mentioned: bool) -> bool:
    """Says whether a word is a mistyped command.

    Without a slash, only two swapped letters count, because "hello" is as near to a command as "stpo" is.
    """
    if slash:
        return bool(get_close_matches(name, known))
    swapped = (name[:at] + name[at + 1] + name[at] + name[at + 2 :] for at in range(len(name) - 1))
    return mentioned and len(name) > 3 and any(word in known for word in swapped)


def _is_argument_of(name: str, words: list[str], known: Collection[str]) -> bool:
    """Says whether the words read as this command's argument."""
    if name in ("use", "model"):
        return len(words) <= 1 and not _FILLER_WORDS.intersection(words)
    if name == "language":
        return len(words) == 1 and (words[0] == AUTOMATIC or language_of(words[0]) is not None)
    if name == "new":
        return False
    if name == "help":
        return len(words) == 1 and words[0] in known
    if name == "schedule" and _START_OF_A_TIME.match(words[0]):
        return True
    if name == "schedule" and words[0] == "cap":
        return len(words) in (3, 4) and _is_id(words[1])
    if name == "budget":
        return words[0] == "raise" and words[2:3] in (["by"], ["to"])
    if name == "timezone":
        return len(words) <= 2  # as in New York
    if name == "library":
        return words[0] in ("add", "remove") or words == ["list"]
    if name == "revise":
        return _WHOLE_ID.fullmatch(words[0]) is not None
    if name == "skills":
        return len(words) <= (3 if words[0] in _SKILLS_SUBCOMMANDS else 1)
    if name == "users" and words[0] in _USERS_SUBCOMMANDS:
        return len(words) <= 3
    if words[0] in _SUBCOMMANDS:
        return len(words) == 1 or (len(words) == 2 and _is_id(words[1]))
    return len(words) == 1 and (_is_id(words[0]) or words[0] in _PERIODS)


def _is_id(word: str) -> bool:
    return _ID.fullmatch(word) is not None
