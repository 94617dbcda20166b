"""The HTTP server: credentials, rate limits, signed links and the faults that a test asks for."""

import json
import math
import secrets
import time
from collections import defaultdict, deque
from functools import partial

from aiohttp import web

from tests.fakes.discord.gateway import DIRECT_MESSAGES, GUILD_MESSAGES, Gateway
from tests.fakes.discord.people import Person
from tests.fakes.discord.rest import ROUTES, Rest
from tests.fakes.discord.world import DM, EVERYTHING, TEXT, Channel, Refusal, Upload, account, snowflake

MAX_REQUEST_BYTES = 25 * 1024 * 1024
BUCKET_SIZE = 5


class FakeDiscord:
    def __init__(self):
        self.token = f"MTAwMDAwMDAwMDAwMDAwMDAx.GfakeA.{secrets.token_urlsafe(28)}"
        self.bot = account("Purser", bot=True)
        self.application = {"id": snowflake(), "name": "Purser", "interactions_endpoint_url": None}
        self.guild = {"id": snowflake(), "name": "Harbour", "permissions": str(int(EVERYTHING))}
        self.in_guild = True
        self.people, self.channels, self.interactions, self.commands = {}, {}, {}, {}
        self.locales = {}  # by person
        self.gateway = Gateway(self)
        self.typing = []  # the channels in which it was shown
        self.requests = []  # each as the name of its route, and the ids in its path
        self.refusals = []  # each as the name of its route, the status and the code
        self.bucket_seconds = 5.0  # for five posts, or five edits, in one channel
        self.flooded = None  # while it is set, each new message is refused with this many seconds to wait
        self.before = {}  # by a route's name, a coroutine function to await before its work
        self._rest, self._signature = Rest(self), secrets.token_hex(8)
        self._faults, self._buckets = defaultdict(deque), {}

    async def __aenter__(self):
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        for name, route in ROUTES.items():
            method, path = route.split()
            app.router.add_route(method, f"/api/v10{path}", partial(self._handle, name))
        app.router.add_get("/gateway{rest:.*}", self.gateway.serve)
        app.router.add_get("/attachments/{id}", self._download)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]
        self.origin = f"http://127.0.0.1:{self.port}"  # a test may put a proxy's address for it here
        return self

    async def __aexit__(self, *_):
        await self.gateway.disconnect()
        await self._runner.cleanup()

    @property
    def url(self):
        return f"{self.origin}/api"

    @property
    def socket_url(self):
        return f"ws{self.origin.removeprefix('http')}/gateway"

    @property
    def mention(self):
        return f"<@{self.bot['id']}>"

    def settings(self, **more):
        return {"token": self.token, "api_base": self.url, **more}

    def user(self, name, **more):
        person = account(name, **more)
        dm = self.channel("", DM, person=person)
        self.people[person["id"]] = Person(self, person, dm, dm)
        return self.people[person["id"]]

    def channel(self, name, kind=TEXT, **more):
        channel = Channel(**{"id": snowflake(), "type": kind, "name": name, **more})
        self.channels[channel.id] = channel
        return channel

    def from_bot(self):
        messages = [one for channel in self.channels.values() for one in channel.messages if one.author is self.bot]
        return sorted(messages, key=lambda message: int(message.id))

    def add(self, message):
        message.channel.messages.append(message)
        message.channel.archived = False
        self.announce("MESSAGE_CREATE", message)
        return message

    def announce(self, event, message):
        if message.channel.type == DM:
            self.gateway.dispatch(event, self.show(message), DIRECT_MESSAGES)
        elif message.channel.granted & 1 << 10:
            self.gateway.dispatch(event, self.show(message) | {"guild_id": self.guild["id"]}, GUILD_MESSAGES)

    def show(self, message):
        return message.as_json(self.bot, lambda file: f"{self.origin}/attachments/{file.id}?hm={self._signature}")

    def expire_links(self):
        self._signature = secrets.token_hex(8)

    def fail(self, route, status, *, times=1, after_doing_it=False):
        """Has the next requests to a route answered with a page of HTML, as Discord's front servers do."""
        self._faults[route].extend([(web.Response(status=status, text="<html>Error</html>"), after_doing_it)] * times)

    def flood_wait(self, route, seconds, *, everywhere=False):
        self._faults[route].append((_refused(_too_many(seconds, everywhere)), False))

    def count(self, route):
        return sum(name == route for name, _ in self.requests)

    async def _handle(self, name, request):
        ids = dict(request.match_info)
        self.requests.append((name, ids))
        fault, after_doing_it = self._faults[name].popleft() if self._faults[name] else (None, False)
        if fault is not None and not after_doing_it:
            return _copy(fault)
        try:
            if not request.headers.get("User-Agent", "").startswith("DiscordBot ("):
                return web.Response(status=403, text="<html>Blocked</html>")
            if "token" not in ids and request.headers.get("Authorization") != f"Bot {self.token}":
                raise Refusal(401, 0, "401: Unauthorized")
            headers, body = self._take_from_bucket(name, ids), await _body(request)
            if hook := self.before.get(name):
                await hook(body)
            answer = getattr(self._rest, name)(body, **ids)
        except Refusal as refusal:
            self.refusals.append((name, refusal.status, refusal.body["code"]))
            return _refused(refusal)
        if fault is not None:
            return _copy(fault)
        return web.Response(status=204, headers=headers) if answer is None else _json(200, answer, headers)

    def _take_from_bucket(self, name, ids):
        if name == "post" and self.flooded:
            raise _too_many(self.flooded, False)
        if name not in ("post", "edit") or not self.bucket_seconds:
            return {}
        now, key = time.monotonic(), (name, ids["channel"])
        ends, used = self._buckets.get(key, (0, 0))
        ends, used = (ends, used + 1) if now < ends else (now + self.bucket_seconds, 1)
        if used > BUCKET_SIZE:
            raise _too_many(ends - now, False)
        self._buckets[key] = ends, used
        limit = {"Limit": BUCKET_SIZE, "Remaining": BUCKET_SIZE - used, "Reset-After": ends - now, "Bucket": name}
        return {f"X-RateLimit-{part}": str(value) for part, value in limit.items()}

    async def _download(self, request):
        self.requests.append(("download", dict(request.headers)))
        files = {file.id: file for c in self.channels.values() for message in c.messages for file in message.files}
        if request.query.get("hm") != self._signature or request.match_info["id"] not in files:
            return web.Response(status=404, text="This content is no longer available.")
        return web.Response(body=files[request.match_info["id"]].content)


async def _body(request):
    if request.content_type != "multipart/form-data":
        return await request.json() if request.content_type == "application/json" else dict(request.query)
    form = await request.post()
    body = json.loads(form["payload_json"])
    parts = [form[f"files[{described['id']}]"] for described in body["attachments"]]
    return body | {"uploads": [Upload(part.filename, part.file.read()) for part in parts]}


def _too_many(seconds, everywhere):
    headers = {"Retry-After": str(math.ceil(seconds)), **({"X-RateLimit-Global": "true"} if everywhere else {})}
    return Refusal(429, 0, "You are being rate limited.", headers, retry_after=seconds, **{"global": everywhere})


def _refused(refusal):
    return _json(refusal.status, refusal.body, refusal.headers)


def _json(status, body, headers):
    """Discord names no charset, and discord.py takes nothing else for JSON."""
    headers = {"Content-Type": "application/json", "Via": "1.1 google", **headers}
    return web.Response(status=status, body=json.dumps(body).encode(), headers=headers)


def _copy(response):
    return web.Response(status=response.status, body=response.body, headers=response.headers)
