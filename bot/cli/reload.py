"""`purser reload`."""

import asyncio

from bot.cli.common import ConfigOption, operator, storage


def reload(config: ConfigOption = None) -> None:
    """Have every running gateway and worker read its config again. A bad file changes nothing."""
    from bot.actions import reloading
    from engine import presence
    from engine.store.opening import open_store

    data_dir, database_url = storage(config)
    if not presence.anyone_is_alive(data_dir):  # checked first, since opening the store would make one
        raise reloading.not_serving(data_dir)

    async def ask() -> reloading.Reloaded:
        async with open_store(data_dir, database_url) as store:
            return await reloading.reload(store, data_dir, operator())

    print(asyncio.run(ask()))
