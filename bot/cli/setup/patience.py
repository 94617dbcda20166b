"""Lets a trial wait out a short rate limit, which says nothing against the model."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from engine.model.catalog import Model
from engine.model.messages import ModelError, Provider, Recording, Request, Transcript, until_ready
from engine.schema.blueprint import Stage
from engine.schema.messages import Reply

MOST_SECONDS = 65  # a per-minute rate limit has been reset by then
MOST_WAITS = 3

T = TypeVar("T")


class Patience:
    """Wraps a provider for one trial, and waits out only rate limits. The meter's retries would hide outages too."""

    def __init__(self, provider: Provider, seconds: float = MOST_SECONDS) -> None:
        self._provider, self._seconds_left, self._waits_left = provider, seconds, MOST_WAITS
        self.rate_limit: ModelError | None = None  # set while the latest call was refused by a rate limit

    async def waited(self) -> bool:
        """Waits if a rate limit has named a wait that is short enough. True means that it is time to ask again."""
        seconds = self.rate_limit.retry_after if self.rate_limit else None
        if seconds is None or seconds > self._seconds_left or not self._waits_left:
            return False
        self._seconds_left -= seconds
        self._waits_left -= 1
        await asyncio.sleep(seconds)
        return True

    async def ready(self) -> None:
        await until_ready(self._provider)

    async def complete(self, request: Request) -> Reply:
        return await self._watched(self._provider.complete(request))

    async def transcribe(self, recording: Recording) -> Transcript:
        return await self._watched(self._provider.transcribe(recording))

    def objections(self, model: Model, stage: Stage) -> dict[str, str]:
        return self._provider.objections(model, stage)

    async def _watched(self, call: Awaitable[T]) -> T:
        self.rate_limit = None
        try:
            return await call
        except ModelError as error:
            self.rate_limit = error if error.throttled else None
            raise
