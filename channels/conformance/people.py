"""A person on the platform, in the words that the cases use."""

import re
from dataclasses import dataclass

from channels.conformance.driver import Driver, Seen
from channels.conformance.model import new_mark, reply_to
from channels.conformance.waiting import until


@dataclass(frozen=True)
class Choice:
    """A button, or the reply code that stands for one."""

    message: Seen
    label: str
    code: str | None = None


@dataclass(frozen=True)
class Person:
    driver: Driver
    id: str

    async def seen(self) -> list[Seen]:
        return list(await self.driver.seen(self.id))

    async def text(self) -> str:
        """Returns everything that the bot shows this person."""
        return "\n".join(message.text for message in await self.seen())

    async def sees(self, words: str) -> None:
        async def shown() -> bool:
            return words in await self.text()

        await until(shown, f"{self.id} to see {words!r}")

    async def say(self, text: str = "hello") -> str:
        """Writes to the chat agent, and returns the mark by which its reply can be found."""
        await self.driver.say(self.id, f"{text} {(mark := new_mark())}")
        return mark

    async def is_answered(self, mark: str) -> None:
        await self.sees(reply_to(mark))

    async def catch_up(self) -> None:
        """Has a message answered. A chat is served in order, so what was said before has then had its effect."""
        await self.is_answered(await self.say())

    async def replies(self, mark: str) -> int:
        return (await self.text()).count(reply_to(mark))

    async def offered(self, label: str) -> Choice:
        """Waits for a choice whose label contains `label`, and returns the newest."""

        async def choices() -> list[Choice]:
            return [choice for message in await self.seen() for choice in _choices(message) if label in choice.label]

        await until(choices, f"{self.id} to be offered {label!r}")
        return (await choices())[-1]

    async def choose(self, choice: Choice) -> None:
        if choice.code:
            await self.driver.command(self.id, f"choose {choice.code}")
        else:
            await self.driver.press(self.id, choice.message, choice.label)


def _choices(message: Seen) -> list[Choice]:
    coded = re.findall(r"(.+): send .*?choose (\w+)", message.text)
    return [*(Choice(message, label) for label in message.buttons), *(Choice(message, *pair) for pair in coded)]
