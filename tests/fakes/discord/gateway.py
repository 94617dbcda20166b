"""The gateway: sessions, their sockets, and the day's count of sign-ins."""

import asyncio
import json
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from tests.fakes.discord.world import snowflake

DISPATCH, HEARTBEAT, IDENTIFY, RESUME, RECONNECT, INVALID_SESSION, HELLO, HEARTBEAT_ACK = 0, 1, 2, 6, 7, 9, 10, 11
GUILD_MESSAGES, DIRECT_MESSAGES = 1 << 9, 1 << 12
PRIVILEGED = 1 << 1 | 1 << 8 | 1 << 15
SIGN_INS_A_DAY = 1000


@dataclass(eq=False)
class Session:
    intents: int
    id: str = field(default_factory=snowflake)
    events: list = field(default_factory=list)
    outgoing: asyncio.Queue | None = None  # of its socket, while it has one

    def dispatch(self, name, data):
        self.events.append({"op": DISPATCH, "t": name, "s": len(self.events) + 1, "d": data})
        if self.outgoing:
            self.outgoing.put_nowait(self.events[-1])


class Gateway:
    def __init__(self, discord):
        self.sign_ins = 0  # today's
        self.seconds_to_reset = 86_400
        self.seconds_between_sign_ins = 0  # Discord's is 5, which would slow every test that restarts a bot
        self.resumed = 0
        self.down = False
        self.silent = False  # events are lost, which the documentation says can happen
        self.sessions = []
        self._discord, self._signed_in_at, self._sockets = discord, 0.0, set()

    @property
    def connected(self):
        return [session for session in self.sessions if session.outgoing]

    def limit(self):
        left = {"remaining": SIGN_INS_A_DAY - self.sign_ins, "reset_after": int(self.seconds_to_reset * 1000)}
        return {"total": SIGN_INS_A_DAY, "max_concurrency": 1, **left}

    def dispatch(self, name, data, intent=0):
        for session in self.sessions:
            if session.intents & intent == intent and not self.silent:
                session.dispatch(name, data)

    def ask_to_reconnect(self):
        for session in self.connected:
            session.outgoing.put_nowait({"op": RECONNECT, "d": None})

    async def disconnect(self, code=4000, *, resumable=True):
        for session in self.sessions:
            session.outgoing = None
        if not resumable:
            self.sessions = []
        for socket in list(self._sockets):
            await socket.close(code=code)

    async def serve(self, request):
        if self.down:
            raise web.HTTPBadGateway
        socket, outgoing = web.WebSocketResponse(timeout=0.1), asyncio.Queue()
        await socket.prepare(request)
        if request.query.get("v") != "10" or request.query.get("encoding") != "json":
            await socket.close(code=4012)
            return socket
        self._sockets.add(socket)
        writer = asyncio.create_task(_write(socket, outgoing, request.query.get("compress") == "zlib-stream"))
        outgoing.put_nowait({"op": HELLO, "d": {"heartbeat_interval": 41_250}})
        try:
            async for frame in socket:
                if frame.type is WSMsgType.TEXT and (code := self._take(frame.json(), outgoing, request.path)):
                    await socket.close(code=code)
        finally:
            writer.cancel()
            self._sockets.discard(socket)
            for session in [session for session in self.sessions if session.outgoing is outgoing]:
                session.outgoing = None
                if socket.close_code in (1000, 1001):
                    self.sessions.remove(session)
        return socket

    def _take(self, payload, outgoing, path):
        """Acts on what a bot sent, and returns the code to close its socket with, if any."""
        operation, data = payload["op"], payload["d"]
        if operation == HEARTBEAT:
            return outgoing.put_nowait({"op": HEARTBEAT_ACK})
        if operation not in (IDENTIFY, RESUME):
            return 4001
        if any(session.outgoing is outgoing for session in self.sessions):
            return 4005
        if data["token"] != self._discord.token:
            return 4004
        return self._identify(data, outgoing) if operation == IDENTIFY else self._resume(data, outgoing, path)

    def _identify(self, data, outgoing):
        self.sign_ins += 1
        if self.sign_ins >= SIGN_INS_A_DAY:
            self._discord.token = "reset.by.discord"
            return 4004
        if data["intents"] & PRIVILEGED:
            return 4014
        if time.monotonic() - self._signed_in_at < self.seconds_between_sign_ins:
            return outgoing.put_nowait({"op": INVALID_SESSION, "d": False})
        self._signed_in_at = time.monotonic()
        self.sessions.append(session := Session(data["intents"], outgoing=outgoing))
        resume_at = f"{self._discord.socket_url}/resume"
        ready = {"v": 10, "user": self._discord.bot, "session_id": session.id, "resume_gateway_url": resume_at}
        return session.dispatch("READY", ready)

    def _resume(self, data, outgoing, path):
        session = next((session for session in self.sessions if session.id == data["session_id"]), None)
        if session is None or not path.endswith("/resume"):
            return outgoing.put_nowait({"op": INVALID_SESSION, "d": False})
        if data["seq"] > len(session.events):
            return 4007
        self.resumed += 1
        session.outgoing = outgoing
        for event in session.events[data["seq"] :]:
            outgoing.put_nowait(event)
        return session.dispatch("RESUMED", {})


async def _write(socket, outgoing, compressed):
    stream = zlib.compressobj()
    with suppress(ConnectionError):
        while True:
            text = json.dumps(await outgoing.get())
            if compressed:
                await socket.send_bytes(stream.compress(text.encode()) + stream.flush(zlib.Z_SYNC_FLUSH))
            else:
                await socket.send_str(text)
