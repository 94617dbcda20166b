"""`purser worker`."""

import asyncio
import gc
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.common import ConfigOption, load_config, load_models, on_hang_up, on_signals, open_engine, operator
from engine.values import Refusal


def worker(
    config: ConfigOption = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics here.")
    ] = None,
) -> None:
    """Do runs and chat turns for a cluster."""
    with suppress(asyncio.CancelledError):
        asyncio.run(_work(config, listen))


async def _work(given: Path | None, listen: str | None) -> None:
    import structlog

    log, this, reloading = structlog.get_logger(), asyncio.current_task(), asyncio.Event()
    assert this

    def stop() -> None:
        if not this.cancelling():
            log.info("The worker is stopping")
            this.cancel()

    with on_signals(stop), on_hang_up(reloading.set, stop):
        from bot.config import file
        from bot.gateway import app, listener
        from bot.gateway.reloader import Reloader
        from engine.engine import GRACE_SECONDS
        from engine.store.opening import require_cluster_extra

        read_at, config = time.time(), load_config(given)
        if (settings := config.cluster) is None:
            raise Refusal("A worker needs database_url and [cluster] in the config. Without them, `serve` does it all.")
        for package in ("asyncpg", "temporalio"):
            require_cluster_extra(package, "[cluster]")
        from engine.runners import cluster
        from engine.runners.temporal.runner import TemporalRunner

        async with (
            open_engine(given, config, log_level="info") as engine,
            app.equipped(engine.services, serving=True),
            listener.watching_worker(config, engine.services, listen) if listen else nullcontext(),
        ):
            await cluster.join(engine.services)
            load_models(engine)
            gc.freeze()  # as in `serve`
            async with Reloader("worker", file.find(given), config, read_at, engine).following(reloading, operator()):
                await TemporalRunner(engine.services, settings, engine.presence).run(
                    GRACE_SECONDS, on_ready=lambda: log.info("The worker is ready", temporal=settings.temporal)
                )
