"""A Memory Gateway on loopback. A search finds what was added and flushed in its conversation, after `recalls`."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import RawTestServer

USER_KEY = "uk_fake_0123456789"


class FakeMemoryGateway:
    def __init__(self):
        self.url, self.calls, self.recalls = "", [], []
        self.faults = {}  # by verb: makes the response, or is an Event that holds the usual one back
        self._added, self._flushed = defaultdict(list), defaultdict(list)

    def config(self, **more):
        return {"mode": "hybrid", "gateway": {"baseUrl": self.url, "userId": "u1", "userKey": USER_KEY, **more}}

    @property
    def verbs(self):
        return [verb for verb, _ in self.calls]

    async def handle(self, request):
        verb, body = request.path.removeprefix("/memories/"), await request.json()
        self.calls.append((verb, body))
        if isinstance(fault := self.faults.get(verb), asyncio.Event):
            await fault.wait()
        elif fault:
            return fault()
        chat = body["conversation_id"]
        if verb == "search":
            return web.json_response({"results": [{"text": text} for text in (*self.recalls, *self._flushed[chat])]})
        if verb == "add":
            self._added[chat] += [message["content"] for message in body["messages"]]
        else:
            self._flushed[chat] += self._added.pop(chat, [])
        return web.json_response({})


@asynccontextmanager
async def running_memory_gateway():
    fake = FakeMemoryGateway()
    async with RawTestServer(fake.handle) as server:
        fake.url = str(server.make_url("")).rstrip("/")
        try:
            yield fake
        finally:
            for fault in fake.faults.values():
                if isinstance(fault, asyncio.Event):
                    fault.set()
