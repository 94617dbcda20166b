"""A write on its way from its caller to the writer's thread and back, on either back end."""

import asyncio
from collections.abc import Callable
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from engine.store.base import Signal, Signals


@dataclass
class Write:
    work: Callable[[Connection], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: BaseException | None = None
    signals: list[Signal] = field(default_factory=list)
    context: Context = field(default_factory=copy_context)  # the caller's, which holds the language that it speaks

    def run(self, connection: Connection) -> None:
        self.error = None
        self.signals = connection.info["signals"] = []
        try:
            self.result = self.context.run(self.work, connection)
        except StopIteration as error:  # a bare `next` can raise it, and a future refuses it
            self.error = RuntimeError("a transaction raised StopIteration")
            self.error.__cause__ = error
        except BaseException as error:  # the writer's thread must survive any error
            self.error = error


def finish(signals: Signals, batch: list[Write]) -> None:
    """Answers the callers and wakes the listeners, in their own event loop."""
    for write in batch:
        if write.future.cancelled():
            continue
        if write.error is not None:
            write.future.set_exception(write.error)
        else:
            write.future.set_result(write.result)
    signals.fire(signal for write in batch if write.error is None for signal in write.signals)
