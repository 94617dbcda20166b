"""`purser serve`."""

import asyncio
import gc
import shlex
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from bot.cli.common import ConfigOption, load_config, on_hang_up, on_signals, open_engine, operator
from bot.cli.printing import program

if TYPE_CHECKING:
    from bot.context import GatewayContext

# Python's own 700 is less than one model call makes, so most of a call's objects would be looked at while still in use.
OBJECTS_BETWEEN_COLLECTIONS = 10_000
# litellm ends each stream in one of AnyIO's threads. The usual 40 would only hold memory and compete for the GIL.
THREADS_FOR_LITELLM = 8


def serve(config: ConfigOption = None) -> None:
    """Run the gateway."""
    asyncio.run(_serve(config))


async def _serve(given: Path | None) -> None:
    gc.disable()  # Start-up makes little garbage, and collecting during it would make it a quarter slower.
    stopping, reloading = asyncio.Event(), asyncio.Event()
    # Before the imports, which take seconds: unless it is handled, SIGHUP ends a process.
    with on_hang_up(reloading.set, stopping.set):
        import anyio.to_thread
        import structlog

        from bot.config import file
        from bot.gateway import app, listener, platforms
        from bot.gateway.reloader import Reloader
        from engine.files.encodings import drop_language_models
        from engine.model.prices import price_table
        from engine.model.provider import LiteLlm

        with on_signals(stopping.set):
            read_at, config = time.time(), load_config(given)
            drop_language_models()  # Reading the config loaded them, and a gateway may never read another text file.
            with nullcontext() if config.cluster else app.sole_gateway(config.data_dir):
                async with open_engine(given, config, log_level="info") as engine:
                    price_table.cache_clear()  # The models have their prices by now, and the table takes 10 MB.
                    channels = platforms.build_all(config)
                    await listener.check_address(config, channels)
                    models = engine.services.provider
                    assert isinstance(models, LiteLlm)
                    anyio.to_thread.current_default_thread_limiter().total_tokens = THREADS_FOR_LITELLM
                    models.hold_calls()  # litellm takes seconds to load, and commands and buttons don't need it.
                    reloader = Reloader("gateway", file.find(given), config, read_at, engine)
                    async with (
                        app.running(config, engine, channels, serving=True) as up,
                        reloader.following(reloading, operator(), up.use),
                        listener.listening(up.context),
                    ):
                        await _say_it_serves(up.context, given)
                        await models.load_and_release()
                        _settle_memory()
                        structlog.get_logger().info("Models are ready")
                        await stopping.wait()
                        structlog.get_logger().info("Purser is stopping")


def _settle_memory() -> None:
    """Ends the start-up: gives back the memory that it has freed, and turns the garbage collector on."""
    import ctypes

    # glibc keeps what the main thread has freed for that thread, so litellm's import in another could not use it.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
    gc.freeze()  # Collections skip all that was loaded, which keeps their pauses short.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()


async def _say_it_serves(gateway: "GatewayContext", given: Path | None) -> None:
    import structlog

    from bot.config import addresses
    from bot.records import people

    log, config = structlog.get_logger(), gateway.config
    log.info("Purser is serving", channels=", ".join(config.channel_settings), web=config.web.listen)
    if not any(channel.capabilities.receives for channel in gateway.channels.values()):
        log.info(_how_to_get_in(addresses.origin(config.web), given))
    elif not await gateway.services.store.read(lambda connection: people.admins(connection, config)):
        log.warning("Nobody is an admin. `purser users link` makes a one-time link for the first one.")
    if config.memory.warning:
        log.warning(config.memory.warning)
    elif not config.memory.uses_gateway and "mode" not in config.memory.model_fields_set:
        log.info("Memory is curated only")
    if sys.stderr.isatty():
        log.info("The bot answers only while this is running. Ctrl-C stops it.")


def _how_to_get_in(address: str, config_file: Path | None) -> str:
    """Names the commands that give access. A sign-in link is a secret, so it is not put in the log."""
    option = config_option(config_file)
    return (
        f"No chat is set up, so Purser serves only the console and the API, at {address}. "
        f"`{program()} console{option}` prints a sign-in link, "
        f"and `{program()} tokens create NAME{option}` an API token. "
        "To add a chat, put a channel's section in the config."
    )


def config_option(path: Path | None) -> str:
    """Returns ` --config FILE` as it has to be typed in a shell, or nothing if there is no path."""
    if path is None:
        return ""
    return f' --config "{path}"' if sys.platform == "win32" else f" --config {shlex.quote(str(path))}"
