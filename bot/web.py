"""The gateway's web listener: its health, the console, the API, and the routes that channels ask for."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog
from aiohttp import web

from bot.api import app as api
from bot.api.operation import PREFIX as API
from bot.console import app as console
from bot.console.addresses import PREFIX as CONSOLE
from bot.hub import Hub
from engine.values import Refusal

log = structlog.get_logger()


@asynccontextmanager
async def listening(hub: Hub) -> AsyncIterator[None]:
    settings, channels = hub.config.web, hub.channels.values()

    async def home(_: web.Request) -> web.Response:
        raise web.HTTPFound(f"{CONSOLE}/")

    async def health(_: web.Request) -> web.Response:
        problems = {channel.name: problem for channel in channels if (problem := channel.problem())}
        return web.json_response({"ok": not problems, "problems": problems}, status=503 if problems else 200)

    routes = [route for channel in channels for route in channel.routes()]
    application = web.Application()
    application.add_routes([web.get("/", home), web.get("/healthz", health), *routes])
    application.add_subapp(CONSOLE, console.application(hub))
    application.add_subapp(API, api.application(hub))
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *settings.host_and_port).start()
        except OSError as error:
            problem = f"web.listen: can't listen on {settings.listen} ({error.strerror})."
            if routes or "listen" in settings.model_fields_set:
                raise Refusal(problem) from None
            log.warning(f"{problem} No channel needs it, so only the console, the API and /healthz are missing.")
        yield
    finally:
        await runner.cleanup()
