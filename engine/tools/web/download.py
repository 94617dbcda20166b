"""One bounded GET, guarded at every connection and redirect."""

import asyncio
import io
import socket
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from engine.faults import local_fault
from engine.tools.web.guard import Guard, web_address
from engine.values import Refusal
from purser_common.language import phrase

USER_AGENT = "Mozilla/5.0 (compatible; Purser)"
_MAX_REDIRECTS = 10


@dataclass(frozen=True)
class Download:
    url: str  # after redirects
    name: str  # the server's name for the file, or the end of the path
    media_type: str
    charset: str | None
    data: bytes


class _GuardedResolver(AbstractResolver):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await self._guard.addresses(host)
        ]

    async def close(self) -> None:
        pass


async def download(address: str, guard: Guard, *, max_bytes: int, seconds: float) -> Download:
    """Downloads an address, or raises Refusal. Errors name only the host, as links can hold tokens."""
    url = web_address(address)
    connector = aiohttp.TCPConnector(resolver=_GuardedResolver(guard), use_dns_cache=False)
    headers = {"User-Agent": USER_AGENT, "Accept": "text/html,*/*;q=0.8"}
    try:
        async with (
            aiohttp.ClientSession(connector=connector, headers=headers, max_field_size=65536) as session,
            asyncio.timeout(seconds),
        ):
            for _ in range(_MAX_REDIRECTS + 1):
                host = url.raw_host or ""
                if ":" in host or host.replace(".", "").isdigit():  # aiohttp asks no resolver about these
                    await guard.addresses(host)
                async with session.get(url, allow_redirects=False) as response:
                    if response.status in (301, 302, 303, 307, 308) and "Location" in response.headers:
                        url = web_address(str(url.join(type(url)(response.headers["Location"]))))
                        continue
                    if response.status >= 300:
                        raise Refusal(
                            phrase("{host} answered with HTTP status {status}.", host=url.host, status=response.status)
                        )
                    disposition = response.content_disposition
                    name = (disposition and disposition.filename) or url.name
                    data = await read_body(response, max_bytes)
                    return Download(str(url), name, response.content_type, response.charset, data)
    except TimeoutError:
        raise Refusal(
            phrase("{host} did not finish answering in {seconds} seconds.", host=url.host, seconds=seconds)
        ) from None
    except aiohttp.ClientSSLError:
        raise Refusal(
            phrase("No secure connection to {host} could be made. Its certificate may be invalid.", host=url.host)
        ) from None
    except aiohttp.ClientConnectorError as error:
        if local_fault(error):
            raise  # this machine has no socket to spare, for which the site is not to blame
        raise Refusal(phrase("Can't connect to {host}.", host=url.host)) from None
    except (aiohttp.ClientError, ValueError):
        raise Refusal(phrase("{host} sent a broken or incomplete answer.", host=url.host)) from None
    raise Refusal(phrase("The address redirects more than {limit} times.", limit=_MAX_REDIRECTS))


async def read_body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """Reads a body of at most `max_bytes`, counted after decompression."""
    body = io.BytesIO()  # unlike a bytearray, it becomes bytes without a second copy
    async for chunk in response.content.iter_chunked(2**16):
        body.write(chunk)
        if max(body.tell(), response.content_length or 0) > max_bytes:
            raise Refusal(phrase("The answer is larger than the limit of {limit} MB.", limit=max_bytes >> 20))
    return body.getvalue()
