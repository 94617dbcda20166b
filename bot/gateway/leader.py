"""How a cluster's gateways divide their work.

Each stores what it receives. The chats are spread over them, and each handles and sends the messages of its own. The
leader also does all that must happen in one place, and has the chats of the channels that can't be spread.
"""

import asyncio
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from bot.chat.inbox import Inbox
from bot.gateway.loops import cancel
from bot.outbox.sender import Sender
from bot.outbox.shared_pacing import SharedPacer
from channels.base import Channel, Loop
from engine.runners import cluster
from engine.services import Services
from engine.store.postgres.leader import Leader
from engine.store.postgres.shards import LEADERS_SHARD, SHARDS, Shards
from engine.store.postgres.turns import Turns

LOOK_SECONDS = 1
HANDLING_GRACE_SECONDS = 2  # a message that takes longer is begun again by the gateway that gets its chat
LAST_SEND_SECONDS = 2  # from the end of a lease until the server gives its shards away


def shard_of(chat_key: str) -> int:
    return zlib.crc32(chat_key.encode(errors="replace")) % SHARDS


class Division:
    """This gateway's part of the work."""

    def __init__(self, shards: Shards, channels: Mapping[str, Channel]) -> None:
        self._shards, self._channels = shards, channels
        self.in_turn = shards.while_held
        self.pacer = SharedPacer(Turns(shards))

    def has(self, chat_key: str) -> bool:
        return self._shards.holds(self.shard(chat_key))

    def shard(self, chat_key: str) -> int:
        channel = self._channels.get(chat_key.partition(":")[0])
        return shard_of(chat_key) if channel and channel.capabilities.any_gateway else LEADERS_SHARD

    async def take_chats(self, inbox: Inbox, sender: Sender) -> None:
        await self._shards.join(_ChatWork(self, inbox, sender))


@dataclass(frozen=True)
class _ChatWork:
    division: Division
    inbox: Inbox
    sender: Sender

    def take_over(self, abandoned: set[int]) -> None:
        self.inbox.take_over(lambda chat: self.division.shard(chat) in abandoned)
        self.sender.look_again()

    async def hand_over(self, shard: int) -> None:
        def is_leaving(chat: str) -> bool:
            return self.division.shard(chat) == shard

        await asyncio.gather(
            self.inbox.let_go(is_leaving, HANDLING_GRACE_SECONDS), self.sender.let_go(is_leaving, None)
        )
        await self.division.pacer.publish(self.sender.pacer)

    async def drop(self) -> None:
        await asyncio.gather(
            self.inbox.let_go(lambda _: True, 0), self.sender.let_go(lambda _: True, LAST_SEND_SECONDS)
        )


@asynccontextmanager
async def dividing(
    services: Services, database_url: str, channels: Mapping[str, Channel], serve_lock: Path
) -> AsyncIterator[Division]:
    """Joins the cluster. All work must have ended before the block does, since that hands the chats on."""
    shards = Shards(database_url, "gateway")
    async with _competing(services, shards, serve_lock):
        yield Division(shards, channels)


@asynccontextmanager
async def taking_turns(services: Services, serve_lock: Path) -> AsyncIterator[Callable[[Loop], Awaitable[None]]]:
    """Joins the cluster without taking chats, and yields a function that runs a loop only in the leader."""
    election = cluster.leader_election(services, "gateway")
    async with _competing(services, election, serve_lock):
        yield election.while_held


@asynccontextmanager
async def _competing(services: Services, election: Leader, serve_lock: Path) -> AsyncIterator[None]:
    await cluster.join(services)
    tasks = {asyncio.create_task(election.run()), asyncio.create_task(_show_presence(serve_lock))}
    try:
        yield
    finally:
        await cancel(tasks)


async def _show_presence(path: Path) -> None:
    """Competes for the serve lock for ever. Commands check that lock to learn whether any gateway is serving."""
    while True:
        with suppress(Timeout), FileLock(path, timeout=0):
            await asyncio.Event().wait()
        await asyncio.sleep(LOOK_SECONDS)
