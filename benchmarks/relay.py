"""A relay in front of Postgres, which counts round trips, and can delay each or hold one back.

A round trip begins each time that a client sends after the server has answered. The relay has a thread of its own.
"""

import asyncio
import json
import re
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

_LITERAL = re.compile(r"'(?:[^']|'')*'|(?<![\w$])-?\d+(?:\.\d+)?")


@dataclass
class Traffic:
    """Statements are given without their literal values."""

    statements: Counter[str] = field(default_factory=Counter)
    round_trips: Counter[str] = field(default_factory=Counter)  # each under its first statement


@dataclass
class Breakpoint:
    pattern: str
    skip: int  # how many matching round trips still pass
    reached: threading.Event = field(default_factory=threading.Event)
    resume: Callable[[], None] = lambda: None


class Relay:
    def __init__(self, database_url: str) -> None:
        self.server = urlsplit(database_url)
        self.delay = 0.0  # seconds that are added to each round trip
        self.traffic = Traffic()
        self.breakpoint: Breakpoint | None = None
        self.clients: set[_Client] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="relay", daemon=True)
        self._thread.start()
        listening = self._loop.create_server(lambda: _Client(self), "127.0.0.1", 0)
        self._listener = asyncio.run_coroutine_threadsafe(listening, self._loop).result()

    def url(self) -> str:
        """The database's address by way of the relay, which can't read TLS."""
        login, port = self.server.netloc.rpartition("@")[0], self._listener.sockets[0].getsockname()[1]
        return self.server._replace(netloc=f"{login}@127.0.0.1:{port}", query="sslmode=disable").geturl()

    def set_delay(self, seconds: float) -> None:
        self.delay = seconds

    def take_traffic(self) -> Traffic:
        """What has passed since the last time."""

        def swap() -> Traffic:
            taken, self.traffic = self.traffic, Traffic()
            return taken

        taken: Traffic = self._call(swap)
        return taken

    @contextmanager
    def holding(self, pattern: str, skip: int) -> Iterator[threading.Event]:
        """Lets `skip` round trips with a matching statement pass, and holds the next back until the block ends."""
        self.breakpoint = point = Breakpoint(pattern, skip)

        def resume() -> None:
            self.breakpoint = None
            point.resume()

        try:
            yield point.reached
        finally:
            self._call(resume)

    def close(self) -> None:
        def hang_up() -> None:
            self._listener.close()
            for client in list(self.clients):
                client.hang_up()

        self._call(hang_up)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, function: Callable[[], Any]) -> Any:
        async def in_the_loop() -> Any:
            return function()

        return asyncio.run_coroutine_threadsafe(in_the_loop(), self._loop).result()


class _Client(asyncio.Protocol):
    """One client's connection, and ours to the server on its behalf."""

    transport: asyncio.Transport

    def __init__(self, relay: Relay) -> None:
        self.answered = True
        self._relay, self._loop, self._parser = relay, asyncio.get_running_loop(), _Parser()
        self._server: asyncio.Transport | None = None
        self._unsent: deque[tuple[float, bytes]] = deque()  # each with the time at which it is due; b"" is the end
        self._held = False

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._relay.clients.add(self)
        self._connecting = self._loop.create_task(self._connect())

    def data_received(self, data: bytes) -> None:
        relay, (run, prepared) = self._relay, self._parser.statements_in(data)
        relay.traffic.statements.update(named := [*(f"(prepare) {sql}" for sql in prepared), *run])
        # A long statement comes in several packets, and is known only once it is whole.
        if self.answered and (named or not self._parser.is_midway):
            self.answered = False
            relay.traffic.round_trips[named[0] if named else "(connect or close)"] += 1
            if (point := relay.breakpoint) and any(re.search(point.pattern, sql) for sql in run):
                point.skip -= 1
                if point.skip == -1:
                    self._held, point.resume = True, self._resume
                    point.reached.set()
        self._unsent.append((self._loop.time() + relay.delay, data))
        self._forward()

    def connection_lost(self, _: Exception | None) -> None:
        self._relay.clients.discard(self)
        self._unsent.append((0, b""))
        self._forward()

    def hang_up(self) -> None:
        self.transport.abort()
        if self._server:
            self._server.abort()

    async def _connect(self) -> None:
        address = self._relay.server
        try:
            self._server, _ = await self._loop.create_connection(
                lambda: _Server(self), address.hostname or "", address.port or 5432
            )
        except OSError:
            self.transport.abort()
        self._forward()

    def _resume(self) -> None:
        self._held = False
        self._forward()

    def _forward(self) -> None:
        while self._unsent and self._server and not self._held:
            if (due := self._unsent[0][0]) > self._loop.time():
                self._loop.call_at(due, self._forward)
                return
            if data := self._unsent.popleft()[1]:
                self._server.write(data)
            else:
                self._server.close()


class _Server(asyncio.Protocol):
    def __init__(self, client: _Client) -> None:
        self._client = client

    def data_received(self, data: bytes) -> None:
        self._client.answered = True
        self._client.transport.write(data)

    def connection_lost(self, _: Exception | None) -> None:
        self._client.transport.close()


class _Parser:
    """Reads what a client sends. Each message is a letter, a length that counts itself, and a body."""

    def __init__(self) -> None:
        self._unread = bytearray(b"\0")  # stands in for the letter, which the first message lacks
        self._prepared: dict[bytes, bytes] = {}

    @property
    def is_midway(self) -> bool:
        return bool(self._unread)

    def statements_in(self, data: bytes) -> tuple[list[str], list[str]]:
        """The statements that these bytes run, and those that they prepare."""
        run: list[str] = []
        prepared: list[str] = []
        unread = self._unread
        unread += data
        while len(unread) >= 5 and len(unread) >= (end := 1 + int.from_bytes(unread[1:5])):
            letter, strings = chr(unread[0]), bytes(unread[5:end]).split(b"\0", 2)
            del unread[:end]
            if letter == "Q":  # a simple query
                run += _without_values(strings[0])
            elif letter == "P":  # parse: a name and a statement
                self._prepared[strings[0]] = strings[1]
                prepared += _without_values(strings[1])
            elif letter == "B":  # bind: a portal's name, a statement's, and the values
                sql = self._prepared[strings[1]]
                for statement in _listed_in(strings[2]) if sql.startswith(b"SELECT run_in_order") else [sql]:
                    run += _without_values(statement)
        return run, prepared


def _listed_in(values: bytes) -> list[bytes]:
    """The statements that travel together, as one value in JSON."""
    listed = json.loads(values[values.index(b'[["') : values.rindex(b"]]") + 2])
    return [sql.encode() for sql, *_ in listed]


@lru_cache(1024)
def _without_values(sql: bytes) -> list[str]:
    return [" ".join(part.split()) for part in _LITERAL.sub("?", sql.decode()).split(";") if part.strip()]
