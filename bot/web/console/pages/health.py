"""The health of channels, models and MCP servers."""

import asyncio
import time
from collections.abc import Awaitable
from functools import partial

from aiohttp import web

from bot.actions import connected_accounts
from bot.actions.connected_accounts import Health
from bot.records import deliveries
from bot.web.console.visit import Route, Visit
from channels.errors import ChannelError
from engine.model import health as model_health
from engine.tools.base import ToolError
from engine.values import Refusal

CHECK_SECONDS = 20
FAILURES_SHOWN_SECONDS = 7 * 86_400


async def health(visit: Visit, checked: dict[str, tuple[bool | str, str]] | None = None) -> web.Response:
    services = visit.services
    models = services.catalog.models.values()
    return await visit.page(
        "health.html",
        channels=visit.gateway.channels,
        unsent=await visit.read(deliveries.waiting_by_channel),
        failures=await visit.read(partial(deliveries.failures_since, since=time.time() - FAILURES_SHOWN_SECONDS)),
        models=models,
        health=await visit.read(lambda connection: model_health.report(connection, models, services.clock())),
        servers=list(services.settings.mcp),
        tools={name: await services.toolbox.unavailable(name) for name in ("shell", "browser")},
        checked=checked or {},
    )


async def check(visit: Visit) -> web.Response:
    """Asks each channel and MCP server. It calls no model, so it is free."""
    config, services = visit.gateway.config, visit.services
    checks: dict[str, Awaitable[str | Health]] = {name: one.check() for name, one in visit.gateway.channels.items()}
    checks |= {f"mcp:{name}": connected_accounts.health(config, services, name) for name in config.mcp}
    return await health(visit, dict(zip(checks, await asyncio.gather(*map(_outcome, checks.values())), strict=True)))


async def _outcome(checking: Awaitable[str | Health]) -> tuple[bool | str, str]:
    """Whether the test passed, or for an MCP server that answers its state, and what there is to say."""
    try:
        found = await asyncio.wait_for(checking, CHECK_SECONDS)
        return (found.state, found.text) if isinstance(found, Health) else (True, found)
    except (ChannelError, ToolError) as error:
        return False, str(error)
    except Refusal as refusal:
        return "cannot_sign_in", str(refusal)
    except TimeoutError:
        return False, f"No answer in {CHECK_SECONDS} s."


ROUTES = (
    Route("GET", "/health", health, "admin"),
    Route("POST", "/health", check, "admin"),
)
