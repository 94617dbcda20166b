"""Measures a cluster on this machine, for the table in docs/cluster.md. It needs Linux and the dev extra.

    .venv/bin/python -m scripts.bench_cluster [RUNS]

The servers, the workers and litellm are real. The model answers at once, so that only Purser's own cost is left.
"""

import asyncio
import os
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import tomlkit
from sqlalchemy import func, select

from bot import gateway, logs
from bot.config import loading
from engine.engine import Engine
from engine.requester import Requester
from engine.run import lifecycle
from engine.secrets import Masker
from engine.store.postgres.connecting import lock_key, session
from engine.store.tables import runs
from scripts.servers import Servers
from tests.fakes.provider import FakeProvider, running_provider

NODES = 3
WARM_UP_RUNS = 10
_LOCK_IS_HELD = """
SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = $1
"""
_BYTES = "SELECT pg_database_size(current_database())"


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def start_worker(config_file: Path) -> asyncio.subprocess.Process:
    log = config_file.with_name(f"worker-{time.monotonic_ns()}.log")
    with log.open("wb") as file:
        purser = Path(sys.executable).with_name("purser")
        process = await asyncio.create_subprocess_exec(purser, "worker", "--config", config_file, stderr=file)
    while "worker is ready" not in log.read_text():
        if process.returncode is not None:
            sys.exit(log.read_text())
        await asyncio.sleep(0.2)
    return process


async def do_runs(engine: Engine, number: int) -> None:
    for _ in range(number):
        order = lifecycle.Order("Compare X and Y", Requester(person=f"bench:{time.monotonic_ns()}"))
        await engine.store.write(partial(lifecycle.start, services=engine.services, order=order))
    unfinished = select(func.count()).where(runs.c.ended_at.is_(None))
    while await engine.store.read(lambda connection: connection.scalar(unfinished)):  # noqa: ASYNC110
        await asyncio.sleep(0.2)
    if await engine.store.read(lambda db: db.scalar(select(func.count()).where(runs.c.state != "succeeded"))):
        sys.exit("Some runs failed.")


async def measure(engine: Engine, url: str, provider: FakeProvider, workers: list[int], number: int) -> str:
    async with session(url) as driver:
        await do_runs(engine, WARM_UP_RUNS)
        size, cpu, calls = await driver.fetchval(_BYTES), sum(map(cpu_seconds, workers)), len(provider.requests)
        began, held = time.monotonic(), []
        working = asyncio.create_task(do_runs(engine, number))
        while not (await asyncio.wait([working], timeout=0.02))[0]:
            held.append(await driver.fetchval(_LOCK_IS_HELD, lock_key("write")))
        await working
        seconds, busy = time.monotonic() - began, sum(held) / len(held)
        figures = [
            f"workers: {len(workers)}",
            f"{number / seconds:.1f} runs a second",
            f"write lock held {busy:.0%} of the time",
            f"for each run: {(len(provider.requests) - calls) / number:.0f} calls",
            f"{busy * seconds / number * 1000:.0f} ms of the lock",
            f"{(sum(map(cpu_seconds, workers)) - cpu) / number * 1000:.0f} ms of worker CPU",
            f"{(await driver.fetchval(_BYTES) - size) / number / 1000:.0f} kB",
            f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores",
        ]
    return ", ".join(figures)


async def bench(servers: Servers, folder: Path, number: int) -> None:
    logs.configure("error", Masker([]))
    async with running_provider() as provider:
        provider.nodes, config_file = NODES, folder / "config.toml"
        settings = {
            "data_dir": "data",
            "database_url": servers.database_url(),
            "cluster": {"temporal": servers.temporal},
            "models": {"default": provider.settings()},
            "limits": {"total_daily_usd": 1e6, "total_monthly_usd": 1e6},
            "blueprints": {"default": {"execute": {"tools": []}}},
        }
        config_file.write_text(tomlkit.dumps(settings))
        config, workers = loading.load(config_file), []
        async with Engine.open(config, config.data_dir) as engine, gateway.running(config, engine, [], serving=True):
            try:
                for _ in range(2):
                    workers.append(await start_worker(config_file))
                    pids = [worker.pid for worker in workers]
                    print(await measure(engine, servers.database_url(), provider, pids, number), flush=True)
            finally:
                for worker in workers:
                    worker.kill()
                    await worker.wait()


def main() -> None:
    servers = Servers.create()
    with servers.remove_when_this_process_ends(), TemporaryDirectory() as folder:
        servers.start_postgres()
        servers.start_temporal()
        asyncio.run(bench(servers, Path(folder), int(sys.argv[1]) if sys.argv[1:] else 100))


if __name__ == "__main__":
    main()
