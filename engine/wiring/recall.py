"""Recalls memory when a turn or a run begins, and stores its exchange when it ends."""

from sqlalchemy import Connection

from engine.events import Remembered
from engine.memory import curated
from engine.memory.past import Exchange
from engine.memory.prompt import as_curated
from engine.requester import Requester, hook_named
from engine.services import Services


async def from_gateway(services: Services, requester: Requester, query: str) -> Remembered:
    # The gateway's wider scopes hold what people said, so a webhook's run neither reads it nor adds to it.
    if services.memory_gateway is None or hook_named(requester.person):
        return Remembered()
    owner = curated.owner_of(requester)
    memory = await services.store.read(lambda connection: curated.read(connection, owner))
    # The gateway has no call that erases, so forgetting moves the chat to a conversation that is still empty.
    gateway_id = f"{owner}:{memory.forgotten_at * 1000:.0f}" if memory.forgotten_at else owner
    return Remembered(recalled=await services.memory_gateway.search(gateway_id, query), gateway_id=gateway_id)


def with_curated(connection: Connection, services: Services, requester: Requester, found: Remembered) -> Remembered:
    files = curated.read(connection, curated.owner_of(requester)).files
    return found.model_copy(update={"curated": services.mask(as_curated(files))})


def to_gateway(services: Services, found: Remembered | None, exchange: Exchange) -> None:
    """Sends an exchange to the gateway. Call it after the answer's commit: a crash then loses it, never repeats it."""
    if services.memory_gateway and found and found.gateway_id:
        services.memory_gateway.store(found.gateway_id, exchange.asked, exchange.answered)
