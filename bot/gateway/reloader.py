"""One process's side of a reload: it checks its config file when asked, and puts it in force once all have agreed."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import structlog

from bot.actions import config_review, reloading
from bot.config import changes, file, loading
from bot.config.schema import Config
from bot.gateway.loops import in_background
from bot.records import reloads
from bot.records.reloads import Report
from engine.engine import Engine
from engine.model.prices import price_table
from engine.requester import Requester
from engine.store.base import Topic, wait_for
from engine.values import Refusal

log = structlog.get_logger()


class Reloader:
    def __init__(self, role: str, path: Path | None, config: Config, read_at: float, engine: Engine) -> None:
        """`config` is what the process started with, which it read from `path` at the time `read_at`."""
        self._path, self._config, self._read_at, self._engine = path, config, read_at, engine
        self._report = Report(name=f"{role} {os.getpid()} on {socket.gethostname()}")
        self._accepted: Config | None = None  # what passed the last check
        self._read = partial(engine.store.read, partial(reloads.read, data_dir=config.data_dir))

    @asynccontextmanager
    async def following(
        self, asked: asyncio.Event, by: Requester, use: Callable[[Config], Awaitable[None]] | None = None
    ) -> AsyncIterator[None]:
        """Takes part in reloads during the block, and starts one in the name of `by` whenever `asked` is set.

        `use` is given each new config once the engine has it.
        """
        state = await self._read()
        # A reload that was approved while this process was starting may be newer than the file that it read.
        is_missed = state.approved == state.requested and state.approved_at >= self._read_at
        await (self._tell() if is_missed else self._tell(checked=state.requested, applied=state.approved))
        async with in_background(partial(self._follow, use), partial(self._start_when, asked, by)):
            yield

    async def _start_when(self, asked: asyncio.Event, by: Requester) -> None:
        while True:
            await wait_for(asked, None)
            try:
                await reloading.reload(self._engine.store, self._config.data_dir, by)
            except Refusal as refusal:
                log.error(f"The config was not reloaded. {refusal}")

    async def _follow(self, use: Callable[[Config], Awaitable[None]] | None) -> None:
        changed, signals = asyncio.Event(), self._engine.store.signals
        with (
            signals.listening(Topic.RELOAD, lambda _: changed.set()),
            signals.listening(Topic.ELSEWHERE, lambda _: changed.set()),
        ):
            while True:
                state = await self._read()
                has_checked_the_approved = self._report.checked == state.approved
                if has_checked_the_approved and self._report.applied != state.approved:
                    problem = await self._apply(use)
                    await self._tell(applied=state.approved, problem=problem, warnings=await self._warnings())
                elif self._report.checked != state.requested:
                    await self._check(state.requested)
                else:
                    await wait_for(changed, None)

    async def _check(self, request: str) -> None:
        self._accepted = None
        try:
            change = changes.between(self._config, await asyncio.to_thread(_load_again, self._path))
            try:
                self._engine.check(change.config)
                removed = self._config.models.keys() - change.config.models.keys()
                await self._engine.store.read(partial(config_review.require_unused, removed_models=removed))
            except Refusal as refusal:
                raise Refusal(loading.in_file(self._path, refusal)) from None
        except Refusal as refusal:
            await self._tell(checked=request, problem=self._engine.services.mask(str(refusal)))
        else:
            self._accepted = change.config
            await self._tell(checked=request, problem="", keys=change.keys, needs_restart=change.needs_restart)
        finally:
            price_table.cache_clear()  # it takes 10 MB

    async def _apply(self, use: Callable[[Config], Awaitable[None]] | None) -> str:
        """Puts the accepted config in force, and returns the problem if that can't be done."""
        if (config := self._accepted) is None:  # this process joined after the others had agreed
            return self._report.problem
        try:
            await self._engine.reconfigure(config)
        except Refusal as refusal:
            return self._engine.services.mask(str(refusal))
        finally:
            price_table.cache_clear()
        self._config = config
        if use:
            await use(config)
        log.info("The config was reloaded", changed=", ".join(self._report.keys) or "nothing")
        if self._report.needs_restart:
            log.warning("Some changes need a restart", keys=", ".join(self._report.needs_restart))
        return ""

    async def _warnings(self) -> tuple[str, ...]:
        found = await self._engine.store.read(lambda c: tuple(config_review.warnings(c, self._config)))
        for warning in found:
            log.warning(warning)
        return found

    async def _tell(self, **news: object) -> None:
        report, process = self._report.model_copy(update=news), self._engine.presence.id
        await self._engine.store.write(lambda c: reloads.report(c, self._config.data_dir, process, report))
        self._report = report


def _load_again(path: Path | None) -> Config:
    if path and path.exists() and not path.is_file():
        raise Refusal(f"{path} is not a regular file, so it can't be read again.")
    # An editor that is saving the file may have emptied it, and the defaults would lift every limit.
    if path and not file.text_of(path).strip():
        raise Refusal(f"{path} is empty.")
    return loading.load(path)
