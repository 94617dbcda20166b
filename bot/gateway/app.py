"""Puts channels and the engine together, for `serve` and for a terminal alike."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Connection

from bot.actions import removal
from bot.actions.connected_accounts import keep_revoking
from bot.actions.learning import keep_learning
from bot.actions.privacy import retention
from bot.cards.drafts import Drafts
from bot.cards.presenter import Presenter
from bot.chat import access, channel_tool
from bot.chat.commands import catalog
from bot.chat.inbox import Inbox
from bot.chat.tools import for_chat_agent
from bot.config.schema import Config
from bot.context import GatewayContext
from bot.gateway import platforms
from bot.gateway.hook_runner import HookRunner
from bot.gateway.loops import cancel, in_background
from bot.gateway.scheduler import Scheduler
from bot.outbox.sender import Sender
from bot.records import chats
from bot.records import hooks as hook_rows
from bot.records import inbox as inbox_rows
from bot.records import outbox as outbox_rows
from bot.records import schedules as schedule_rows
from bot.records.bookmarks import StoredBookmarks
from channels.base import Channel, Loop
from channels.errors import Misconfigured
from channels.messages import Address
from engine.engine import GRACE_SECONDS, Engine
from engine.run import summing
from engine.services import ChatTool, Services
from engine.store.base import Store, Topic, read_by_key
from engine.store.locks import with_locks
from engine.values import Refusal

__all__ = ["Gateway", "equipped", "is_serving", "running", "sole_gateway"]

TIDY_SECONDS = 3600
SEND_GRACE_SECONDS = 2


@dataclass(frozen=True)
class Gateway:
    context: GatewayContext
    inbox: Inbox
    presenter: Presenter

    async def flush(self, seconds: float) -> bool:
        """Handles and sends everything that is pending, and returns whether that was done in time."""
        await self.inbox.settle()
        await self.presenter.catch_up()
        return await self.context.sender.flush(seconds)

    async def use(self, config: Config) -> None:
        """Takes a config that the engine has put in force, and ends the work of whoever it no longer admits."""
        context = self.context
        context.config = self.presenter.config = config
        for name, settings in config.channel_settings.items():
            context.channels[name].use_allow_lists(settings)
        context.services.store.signals.fire([(Topic.HOOK, "")])  # a hook may have come or gone
        await removal.follow_config(context.services.store, config, context.channels)


@asynccontextmanager
async def running(
    config: Config, engine: Engine, channels: Sequence[Channel], *, serving: bool, grace_seconds: float = GRACE_SECONDS
) -> AsyncIterator[Gateway]:
    """Runs a gateway for the length of the block. With `serving`, it also takes over the work of dead processes."""
    services, store = engine.services, engine.store
    by_name = {channel.name: channel for channel in channels}
    terse = [channel.name for channel in channels if not channel.capabilities.progress]
    presenter = Presenter(config, services, everything=serving, terse=terse)
    clustered = serving and config.cluster is not None

    def language_in(connection: Connection, address: Address) -> str:
        return chats.language(connection, presenter.config, address)  # a reload replaces that config

    # Closed in reverse: intake ends first, then the work, and what that leaves to say is sent last.
    async with AsyncExitStack() as stack:
        division = None
        if clustered and config.database_url:
            from bot.gateway.leader import dividing

            url, serve_lock = config.database_url.get_secret_value(), config.data_dir / "serve.lock"
            division = await stack.enter_async_context(dividing(services, url, by_name, serve_lock))
        in_turn = division.in_turn if division else _without_election
        is_mine = division.has if division else None
        sender = Sender(store, by_name, language_in, is_mine, division.pacer if division else None)

        async def send() -> None:
            try:
                await sender.run()
            finally:
                await sender.stop(SEND_GRACE_SECONDS)

        async def start_loops(*loops: Loop) -> None:
            """In a cluster, they run in the leader only."""
            await stack.enter_async_context(in_background(*(partial(in_turn, loop) for loop in loops)))

        for channel in channels:
            channel.in_turn = in_turn if clustered else None
            channel.use_bookmarks(StoredBookmarks(store, channel.name))
            stack.push_async_callback(channel.stop)
        if serving:
            await removal.follow_config(store, config, by_name)
        await stack.enter_async_context(in_background(send, partial(in_turn, presenter.run)))
        if not clustered:  # in a cluster, the workers advance the jobs
            await stack.enter_async_context(equipped(services, serving=serving, channels=channels))
            await stack.enter_async_context(engine.working(adopts=serving, grace_seconds=grace_seconds))
        context = GatewayContext(config, services, by_name, sender)
        stack.push_async_callback(cancel, context.background_tasks)
        inbox = Inbox(context, engine.probation, is_mine)
        await stack.enter_async_context(in_background(inbox.run))
        if serving:
            await start_loops(lambda: _delete_old_rows(store), partial(summing.keep_up, store, services.clock))
        if serving and config.retention.file_days:
            await start_loops(lambda: retention.keep_up(store, config.data_dir, config.retention))
        for channel in channels:
            channel.is_admitted = partial(access.is_admitted, context, channel.name)
            channel.language_in = lambda address: read_by_key(store, partial(language_in, address=address))
            menu = catalog.menu()
            menu.language = config.language
            try:
                await channel.start(inbox.receive, menu)
            except Misconfigured as error:
                raise Refusal(f"{channel.name}: {error}") from None
        if division:  # only now, so that a gateway that can't start takes no chat from one that works
            await division.take_chats(inbox, sender)
        if serving:
            await start_loops(Scheduler(context).run, HookRunner(context).run)
            await start_loops(partial(keep_learning, config, services), partial(keep_revoking, services))
        yield Gateway(context, inbox, presenter)


@asynccontextmanager
async def equipped(
    services: Services, *, serving: bool, channels: Sequence[Channel] | None = None
) -> AsyncIterator[None]:
    """Gives jobs the bot's tools and live drafts, in a gateway, a terminal or a worker.

    A worker has no `channels`. It makes its own, which receive nothing and are only read from.
    """
    made = _to_read_from(services.settings) if channels is None and isinstance(services.settings, Config) else []
    by_name = {channel.name: channel for channel in channels or made}
    own_tools: list[ChatTool] = [
        *for_chat_agent(services, serving=serving),
        partial(channel_tool.offer, services, by_name),
    ]
    drafts = Drafts(services.store)
    try:
        with services.hosted(chat_tools=[*services.chat_tools, *own_tools], on_draft=drafts.show):
            yield
    finally:
        await drafts.stop()
        for channel in made:
            await channel.stop()


@contextmanager
def sole_gateway(data_dir: Path) -> Iterator[None]:
    """Holds the data folder's lock, since two gateways on one bot would take each other's messages."""
    lock = FileLock(data_dir / "serve.lock", thread_local=False)
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(timeout=1)  # another process may be looking whether it is held
    except Timeout:
        raise Refusal(f"Purser is already serving from {data_dir}.") from None
    except OSError as error:
        raise Refusal(f"Can't use the data folder {data_dir}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def is_serving(data_dir: Path) -> bool:
    try:
        with FileLock(data_dir / "serve.lock", timeout=0):
            return False
    except Timeout:
        return True


def _to_read_from(config: Config) -> list[Channel]:
    # Telegram lets no bot read a chat's history, and its library takes seconds to import.
    return [platforms.build(config, name) for name in config.channel_settings if name != "telegram"]


async def _without_election(loop: Loop) -> None:
    await loop()


async def _delete_old_rows(store: Store) -> None:
    while True:
        for rows in (inbox_rows, outbox_rows, schedule_rows, hook_rows):
            await store.write(with_locks(partial(rows.forget_old, now=time.time())))
        await asyncio.sleep(TIDY_SECONDS)
