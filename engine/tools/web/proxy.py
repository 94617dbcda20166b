"""The browser's only way out: a SOCKS5 proxy on loopback that puts every connection to the guard.

Intercepting requests inside the browser would miss redirects, WebSockets and workers, and would leave the browser to
look a name up again after we had checked it.
"""

import asyncio
import socket
from collections import deque
from contextlib import closing, suppress

from engine.tools.web.guard import Guard
from engine.values import Refusal

_CONNECT_SECONDS = 10
_MAX_CONNECTIONS = 256
_GRANTED, _DENIED = (bytes([5, code, 0, 1, 0, 0, 0, 0, 0, 0]) for code in (0, 2))


class Proxy:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._connections: set[asyncio.Task[None]] = set()
        self.failures: deque[tuple[str, str]] = deque(maxlen=100)  # the host, and why it wasn't reached

    async def __aenter__(self) -> str:
        """Starts listening, and gives the address for the browser."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= _MAX_CONNECTIONS:
            writer.close()
            return
        connection = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError):
            async with asyncio.timeout(_CONNECT_SECONDS):
                host, port = await _destination(reader, writer)
            try:
                far_reader, far_writer = await self._connect(host, port)
            except Refusal as refusal:
                self.failures.append((host, str(refusal)))
                writer.write(_DENIED)
                return
            with closing(far_writer):
                writer.write(_GRANTED)
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    async def _connect(self, host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        for address in await self._guard.addresses(host):
            with suppress(OSError):
                async with asyncio.timeout(_CONNECT_SECONDS):
                    return await asyncio.open_connection(address, port)
        raise Refusal(f"Can't connect to {host}.")


async def _destination(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, int]:
    """The handshake of RFC 1928, for CONNECT without authentication."""
    version, methods = await reader.readexactly(2)
    if version != 5:
        raise ValueError("not SOCKS5")
    await reader.readexactly(methods)
    writer.write(b"\x05\x00")
    _, command, _, kind = await reader.readexactly(4)
    if command != 1:
        raise ValueError("not CONNECT")
    if kind == 3:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode("ascii")
    else:
        family, size = (socket.AF_INET, 4) if kind == 1 else (socket.AF_INET6, 16)
        host = socket.inet_ntop(family, await reader.readexactly(size))
    return host, int.from_bytes(await reader.readexactly(2))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while chunk := await reader.read(2**16):
            writer.write(chunk)
            await writer.drain()
