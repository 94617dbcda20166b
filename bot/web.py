"""The gateway's web listener: its health, and the routes that channels ask for."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import structlog
from aiohttp import web

from bot.config.schema import WebSettings
from channels.base import Channel
from engine.values import Refusal

log = structlog.get_logger()


@asynccontextmanager
async def listening(settings: WebSettings, channels: Sequence[Channel]) -> AsyncIterator[None]:
    async def health(_: web.Request) -> web.Response:
        problems = {channel.name: problem for channel in channels if (problem := channel.problem())}
        return web.json_response({"ok": not problems, "problems": problems}, status=503 if problems else 200)

    routes = [route for channel in channels for route in channel.routes()]
    application = web.Application()
    application.add_routes([web.get("/healthz", health), *routes])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *settings.host_and_port).start()
        except OSError as error:
            problem = f"web.listen: can't listen on {settings.listen} ({error.strerror})."
            if routes or "listen" in settings.model_fields_set:
                raise Refusal(problem) from None
            log.warning(f"{problem} No channel needs it, so only /healthz is missing.")
        yield
    finally:
        await runner.cleanup()
