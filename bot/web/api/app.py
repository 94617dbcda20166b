"""The API as an aiohttp application: tokens, reading requests, and errors as JSON."""

import asyncio
import json
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel

from bot.config.errors import validated
from bot.context import GatewayContext
from bot.errors import Missing, SignedOut, TooLarge, headers_of, status_of
from bot.records import credentials
from bot.web import safety, streams
from bot.web.api import blueprints, budgets, library, openapi, runs, skills, usage
from bot.web.api.models import Problem
from bot.web.api.operation import Call, Operation
from bot.web.throttle import THROTTLE, Throttle
from engine.store.locks import with_locks
from engine.values import Refusal

log = structlog.get_logger()

OPERATIONS = tuple(one for part in (blueprints, runs, usage, budgets, skills, library) for one in part.OPERATIONS)
NOTE_USE_SECONDS = 60  # how often a token's last use is stored, to spare a write for every request
LARGE_BODY = 2**20
BODY_SECONDS = 120  # so that a client that has stalled can't keep its upload slot
_CODES = {404: Missing.code, 405: "wrong_method", 413: TooLarge.code}  # for the errors that aiohttp raises itself


def application(gateway: GatewayContext) -> web.Application:
    @web.middleware
    async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except Refusal as refusal:
            headers = {"WWW-Authenticate": "Bearer"} if isinstance(refusal, SignedOut) else headers_of(refusal)
            mask = gateway.services.mask
            params = {name: mask(value) if isinstance(value, str) else value for name, value in refusal.params.items()}
            problem = Problem(error=mask(str(refusal)), code=refusal.code, params=params)
            return _refuse(status_of(refusal), problem, headers)
        except web.HTTPException as error:
            return _refuse(error.status, Problem(error=f"{error.reason}.", code=_CODES.get(error.status, Refusal.code)))
        except Exception:
            log.exception("an API request failed", path=request.path)
            text = "Purser ran into an internal error; its log has the details."
            return _refuse(500, Problem(error=text, code="internal_error"))

    api = web.Application(middlewares=[errors_as_json])
    api.router.add_route("GET", "/openapi.json", _serve_document)
    for operation in OPERATIONS:
        api.router.add_route(operation.method, operation.path, partial(_serve, gateway, operation))
    api[THROTTLE] = Throttle(gateway)
    api.on_response_prepare.append(safety.add_headers)
    streams.close_on_shutdown(api)
    return api


def _refuse(status: int, problem: Problem, headers: dict[str, str] | None = None) -> web.Response:
    return web.json_response(problem.model_dump(mode="json"), status=status, headers=headers)


async def _serve_document(_: web.Request) -> web.Response:
    return web.json_response(text=_document())


@cache  # it is slow to make, and anyone may ask for it
def _document() -> str:
    return json.dumps(openapi.document(OPERATIONS))


async def _serve(gateway: GatewayContext, operation: Operation, request: web.Request) -> web.StreamResponse:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    token = token.strip() if scheme.lower() == "bearer" else ""
    if (holder := await request.app[THROTTLE].identify(request, "token", token)) is None:
        raise SignedOut("This needs a valid token, sent as Authorization: Bearer TOKEN.")
    if (now := gateway.services.clock()) - (holder.credential.used_at or 0) > NOTE_USE_SECONDS:
        await gateway.services.store.write(
            with_locks(lambda connection: credentials.note_use(connection, holder.credential.id, now))
        )
    if operation.admin:
        holder.requester.require_admin()
    # A large body, or one of unknown length, waits for an upload slot. A GET takes none: its body is never read, and
    # an event stream would hold the slot for as long as the run lasts.
    has_body = operation.method != "GET" and request.can_read_body
    large = has_body and (request.content_length is None or request.content_length > LARGE_BODY)
    async with (
        gateway.services.toolbox.capacity.share(holder.requester.person).turn("uploads") if large else nullcontext()
    ):
        given = operation.takes and validated(
            operation.takes, dict(request.query) if operation.method == "GET" else await _body(request), form="json"
        )
        answer = await operation.handler(Call(request, gateway, holder.requester, token, given))
    if isinstance(answer, BaseModel):
        return web.json_response(
            text=gateway.services.mask(json.dumps(answer.model_dump(mode="json"))), status=operation.status
        )
    return answer


async def _body(request: web.Request) -> Any:
    try:
        with safety.limited(request) as limited:
            body = json.loads(await asyncio.wait_for(limited.read(), BODY_SECONDS))
        json.dumps(body, ensure_ascii=False).encode()  # JSON can spell half a character, which nothing can store
    except TimeoutError:
        raise Refusal(f"The body took more than {BODY_SECONDS} seconds to arrive.") from None
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise Refusal("The body should be a JSON object, in UTF-8.")
    return body
