"""`purser serve` as a process of its own, which the suite can kill and keep from writing."""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

import tomlkit

from channels.conformance.waiting import until

STARTING_SECONDS = 180


class Gateway:
    def __init__(self, folder: Path, config: Mapping[str, Any], environment: Mapping[str, str]) -> None:
        self._config, self._log = folder / "config.toml", folder / "gateway.log"
        self._database = folder / "data" / "purser.db"
        self._config.write_text(tomlkit.dumps({"data_dir": "data", **config}), encoding="utf-8")
        self._log.touch()
        # The tests' own search path, so that the gateway finds the same channels as they do.
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *sys.path]))
        self._environment = {**os.environ, "PYTHONPATH": path, **environment}
        self._process: subprocess.Popen[bytes] | None = None

    def log(self) -> str:
        """Returns the log of every start so far."""
        return self._log.read_text(encoding="utf-8", errors="replace")

    async def start(self) -> None:
        """Returns once a gateway is serving, which may be at once."""
        if self._process and self._process.poll() is None:
            return
        before = len(self.log())
        with self._log.open("ab") as log:
            process = self._process = subprocess.Popen(  # noqa: ASYNC220
                self._command("serve"), stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._environment
            )

        def serving() -> bool:
            assert process.poll() is None, "the gateway ended while it was starting"
            return "Models are ready" in self.log()[before:]

        await until(serving, "the gateway to start", STARTING_SECONDS)

    def kill(self) -> None:
        """Ends the process as `kill -9` does, with no chance to clean up."""
        if self._process:
            self._process.kill()
            self._process.wait()

    @asynccontextmanager
    async def unable_to_write(self) -> AsyncIterator[None]:
        """Holds the database's write lock. The gateway can read and send meanwhile, but it can store nothing."""
        with closing(sqlite3.connect(self._database, timeout=60, check_same_thread=False)) as database:
            await asyncio.to_thread(database.execute, "BEGIN IMMEDIATE")
            yield

    def waits_to_write(self) -> int:
        """Counts the times that a write has waited for the lock for some seconds."""
        return self.log().count("Another program has locked the database")

    def unsent(self, words: str = "") -> int:
        """Counts the messages in the outbox that hold these words and are not recorded as sent."""
        with closing(sqlite3.connect(self._database, timeout=60)) as database:
            query = "SELECT count(*) FROM outbox WHERE state IN ('pending', 'revised') AND instr(message, ?)"
            return int(database.execute(query, [words]).fetchone()[0])

    async def runs(self, mark: str) -> list[dict[str, Any]]:
        """Returns what `purser runs --json` says of the runs with this word in their objective."""
        printed = await asyncio.to_thread(
            subprocess.check_output, self._command("runs", "--json"), env=self._environment
        )
        return [run for run in json.loads(printed) if mark in run["objective"]]

    def _command(self, *words: str) -> list[str]:
        return [sys.executable, "-m", "bot", *words, "--config", str(self._config)]
