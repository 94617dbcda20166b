"""Wakes when a webhook may start a run. The database holds all that waits, so a wake-up is only ever a hint."""

import asyncio
import math
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

import structlog
from sqlalchemy import Connection

from bot.actions.hooks import batches, starting, syncing
from bot.context import GatewayContext
from bot.records import hooks
from bot.records.hooks import Hook, Waiting
from engine.files import folders
from engine.store import jobs
from engine.store.base import Topic, wait_for
from engine.store.locks import with_locks
from engine.values import Refusal, new_id
from purser_common.language import phrase

log = structlog.get_logger()

SWEEP_SECONDS = 30
RETRY_SECONDS = 30  # after a run could not start; each try writes all that waits to a file


@dataclass
class _Survey:
    out_of_step: bool  # with the config
    due: list[Hook] = field(default_factory=list)
    held_up: list[Hook] = field(default_factory=list)  # by a question, which their chats have not been told
    next_at: float = math.inf


class HookRunner:
    def __init__(self, gateway: GatewayContext) -> None:
        self._gateway, self._store = gateway, gateway.services.store
        self._changed = asyncio.Event()
        self._retry_at: dict[str, float] = {}  # by the hook's name
        self._watched_runs: set[str | None] = set()

    async def run(self) -> None:
        """Starts runs as deliveries arrive and earlier runs end, until cancelled."""
        signals = self._store.signals
        with ExitStack() as stack:
            for topic in (Topic.HOOK, Topic.ELSEWHERE):
                stack.enter_context(signals.listening(topic, lambda _: self._changed.set()))
            stack.enter_context(signals.listening(Topic.PRESENT, self._note_milestone))
            while True:
                next_at = await self.catch_up()
                await wait_for(self._changed, min(next_at - self._gateway.now(), SWEEP_SECONDS))

    async def catch_up(self) -> float:
        """Starts every run that is due, and returns when the next will be."""
        while (survey := await self._store.read(self._survey)).out_of_step:
            # This runs alone: it follows a change to the config, and may change caps.
            await self._store.write(lambda connection: syncing.sync(self._gateway.within(connection)))
        for hook in survey.held_up:
            await self._store.write(with_locks(partial(starting.report_wait, config=self._gateway.config, hook=hook)))
        for hook in survey.due:
            await self._try_to_start(hook)
            self._changed.set()
        return survey.next_at

    def _survey(self, connection: Connection) -> _Survey:
        context, stored = self._gateway.within(connection), hooks.everything(connection)
        survey = _Survey(syncing.is_needed(context))
        self._watched_runs = {hook.last_run_id for hook in stored.values()}
        for name, settings in context.config.hooks.items():
            if (hook := stored.get(name)) is None or not hooks.backlog(connection, name).count:
                continue
            last = starting.last_run(connection, hook)
            if (free_at := max(starting.free_at(settings, last), self._retry_at.get(name, 0))) <= context.now:
                survey.due.append(hook)
            else:
                survey.next_at = min(survey.next_at, free_at)
            if last and last.state == "waiting" and starting.is_unreported_wait(connection, hook, last):
                survey.held_up.append(hook)
        return survey

    async def _try_to_start(self, hook: Hook) -> None:
        try:
            if waiting := await self._store.read(partial(hooks.waiting, name=hook.name)):
                await self._start(hook, waiting)
            return
        except Refusal as refusal:
            why = str(refusal)
        except Exception:  # the other hooks must go on
            log.exception("can't start a webhook's run; it will be tried again", hook=hook.name)
            why = phrase("Purser ran into an internal error; its log has the details.")
        self._retry_at[hook.name] = self._gateway.now() + RETRY_SECONDS
        await self._store.write(with_locks(lambda c: starting.report_no_start(self._gateway.within(c), hook, why)))

    async def _start(self, hook: Hook, waiting: list[Waiting]) -> None:
        workspace = self._gateway.services.workspaces.of(run_id := new_id())
        self._watched_runs.add(run_id)

        async def tidy() -> None:
            if not await self._store.read(lambda connection: jobs.find(connection, run_id)):
                await asyncio.to_thread(folders.remove, workspace, ignore_errors=True)

        try:
            source = await asyncio.to_thread(batches.source, workspace, hook.name, waiting)
            batch = starting.Batch(hook, waiting, run_id, source)
            await self._store.write(with_locks(lambda c: starting.start(self._gateway.within(c), batch)))
        except (Refusal, OSError):  # After any other error, and after a cancellation, the start may yet commit.
            await tidy()
            raise
        await tidy()

    def _note_milestone(self, job_id: str) -> None:
        if job_id in self._watched_runs:
            self._changed.set()
