import asyncio
from contextlib import asynccontextmanager, suppress


class Wire:
    """Stands between a client and Postgres, and fails as a network does."""

    def __init__(self):
        self.cut_at = None  # the connection that next carries these bytes is cut
        self.delivers = True  # whether the server still gets them
        self.silenced = set()
        self.connections = []

    def go_silent(self):
        """The connections that are open now carry nothing more, and are not closed."""
        self.silenced.update(self.connections)

    async def carry(self, reader, writer, client):
        with suppress(OSError):
            while data := await reader.read(65536):
                if client in self.silenced:
                    continue
                if self.cut_at and self.cut_at in data and writer is not client:
                    self.cut_at = None
                    client.transport.abort()
                    data = data if self.delivers else b""
                writer.write(data)
        if client not in self.silenced:
            writer.close()


@asynccontextmanager
async def wired(servers, url):
    wire, port, ends = Wire(), servers.about["postgres"], []

    async def accept(from_client, client):
        from_server, server = await asyncio.open_connection("127.0.0.1", port)
        wire.connections.append(client)
        ends.extend([client, server])
        await asyncio.gather(wire.carry(from_client, server, client), wire.carry(from_server, client, client))

    listener = await asyncio.start_server(accept, "127.0.0.1", 0)
    try:
        yield wire, url.replace(f":{port}/", f":{listener.sockets[0].getsockname()[1]}/")
    finally:
        listener.close()
        for end in ends:
            end.transport.abort()
