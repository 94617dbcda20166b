"""One description of each operation, from which both its route and its documentation are made."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from aiohttp import web
from pydantic import BaseModel

from bot.hub import Hub
from engine.requester import Requester
from engine.services import Services

PREFIX = "/api/v1"


@dataclass(frozen=True)
class Call:
    request: web.Request
    hub: Hub
    by: Requester
    token: str
    given: Any  # an instance of the operation's `takes`

    @property
    def services(self) -> Services:
        return self.hub.services

    def __getitem__(self, name: str) -> str:
        return self.request.match_info[name]


@dataclass(frozen=True)
class Operation:
    method: Literal["GET", "POST", "PUT", "PATCH"]
    path: str
    handler: Callable[[Call], Awaitable[BaseModel | web.StreamResponse]]  # its name and docstring are published
    takes: type[BaseModel] | None  # the query of a GET, and otherwise the body
    gives: type[BaseModel] | None
    admin: bool = False
    status: int = 200
    media_type: str = "application/json"
    headers: tuple[str, ...] = ()
