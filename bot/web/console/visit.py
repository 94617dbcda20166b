"""One request to the console, and the ways to answer it."""

import asyncio
import hashlib
import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal
from urllib.parse import quote, unquote

from aiohttp import web
from multidict import MultiDict
from sqlalchemy import Connection

from bot.actions.context import EngineAction, P, T
from bot.config.addresses import PREFIX, origin
from bot.context import GatewayContext
from bot.errors import SignedOut
from bot.records import people
from bot.records.credentials import Kind
from bot.web.access import Holder
from bot.web.console.rendering import Renderer
from bot.web.throttle import THROTTLE
from engine.model.scripted import Scripted
from engine.requester import Requester
from engine.services import Services
from engine.store.locks import of_person, with_locks
from engine.values import Refusal

SESSION_COOKIE, NOTICE_COOKIE = "purser_session", "purser_notice"
# The page's script sends forms with this header, so that a refusal can be shown beside what was typed.
SCRIPTED = "Purser-Scripted"


@dataclass
class Visit:
    request: web.Request
    gateway: GatewayContext
    renderer: Renderer
    holder: Holder | None = None
    form: MultiDict[Any] = field(default_factory=MultiDict)

    @property
    def services(self) -> Services:
        return self.gateway.services

    @property
    def viewer(self) -> Requester:
        if self.holder is None:
            raise SignedOut("You are signed out. Ask for a new link with /console in a chat.")
        return self.holder.requester

    @property
    def session(self) -> str:
        return self.request.cookies.get(SESSION_COOKIE, "")

    @property
    def csrf(self) -> str:
        return hmac.new(self.session.encode(errors="replace"), b"csrf", hashlib.sha256).hexdigest()

    async def do(self, action: EngineAction[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.gateway.do(action, self.viewer, *args, **kwargs)

    async def ask(self, query: EngineAction[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.gateway.ask(query, self.viewer, *args, **kwargs)

    def __getitem__(self, name: str) -> str:
        """Returns a part of the path, a field of the form or a parameter of the query. Empty if there is none."""
        value = self.request.match_info.get(name) or self.form.get(name, self.request.query.get(name, ""))
        text = value.replace("\r\n", "\n").replace("\0", "") if isinstance(value, str) else ""
        return text.encode(errors="replace").decode()

    def number(self, name: str) -> int | None:
        if not (text := self[name].strip()):
            return None
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise Refusal(f"{name} should be a whole number.")
        return int(text)

    def day(self, name: str) -> date | None:
        try:
            return date.fromisoformat(self[name]) if self[name] else None
        except ValueError:
            raise Refusal(f"{name} should be a date, such as 2030-01-31.") from None

    async def identify(self, kind: Kind, secret: str) -> Holder | None:
        return await self.request.app[THROTTLE].identify(self.request, kind, secret)

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await self.services.store.read(work)

    async def write(self, work: Callable[[Connection], T]) -> T:
        return await self.services.store.write(with_locks(work, of_person(self.viewer.person)))

    async def names(self) -> dict[str, str]:
        """Returns people's names by id: everyone's for an admin, and only their own for a member."""
        if not self.viewer.admin:
            return {self.viewer.person: self.viewer.label}
        return {found.person: found.name for found in await self.read(people.everyone) if found.name}

    async def html(self, template: str, **values: Any) -> str:
        usual = {
            "viewer": self.holder.requester if self.holder else None,
            "csrf": self.csrf,
            "section": [*self.request.path.split("/"), "", ""][2],
            "query": self.request.query,
            "notice": unquote(self.request.cookies.get(NOTICE_COOKIE, "")),
            "scripted": isinstance(self.services.provider, Scripted),
        }
        return await asyncio.to_thread(self.renderer.render, template, usual | values)

    async def page(self, template: str, *, status: int = 200, **values: Any) -> web.Response:
        body = (await self.html(template, **values)).encode(errors="replace")
        response = web.Response(body=body, status=status, content_type="text/html", charset="utf-8")
        if NOTICE_COOKIE in self.request.cookies:
            response.del_cookie(NOTICE_COOKIE, path=PREFIX)
        return response

    def go(self, path: str, notice: str = "") -> web.Response:
        """Redirects to another page, which shows `notice` once."""
        response = web.Response(status=204 if SCRIPTED in self.request.headers else 303)
        response.headers["Location"] = PREFIX + path
        if notice:
            self.set_cookie(response, NOTICE_COOKIE, quote(self.services.mask(notice)[:300], safe=""), 30)
        return response

    def attachment(self, name: str, media_type: str, text: str) -> web.Response:
        disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
        return web.Response(text=self.services.mask(text), content_type=media_type, headers=disposition)

    def set_cookie(self, response: web.Response, name: str, value: str, seconds: int) -> None:
        # Behind HTTPS the console may still be opened on loopback, where a browser would drop a secure cookie.
        plain = self.request.headers.get("Origin", origin(self.gateway.config.web)).startswith("http://")
        response.set_cookie(name, value, max_age=seconds, path=PREFIX, httponly=True, samesite="Lax", secure=not plain)


@dataclass(frozen=True)
class Route:
    method: Literal["GET", "POST"]
    path: str
    handler: Callable[[Visit], Awaitable[web.StreamResponse]]
    who: Literal["anyone", "member", "admin"]
