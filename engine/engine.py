"""Opens the engine. A program that uses it as a library needs no other import; docs/library.md is the guide."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection

from engine import questions
from engine.blueprints import library
from engine.budget import named
from engine.budget.limits import LimitSource
from engine.events import Choice, Event
from engine.files.sources.intake import MAX_SOURCE_BYTES
from engine.files.workspaces import Workspaces
from engine.model.messages import Provider
from engine.model.meter import RETRY_DELAYS
from engine.model.provider import LiteLlm
from engine.model.retrying import Availability
from engine.money import PositiveUsd
from engine.presence import Presence
from engine.requester import Requester
from engine.run import lifecycle, listing, starting
from engine.run.status import OpenQuestion, RunStatus, choices_of, status_of
from engine.runners.adoption import adopt_if_orphaned
from engine.runners.local import SWEEP_SECONDS, LocalRunner
from engine.runners.probation import Probation
from engine.secrets import KEY_FILE, Masker, PersonalKeys
from engine.services import Services, Snapshot
from engine.settings import EngineSettings
from engine.store import jobs
from engine.store.base import Topic, wait_for
from engine.store.locks import of_person, with_locks
from engine.store.opening import open_store
from engine.store.text import mended
from engine.values import Refusal
from engine.wiring.known_secrets import known_secrets
from engine.wiring.snapshots import SnapshotBuilder, require_workable

__all__ = [
    "GRACE_SECONDS",
    "OWNER",
    "Engine",
    "EngineSettings",
    "OpenQuestion",
    "Refusal",
    "Requester",
    "RunHandle",
    "RunStatus",
    "known_secrets",
]

T = TypeVar("T")
File = str | os.PathLike[str] | tuple[str, bytes]  # a path, or a name and the contents

GRACE_SECONDS = 5  # Docker kills a container 10 s after asking it to stop
# Who acts unless the caller names someone. A program that can open the data folder is an admin.
OWNER = Requester(person="library:owner", name="The program", admin=True, place="library")
_FIXED_WHILE_OPEN = ("database_url", "cluster")


class Engine:
    """An open data folder, with the models and tools to do runs in it. `Engine.open` makes one."""

    def __init__(
        self, services: Services, presence: Presence, builder: SnapshotBuilder | None = None, auto_runner: bool = False
    ) -> None:
        self.services, self.store, self.presence = services, services.store, presence
        self.probation = Probation()
        self._builder = builder
        self._reconfiguring = asyncio.Lock()
        self._auto_runner, self._auto_runner_stack = auto_runner, AsyncExitStack()
        self._runners = 0  # at work in this process
        self._waiters: set[asyncio.Event] = set()
        self._closed = False

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        settings: EngineSettings | Mapping[str, Any],
        data_dir: Path | str,
        *,
        provider: Provider | None = None,
        hidden: Sequence[Path] = (),
        clock: Callable[[], float] = time.time,
        retry_delays: Sequence[float] = RETRY_DELAYS,
        auto_runner: bool = True,
        limit_sources: Sequence[LimitSource] = (),
    ) -> AsyncIterator["Engine"]:
        """Checks the settings and opens the data folder. Raises Refusal.

        `hidden` is what no sandbox may see. With `auto_runner`, a runner starts when a run first needs one.
        `limit_sources` add daily and monthly limits to those of the settings.
        """
        settings, data_dir = _validated(settings), Path(data_dir).expanduser().absolute()  # noqa: ASYNC240
        mask = Masker(known_secrets(settings))
        async with AsyncExitStack() as stack:
            builder = SnapshotBuilder([data_dir, *hidden], mask, AsyncExitStack(), tuple(limit_sources))
            snapshot = builder.build(settings)
            store = await stack.enter_async_context(open_store(data_dir, settings.database_url))
            presence = Presence(data_dir, in_cluster=settings.cluster is not None)
            stack.callback(presence.leave)
            if provider is None:
                provider = litellm = LiteLlm()
                stack.push_async_callback(litellm.close)
            await stack.enter_async_context(builder.closing)
            availability = Availability()
            if settings.cluster:
                from engine.model.cluster.availability import shared_availability

                availability = await stack.enter_async_context(
                    shared_availability(store, presence, mask, clock, data_dir)
                )
            services = Services(
                **vars(snapshot),
                store=store,
                provider=provider,
                workspaces=Workspaces(data_dir),
                keys=PersonalKeys(data_dir / KEY_FILE),
                mask=mask,
                process=presence.id,
                clock=clock,
                retry_delays=retry_delays,
                availability=availability,
            )
            await stack.enter_async_context(services.keys.masked_by(mask, store))
            require_workable(services, snapshot)
            await store.write(with_locks(lambda connection: library.sync(connection, snapshot.settings.blueprints)))
            engine = cls(services, presence, builder, auto_runner)
            stack.push_async_callback(engine._close)
            yield engine

    async def start(
        self,
        objective: str,
        *,
        files: Iterable[File] = (),
        cap_usd: float | str | None = None,
        blueprint: str = library.DEFAULT,
        key: str = "",
        by: Requester = OWNER,
    ) -> "RunHandle":
        """Stores a run and sets it going. The same `key` from the same person gives the same run, paid for once."""
        self._require_open()
        given = [files] if isinstance(files, str | os.PathLike) else files
        contents = [await asyncio.to_thread(_name_and_bytes, file) for file in given]
        new_run = starting.NewRun(objective, blueprint, _cap(cap_usd), files=contents)
        async with starting.prepared(self.services, by, new_run, key, most_sources=None) as ready:
            await self._act(by, lambda connection: starting.start(connection, self.services, ready))
        await self._keep_going(ready.order.id)
        return RunHandle(self, ready.order.id, by)

    async def get(self, run_id: str, *, by: Requester = OWNER) -> "RunHandle":
        """Finds a run, whichever process started it. Only waiting for it, answering it or steering it resumes it."""
        return RunHandle(self, await self._read(run_id, by, lambda _, run: run.id), by)

    async def status(self, run_id: str, *, by: Requester = OWNER) -> RunStatus:
        """Returns how a run stands, without waiting."""
        return await self._read(run_id, by, partial(status_of, workspaces=self.services.workspaces))

    async def wait(self, run_id: str, *, through_questions: bool = False, by: Requester = OWNER) -> RunStatus:
        """Returns once the run has ended or has a question. With `through_questions`, only once it has ended."""
        async with aclosing(self._changes(run_id, by)) as changes:
            while True:
                await anext(changes)
                status = await self.status(run_id, by=by)
                if status.ended or (status.questions and not through_questions):
                    return status

    async def events(self, run_id: str, *, by: Requester = OWNER) -> AsyncIterator[Event]:
        """Yields the run's milestones from its start, and then each new one, until it has ended."""
        seen = 0

        def unseen(connection: Connection, run: listing.Run) -> tuple[list[tuple[int, Event]], bool]:
            return jobs.read(connection, run.id, seen, milestones=True), run.ended_at is not None

        async with aclosing(self._changes(run_id, by)) as changes:
            async for _ in changes:
                new, ended = await self._read(run_id, by, unseen)
                for number, event in new:
                    seen = number
                    yield event
                if ended:
                    return

    async def answer(self, run_id: str, question_id: str, answer: str, *, by: Requester = OWNER) -> None:
        """Answers an open question with one of its `choices`, or with any text if it has none."""
        self._require_open()
        run_id, question_id, answer = mended((run_id.strip().lower(), question_id, answer))
        found = await self.store.read(lambda connection: questions.find(connection, question_id))
        question = next((entry.question for entry in found if entry.job_id == run_id), None)
        if not (question and question.may_answer(by)):  # a limit's approvers answer in runs that they can't see
            await self.get(run_id, by=by)
        choices = choices_of(question) if question else ()
        if choices and answer not in choices:
            text = f"That question takes one of these answers: {', '.join(choices)}."
            raise Refusal(text, code="invalid_answer", choices=" ".join(choices))
        choice, text = (cast("Choice", answer), "") if choices else ("reply", answer)
        await self._act(
            by, lambda connection: lifecycle.answer(connection, self.services, run_id, question_id, choice, by, text)
        )
        await self._keep_going(run_id)

    async def steer(self, run_id: str, text: str, *, by: Requester = OWNER) -> None:
        """Gives a correction to a run that is under way."""
        run = await self.get(run_id, by=by)
        await self._act(by, lambda connection: lifecycle.steer(connection, self.services, run.id, mended(text), by))
        await self._keep_going(run.id)

    async def stop(self, run_id: str, *, by: Requester = OWNER) -> None:
        """Ends a run for good. Its open calls count at their reservation."""
        run = await self.get(run_id, by=by)
        await self._act(by, lambda connection: lifecycle.stop(connection, run.id, by))

    def check(self, settings: EngineSettings | Mapping[str, Any]) -> None:
        """Raises Refusal if `reconfigure` would refuse these settings. It changes nothing."""
        self._snapshot_of(_validated(settings))

    async def reconfigure(self, settings: EngineSettings | Mapping[str, Any]) -> None:
        """Puts other settings in force, all at once. Raises Refusal, and then the old ones stay."""
        new, services = _validated(settings), self.services
        async with self._reconfiguring:
            snapshot, old = self._snapshot_of(new), services.settings
            await self.store.write(lambda connection: library.sync(connection, new.blueprints))
            before, after = services.periods.budgets, snapshot.periods.budgets
            await self.store.write(lambda db: named.end_raises(db, before.in_force(db), after.in_force(db)))
            services.swap(snapshot)
            for name, model in old.models.items():
                if new.models.get(name) != model:  # the change may be what mends it, so its failures are forgotten
                    services.availability.forget(name)
            await self.store.write(questions.recheck_limits)

    def _snapshot_of(self, new: EngineSettings) -> Snapshot:
        if self._builder is None:
            raise Refusal("Only an engine from Engine.open can be reconfigured.")
        for key in _FIXED_WHILE_OPEN:
            if getattr(new, key) != getattr(self.services.settings, key):
                raise Refusal(f"{key} can't change while the engine is open.", code="needs_restart", key=key)
        self.services.mask.add(*known_secrets(new))
        snapshot = self._builder.build(new, self.services.snapshot)
        require_workable(self.services, snapshot)
        return snapshot

    @asynccontextmanager
    async def working(
        self, *, adopts: bool = False, grace_seconds: float = GRACE_SECONDS
    ) -> AsyncIterator[LocalRunner]:
        """Advances this process's jobs for the length of the block, and with `adopts` those of dead processes too."""
        self._runners += 1
        try:
            await self._auto_runner_stack.aclose()  # two runners in one process would take each other's jobs
            if adopts:
                await self.store.write(questions.recheck_limits)
            async with self._running(adopts, grace_seconds) as runner:
                yield runner
        finally:
            self._runners -= 1

    @asynccontextmanager
    async def _running(self, adopts: bool, grace_seconds: float) -> AsyncIterator[LocalRunner]:
        runner = LocalRunner(self.services, self.presence, adopts=adopts, probation=self.probation)
        task = asyncio.create_task(runner.run())
        self._runners += 1
        try:
            yield runner
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            await runner.stop(grace_seconds)
            self._runners -= 1

    async def _keep_going(self, run_id: str) -> None:
        """Sees to it that someone advances the run: its owner if that is alive, and otherwise this process."""
        self._require_open()
        is_ours = await adopt_if_orphaned(self.store, self.presence, run_id, self.services.process)
        if is_ours and self._auto_runner and not self._runners and not self._closed:
            # A caller is waiting, so an unreachable provider fails the run, as it does for `purser run`.
            self._auto_runner_stack.enter_context(self.services.hosted(offline_retry_seconds=None))
            await self._auto_runner_stack.enter_async_context(self._running(False, GRACE_SECONDS))

    async def _changes(self, run_id: str, by: Requester) -> AsyncGenerator[None]:
        """Yields at once, and again whenever the run may have changed. Meanwhile it keeps the run going."""
        run, changed, signals = await self.get(run_id, by=by), asyncio.Event(), self.store.signals
        with ExitStack() as stack:
            stack.enter_context(signals.listening(Topic.PRESENT, lambda _: changed.set(), run.id))
            stack.enter_context(signals.listening(Topic.ELSEWHERE, lambda _: changed.set()))
            self._waiters.add(changed)
            stack.callback(self._waiters.discard, changed)
            while True:
                await self._keep_going(run.id)
                yield
                await wait_for(changed, SWEEP_SECONDS)  # the death of the run's owner sends no signal

    async def _act(self, by: Requester, work: Callable[[Connection], object]) -> None:
        await self.store.write(with_locks(work, of_person(by.person)))

    async def _read(self, run_id: str, by: Requester, query: Callable[[Connection, listing.Run], T]) -> T:
        """Runs a query on a run that `by` may see. Anyone else is told that there is no such run."""
        run_id = mended(run_id)

        def if_visible(connection: Connection) -> T:
            found = listing.search(connection, id=run_id.strip().lower())
            if not found or not (by.admin or by.person == found[0].person):
                raise Refusal(f"There is no run {run_id[:40]}.", code="unknown_run", run=run_id[:40])
            return query(connection, found[0])

        self._require_open()
        return await self.store.read(if_visible)

    def _require_open(self) -> None:
        if self._closed:
            raise Refusal("The engine is closed. Open it again, and get the run by its id.", code="engine_closed")

    async def _close(self) -> None:
        self._closed = True
        for waiter in self._waiters:
            waiter.set()
        await self._auto_runner_stack.aclose()


