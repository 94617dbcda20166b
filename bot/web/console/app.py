"""The console as an aiohttp application, and the checks that every request to it passes."""

import hmac
from functools import partial

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from multidict import MultiDict

from bot.config.addresses import is_own_host, origin
from bot.context import GatewayContext
from bot.errors import Forbidden, Missing, SignedOut, TooOften, headers_of, status_of
from bot.web import safety, streams
from bot.web.console.pages import (
    account,
    audit,
    blueprints,
    budgets,
    connected_accounts,
    health,
    library,
    memory,
    people,
    run_forms,
    runs,
    schedules,
    sign_in,
    skills,
    spending,
)
from bot.web.console.rendering import STATIC, Renderer
from bot.web.console.visit import SCRIPTED, Route, Visit
from bot.web.throttle import THROTTLE, Throttle
from engine.values import Refusal

log = structlog.get_logger()

ROUTES = tuple(
    route
    for section in (
        sign_in,
        runs,
        run_forms,
        blueprints,
        spending,
        budgets,
        schedules,
        skills,
        library,
        memory,
        people,
        account,
        connected_accounts,
        health,
        audit,
    )
    for route in section.ROUTES
)
LARGEST_STRANGERS_FORM = 4096
WRONG_HOST = "Purser does not answer to this host name. If it should, set public_url under [web] in the config."


def application(gateway: GatewayContext) -> web.Application:
    @web.middleware
    async def own_host_only(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not is_own_host(gateway.config.web, request.host):
            return web.Response(status=421, text=WRONG_HOST)
        return await handler(request)

    console, renderer = web.Application(middlewares=[own_host_only]), Renderer(gateway.services)
    console.router.add_static("/static", STATIC)
    for route in (*ROUTES, Route("GET", "/{rest:.*}", _no_such_page, "member")):
        console.router.add_route(route.method, route.path, partial(_serve, gateway, renderer, route))
    console[THROTTLE] = Throttle(gateway)
    console.on_response_prepare.append(safety.add_headers)
    streams.close_on_shutdown(console)
    return console


async def _serve(gateway: GatewayContext, renderer: Renderer, route: Route, request: web.Request) -> web.StreamResponse:
    visit = Visit(request, gateway, renderer)
    try:
        visit.holder = await visit.identify("session", visit.session)
        if route.who != "anyone":
            viewer = visit.viewer  # raises SignedOut if there is no valid session
            if route.who == "admin":
                viewer.require_admin()
        if route.method == "POST":
            await _read_form(visit, route)
        return await route.handler(visit)
    except Refusal as refusal:
        return await _refused(visit, refusal)
    except Exception:
        log.exception("a console request failed", route=route.path)
        return await _refused(visit, Refusal("Purser ran into an internal error; its log has the details."), 500)
    finally:
        for upload in visit.form.values():
            if isinstance(upload, web.FileField):
                upload.file.close()


async def _read_form(visit: Visit, route: Route) -> None:
    request, own = visit.request, origin(visit.gateway.config.web)
    if request.headers.get("Origin", own) not in (own, f"http://{request.host}"):
        raise Forbidden("That form was sent from another site.")
    largest = LARGEST_STRANGERS_FORM if route.who == "anyone" else safety.LARGEST_REQUEST
    try:
        with safety.limited(request, largest) as limited:
            visit.form = MultiDict(await limited.post())
    except (ValueError, LookupError, web.HTTPClientError):
        raise Refusal("That form can't be read.") from None
    token = visit.form.get("csrf")
    if route.who != "anyone" and not (
        isinstance(token, str) and token.isascii() and hmac.compare_digest(token, visit.csrf)
    ):
        raise Forbidden("This page is from an earlier sign-in. Load it again.")


async def _refused(visit: Visit, refusal: Refusal, status: int | None = None) -> web.Response:
    status, text = status or status_of(refusal), visit.services.mask(str(refusal))
    if SCRIPTED in visit.request.headers or isinstance(refusal, TooOften):
        return web.Response(status=status, text=text, headers=headers_of(refusal))
    if isinstance(refusal, SignedOut):
        return await sign_in.ask_for_link(visit)
    return await visit.page("refused.html", status=status, code=status, reason=text)


async def _no_such_page(visit: Visit) -> web.Response:
    raise Missing("There is no such page.")
