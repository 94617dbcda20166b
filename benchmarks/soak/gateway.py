"""`purser serve` as a process, and what can be seen of it from outside."""

import asyncio
import socket
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

import aiohttp
import tomlkit
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).resolve().parents[2]
STARTING_SECONDS = 180
STOPPING_SECONDS = 60


class Gateway:
    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._address = f"127.0.0.1:{probe.getsockname()[1]}"
        self._folder, self._config, self._log = folder, folder / "config.toml", folder / "serve.log"
        own = {"data_dir": "data", "timezone": "UTC", "web": {"listen": self._address}}
        self._config.write_text(tomlkit.dumps(own | config), encoding="utf-8")

    async def __aenter__(self) -> Self:
        with self._log.open("wb") as log:
            self.process = await asyncio.create_subprocess_exec(
                sys.executable, "-m", "bot", "serve", "--config", self._config, stdout=log, stderr=log, cwd=ROOT
            )
        for _ in range(STARTING_SECONDS):
            await asyncio.sleep(1)
            if "Models are ready" in self.log:
                return self
            if self.process.returncode is not None:
                break
        await self.__aexit__()
        sys.exit(f"The gateway did not start:\n{self.log}")

    async def __aexit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            self.process.terminate()
            try:
                await asyncio.wait_for(self.process.wait(), STOPPING_SECONDS)
            except TimeoutError:
                self.process.kill()
        await self.process.wait()

    @property
    def log(self) -> str:
        return self._log.read_text(encoding="utf-8")

    async def gauges(self) -> dict[str, float]:
        async with aiohttp.request("GET", f"http://{self._address}/metrics", raise_for_status=True) as response:
            families = text_string_to_metric_families(await response.text())
        return {sample.name: sample.value for family in families for sample in family.samples if not sample.labels}

    def failed_runs(self) -> int:
        return self._query("SELECT count(*) FROM runs WHERE state = 'failed'")[0]

    def ledger(self) -> tuple[int, int]:
        """What it has counted, in micro-dollars, and how many calls are still open."""
        return self._query("SELECT coalesce(sum(cost), 0), count(deadline) FROM calls")

    def _query(self, sql: str) -> Any:
        with closing(sqlite3.connect(self._folder / "data" / "purser.db")) as database:
            return database.execute(sql).fetchone()
