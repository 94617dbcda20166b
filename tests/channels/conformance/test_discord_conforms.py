from copy import copy

import pytest

from channels.conformance import Conformance, Driver, Seen
from channels.discord.channel import DiscordChannel
from tests.fakes.discord import FakeDiscord, Upload, until

pytestmark = pytest.mark.slow


class DiscordDriver(Driver):
    channel = DiscordChannel
    exactly_once = True  # within the few minutes for which Discord keeps a nonce
    long_answer = 10_000
    pings = ("<@80351110224678912>", "<@!80351110224678912>", "<@&165511591545143296>")

    async def start(self, stack):
        self.server, self.last = await stack.enter_async_context(FakeDiscord()), {}

    async def add_person(self, name):
        return self.server.user(name.title()).id

    def section(self):
        return self.server.settings()

    async def say(self, person, text, file=None):
        files = [Upload(file.name, file.content)] if file else []
        typed = text.replace("@Purser", self.server.mention)  # as the app completes it
        self.last[person] = self.server.people[person].say(typed, files=files)

    async def command(self, person, text):
        await until(lambda: self.server.commands and self.server.gateway.connected, "the bot to be online")
        name, _, argument = text.partition(" ")
        if name in self.server.commands:
            self.server.people[person].command(name, argument)
        else:  # The app sends what is not in the menu as a message.
            await self.say(person, f"/{text}")

    async def press(self, person, message, label):
        self.server.people[person].press(label, message.raw)

    async def seen(self, person):
        return [
            Seen(
                text=message.text,
                buttons=list(message.buttons),
                files={file.name: file.content for file in message.files},
                pings=bool(message.pings),
                raw=copy(message),
            )
            for message in self.server.people[person].heard
        ]

    async def flood(self, seconds):
        self.server.flooded = seconds

    def refusals(self):
        return sum(status == 429 for _, status, _ in self.server.refusals)

    async def redeliver(self, person):
        self.server.announce("MESSAGE_CREATE", self.last[person])
        return True

    def faults(self):
        malformed = [f"{route}: {code}" for route, status, code in self.server.refusals if status == 400]
        receipts = (message for interaction in self.server.interactions.values() for message in interaction.shown)
        return malformed + [message.content for message in receipts if message.pings]


class TestDiscord(Conformance):
    driver = DiscordDriver
