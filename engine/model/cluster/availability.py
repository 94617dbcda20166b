"""Gives a process the cluster's breakers and throttles, and keeps its copies of them up to date."""

import asyncio
import hmac
import json
import os
import secrets
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from engine.model.cluster import rows
from engine.model.cluster.breaker import SharedBreaker
from engine.model.cluster.replica import Member, until_it_works
from engine.model.cluster.throttle import SharedThrottle
from engine.model.retrying import Availability, Route
from engine.presence import FOLDER, Presence
from engine.secrets import Masker
from engine.store.base import Store, Topic, read_by_key
from engine.store.locks import with_locks

NAMING_KEY = "naming.key"  # in the shared folder, beside the processes' locks
BREAKER, THROTTLE = "breaker", "throttle"


@asynccontextmanager
async def shared_availability(
    store: Store, presence: Presence, mask: Masker, clock: Callable[[], float], data_dir: Path
) -> AsyncIterator[Availability]:
    """Reads how things stand, so that a process that starts during an outage is held back from its first call."""
    member = Member(store, presence, mask, clock)
    availability = SharedAvailability(member, await asyncio.to_thread(_naming_key, data_dir / FOLDER / NAMING_KEY))
    await store.write(with_locks(partial(rows.delete_unused, now=member.clock())))
    try:
        with (
            store.signals.listening(Topic.AVAILABILITY, availability.hear),
            store.signals.listening(Topic.ELSEWHERE, lambda _: availability.may_have_missed.set()),
        ):
            await availability.start()
            yield availability
    finally:
        await availability.stop()


class SharedAvailability(Availability):
    def __init__(self, member: Member, naming_key: bytes) -> None:
        super().__init__()
        self._member, self._naming_key = member, naming_key
        self._replicas: dict[str, Any] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self.may_have_missed = asyncio.Event()

    def breaker(self, model: str) -> SharedBreaker:
        breaker: SharedBreaker = self._replica(f"{BREAKER} {model}")
        return breaker

    def throttle(self, route: Route, clock: Callable[[], float]) -> SharedThrottle:
        throttle: SharedThrottle = self._replica(f"{THROTTLE} {route.model.name} {self._account(route)}")
        throttle.configured = route.model.settings.max_concurrent_calls
        return throttle

    def forget(self, model: str) -> None:
        self.breaker(model).forget()

    def hear(self, notice: str) -> None:
        process, _, name = notice.partition(" ")
        if process != self._member.presence.id:
            self._replica(name).refresh()

    async def start(self) -> None:
        await self._read_all()
        self._spawn(self._catch_up())

    async def stop(self) -> None:
        """Leaves this process's leases, which the others end as soon as it has gone."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _account(self, route: Route) -> str:
        """Names a server and a key. Without the naming key, the name can't even confirm a guess at them."""
        settings = route.model.settings
        api_key = route.api_key or (settings.api_key and settings.api_key.get_secret_value())
        named = json.dumps([settings.model, settings.api_base, api_key or None])
        return hmac.digest(self._naming_key, named.encode(), "sha256")[:12].hex()

    def _replica(self, name: str, row: rows.Row | None = None) -> Any:
        if name not in self._replicas:
            kind = SharedBreaker if name.startswith(BREAKER) else SharedThrottle
            self._replicas[name] = replica = kind(self._member, name, row)
            self._spawn(replica.run())
        return self._replicas[name]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(asyncio.create_task(work))

    async def _read_all(self) -> None:
        stored = await read_by_key(self._member.store, rows.every)
        for name in {*stored, *self._replicas}:
            self._replica(name, stored.get(name)).compare(stored.get(name))

    async def _catch_up(self) -> None:
        """Looks for changes whose notices didn't arrive: after a lost connection, or in a terminal, which gets none."""
        while await self.may_have_missed.wait():
            self.may_have_missed.clear()
            await until_it_works(self._read_all)


def _naming_key(file: Path) -> bytes:
    with FileLock(file.with_suffix(".guard")):
        if not (file.exists() and file.stat().st_size):
            with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as made:
                made.write(secrets.token_bytes())
        return file.read_bytes()
