import asyncio
from dataclasses import replace

import pytest

from channels.conformance import Conformance, Driver, Seen
from channels.markdown import to_plain
from channels.slack.channel import SlackChannel
from tests.fakes.slack import BOT, PING, FakeSlack

pytestmark = pytest.mark.slow


class SlackDriver(Driver):
    """Socket Mode. An event that is not acknowledged is never sent again, so only the history can bring it back."""

    channel = SlackChannel
    pings = ("<@UOLGA>", "<!subteam^S0123ABCD>")

    async def start(self, stack):
        self.server = await stack.enter_async_context(FakeSlack())
        self.deliveries, self.plain, self.refused, self.flooded_from = [], {}, 0, None
        stack.callback(lambda: [task.cancel() for task in self.deliveries])

    async def add_person(self, name):
        return f"U{name.upper()}"

    def section(self):
        return self.server.config()

    async def say(self, person, text, file=None):
        text = escaped(text).replace("@Purser", f"<@{BOT}>")
        files = [self.server.upload(file.name, file.content)] if file else []
        self.server.delivering = bool(self.server.connections)
        self.deliveries.append(asyncio.create_task(self.server.dm(person, text, files=files)))
        await asyncio.sleep(0)  # The message is in the history now, and the task waits for its acknowledgement.

    async def command(self, person, text):
        await self.server.command(person, person, escaped(text))

    async def press(self, person, message, label):
        await self.server.press(person, label, message.raw)

    async def seen(self, person):
        return [
            Seen(self.as_read(m), list(m.buttons), m.files, pings=bool(PING.search(m.text)), raw=replace(m))
            for m in self.server.messages(chat=person)
            if not m.only_for
        ]

    def as_read(self, message):
        if message.text not in self.plain:
            self.plain[message.text] = to_plain(message.text) if message.form == "markdown" else message.text
        return self.plain[message.text]

    async def flood(self, seconds):
        self.refused = self.refusals()
        self.server.recover()
        self.flooded_from = len(self.server.called("chat.postMessage")) if seconds else None
        if seconds:
            self.server.fail("chat.postMessage", times=10_000, retry_after=seconds)

    def refusals(self):
        posts = self.server.called("chat.postMessage")
        return self.refused + (0 if self.flooded_from is None else len(posts) - self.flooded_from)

    async def redeliver(self, person):
        theirs = [one for one in self.server.deliveries if one.payload.get("event", {}).get("user") == person]
        await self.server.redeliver(theirs[-1])
        return True

    def faults(self):
        return self.server.faults


def escaped(text):
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


class TestSlack(Conformance):
    driver = SlackDriver
