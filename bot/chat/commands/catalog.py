"""Every command that a chat knows."""

from dataclasses import dataclass
from functools import partial

from bot.cards.text import escaped, lines, paragraphs, quoted
from bot.chat.commands import (
    accounts,
    budgets,
    console,
    conversation,
    feedback,
    languages,
    library,
    memory,
    people,
    reminders,
    runs,
    schedules,
    skills,
    spending,
)
from bot.chat.commands.spoken import BotCommands
from bot.chat.request import Effect, Handler, Request
from bot.chat.words import BUTTON_WORDS, STOP_WORDS
from engine.values import nearest
from purser_common.language import gettext, phrase


@dataclass(frozen=True)
class Entry:
    handler: Handler
    help: str
    argument: str = ""
    admin: bool = False


async def _help(request: Request) -> Effect:
    shown = {name: entry for name, entry in COMMANDS.items() if request.requester.admin or not entry.admin}
    text = paragraphs(
        gettext("Write to me, and I answer. Real work becomes a run: planned, verified, and never past its cap."),
        lines(
            *(
                f"- {request.command(f'{name} {entry.argument}'.strip())} {escaped(entry.help)}"
                for name, entry in shown.items()
            )
        ),
        gettext("Commands don't work as slash commands in a thread. There, mention me and name one.")
        if request.channel.capabilities.threads and not request.channel.capabilities.commands_in_threads
        else None,
    )
    return lambda _: text


async def _unknown(name: str, request: Request) -> Effect:
    if name in BUTTON_WORDS:
        return lambda _: gettext("That is not a command: press the button on the question.")
    if name in MONEY_WORDS:
        return lambda _: gettext(
            "There is no command {name}. {usage} shows what is spent, and the limits. Limits are set in the "
            "config, and a run's cap in its blueprint.",
            name=name,
            usage=request.command("usage"),
        )
    close = nearest(name, COMMANDS)
    advice = (
        gettext("Did you mean {command}?", command=request.command(close))
        if close
        else gettext("{command} lists them.", command=request.command("help"))
    )
    return lambda _: gettext("There is no command {name}.", name=quoted(name, 40)) + f" {advice}"


COMMANDS = {
    # Translators: a menu entry of at most 100 characters.
    "run": Entry(runs.start, phrase("Start a run"), "OBJECTIVE"),
    # Translators: a menu entry of at most 100 characters.
    "quick": Entry(runs.quick, phrase("Do one small job and check it, with no plan"), "OBJECTIVE"),
    # Translators: a menu entry of at most 100 characters.
    "stop": Entry(runs.stop, phrase("Stop what is going on here, or one run"), "[RUN]"),
    # Translators: a menu entry of at most 100 characters.
    "steer": Entry(runs.steer, phrase("Correct a run while it works"), "TEXT"),
    # Translators: a menu entry of at most 100 characters.
    "revise": Entry(feedback.revise, phrase("Redo a run, reusing what still stands"), "[RUN] COMMENT"),
    # Translators: a menu entry of at most 100 characters.
    "status": Entry(runs.status, phrase("What is going on here, or in one run"), "[RUN]"),
    # Translators: a menu entry of at most 100 characters.
    "runs": Entry(runs.recent, phrase("Recent runs")),
    # Translators: a menu entry of at most 100 characters.
    "new": Entry(conversation.new, phrase("Start a new conversation")),
    # Translators: a menu entry of at most 100 characters.
    "use": Entry(conversation.use, phrase("Choose the blueprint for runs here"), "[NAME]"),
    # Translators: a menu entry of at most 100 characters.
    "model": Entry(conversation.model, phrase("Choose the model that answers here"), "[NAME]"),
    # Translators: a menu entry of at most 100 characters.
    "remind": Entry(reminders.remind, phrase("Set a reminder"), "WHEN TEXT"),
    # Translators: a menu entry of at most 100 characters.
    "watch": Entry(schedules.watch, phrase("Watch a page, and speak up when it matters"), "WHEN: LINK WHAT"),
    # Translators: a menu entry of at most 100 characters.
    "schedule": Entry(
        schedules.schedule, phrase("Run later or regularly, or list what is scheduled"), "[WHEN OBJECTIVE]"
    ),
    # Translators: a menu entry of at most 100 characters.
    "timezone": Entry(schedules.timezone, phrase("Show or set your time zone"), "[NAME]"),
    # Translators: a menu entry of at most 100 characters.
    "language": Entry(languages.language, phrase("Choose the language that Purser speaks here"), "[CODE]"),
    # Translators: a menu entry of at most 100 characters.
    "memory": Entry(memory.memory, phrase("Show what I remember here"), "[export|import]"),
    # Translators: a menu entry of at most 100 characters.
    "forget": Entry(memory.forget, phrase("Erase what I remember here, or one entry"), "[WORDS|all]"),
    # Translators: a menu entry of at most 100 characters.
    "library": Entry(library.library, phrase("The documents that I can search here"), "[add|remove NAME]"),
    # Translators: a menu entry of at most 100 characters.
    "skills": Entry(skills.skills, phrase("The skills, and how they do"), "[NAME]"),
    # Translators: a menu entry of at most 100 characters.
    "usage": Entry(spending.usage, phrase("What was spent"), "[today|week|month|last month]"),
    # Translators: a menu entry of at most 100 characters.
    "budget": Entry(budgets.budget, phrase("How your budgets stand, or raise one"), "[NAME]"),
    # Translators: a menu entry of at most 100 characters.
    "accounts": Entry(accounts.accounts, phrase("Your accounts at other services"), "[connect|disconnect NAME]"),
    # Translators: a menu entry of at most 100 characters.
    "console": Entry(console.link, phrase("A private link to the web console")),
    # Translators: a menu entry of at most 100 characters.
    "users": Entry(people.users, phrase("Admit or remove people, or set their daily cap"), admin=True),
    # Translators: a menu entry of at most 100 characters.
    "help": Entry(_help, phrase("This list")),
}
# Telegram sends /start when a chat is opened.
ALIASES = {
    "start": "help",
    "schedules": "schedule",
    "models": "model",
    "reminders": "remind",
    "budgets": "budget",
    **dict.fromkeys(STOP_WORDS, "stop"),
}
MONEY_WORDS = ("cap", "cost", "limit", "limits")


def handler(name: str) -> Handler:
    entry = COMMANDS.get(ALIASES.get(name, name))
    return entry.handler if entry else partial(_unknown, name)


def menu() -> BotCommands:
    return BotCommands({name: entry.help for name, entry in COMMANDS.items()})
