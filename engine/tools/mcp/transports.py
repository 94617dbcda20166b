"""HTTP transports to an MCP server, and to the addresses that it names for signing in."""

import asyncio
from collections.abc import Collection
from contextlib import AsyncExitStack, suppress

import httpx2

from engine.tools.web.guard import Guard
from purser_common.outbound.certificates import https_context
from purser_common.outbound.proxies import Proxy, proxy_for


def proxy_to(url: httpx2.URL) -> Proxy | None:
    tls = url.scheme == "https"
    return proxy_for(url.host, url.port or (443 if tls else 80), tls=tls)


async def through(proxy: Proxy | None) -> httpx2.AsyncHTTPTransport:
    """A transport with this proxy or none. By itself, httpx would send even a server on loopback through a proxy."""
    context = await asyncio.to_thread(https_context)
    if proxy is None:
        return httpx2.AsyncHTTPTransport(verify=context)
    login = (proxy.username, proxy.password) if proxy.username or proxy.password else None
    via = httpx2.Proxy(proxy.address, auth=login, ssl_context=context if proxy.scheme == "https" else None)
    return httpx2.AsyncHTTPTransport(verify=context, proxy=via)


class GuardedTransport(httpx2.AsyncBaseTransport):
    """For addresses that a server chooses. A host that the config doesn't name must pass the address guard."""

    def __init__(self, guard: Guard, configured_hosts: Collection[str]) -> None:
        self._guard, self._configured_hosts = guard, configured_hosts
        self._closing = AsyncExitStack()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_to(request.url)
        transport = await self._closing.enter_async_context(await through(proxy))
        if proxy or request.url.host in self._configured_hosts:  # a proxy looks the name up itself
            return await transport.handle_async_request(request)
        *others, last = await self._guard.addresses(request.url.raw_host.decode())
        for address in others:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await transport.handle_async_request(_pinned(request, address))
        return await transport.handle_async_request(_pinned(request, last))

    async def aclose(self) -> None:
        await self._closing.aclose()


def _pinned(request: httpx2.Request, address: str) -> httpx2.Request:
    """The request, sent to the very address that the guard approved. The certificate must still match the name."""
    return httpx2.Request(
        request.method,
        request.url.copy_with(host=address),
        headers=request.headers,
        stream=request.stream,
        extensions={**request.extensions, "sni_hostname": request.url.raw_host.decode()},
    )
