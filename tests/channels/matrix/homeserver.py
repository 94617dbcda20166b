"""People on the real Synapse, and a relay in front of it through which the bot connects and tests inject faults."""

import asyncio
import hmac
import os
import secrets
import time
from dataclasses import dataclass, field
from urllib.parse import quote

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from yarl import URL

from tests.channels.matrix import synapse

PASSWORD = "correct horse"


@pytest.fixture(scope="session")
def synapse_url(tmp_path_factory):
    if not synapse.is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Synapse is missing; scripts/test installs it")
    with synapse.running(tmp_path_factory.mktemp("synapse")) as url:
        yield url


@pytest.fixture
async def homeserver(synapse_url):
    async with Homeserver(synapse_url) as server:
        yield server


async def eventually(look, what, seconds=120):
    """Returns what `await look()` gives as soon as that is true."""
    deadline = time.monotonic() + seconds
    while not (found := await look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.1)
    return found


class Homeserver:
    """One test's view of the shared Synapse. Its accounts have names of their own, so tests don't meet."""

    def __init__(self, url):
        self.direct_url, self._suffix, self._admin = url, secrets.token_hex(4), None
        self.seen = []  # (method, path, status) for each request through the relay
        # `await intercept(request, forward)` may answer in Synapse's place, or hold or lose its answer.
        self.intercept = None

    async def __aenter__(self):
        self.session = aiohttp.ClientSession()
        app = web.Application(client_max_size=4 * synapse.LARGEST_UPLOAD)
        app.router.add_route("*", "/{path:.*}", self._relay)
        self._server = TestServer(app, host="127.0.0.1")
        await self._server.start_server(shutdown_timeout=0.01)
        self.url = f"http://127.0.0.1:{self._server.port}"
        self.bot = await self.register("Purser")
        return self

    async def __aexit__(self, *_):
        await self._server.close()
        await self.session.close()

    def settings(self, **changes):
        fast = {"messages_per_second": 1000, "burst": 1000}
        return {"homeserver": self.url, "access_token": self.bot.token, **fast, **changes}

    async def register(self, name, *, limited=False):
        """With `limited`, the account keeps Synapse's default rate limits."""
        user = await self._account(name)
        if not limited:
            self._admin = self._admin or await self._account("Operator", admin=True)
            lifted = {"messages_per_second": 0, "burst_count": 0}
            await self._admin.call("POST", f"/_synapse/admin/v1/users/{user.id}/override_ratelimit", lifted)
        return user

    async def _account(self, name, *, admin=False):
        nobody, where, local = User(self, "", "", ""), "/_synapse/admin/v1/register", f"{name.lower()}-{self._suffix}"
        nonce = (await nobody.call("GET", where))["nonce"]
        signed = "\0".join([nonce, local, PASSWORD, "admin" if admin else "notadmin"]).encode()
        mac = hmac.new(synapse.SHARED_SECRET.encode(), signed, "sha1").hexdigest()
        asked = {"nonce": nonce, "username": local, "displayname": name, "password": PASSWORD, "admin": admin}
        made = await nobody.call("POST", where, asked | {"mac": mac})
        return User(self, name, made["user_id"], made["access_token"])

    async def _relay(self, request):
        body = await request.read()

        async def forward():
            headers = {
                name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers
            }
            url = URL(self.direct_url + request.raw_path, encoded=True)
            async with self.session.request(request.method, url, data=body or None, headers=headers) as answer:
                self.seen.append((request.method, request.path, answer.status))
                return web.Response(status=answer.status, body=await answer.read(), content_type=answer.content_type)

        return await (self.intercept(request, forward) if self.intercept else forward())


@dataclass
class Shown:
    """One of the bot's messages, as a client shows it after its edits."""

    id: str
    room: str
    content: dict
    thread: str | None
    edits: int = 0
    buttons: list = field(default_factory=list)  # the bot's own reactions

    @property
    def text(self):
        return self.content["body"]


