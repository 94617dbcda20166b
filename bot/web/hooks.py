"""`POST /hooks/NAME`: checks the sender, and answers only once the delivery is on disk."""

import asyncio
import hashlib
import hmac
from functools import partial

import structlog
from aiohttp import web

from bot.actions.hooks import payloads, receiving
from bot.config.hooks import PREFIX, HookSettings
from bot.context import GatewayContext
from bot.errors import NotNow, SignedOut, headers_of, status_of
from bot.records.hooks import Delivery
from bot.web import safety
from engine.store.locks import with_locks
from engine.store.text import mended
from engine.values import Refusal, new_id, shortened

log = structlog.get_logger()

BODY_SECONDS = 30
SIGNATURE = "X-Hub-Signature-256"
EVENT = "X-GitHub-Event"
ID_HEADERS = ("Idempotency-Key", "X-GitHub-Delivery", "Webhook-Id")
_NEEDS_SECRET = f"This needs the hook's secret: as Authorization: Bearer SECRET, or as the key of {SIGNATURE}."


def routes(gateway: GatewayContext) -> list[web.RouteDef]:
    """One route serves all hooks, since the config can gain and lose them while the gateway runs."""
    return [web.post(f"{PREFIX}/{{name}}{ending}", partial(_serve, gateway)) for ending in ("", "/")]


async def _serve(gateway: GatewayContext, request: web.Request) -> web.Response:
    name = request.match_info["name"]
    try:
        return await _take(gateway, name, request)
    except Refusal as refusal:
        problem = refusal
    except Exception:
        log.exception("can't store a webhook's delivery", hook=name)
        problem = NotNow("The delivery could not be stored. Send it again.")
    if name in gateway.config.hooks:
        log.info("a webhook's delivery was refused", hook=name, reason=problem.code)
    headers = {"WWW-Authenticate": "Bearer"} if isinstance(problem, SignedOut) else headers_of(problem)
    answer = {"error": gateway.mask(str(problem)), "code": problem.code}
    return web.json_response(answer, status=status_of(problem), headers=headers)


async def _take(gateway: GatewayContext, name: str, request: web.Request) -> web.Response:
    if (hook := gateway.config.hooks.get(name)) is None:
        raise receiving.unknown_hook()
    body = await _authenticated_body(hook, request)
    event = shortened(gateway.mask(mended(request.headers.get(EVENT, ""))), 100)
    if event == "ping":  # GitHub sends one when a webhook is made, to see that it is reached
        return web.json_response({"status": "pong"})
    payload = await asyncio.to_thread(payloads.parsed, body)
    if why := await asyncio.to_thread(payloads.why_unwanted, hook, event, payload):
        return web.json_response({"status": "filtered", "reason": why})
    text = await asyncio.to_thread(lambda: gateway.mask(payloads.kept(hook, payload)))
    key = next(filter(None, map(request.headers.get, ID_HEADERS)), None)
    delivery = Delivery(_digest(_raw(key)) if key else new_id(20), _digest(body), event, text)
    receive = with_locks(lambda c: receiving.receive(gateway.within(c), name, delivery), receiving.lock_name(name))
    is_new = await gateway.services.store.write(receive)
    if isinstance(is_new, Refusal):
        raise is_new
    return web.json_response({"status": "accepted" if is_new else "duplicate"}, status=202 if is_new else 200)


async def _authenticated_body(hook: HookSettings, request: web.Request) -> bytes:
    secret, signature = hook.secret.get_secret_value().encode(), request.headers.get(SIGNATURE, "")
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    has_token = scheme.lower() == "bearer" and hmac.compare_digest(_raw(token.strip()), secret)
    if not (has_token or signature):
        raise SignedOut(_NEEDS_SECRET)
    try:
        with safety.limited(request, hook.max_kb * 1024) as limited:
            body = await asyncio.wait_for(limited.read(), BODY_SECONDS)
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise Refusal(f"The body did not arrive whole within {BODY_SECONDS} seconds.") from None
    if not (has_token or is_signed(secret, body, signature)):
        raise SignedOut(_NEEDS_SECRET)
    return body


def is_signed(secret: bytes, body: bytes, signature: str) -> bool:
    expected = f"sha256={hmac.new(secret, body, hashlib.sha256).hexdigest()}"
    return hmac.compare_digest(_raw(signature.strip().lower()), expected.encode())


def _raw(header: str) -> bytes:
    return header.encode(errors="surrogateescape")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
