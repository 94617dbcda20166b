"""A sender of webhooks, and ways to see what became of its deliveries."""

import asyncio
import json
import time
from types import SimpleNamespace

from bot.records import hooks as stored
from engine.store.base import Topic, signal

SECRET = "hook-0123456789abcdef"
ALERTS = {"secret": SECRET, "objective": "Explain this alert", "to": "telegram:-1001", "blueprint": "quick"}
DAY = 86_400


class Hooks:
    def __init__(self, purser, session):
        self.purser, self.session = purser, session

    async def start(self, **settings):
        """Starts the gateway, with these changes to the hook `alerts`."""
        await self.purser.start(hooks={"alerts": ALERTS | settings})

    async def post(self, payload=None, *, key=None, name="alerts", headers=None, data=None, token=SECRET):
        sent = ({"Authorization": f"Bearer {token}"} if token else {}) | ({"Idempotency-Key": key} if key else {})
        body = json.dumps(payload) if data is None else data
        url = f"{self.purser.url}/hooks/{name}"
        async with self.session.post(url, data=body, headers=sent | (headers or {})) as response:
            answer = await response.json()
            outcome = (response.status, answer.get("status") or answer["code"])
            return SimpleNamespace(outcome=outcome, json=answer, headers=response.headers)

    async def waiting(self):
        return (await self.purser.read(lambda connection: stored.backlog(connection, "alerts"))).count

    async def runs(self, count, state="succeeded"):
        """Waits until there are that many runs and the newest is in `state`, and returns them, oldest first."""
        deadline = time.monotonic() + 60
        while len(found := await self.purser.runs()) < count or found[0].state != state:
            assert time.monotonic() < deadline, [run.state for run in found]
            await asyncio.sleep(0.1)  # looking more often would starve the thread that imports litellm
        assert len(found) == count
        return found[::-1]

    def lines_of(self, run):
        file = self.purser.engine.services.workspaces.of(run.id) / "sources/deliveries.jsonl"
        return [json.loads(line) for line in file.read_bytes().splitlines()]

    def payloads_of(self, run):
        return [line["payload"] for line in self.lines_of(run)]

    async def let_pass(self, seconds):
        self.purser.clock = lambda: time.time() + seconds
        await self.purser.write(lambda connection: signal(connection, Topic.HOOK))
