"""Sends the notifications of a terminal command's runs, if no gateway is serving to send them."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial

from filelock import AsyncFileLock

from bot.config.schema import Config
from bot.gateway import app, platforms
from bot.outbox.sender import Sender
from bot.records import chats, deliveries
from bot.records.deliveries import Delivery
from engine.store.base import Store

SEND_SECONDS = 20


async def deliver(config: Config, store: Store, run_ids: Sequence[str]) -> list[str]:
    """Sends the runs' waiting messages, and returns a sentence for each one that did not go out."""

    async def unsent() -> list[Delivery]:
        found = await store.read(partial(deliveries.unsent_of, job_ids=run_ids))
        return [delivery for delivery in reversed(found) if delivery.channel in config.channel_settings]

    names = {delivery.channel for delivery in await unsent() if not delivery.given_up}
    if not names or app.is_serving(config.data_dir):
        return []
    async with AsyncExitStack() as stack:
        channels = {name: platforms.build(config, name) for name in names}
        for channel in channels.values():
            stack.push_async_callback(channel.stop)
        # Two commands that end together would each send the other's messages too.
        await stack.enter_async_context(AsyncFileLock(config.data_dir / "notices.lock"))
        sender = Sender(store, channels, lambda connection, address: chats.language(connection, config, address))
        stack.push_async_callback(sender.stop, app.SEND_GRACE_SECONDS)
        await sender.flush(SEND_SECONDS)
    return [_explained(delivery) for delivery in await unsent()]


def _explained(delivery: Delivery) -> str:
    reason = (delivery.error or "it took too long").rstrip(".")
    later = "" if delivery.given_up else " The gateway will send it when it starts."
    return f"The notice to {delivery.channel}:{delivery.chat} was not sent: {reason}.{later}"
