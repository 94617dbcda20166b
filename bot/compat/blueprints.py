"""The released ways to read and change blueprints, on top of `bot.actions.blueprints`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from sqlalchemy import Connection

from bot.actions import blueprints
from bot.actions.context import Context, Host
from bot.actions.standalone import Standalone
from bot.cli import blueprint_handlers as handlers
from bot.config.schema import Config
from bot.context import GatewayContext
from engine.blueprints.library import Data, Revision
from engine.requester import Requester
from engine.secrets import Masker
from engine.services import Services
from engine.wiring.known_secrets import known_secrets

# The released functions were given no config, so they work with an empty one.
_WITH_EMPTY_CONFIG = Standalone(Config(data_dir=Path()))


async def create(gateway: GatewayContext, name: str, data: Data, by: Requester) -> Revision:
    return await gateway.do(
        blueprints.create, _as_admin(by), name, await blueprints.check(gateway.config, gateway.services, data)
    )


async def save(gateway: GatewayContext, name: str, based_on: int, data: Data, by: Requester) -> Revision:
    draft = await blueprints.check(
        gateway.config, gateway.services, data, before=await gateway.ask(blueprints.show, by, name)
    )
    return await gateway.do(blueprints.save, _as_admin(by), name, based_on, draft)


def rename(connection: Connection, name: str, new_name: str, by: Requester) -> str:
    return blueprints.rename(Context(connection, _WITH_EMPTY_CONFIG), _as_admin(by), name, new_name).name


def set_archived(connection: Connection, name: str, archived: bool, by: Requester) -> None:
    blueprints.set_archived(Context(connection, _WITH_EMPTY_CONFIG), _as_admin(by), name, archived)


def _as_admin(by: Requester) -> Requester:
    """The released functions left it to their caller to check who is asking."""
    return by.model_copy(update={"admin": True})


class Shelf:
    def __init__(self, config: Config) -> None:
        self.config, self.mask = config, Masker(known_secrets(config))

    def listed(self, connection: Connection, *, archived: bool) -> list[tuple[str, ...]]:
        return handlers.table_rows(*self._reader(connection), archived=archived)

    def named(self, connection: Connection, name: str, number: int | None) -> Revision:
        return blueprints.show(*self._reader(connection), name, number, after_sync=True)

    def as_toml(self, found: Revision, remarks: Sequence[str], *, defaults: bool) -> str:
        return self.mask(handlers.annotated_toml(found, remarks, defaults=defaults))

    def _reader(self, connection: Connection) -> tuple[Context, Requester]:
        return Context(connection, cast("Host", self)), Requester(person="")


@dataclass(frozen=True)
class Workshop:
    config: Config
    services: Services
    by: Requester

    async def create(self, name: str, base: Data, assignments: Sequence[str] = ()) -> str:
        return await handlers.create(self._session, name, base, assignments)

    async def copy(self, name: str, new_name: str, number: int | None) -> str:
        return await handlers.copy(self._session, name, new_name, number)

    async def change(self, name: str, whole: Data | None, assignments: Sequence[str], unset: Sequence[str]) -> str:
        return await handlers.change(self._session, name, whole, assignments, unset)

    async def rename(self, name: str, new_name: str) -> str:
        return await handlers.rename(self._session, name, new_name)

    async def archive(self, name: str) -> str:
        return await handlers.archive(self._session, name)

    async def restore(self, name: str) -> str:
        return await handlers.restore(self._session, name)

    def remarks(self, data: Data) -> list[str]:
        return handlers.remarks(self._session, data)

    @property
    def _session(self) -> handlers.Session:
        return handlers.Session(self.config, self.services, _as_admin(self.by))