@dataclass(frozen=True)
class RunHandle:
    """One run, for one person. It holds no state, so `engine.get(id)` gives its equal after a restart."""

    engine: Engine = field(repr=False)
    id: str
    by: Requester = field(default=OWNER, repr=False)

    async def status(self) -> RunStatus:
        return await self.engine.status(self.id, by=self.by)

    async def wait(self, *, through_questions: bool = False) -> RunStatus:
        return await self.engine.wait(self.id, through_questions=through_questions, by=self.by)

    async def question(self) -> OpenQuestion | None:
        """Waits for the run's next question. Returns None once the run has ended."""
        return next(iter((await self.wait()).questions), None)

    async def result(self) -> RunStatus:
        """Waits for the run to end, in any state. Raises Refusal if it has a question, which could wait for days."""
        status = await self.wait()
        if not status.ended:
            question = status.questions[0]
            text = f"The run {self.id} waits for an answer: {question.text}"
            raise Refusal(text, code="needs_answer", run=self.id, question=question.id)
        return status

    def events(self) -> AsyncIterator[Event]:
        return self.engine.events(self.id, by=self.by)

    async def answer(self, question: OpenQuestion | str, answer: str) -> None:
        question_id = question if isinstance(question, str) else question.id
        await self.engine.answer(self.id, question_id, answer, by=self.by)

    async def steer(self, text: str) -> None:
        await self.engine.steer(self.id, text, by=self.by)

    async def stop(self) -> None:
        await self.engine.stop(self.id, by=self.by)


