"""Times something for whoever measures it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Observer = Callable[[str, float, bool], None]  # what was timed, its seconds, and whether it went well


@contextmanager
def timed(observer: Observer | None, name: str) -> Iterator[None]:
    """What is cancelled is not reported: it says nothing about the other side."""
    started = time.perf_counter()
    try:
        yield
    except Exception:
        if observer:
            observer(name, time.perf_counter() - started, False)
        raise
    if observer:
        observer(name, time.perf_counter() - started, True)
