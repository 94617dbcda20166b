"""A small in-memory cache, with a limit on its size and on the age of its entries."""

import math
import time
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Holds the newest `size` entries, each for `seconds`."""

    def __init__(self, size: int, seconds: float = math.inf, clock: Callable[[], float] = time.monotonic) -> None:
        self._size, self._seconds, self._clock = size, seconds, clock
        self._entries: dict[K, tuple[float, V]] = {}

    def get(self, key: K) -> V | None:
        expires, value = self._entries.get(key, (0, None))
        return value if self._clock() < expires else None

    def put(self, key: K, value: V) -> V:
        self.drop(key)
        self._entries[key] = (self._clock() + self._seconds, value)
        if len(self._entries) > self._size:
            self.drop(next(iter(self._entries)))
        return value

    def drop(self, key: K) -> None:
        self._entries.pop(key, None)
