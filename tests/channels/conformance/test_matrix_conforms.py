import json

import pytest
from aiohttp import web

from channels.conformance import Conformance, Driver, Seen
from channels.matrix.channel import MatrixChannel
from tests.channels.matrix.homeserver import Homeserver, eventually

pytestmark = pytest.mark.slow


class MatrixDriver(Driver):
    """Acts on a real Synapse. Only the flood wait is made up, by the relay in front of it."""

    channel = MatrixChannel
    exactly_once = True
    synapse_url = None

    async def start(self, stack):
        self.server = await stack.enter_async_context(Homeserver(self.synapse_url))
        self.users, self.rooms, self.reactions, self.files, self.refused = {}, {}, {}, {}, 0

    async def add_person(self, name):
        user = await self.server.register(name.title())
        self.users[user.id] = user
        # Anyone may ping these rooms, so Synapse would pass on a ping from the bot.
        levels = {"notifications": {"room": 0}}
        self.rooms[user.id] = await user.create_room(
            self.server.bot, is_direct=True, power_level_content_override=levels
        )
        if name == "fay":
            self.pings = (user.id, user.name)
        return user.id

    def section(self):
        return self.server.settings()

    async def say(self, person, text, file=None):
        user, room = self.users[person], self.rooms[person]
        await (user.upload(room, file.name, file.content, text) if file else user.say(room, text))

    async def press(self, person, message, label):
        user, room = self.users[person], self.rooms[person]
        if earlier := self.reactions.get((message.raw, label)):  # To press again, a person takes the reaction back.
            await user.delete(room, earlier)
        self.reactions[message.raw, label] = await user.react(room, message.raw, label)

    async def seen(self, person):
        user = self.users[person]
        messages = await user.messages(self.rooms[person])
        highlights = await user.call("GET", "notifications", params={"only": "highlight"})
        events = [one["event"] for one in highlights["notifications"]]
        pinged = {event["content"].get("m.relates_to", {}).get("event_id", event["event_id"]) for event in events}
        for message in messages:
            if "url" in message.content and message.id not in self.files:
                self.files[message.id] = {message.content["filename"]: await user.download(message)}
        return [
            Seen(text=m.text, buttons=m.buttons, files=self.files.get(m.id, {}), pings=m.id in pinged, raw=m.id)
            for m in messages
        ]

    async def flood(self, seconds):
        async def refuse(request, forward):
            if "/send/m.room.message/" not in request.path:
                return await forward()
            self.refused += 1
            refusal = {"errcode": "M_LIMIT_EXCEEDED", "error": "Too Many Requests", "retry_after_ms": seconds * 1000}
            return web.json_response(refusal, status=429)

        self.server.intercept = refuse if seconds else None

    def refusals(self):
        return self.refused

    async def redeliver(self, person):
        """Puts the person's last message into the bot's next sync once more."""
        user, room = self.users[person], self.rooms[person]
        last = [event for event in await user.events(room) if event["sender"] == person][-1]

        async def repeat(request, forward):
            answer = await forward()
            if not request.path.endswith("/sync"):
                return answer
            self.server.intercept, news = None, json.loads(answer.body)
            joined = news.setdefault("rooms", {}).setdefault("join", {}).setdefault(room, {})
            joined.setdefault("timeline", {}).setdefault("events", []).insert(0, last)
            return web.json_response(news)

        self.server.intercept = repeat

        async def repeated():
            await user.send(room, {}, "org.example.wake_the_sync")
            return self.server.intercept is None

        return await eventually(repeated, "a sync")

    def faults(self):
        return [f"{method} {path}: {status}" for method, path, status in self.server.seen if status >= 400]


@pytest.fixture(scope="module", autouse=True)
def _synapse(synapse_url):
    MatrixDriver.synapse_url = synapse_url


class TestMatrix(Conformance):
    driver = MatrixDriver
