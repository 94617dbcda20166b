"""A stored queue of the channel's own work, such as joining a room or adding a message's buttons.

Each chore may have to wait for the homeserver's rate, so none is done while a message is being received or sent.
It is stored first, and a crash loses none.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Literal

import structlog
from pydantic import TypeAdapter

from channels.base import Bookmarks
from channels.errors import ChannelError, RateLimited, TooLarge, Undeliverable
from channels.messages import Value

log = structlog.get_logger()

MOST_WAITING = 300
LONGEST_RETRY_SECONDS = 60
LOOK_SECONDS = 60  # in a cluster, a former leader may have stored one last chore


class Chore(Value):
    """It names no person, since the queue is not part of anyone's data."""

    kind: Literal["join", "visit", "decline", "explain", "buttons"]
    room: str
    event: str = ""
    labels: tuple[str, ...] = ()
    via: str = ""  # a server through which the room can be joined

    @property
    def subject(self) -> tuple[str, str, str]:
        return self.kind, self.room, self.event


# Does a part of a chore. Returns None once it is done, and otherwise the seconds until it can go on.
Step = Callable[[Chore], Awaitable[float | None]]

_STORED = TypeAdapter(list[Chore])


class Chores:
    def __init__(self, name: str, importance: Callable[[Chore], int], most_failures: float = math.inf) -> None:
        self.bookmarks: Bookmarks | None = None
        self._name, self._importance, self._most_failures = name, importance, most_failures
        self._changing, self._added = asyncio.Lock(), asyncio.Event()

    async def add(self, *chores: Chore) -> None:
        """Returns once they are on disk. A chore replaces an earlier one about the same thing."""
        if not chores:
            return
        new = {chore.subject: chore for chore in chores}
        async with self._changing:
            waiting = [*new.values(), *(old for old in await self._load() if old.subject not in new)]
            # The sort keeps the newest first among equals: that is where someone is looking.
            waiting.sort(key=self._importance, reverse=True)
            if dropped := waiting[MOST_WAITING:]:
                log.warning("too much waits for the Matrix homeserver's rate", dropped=[one.kind for one in dropped])
            await self._save(waiting[:MOST_WAITING])
        self._added.set()

    async def run(self, step: Step) -> None:
        """Works through the queue until it is cancelled. A chore that has to wait doesn't hold up the others."""
        not_before: dict[Chore, float] = {}
        failures: dict[Chore, int] = {}
        while True:
            self._added.clear()
            try:
                waiting, now = await self._load(), time.monotonic()
                not_before = {chore: not_before.get(chore, now) for chore in waiting}
                failures = {chore: count for chore, count in failures.items() if chore in not_before}
                if chore := next((chore for chore in waiting if not_before[chore] <= now), None):
                    if (wait := await self._attempt(step, chore, failures)) is None:
                        await self._remove(chore)
                    not_before[chore] = time.monotonic() + (wait or 0)
                    continue
                pause = min([LOOK_SECONDS, *(at - now for at in not_before.values())])
            except Exception:
                log.exception("can't work on the Matrix channel's queue; it will be tried again")
                pause = 1
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._added.wait()

    async def _attempt(self, step: Step, chore: Chore, failures: dict[Chore, int]) -> float | None:
        try:
            return await step(chore)
        except RateLimited as limited:
            return limited.retry_after
        except ChannelError as error:
            failures[chore] = count = failures.get(chore, 0) + 1
            if count < self._most_failures and not isinstance(error, Undeliverable | TooLarge):
                return float(min(2 ** (count - 1), LONGEST_RETRY_SECONDS))
            log.warning("a Matrix request is given up", what=chore.kind, room=chore.room, reason=str(error))
        except Exception:  # One such chore must not hold up the others for good.
            log.exception("a Matrix request failed, and is given up", what=chore.kind, room=chore.room)
        return None

    async def _remove(self, chore: Chore) -> None:
        async with self._changing:
            await self._save([other for other in await self._load() if other != chore])

    async def _load(self) -> list[Chore]:
        stored = await self.bookmarks.cursor(self._name) if self.bookmarks else None
        return _STORED.validate_json(stored) if stored else []

    async def _save(self, chores: Sequence[Chore]) -> None:
        if self.bookmarks:
            stored = _STORED.dump_json(list(chores), exclude_defaults=True).decode()
            await self.bookmarks.save_cursor(self._name, stored if chores else None)
