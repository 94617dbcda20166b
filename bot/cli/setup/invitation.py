"""The one-time link that makes an admin, so that nobody has to look up an id."""

from bot.actions.context import Context
from bot.actions.people import make_admin_code
from bot.actions.standalone import Standalone
from bot.cli.common import operator
from bot.config.schema import Config
from bot.gateway import platforms
from bot.records import people
from engine.store.opening import open_store
from engine.values import Refusal

NO_CHAT = "No chat is set up. Run `purser init`, or add a channel's section, such as [telegram], to the config."


def chat_channels(config: Config) -> list[str]:
    return platforms.receiving(config)


async def invite_admin(config: Config) -> str:
    """Makes a new code, and says how to use it on each platform."""
    if not chat_channels(config):
        raise Refusal(NO_CHAT)
    async with open_store(config.data_dir, config.database_url) as store:
        code = await store.write(
            lambda connection: make_admin_code(Context(connection, Standalone(config)), operator())
        )
    ways = [f"  {name.title()}: {await _how_to_send(config, name, code)}" for name in chat_channels(config)]
    hours = people.ADMIN_CODE_SECONDS // 3600
    heading = f"Whoever does this first becomes an admin. It works once, within {hours} hours, while Purser is serving:"
    more = ["For another platform, `purser users link` makes a new one."] if len(ways) > 1 else []
    return "\n".join([heading, *ways, *more])


async def _how_to_send(config: Config, name: str, code: str) -> str:
    channel = platforms.build(config, name)
    try:
        return await channel.how_to_redeem(code)
    finally:
        await channel.stop()