def _cap(given: object) -> float | None:
    try:
        return None if given is None else TypeAdapter[float](PositiveUsd).validate_python(given)
    except ValidationError:
        raise Refusal("A cap is an amount in dollars above zero, such as 0.50.", code="invalid_cap") from None


def _name_and_bytes(given: object) -> tuple[str, bytes]:
    match given:
        case (str(name), bytes() | bytearray() | memoryview() as data):
            return name, bytes(data)
        case str() | os.PathLike():
            return _read_file(Path(given))
    raise Refusal("A file is a path, or a pair of a name and bytes.", code="unreadable_file")


def _read_file(path: Path) -> tuple[str, bytes]:
    try:
        with path.expanduser().open("rb") as file:
            return path.name, file.read(MAX_SOURCE_BYTES + 1)  # enough for a larger file to be refused
    except OSError as error:
        reason = error.strerror
    except (ValueError, RuntimeError):  # a character that no path can hold, or ~name for an unknown user
        reason = "There is no such path"
    name, shown = mended((path.name, str(path)))
    raise Refusal(f"Can't read {shown}: {reason}.", code="unreadable_file", name=name, path=shown)


def _validated(settings: EngineSettings | Mapping[str, Any]) -> EngineSettings:
    if isinstance(settings, EngineSettings):
        return settings
    try:
        return EngineSettings.model_validate(dict(settings))
    except ValidationError as error:
        lines = [f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors()]
    raise Refusal("\n".join(lines), code="invalid_settings")  # outside `except`, since the error holds the secrets