class User:
    """Someone with a client that writes events as Element does."""

    def __init__(self, server, name, user_id, token):
        self.server, self.name, self.id, self.token = server, name, user_id, token

    async def call(self, method, path, body=None, **options):
        url = self.server.direct_url + (path if path.startswith("/") else f"/_matrix/client/v3/{path}")
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        async with self.server.session.request(method, url, json=body, headers=headers, **options) as answer:
            assert answer.status == 200, await answer.text()
            return await (answer.json() if answer.content_type == "application/json" else answer.read())

    async def create_room(self, *invited, encrypted=False, **options):
        encryption = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
        asked = {"invite": [user.id for user in invited], "initial_state": [encryption] if encrypted else []}
        return (await self.call("POST", "createRoom", {"preset": "private_chat", **asked, **options}))["room_id"]

    async def room_with_bot(self, *others, **options):
        """Returns once the bot has joined by itself."""
        room = await self.create_room(self.server.bot, *others, is_direct=not others, **options)
        for other in others:
            await other.join(room)
        await self.sees_bot(room, "join")
        return room

    async def membership(self, room, user):
        return await self.call("GET", f"rooms/{room}/state/m.room.member/{user.id}")

    async def sees_bot(self, room, membership):
        async def look():
            found = await self.membership(room, self.server.bot)
            return found if found["membership"] == membership else None

        return await eventually(look, f"the bot's {membership}")

    async def join(self, room):
        await self.call("POST", f"join/{room}", {})

    async def invite(self, room, user):
        await self.call("POST", f"rooms/{room}/invite", {"user_id": user.id})

    async def leave(self, room):
        await self.call("POST", f"rooms/{room}/leave", {})

    async def invitations(self):
        # Synapse would answer the same request from its cache.
        answer = await self.call("GET", "sync", params={"timeout": secrets.randbelow(10**6)})
        return list(answer.get("rooms", {}).get("invite", {}))

    async def accept_invitation(self):
        [room] = await eventually(self.invitations, "an invitation")
        await self.join(room)
        return room

    async def send(self, room, content, kind="m.room.message"):
        return (await self.call("PUT", f"rooms/{room}/send/{kind}/{secrets.token_hex(8)}", content))["event_id"]

    async def say(self, room, text, *, mention=False, reply_to=None, thread=None, **more):
        content = {"msgtype": "m.text", "body": text, "m.mentions": {}, **more}
        if mention:
            bot = self.server.bot
            pill = f'<a href="https://matrix.to/#/{quote(bot.id)}">{bot.name}</a>'
            content |= {"body": f"{bot.name}: {text}", "m.mentions": {"user_ids": [bot.id]}}
            content |= {"format": "org.matrix.custom.html", "formatted_body": f"{pill}: {text}"}
        if thread or reply_to:
            threaded = {"rel_type": "m.thread", "event_id": thread, "is_falling_back": not reply_to} if thread else {}
            content["m.relates_to"] = {**threaded, "m.in_reply_to": {"event_id": reply_to or thread}}
        return await self.send(room, content)

    async def upload(self, room, name, data, caption="", **more):
        url = (await self.call("POST", "/_matrix/media/v3/upload", data=data))["content_uri"]
        file = {"msgtype": "m.file", "filename": name, "url": url, "info": {"size": len(data)}}
        return await self.say(room, caption or name, **file | more)

    async def download(self, message):
        return await self.call("GET", f"/_matrix/client/v1/media/download/{message.content['url'][6:]}")

    async def edit(self, room, event_id, text, **more):
        new = {"m.new_content": {"msgtype": "m.text", "body": text, **more}}
        return await self.say(
            room, f"* {text}", **new, **{"m.relates_to": {"rel_type": "m.replace", "event_id": event_id}}
        )

    async def react(self, room, event_id, key):
        relation = {"rel_type": "m.annotation", "event_id": event_id, "key": key}
        return await self.send(room, {"m.relates_to": relation}, "m.reaction")

    async def delete(self, room, event_id):
        await self.call("PUT", f"rooms/{room}/redact/{event_id}/{secrets.token_hex(8)}", {})

    async def events(self, room):
        return (await self.call("GET", f"rooms/{room}/messages", params={"dir": "b", "limit": 1000}))["chunk"][::-1]

    async def messages(self, room):
        """The bot's messages."""
        shown = {}
        for event in await self.events(room):
            content, relation = event["content"], event["content"].get("m.relates_to", {})
            if event["sender"] != self.server.bot.id or not content:
                continue
            kind, target = relation.get("rel_type"), relation.get("event_id")
            if kind == "m.annotation" and target in shown:
                shown[target].buttons.append(relation["key"])
            elif kind == "m.replace" and target in shown:
                shown[target].content = content["m.new_content"]
                shown[target].edits += 1
            elif event["type"] == "m.room.message" and kind != "m.replace":
                shown[event["event_id"]] = Shown(event["event_id"], room, content, target)
        return list(shown.values())

    async def sees(self, room, words="", *, buttons=None):
        """Waits for a message with these words and exactly these buttons, and returns the newest."""

        async def look():
            return [m for m in await self.messages(room) if words in m.text and buttons in (None, m.buttons)]

        try:
            return (await eventually(look, f"{words!r} with the buttons {buttons}"))[-1]
        except AssertionError as error:
            raise AssertionError(f"{error}; the room shows {await self.messages(room)}") from None

    async def press(self, room, label):
        async def look():
            return [(m, key) for m in await self.messages(room) for key in m.buttons if label in key]

        message, key = (await eventually(look, f"a {label!r} button"))[-1]
        await self.react(room, message.id, key)
        return message
