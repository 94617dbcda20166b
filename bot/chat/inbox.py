"""Stores incoming messages, and dispatches each conversation's in order. Conversations don't wait for each other."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import structlog

from bot.chat import joining
from bot.chat.dispatch import dispatch, set_aside
from bot.context import GatewayContext
from bot.records import inbox
from channels.messages import Address, Incoming
from engine.faults import local_fault, patiently
from engine.runners.probation import SET_ASIDE_AFTER, Probation
from engine.store.base import StoreUnavailable, Topic, read_by_key, wait_for
from engine.store.locks import of_chat, of_person, with_locks

log = structlog.get_logger()

SWEEP_SECONDS = 30


class Inbox:
    def __init__(self, gateway: GatewayContext, probation: Probation | None = None) -> None:
        self._gateway, self._store, self._probation = gateway, gateway.services.store, probation or Probation()
        self._left_over: set[str] = set()  # the lanes whose first message an earlier process may have died on
        self._lanes: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}

    async def receive(self, batch: Sequence[Incoming]) -> None:
        """Stores a batch of messages. It raises only if no write works, and the channel then doesn't acknowledge it."""
        try:
            locks = {inbox.lock_of(inbox.lane_of(incoming)) for incoming in batch}
            await self._store.write(with_locks(partial(inbox.store, batch=batch), *locks))
        except Exception as error:
            if local_fault(error):
                raise
            if len(batch) > 1:
                for incoming in batch:
                    await self.receive([incoming])
                return
            # If this write fails too, the fault is the store's, and the message must not be given up.
            await self._store.write(with_locks(partial(inbox.store_as_handled, incoming=batch[0])))
            # The error's own text would quote the message.
            log.error(
                "a message can't be stored, and is set aside", key=ascii(batch[0].key[:80]), error=type(error).__name__
            )

    async def run(self) -> None:
        """Dispatches messages until it is cancelled. An interrupted message is handled again at the next start."""
        look, signals = asyncio.Event(), self._store.signals
        try:
            with signals.listening(Topic.INBOX, self._wake), signals.listening(Topic.ELSEWHERE, lambda _: look.set()):
                self._left_over = set(await self._store.read(inbox.waiting_lanes))
                while True:
                    for lane in await self._store.read(inbox.waiting_lanes):
                        self._wake(lane)
                    await wait_for(look, SWEEP_SECONDS)
        finally:
            tasks = [task for task, _ in self._lanes.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def settle(self) -> None:
        """Returns once all that has been received is handled."""
        while self._lanes:
            await asyncio.wait([task for task, _ in self._lanes.values()])

    def _wake(self, lane: str) -> None:
        name, _, chat = lane.rsplit(":", 2)[0].partition(":")  # a chat's id may hold colons
        channel = self._gateway.channels.get(name)
        if lane in self._lanes:
            self._lanes[lane][1].set()
        elif channel and channel.serves(Address(channel=name, chat=chat)):
            arrived = asyncio.Event()
            self._lanes[lane] = asyncio.create_task(self._serve(lane, arrived), name=f"inbox {lane}"), arrived

    async def _serve(self, lane: str, arrived: asyncio.Event) -> None:
        try:
            while True:
                arrived.clear()
                if not (
                    waiting := await patiently(lambda: read_by_key(self._store, partial(inbox.waiting, lane=lane)))
                ):
                    if arrived.is_set():
                        continue
                    break
                parts, unfinished = joining.belonging(waiting)
                pause = parts[-1].received_at + joining.SETTLE_SECONDS - time.time()
                if unfinished and 0 < pause <= joining.SETTLE_SECONDS:
                    await wait_for(arrived, pause)
                else:
                    await self._handle(lane, parts)
        except Exception:
            log.exception("can't work on the inbox; it will be tried again", lane=lane)
        finally:
            del self._lanes[lane]

    async def _handle(self, lane: str, parts: list[inbox.Row]) -> None:
        """Counts retries, to catch a message that kills the process. Counting first tries would cost a sync each."""
        first, ids = parts[0], [part.id for part in parts]
        incoming = joining.joined([part.incoming for part in parts])
        deaths = first.starts + 1 if first.starts or lane in self._left_over else 0
        self._left_over.discard(lane)
        if not deaths:
            await dispatch(self._gateway, incoming, ids)
        elif deaths >= SET_ASIDE_AFTER:
            log.error("a message is set aside, because Purser died each time that it was under way", lane=lane)
            locks = of_chat(incoming.address.key), of_person(f"{incoming.address.channel}:{incoming.sender.id}")
            give_up = with_locks(partial(set_aside, self._gateway, incoming, ids), *locks)
            await patiently(lambda: self._store.write(give_up))
        else:
            with self._probation.trial() as trial:
                await trial.begin(deaths)
                await self._dispatch_counted(first, incoming, ids)

    async def _dispatch_counted(self, first: inbox.Row, incoming: Incoming, ids: list[int]) -> None:
        try:
            await patiently(lambda: self._count_starts(first, first.starts + 1))
            await dispatch(self._gateway, incoming, ids)
        except BaseException:
            # A clean stop or an error doesn't count as a crash. This write must not delay a shutdown on a full disk.
            with suppress(StoreUnavailable):
                await self._count_starts(first, first.starts)
            raise

    async def _count_starts(self, row: inbox.Row, starts: int) -> None:
        await self._store.write(with_locks(partial(inbox.count_starts, row.id, starts), queue=f"message {row.id}"))
