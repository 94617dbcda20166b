"""One description of each operation, from which both its route and its documentation are made."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from aiohttp import web
from pydantic import BaseModel

from bot.actions.context import EngineAction, P, T
from bot.context import GatewayContext
from engine.requester import Requester
from engine.services import Services

PREFIX = "/api/v1"


@dataclass(frozen=True)
class Call:
    request: web.Request
    gateway: GatewayContext
    by: Requester
    token: str
    given: Any  # an instance of the operation's `takes`

    @property
    def services(self) -> Services:
        return self.gateway.services

    async def do(self, action: EngineAction[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.gateway.do(action, self.by, *args, **kwargs)

    async def ask(self, query: EngineAction[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.gateway.ask(query, self.by, *args, **kwargs)

    def __getitem__(self, name: str) -> str:
        return self.request.match_info[name]


@dataclass(frozen=True)
class Operation:
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    path: str
    handler: Callable[[Call], Awaitable[BaseModel | web.StreamResponse]]  # its name and docstring are published
    takes: type[BaseModel] | None  # the query of a GET, and otherwise the body
    gives: type[BaseModel] | None
    admin: bool = False
    status: int = 200
    media_type: str = "application/json"
    headers: tuple[str, ...] = ()
