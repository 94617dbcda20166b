"""What an action works with. An action is a function of `(context, by, …)` that runs inside one transaction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar

from sqlalchemy import Connection

from engine.requester import Requester

if TYPE_CHECKING:  # commands such as `purser stop` should not wait for these to load
    from collections.abc import Mapping

    from bot.config.schema import Config
    from channels.base import Channel
    from engine.secrets import Masker
    from engine.services import Services

P = ParamSpec("P")
T = TypeVar("T")


class Host(Protocol):
    """The process that an action runs in: a gateway, or a single command."""

    @property
    def config(self) -> "Config": ...

    @property
    def language(self) -> str:
        """The config's. It stands apart, since a command under cron can read it without the config's secrets."""

    @property
    def mask(self) -> "Masker": ...

    def now(self) -> float: ...


@dataclass(frozen=True)
class Context:
    connection: Connection
    host: Host

    @property
    def config(self) -> "Config":
        return self.host.config

    @property
    def language(self) -> str:
        return self.host.language

    @property
    def now(self) -> float:
        return self.host.now()

    def mask(self, text: str) -> str:
        return self.host.mask(text)


@dataclass(frozen=True)
class EngineContext(Context):
    """For actions that need an open engine, such as those that start paid work or check a blueprint's models."""

    services: "Services"
    channels: "Mapping[str, Channel]"


Action = Callable[Concatenate[Context, Requester, P], T]
EngineAction = Callable[Concatenate[EngineContext, Requester, P], T]
