"""A cluster of real processes on this machine, and what a batch of runs costs it."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from multiprocessing.managers import BaseManager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import asyncpg
import tomlkit

from benchmarks.figures import require
from benchmarks.processes import cpu_seconds, cpu_seconds_with_children
from benchmarks.relay import Relay, Traffic
from engine.store import locks
from engine.store.postgres.connecting import lock_key, session
from scripts.servers import Servers
from tests.fakes.provider import FakeProvider, running_provider
from tests.fakes.telegram import FakeTelegram

NODES = 3
ANSWER = "The composed answer"  # the fake model's
WARM_UP_BATCHES = 2
PATIENCE_SECONDS = 300
POLL_SECONDS = 0.05

_ALL_PRESENTED = """
SELECT (SELECT count(ended_at) FROM runs) = $1 AND NOT EXISTS (SELECT FROM jobs WHERE unpresented AND kind = 'run')
"""
_IDLE = """
SELECT NOT EXISTS (SELECT FROM jobs WHERE wake_at <= 0 OR unpresented)
    AND NOT EXISTS (SELECT FROM outbox WHERE state = 'pending')
"""
_COMMITS = """
SELECT count FROM pg_get_wal_stats($1::text::pg_lsn, pg_current_wal_flush_lsn(), true)
WHERE "resource_manager/record_type" = 'Transaction/COMMIT'
"""


@dataclass(frozen=True)
class Batch:
    runs: int
    seconds: float
    calls: int
    commits: int  # those that wrote something
    traffic: dict[str, Traffic]  # of the workers, and of the gateway
    cpu: dict[str, float]  # seconds, for each part of the cluster

    @property
    def preparing(self) -> int:
        """The round trips that a longer warm-up would have saved."""
        trips = [trip for traffic in self.traffic.values() for trip in traffic.round_trips.items()]
        return sum(number for statement, number in trips if statement.startswith("(prepare)"))


class _Relays(BaseManager):
    """Runs the relays in a process of their own, where the fakes' work doesn't hold them up."""

    Relay: Callable[[str], Relay]


_Relays.register("Relay", Relay)


class Cluster:
    def __init__(
        self,
        servers: Servers,
        driver: asyncpg.Connection,
        provider: FakeProvider,
        telegram: FakeTelegram,
        people: int,
        stack: AsyncExitStack,
    ) -> None:
        self.database_url = servers.database_url()
        self._servers, self._driver, self._provider, self._telegram = servers, driver, provider, telegram
        self._stack, self._folder = stack, Path(stack.enter_context(TemporaryDirectory()))
        relays = stack.enter_context(_Relays(ctx=get_context("spawn")))
        self._relays = {part: relays.Relay(self.database_url) for part in ("workers", "gateway")}
        self._pids: dict[str, list[int]] = {part: [] for part in self._relays}
        self._people, self._runs = range(1001, 1001 + people), 0

    @property
    def lock_names(self) -> dict[int, str]:
        """The advisory locks that these people's runs are known to take, by their numbers."""
        people = [f"telegram:{person}" for person in self._people]
        names = [name for person in people for name in (locks.of_person(person), locks.of_chat(f"{person}:"))]
        return {lock_key("write"): "the lock on all writes"} | {lock_key(f"name {name!a}"): name for name in names}

    async def add_gateway(self) -> None:
        await self._start("gateway", "serve", ready="is serving")

    async def add_worker(self) -> None:
        await self._start("workers", "worker", ready="worker is ready")

    async def warm_up(self) -> None:
        for _ in range(WARM_UP_BATCHES):
            await self.batch()

    async def size(self) -> int:
        return int(await self._driver.fetchval("SELECT pg_database_size(current_database())"))

    async def batch(
        self, runs: int | None = None, *, delay: float = 0, meanwhile: Callable[[], Awaitable[None]] | None = None
    ) -> Batch:
        """Everyone starts a run at once, or only that many do. `meanwhile` is repeated while the runs are timed."""
        people, driver, pause = self._people[:runs], self._driver, partial(asyncio.sleep, POLL_SECONDS)
        self._runs += len(people)
        self._provider.requests.clear()
        for relay in self._relays.values():
            relay.set_delay(delay)
            relay.take_traffic()
        position, cpu = await driver.fetchval("SELECT pg_current_wal_flush_lsn()::text"), self._cpu()

        began = time.monotonic()
        for person in people:
            self._telegram.user(person).say("/run Compare X and Y")
        await self._until("the runs had not ended", meanwhile or pause, _ALL_PRESENTED, self._runs)
        seconds = time.monotonic() - began
        await self._until("the cluster had not come to rest", pause, _IDLE)

        traffic = {part: relay.take_traffic() for part, relay in self._relays.items()}
        cpu = {part: now - cpu[part] for part, now in self._cpu().items()}
        answers = sum(ANSWER in message.text for message in self._telegram.messages())
        require(answers == self._runs, f"{self._runs} runs gave {answers} answers")
        commits = await driver.fetchval(_COMMITS, position)
        return Batch(len(people), seconds, len(self._provider.requests), commits, traffic, cpu)

    async def _until(self, otherwise: str, pause: Callable[[], Awaitable[None]], query: str, *values: Any) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not await self._driver.fetchval(query, *values):
            if time.monotonic() > deadline:
                logs = "\n".join(log.read_text()[-2000:] for log in self._folder.glob("*.log"))
                require(False, f"{otherwise} after {PATIENCE_SECONDS} s. The logs end:\n{logs}")
            await pause()

    def _cpu(self) -> dict[str, float]:
        def server(name: str) -> float:
            return cpu_seconds_with_children(int((self._servers.folder / f"{name}.pid").read_text()))

        own = {part: sum(map(cpu_seconds, pids)) for part, pids in self._pids.items()}
        watching = cpu_seconds(self._driver.get_server_pid())
        return own | {"Postgres": server("postgres") - watching, "Temporal": server("temporal")}

    async def _start(self, part: str, command: str, *, ready: str) -> None:
        config, log = self._folder / f"{part}.toml", self._folder / f"{part}-{len(self._pids[part])}.log"
        config.write_text(tomlkit.dumps(self._settings(self._relays[part].url())))
        with log.open("wb") as file:
            arguments = ["-m", "bot", command, "--config", str(config)]
            process = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=file, stderr=file)
        self._stack.push_async_callback(_end, process)
        self._pids[part].append(process.pid)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while ready not in (said := log.read_text()):
            is_starting = process.returncode is None and time.monotonic() < deadline
            require(is_starting, f"`purser {command}` did not start:\n{said}")
            await asyncio.sleep(POLL_SECONDS)

    def _settings(self, database_url: str) -> dict[str, Any]:
        bot = {"token": self._telegram.token, "api_base": self._telegram.url, "messages_per_second": 10_000}
        return {
            "data_dir": "data",
            "database_url": database_url,
            "cluster": {"temporal": self._servers.temporal},
            "models": {"default": self._provider.settings()},
            "limits": {"total_daily_usd": 1e6, "total_monthly_usd": 1e6},
            "blueprints": {"default": {"execute": {"tools": []}}},
            "telegram": bot | {"allow": list(self._people)},
            "web": {"listen": "127.0.0.1:0"},
        }


@asynccontextmanager
async def running_cluster(people: int) -> AsyncIterator[Cluster]:
    """The servers and a gateway, with no worker yet."""
    servers = Servers.create(durable=True)
    async with AsyncExitStack() as stack:
        stack.enter_context(servers.remove_when_this_process_ends())
        stack.callback(servers.remove)
        servers.start_postgres()
        servers.start_temporal()
        provider = await stack.enter_async_context(running_provider())
        provider.nodes = NODES
        telegram = await stack.enter_async_context(FakeTelegram())
        driver = await stack.enter_async_context(session(servers.database_url()))
        cluster = Cluster(servers, driver, provider, telegram, people, stack)
        await cluster.add_gateway()
        await driver.execute("CREATE EXTENSION pg_walinspect")
        yield cluster


async def _end(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        process.kill()
        await process.wait()
