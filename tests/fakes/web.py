"""A web site on loopback, and a resolver that knows nothing else. A broken guard could reach only this server."""

import io
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


@dataclass
class Seen:
    host: str
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


class Site:
    """Answers under every name that ends in `.test`."""

    def __init__(self):
        self.port = 0
        self.requests = []
        self.lookups = []
        self.handlers = {}

    def url(self, path="/", host="listed.test"):
        return f"http://{host}:{self.port}{path}"

    def serve(self, path, body="", content_type="text/html", status=200, **headers):
        async def handler(request):
            data = body.encode() if isinstance(body, str) else body
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            return web.Response(body=data, status=status, headers={"Content-Type": content_type, **named})

        self.handlers[path] = handler

    def redirect(self, path, location):
        self.serve(path, status=302, Location=location)

    async def resolve(self, host):
        self.lookups.append(host)
        if host == "127.0.0.1" or host.endswith(".test"):
            return ["127.0.0.1"]
        raise OSError("unknown host")

    @property
    def hosts(self):
        return {request.host for request in self.requests}

    async def handle(self, request):
        body = await request.read()
        self.requests.append(
            Seen(request.url.host, request.method, request.path, dict(request.query), dict(request.headers), body)
        )
        handler = self.handlers.get(request.path)
        return await handler(request) if handler else web.Response(status=404, text="Nothing here")


@asynccontextmanager
async def running_site():
    site = Site()
    async with RawTestServer(site.handle, host="127.0.0.1") as server:
        site.port = server.port
        yield site


def pdf(*pages, password=None):
    """A PDF with one line of text on each page. An empty string makes a page with none."""
    writer = PdfWriter()
    for text in pages:
        page = writer.add_blank_page(595, 842)
        font = _names(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
        page[NameObject("/Resources")] = _names(Font=_names(F1=font))
        content = DecodedStreamObject()
        content.set_data(f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET".encode() if text else b"0 0 99 99 re f")
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(file := io.BytesIO())
    return file.getvalue()


def _names(**entries):
    return DictionaryObject(
        {
            NameObject(f"/{key}"): NameObject(value) if isinstance(value, str) else value
            for key, value in entries.items()
        }
    )
