"""Hosts for actions in a process that has no gateway, such as a worker, `purser init` or `purser learn`."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

from sqlalchemy import Connection

from bot.actions.context import EngineContext
from engine.secrets import Masker

if TYPE_CHECKING:
    from bot.config.schema import Config
    from engine.services import Services


@dataclass(frozen=True)
class Standalone:
    """The host for a program that has a config, but no open engine."""

    config: "Config"
    mask: Masker = field(default_factory=Masker)

    @property
    def language(self) -> str:
        return self.config.language

    def now(self) -> float:
        return time.time()


def engine_context(connection: Connection, services: "Services") -> EngineContext:
    """Returns a context for an open engine. It has no channels, so actions reach the chats only through the outbox."""
    return EngineContext(connection, _EngineHost(services), services, {})


@dataclass(frozen=True)
class _EngineHost:
    services: "Services"

    @property
    def config(self) -> "Config":
        return cast("Config", self.services.settings)  # the bot opens every engine with its whole config

    @property
    def language(self) -> str:
        return self.config.language

    @property
    def mask(self) -> Masker:
        return self.services.mask

    def now(self) -> float:
        return self.services.clock()
