"""Stores incoming messages, and dispatches each conversation's in order. Conversations don't wait for each other."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import structlog

from bot.chat import access, joining
from bot.chat.dispatch import dispatch, set_aside
from bot.context import GatewayContext
from bot.records import inbox
from channels.messages import Address, Incoming
from engine.faults import local_fault, patiently
from engine.runners.probation import SET_ASIDE_AFTER, Probation
from engine.store.base import StoreUnavailable, Topic, read_by_key, wait_for
from engine.store.locks import with_locks

log = structlog.get_logger()

SWEEP_SECONDS = 30


def _always(_: str) -> bool:
    return True


class Inbox:
    def __init__(
        self, gateway: GatewayContext, probation: Probation | None = None, is_mine: Callable[[str], bool] | None = None
    ) -> None:
        """In a cluster, `is_mine` says whether this gateway has a chat at the moment."""
        self._gateway, self._store, self._probation = gateway, gateway.services.store, probation or Probation()
        self._left_over: set[str] = set()  # the lanes whose first message an earlier process may have died on
        self._lanes: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}
        self._is_mine, self._is_shared = is_mine or _always, is_mine is not None
        self._look = asyncio.Event()
        self._abandoned: list[Callable[[str], bool]] = []  # picks the chats that were just taken from a dead gateway
        self._left_over_known = asyncio.Event()
        self._left_over_known.set()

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
        look, signals = self._look, self._store.signals
        try:
            with signals.listening(Topic.INBOX, self._wake), signals.listening(Topic.ELSEWHERE, lambda _: look.set()):
                await self._sweep(abandoned=[] if self._is_shared else [_always])  # a cluster learns it by `take_over`
                while True:
                    await wait_for(look, SWEEP_SECONDS)
                    await self._sweep()
        finally:
            await self.let_go(_always, 0)

    def take_over(self, was_abandoned: Callable[[str], bool]) -> None:
        """Starts on the chats that this gateway has just got. An abandoned one's message may have killed another."""
        self._abandoned.append(was_abandoned)
        self._left_over_known.clear()
        self._look.set()

    async def let_go(self, is_leaving: Callable[[str], bool], grace_seconds: float) -> None:
        """Ends the work for chats that are no longer this gateway's. A message that is cut off counts no crash."""
        leaving = {lane: task for lane, (task, _) in self._lanes.items() if is_leaving(_chat_of(lane))}
        self._left_over = {lane for lane in self._left_over if not is_leaving(_chat_of(lane))}
        if leaving and grace_seconds:
            await asyncio.wait(leaving.values(), timeout=grace_seconds)
        for task in leaving.values():
            task.cancel()
        await asyncio.gather(*leaving.values(), return_exceptions=True)
        # A task that is cancelled before its first step can't remove itself.
        self._lanes = {lane: served for lane, served in self._lanes.items() if not served[0].done()}

    async def settle(self) -> None:
        """Returns once all that has been received is handled."""
        while self._lanes:
            await asyncio.wait([task for task, _ in self._lanes.values()])

    async def _sweep(self, abandoned: Sequence[Callable[[str], bool]] = ()) -> None:
        taken = len(self._abandoned)
        lanes = await self._store.read(inbox.waiting_lanes)
        for picks in (*abandoned, *self._abandoned[:taken]):
            self._left_over.update(lane for lane in lanes if picks(_chat_of(lane)))
        del self._abandoned[:taken]
        if not self._abandoned:
            self._left_over_known.set()
        for lane in lanes:
            self._wake(lane)

    def _wake(self, lane: str) -> None:
        name, _, chat = _chat_of(lane).partition(":")
        channel = self._gateway.channels.get(name)
        if lane in self._lanes:
            self._lanes[lane][1].set()
        elif channel and self._is_mine(_chat_of(lane)) and channel.serves(Address(channel=name, chat=chat)):
            arrived = asyncio.Event()
            self._lanes[lane] = asyncio.create_task(self._serve(lane, arrived), name=f"inbox {lane}"), arrived

    async def _serve(self, lane: str, arrived: asyncio.Event) -> None:
        try:
            await self._left_over_known.wait()
            while self._is_mine(_chat_of(lane)):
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
                    if len(waiting) == 1 and not arrived.is_set():
                        break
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
            give_up = with_locks(partial(set_aside, self._gateway, incoming, ids), *access.locks_of(incoming))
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


def _chat_of(lane: str) -> str:
    return lane.rsplit(":", 2)[0]  # a chat's id may hold colons
