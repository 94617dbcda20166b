"""The gateway's web listener: its health, the console, the API, webhooks, and the routes that channels ask for."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

import structlog
from aiohttp import web

from bot.config.addresses import PREFIX as CONSOLE
from bot.config.errors import validated
from bot.config.schema import Config, WebSettings
from bot.context import GatewayContext
from bot.gateway.monitoring import monitoring
from bot.web import hooks
from bot.web.api import app as api
from bot.web.api.operation import PREFIX as API
from bot.web.console import app as console
from channels.base import Channel
from engine.services import Services
from engine.values import Refusal

log = structlog.get_logger()


@asynccontextmanager
async def listening(gateway: GatewayContext) -> AsyncIterator[None]:
    channels = gateway.channels.values()

    async def home(_: web.Request) -> web.Response:
        raise web.HTTPFound(f"{CONSOLE}/")

    routes = [route for channel in channels for route in channel.routes()]
    application = web.Application()
    application.add_routes([web.get("/", home), *routes, *hooks.routes(gateway)])
    application.add_subapp(CONSOLE, console.application(gateway))
    application.add_subapp(API, api.application(gateway))
    async with monitoring(gateway.config, gateway.services, list(channels), gateway.sender) as watching:
        application.add_routes(watching)
        async with serving(application, gateway.config.web, required=_must_listen(gateway.config, channels)):
            yield


async def check_address(config: Config, channels: Collection[Channel]) -> None:
    """Refuses an address that `listening` would, before the gateway has taken a message or another's chats."""
    if _must_listen(config, channels):
        loop, (host, port) = asyncio.get_running_loop(), config.web.host_and_port
        try:
            (await loop.create_server(asyncio.Protocol, host, port, start_serving=False)).close()
        except OSError as error:
            raise Refusal(_cannot_listen("web.listen", config.web, error)) from None


def _must_listen(config: Config, channels: Collection[Channel]) -> bool:
    only_way_in = not any(channel.capabilities.receives for channel in channels)
    is_called = bool(config.hooks) or any(channel.routes() for channel in channels)
    return only_way_in or is_called or "listen" in config.web.model_fields_set


def _cannot_listen(named: str, settings: WebSettings, error: OSError) -> str:
    return f"{named}: can't listen on {settings.listen} ({error.strerror})."


@asynccontextmanager
async def watching_worker(config: Config, services: Services, listen: str) -> AsyncIterator[None]:
    """Serves a worker's health and metrics on an address of its own."""
    settings, application = validated(WebSettings, {"listen": listen}), web.Application()
    async with monitoring(config.model_copy(update={"web": settings}), services) as watching:
        application.add_routes(watching)
        async with serving(application, settings, required=True, named="--listen"):
            yield


@asynccontextmanager
async def serving(
    application: web.Application, settings: WebSettings, *, required: bool, named: str = "web.listen"
) -> AsyncIterator[None]:
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *settings.host_and_port).start()
        except OSError as error:
            problem = _cannot_listen(named, settings, error)
            if required:
                raise Refusal(problem) from None
            log.warning(f"{problem} No channel needs it, so only the console, the API and /healthz are missing.")
        yield
    finally:
        await runner.cleanup()
