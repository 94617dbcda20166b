"""What the commands share. Nothing heavy is imported until a function here is called."""

import asyncio
import os
import signal
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ParamSpec, TypeVar

import typer

from engine.values import Refusal

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from bot.actions.context import Action
    from bot.config.schema import Config
    from engine.engine import Engine
    from engine.requester import Requester
    from engine.secrets import Masker
    from engine.settings import EngineSettings

P = ParamSpec("P")
T = TypeVar("T")

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help="The config file. By default $PURSER_CONFIG, or the one that init wrote."
    ),
]


def load_config(given: Path | None, *, needs_model: bool = True) -> "Config":
    from bot.config import file, loading

    return loading.load(file.find(given), needs_model=needs_model)


def storage(given: Path | None) -> tuple[Path, str | None]:
    """The data folder and the database's URL. It needs none of the config's other secrets, which cron won't have."""
    from bot.config import file

    path = file.find(given)
    data = file.read(path) if path else {}
    return file.data_dir(path, data), file.database_url(data)


def time_settings(given: Path | None) -> "EngineSettings":
    """Settings with the config's time zone alone, which needs none of its secrets."""
    from bot.config import file
    from bot.config.errors import validated
    from engine.settings import EngineSettings

    path = file.find(given)
    return validated(EngineSettings, file.expanded({"timezone": file.read(path).get("timezone") if path else None}))


def operator() -> "Requester":
    """Returns the person who runs the command. They have the data folder, and so count as an admin."""
    from channels.terminal.channel import login_name
    from engine.requester import Requester

    return Requester(person=f"terminal:{login_name()}", name=login_name(), admin=True, place="terminal")


def transact(given: Path | None, work: "Callable[[Connection], T]") -> T:
    """Runs one transaction."""
    from engine.store.opening import open_store

    async def once() -> T:
        async with open_store(*storage(given)) as store:
            return await store.write(work)

    return asyncio.run(once())


def read(given: Path | None, work: "Callable[[Connection], T]") -> T:
    """Reads without waiting for whichever process is writing."""
    from engine.store.base import read_by_key
    from engine.store.opening import open_store

    async def once() -> T:
        async with open_store(*storage(given)) as store:
            # This may block the event loop, which has nothing else to do, and it spares loading SQLAlchemy's ORM.
            return await read_by_key(store, work)

    return asyncio.run(once())


def do(given: Path | None, action: "Action[P, T]", *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs an action as the operator, in one transaction."""
    from bot.actions.context import Context
    from engine.store import locks

    by = operator()

    def work(connection: "Connection") -> T:
        return action(Context(connection, _Command(given, connection)), by, *args, **kwargs)

    return transact(given, locks.with_locks(work, locks.of_person(by.person)))


def ask(given: Path | None, query: "Action[P, T]", *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs an action that only reads, as the operator."""
    from bot.actions.context import Context

    return read(given, lambda c: query(Context(c, _Command(given, c)), operator(), *args, **kwargs))


class _Command:
    """The host of one command's action. It loads the config only if the action asks, since that needs its secrets."""

    def __init__(self, given: Path | None, connection: "Connection") -> None:
        self._given, self._connection = given, connection

    @cached_property
    def config(self) -> "Config":
        return load_config(self._given, needs_model=False)

    @cached_property
    def language(self) -> str:
        from bot.config import file
        from purser_common.language import ENGLISH, language_of

        path = file.find(self._given)
        return language_of(str(file.expanded(file.read(path).get("language", "") if path else ""))) or ENGLISH

    @cached_property
    def mask(self) -> "Masker":
        from engine.secrets import KEY_FILE, Masker, PersonalKeys
        from engine.wiring.known_secrets import known_secrets

        mask = Masker()
        with suppress(Refusal):  # Under cron the config's variables may be unset, and the command still has to work.
            mask.add(*known_secrets(self.config))
        PersonalKeys(storage(self._given)[0] / KEY_FILE).add_to(mask, self._connection)
        return mask

    def now(self) -> float:
        return time.time()


@asynccontextmanager
async def open_engine(given: Path | None, config: "Config", *, log_level: str = "error") -> "AsyncIterator[Engine]":
    from bot import logs
    from bot.config import file, loading
    from engine.engine import Engine
    from engine.model import isolation
    from engine.secrets import Masker
    from engine.wiring.known_secrets import known_secrets
    from purser_common.outbound.certificates import share_with_cloud_libraries

    share_with_cloud_libraries()
    isolation.prepare_environment()
    path = file.find(given)
    level = config.log_level if "log_level" in config.model_fields_set else log_level
    logs.configure(level, Masker(known_secrets(config)), as_json=config.log_format == "json")
    async with AsyncExitStack() as stack:
        try:
            engine = await stack.enter_async_context(
                Engine.open(config, config.data_dir, hidden=[path] if path else [])
            )
        except Refusal as refusal:
            raise Refusal(loading.in_file(path, refusal)) from None
        # This mask learns of personal keys too.
        logs.configure(level, engine.services.mask, as_json=config.log_format == "json")
        yield engine


def load_models(engine: "Engine") -> None:
    """Imports litellm ahead of time, because the seconds that takes would otherwise hold up every message."""
    from engine.model.provider import LiteLlm

    if isinstance(provider := engine.services.provider, LiteLlm):
        provider.load()


@contextmanager
def on_signals(react: Callable[[], None]) -> Iterator[None]:
    """Calls `react` in the event loop on Ctrl-C or SIGTERM. Windows has no `loop.add_signal_handler`."""
    loop = asyncio.get_running_loop()
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda *_: loop.call_soon_threadsafe(react)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@contextmanager
def on_hang_up(reload: Callable[[], None], stop: Callable[[], None]) -> Iterator[None]:
    """Calls `reload` in the event loop on SIGHUP. A terminal that is closed sends it too, and then it means `stop`."""
    if not hasattr(signal, "SIGHUP"):  # Windows
        yield
        return
    loop, had_terminal = asyncio.get_running_loop(), os.isatty(2)
    before = signal.signal(
        signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(stop if had_terminal and not os.isatty(2) else reload)
    )
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, before)
