"""The released functions for starting, answering, stopping and steering runs, built on the actions."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from sqlalchemy import Connection

from bot.actions import questions, runs
from bot.actions.context import Context, EngineContext, Host
from bot.chat.request import Request
from bot.cli.terminal import ordering
from bot.context import GatewayContext
from bot.errors import KIND_BY_CODE
from channels.messages import Address
from engine.events import Choice
from engine.requester import Requester
from engine.run import starting
from engine.run.lifecycle import Order
from engine.run.starting import NewRun, PreparedRun
from engine.services import Services
from engine.store.locks import of_person, with_locks
from engine.values import Refusal
from purser_common.language import ENGLISH

if TYPE_CHECKING:
    from bot.config.schema import Config


class _ServicesHost:
    """These actions read only the part of the config that the engine's settings have too."""

    def __init__(self, services: Services) -> None:
        self.config, self.mask, self._clock = cast("Config", services.settings), services.mask, services.clock
        self.language: str = getattr(services.settings, "language", ENGLISH)

    def now(self) -> float:
        return self._clock()


def _context(connection: Connection, services: Services) -> EngineContext:
    return EngineContext(connection, _ServicesHost(services), services, {})


@contextmanager
def _http_refusals() -> Iterator[None]:
    """Callers catch Missing, Conflict and Forbidden, where the engine gives only a code."""
    try:
        yield
    except Refusal as refusal:
        if kind := KIND_BY_CODE.get(refusal.code):
            raise kind(str(refusal), code=refusal.code, **refusal.params) from None
        raise


async def start(services: Services, wish: NewRun, by: Requester, key: str = "") -> str:
    with _http_refusals():
        async with starting.prepared(services, by, wish, key) as ready:
            start_it = with_locks(lambda c: runs.start(_context(c, services), by, ready), of_person(by.person))
            return await services.store.write(start_it)


def decide(
    connection: Connection, services: Services, run_id: str, question_id: str, choice: Choice, text: str, by: Requester
) -> None:
    with _http_refusals():
        questions.answer(_context(connection, services), by, question_id, choice, text, run_id)


def stop(connection: Connection, run_id: str, by: Requester) -> None:
    with _http_refusals():
        runs.stop(Context(connection, cast(Host, None)), by, run_id)  # Stopping needs nothing of the host.


def steer(connection: Connection, services: Services, run_id: str, text: str, by: Requester) -> None:
    with _http_refusals():
        runs.steer(_context(connection, services), by, run_id, text)


def start_with_card(connection: Connection, hub: GatewayContext, address: Address, order: Order) -> None:
    runs.start_with_card(hub.within(connection), address, order)


def start_here(request: Request, order: Order, connection: Connection) -> None:
    runs.start(request.gateway.within(connection), order.requester, PreparedRun(order), request.address)


@dataclass(frozen=True)
class Wish:
    objective: str
    blueprint: str | None = None
    cap_usd: float | None = None
    sources: Sequence[str] = ()


async def order(services: Services, wish: Wish, requester: Requester) -> Order:
    new_run = await asyncio.to_thread(ordering.new_run, wish.objective, wish.blueprint, wish.cap_usd, wish.sources)
    async with starting.prepared(services, requester, new_run, most_sources=None) as ready:
        return ready.order
