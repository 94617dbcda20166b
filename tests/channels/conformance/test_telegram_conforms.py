import itertools
import math
from functools import cache

import pytest
from markdown_it import MarkdownIt

from channels.conformance import Conformance, Driver, Seen
from channels.telegram.channel import TelegramChannel
from tests.fakes.telegram import FakeTelegram

pytestmark = pytest.mark.slow


@cache
def links_to_a_person(form, source):
    """Telegram has no word for everyone, but such a link notifies its person."""
    return form != "plain" and '<a href="tg:' in (MarkdownIt().render(source) if form == "rich" else source)


class TelegramDriver(Driver):
    channel = TelegramChannel
    pings = ("[you](tg://user?id=100)", '<a href="tg://user?id=100">you</a>')

    async def start(self, stack):
        self.server = await stack.enter_async_context(FakeTelegram())
        self.users, self.last_update, self.ids = {}, {}, itertools.count(100)

    async def add_person(self, name):
        user = self.server.user(next(self.ids), name.title())
        self.users[str(user.id)] = user
        return str(user.id)

    def section(self):
        return {"token": self.server.token, "api_base": self.server.url}

    async def say(self, person, text, file=None):
        if file:
            self.users[person].upload(file.name, file.content, text)
        else:
            self.users[person].say(text)
        self.last_update[person] = self.server.pending[-1]

    async def press(self, person, message, label):
        shown, payloads = message.raw
        self.users[person].press_payload(shown, payloads[label])

    async def seen(self, person):
        return [
            Seen(
                text=message.text,
                buttons=list(message.buttons),
                files={file.name: file.content for file in message.files},
                pings=links_to_a_person(message.form, message.source),
                raw=(message, dict(message.buttons)),
            )
            for message in self.users[person].messages
        ]

    async def flood(self, seconds):
        self.server.recover()
        if seconds:
            self.server.fail(None, 429, "Too Many Requests", times=math.inf, retry_after=seconds)

    def refusals(self):
        return sum(call.status == 429 for call in self.server.calls)

    async def redeliver(self, person):
        self.server.push(**self.last_update[person])
        return True

    def faults(self):
        return self.server.faults


class TestTelegram(Conformance):
    driver = TelegramDriver
