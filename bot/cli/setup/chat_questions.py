"""The part of `purser init` that connects chats. Each channel brings its own questions."""

import asyncio
import os
import sys
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from bot.chat.commands import catalog
from bot.cli.setup import asking
from bot.cli.setup.trials import Inconclusive, try_channel
from bot.config import file
from bot.config.channel_plugins import ENTRY_POINT, channel_class
from bot.config.errors import validated
from channels import builtin
from channels.base import Channel, Commands, Question
from engine.values import Refusal

Keys = dict[str, Any]  # as they will be written, with any "${NAME}" not filled in


def installed() -> list[str]:
    """Names the channels that a config can turn on, Purser's own first. It imports none of them."""
    plugins = {entry.name for entry in entry_points(group=ENTRY_POINT)} - {*builtin.NAMES, "terminal"}
    return [*builtin.NAMES, *sorted(plugins)]


def section(channel: type[Channel], api_base: str | None, public_url: str | None) -> Keys:
    """Asks a channel's questions, and returns its section of the config."""
    interview = _Interview(channel, {"api_base": api_base} if api_base else {}, public_url)
    print(f"\n{channel.name.title()}")
    channel.set_up(interview)
    return interview.section


def telegram(api_base: str | None) -> Keys:
    return section(channel_class("telegram"), api_base, None)


def slack(api_base: str | None, public_url: str | None) -> Keys:
    return section(channel_class("slack"), api_base, public_url)


class _Interview:
    """The `Interview` of `channels.base`, on a terminal or a pipe."""

    def __init__(self, channel: type[Channel], given: Keys, public_url: str | None) -> None:
        self.section, self.public_url = given, public_url
        self.commands: Commands = catalog.menu()
        self.interactive = sys.stdin.isatty()
        self._channel = channel

    def tell(self, text: str) -> None:
        print(text)

    def yes(self, question: str, *, default: bool) -> bool:
        return asking.yes(question, default=default)

    def answer(self, question: Question) -> Any:
        return _answer(question, None)

    def ask(self, *questions: Question, assuming: Mapping[str, Any] | None = None) -> None:
        answers: Keys | None = None
        while True:
            answers = {question.key: _answer(question, answers) for question in questions}
            given = {key: value for key, value in answers.items() if value is not None}
            try:
                who = asyncio.run(try_channel(self._built({**(assuming or {}), **self.section, **given})))
                # What `check` says of a half-made section may not hold for the whole.
                print("  Accepted." if assuming else f"  Connected as {who}.")
                break
            except Refusal as refusal:
                print(f"  {refusal}")
                if isinstance(refusal, Inconclusive) and asking.yes("Keep it untested?", default=False):
                    break
                if not questions:
                    raise Refusal("No answer can change that. Nothing was changed.") from None
        self.section.update(given)

    def _built(self, keys: Keys) -> Channel:
        name = self._channel.name
        settings = validated(
            self._channel.Settings, file.expanded(keys), name if name in builtin.NAMES else f"channels.{name}"
        )
        return self._channel.create(settings, public_url=self.public_url)


def _answer(question: Question, refused: Keys | None) -> Any:
    """Returns one key's value, or None to leave it out. After a refusal, the earlier answers are the defaults."""
    variable = question.variable
    in_environment = refused is None and variable and os.environ.get(variable, "").strip()
    # A token in the environment may belong to another program's bot, whose messages Purser would take.
    if in_environment and asking.yes(f"{variable} is set. Use it?", default=True):
        return f"${{{variable}}}"
    if question.secret:
        return asking.text(f"{question.label} (hidden)", question.default, hidden=True) or None
    earlier = (refused or {}).get(question.key)
    default = str(earlier) if type(earlier) in (str, int) else question.default
    return asking.parsed(question.label, lambda text: question.parse(text) if text else None, default)
