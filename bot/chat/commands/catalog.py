"""Every command that a chat knows."""

from dataclasses import dataclass
from functools import partial

from bot.cards.text import lines, paragraphs, quoted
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
from bot.chat.request import BUTTON_WORDS, Effect, Handler, Request
from channels.markdown import escape
from engine.values import nearest


@dataclass(frozen=True)
class Entry:
    handler: Handler
    help: str
    argument: str = ""
    admin: bool = False


async def _help(request: Request) -> Effect:
    shown = {name: entry for name, entry in COMMANDS.items() if request.requester.admin or not entry.admin}
    text = paragraphs(
        "Write to me, and I answer. Real work becomes a run: planned, verified, and never past its cap.",
        lines(
            *(
                f"- {request.command(f'{name} {entry.argument}'.strip())} {escape(entry.help)}"
                for name, entry in shown.items()
            )
        ),
        "Commands don't work as slash commands in a thread. There, mention me and name one."
        if request.channel.capabilities.threads and not request.channel.capabilities.commands_in_threads
        else None,
    )
    return lambda _: text


async def _unknown(name: str, request: Request) -> Effect:
    if name in BUTTON_WORDS:
        return lambda _: "That is not a command: press the button on the question."
    if name in MONEY_WORDS:
        return lambda _: (
            f"There is no command {name}. {request.command('usage')} shows what is spent, and the limits. "
            "Limits are set in the config, and a run's cap in its blueprint."
        )
    close = nearest(name, COMMANDS)
    advice = f"Did you mean {request.command(close)}?" if close else f"{request.command('help')} lists them."
    return lambda _: f"There is no command {quoted(name, 40)}. {advice}"


COMMANDS = {
    "run": Entry(runs.start, "Start a run", "OBJECTIVE"),
    "quick": Entry(runs.quick, "Do one small job and check it, with no plan", "OBJECTIVE"),
    "stop": Entry(runs.stop, "Stop what is going on here, or one run", "[RUN]"),
    "steer": Entry(runs.steer, "Correct a run while it works", "TEXT"),
    "revise": Entry(feedback.revise, "Redo a run, reusing what still stands", "[RUN] COMMENT"),
    "status": Entry(runs.status, "What is going on here, or in one run", "[RUN]"),
    "runs": Entry(runs.recent, "Recent runs"),
    "new": Entry(conversation.new, "Start a new conversation"),
    "use": Entry(conversation.use, "Choose the blueprint for runs here", "[NAME]"),
    "model": Entry(conversation.model, "Choose the model that answers here", "[NAME]"),
    "remind": Entry(reminders.remind, "Set a reminder", "WHEN TEXT"),
    "watch": Entry(schedules.watch, "Watch a page, and speak up when it matters", "WHEN: LINK WHAT"),
    "schedule": Entry(schedules.schedule, "Run later or regularly, or list what is scheduled", "[WHEN OBJECTIVE]"),
    "timezone": Entry(schedules.timezone, "Show or set your time zone", "[NAME]"),
    "language": Entry(languages.language, "Choose the language that Purser speaks here", "[CODE]"),
    "memory": Entry(memory.memory, "Show what I remember here", "[export|import]"),
    "forget": Entry(memory.forget, "Erase what I remember here, or one entry", "[WORDS|all]"),
    "library": Entry(library.library, "The documents that I can search here", "[add|remove NAME]"),
    "skills": Entry(skills.skills, "The skills, and how they do", "[NAME]"),
    "usage": Entry(spending.usage, "What was spent", "[today|week|month|last month]"),
    "budget": Entry(budgets.budget, "How your budgets stand, or raise one", "[NAME]"),
    "accounts": Entry(accounts.accounts, "Your accounts at other services", "[connect|disconnect NAME]"),
    "console": Entry(console.link, "A private link to the web console"),
    "users": Entry(people.users, "Admit or remove people, or set their daily cap", admin=True),
    "help": Entry(_help, "This list"),
}
# Telegram sends /start when a chat is opened.
ALIASES = {
    "start": "help",
    "schedules": "schedule",
    "cancel": "stop",
    "models": "model",
    "reminders": "remind",
    "budgets": "budget",
}
MONEY_WORDS = ("cap", "cost", "limit", "limits")


def handler(name: str) -> Handler:
    entry = COMMANDS.get(ALIASES.get(name, name))
    return entry.handler if entry else partial(_unknown, name)


def menu() -> BotCommands:
    return BotCommands({name: entry.help for name, entry in COMMANDS.items()})
