"""One process of a race. It is a gateway and a worker at once, but runs no loop, and does only what it is told.

Every move goes through the product's own entry point, which chooses the locks.
"""

import asyncio
import logging
import multiprocessing
import os
import threading
import time
from contextlib import AsyncExitStack
from logging.handlers import BufferingHandler
from unittest import mock

from sqlalchemy import select

from benchmarks.rig import Chats, script
from bot import logs
from bot.actions import runs
from bot.cards.presenter import Presenter
from bot.chat.dispatch import dispatch
from bot.chat.inbox import Inbox
from bot.config.schema import Config
from bot.context import GatewayContext
from bot.outbox.sender import Sender
from channels import messages
from channels.messages import Address, Incoming, Press
from engine import questions
from engine.budget.job_budget import JobBudget, OutOfBudget, Purpose
from engine.budget.limits import run_account
from engine.engine import Engine
from engine.events import Gathered
from engine.model.scripted import Scripted
from engine.requester import Requester
from engine.run import starting
from engine.run.state import RunState
from engine.runners import advancing, cluster
from engine.runners.temporal.runner import TemporalRunner
from engine.schema.limit import Limit
from engine.secrets import Masker
from engine.store import tables
from engine.store.jobs import Fenced
from engine.store.journal import Journal
from engine.values import Refusal, new_id

DAY = 86_400
NOON = (time.time() // DAY + 1.5) * DAY  # tomorrow's, so that no round crosses midnight


def person(name):
    return f"{Chats.name}:{name}"


class Racer:
    def __init__(self):
        self.day, self._began = 0, time.monotonic()
        self._stack, self._journals, self._open_calls = AsyncExitStack(), {}, {}

    def now(self):
        return NOON + self.day * DAY + time.monotonic() - self._began

    async def open(self, settings):
        config = Config.model_validate(settings)
        opening = Engine.open(config, config.data_dir, provider=Scripted(script), clock=self.now, auto_runner=False)
        engine = await self._stack.enter_async_context(opening)
        self._services, self._store, channels = engine.services, engine.store, {Chats.name: Chats()}
        await cluster.join(self._services)
        self._gateway = GatewayContext(config, self._services, channels, Sender(self._store, channels))
        self._inbox = Inbox(self._gateway)
        self._presenter = Presenter(config, self._services, everything=True)
        self._worker = TemporalRunner(self._services, config.cluster, engine.presence)
        return os.getpid()

    # As a gateway

    async def message(self, name, content, *, group=None, key=None):
        """Receives a message or a press, and handles it."""
        incoming = Incoming(
            key=key or new_id(),
            address=Address(channel=Chats.name, chat=group or name),
            sender=messages.Sender(id=name, name=name),
            content=content,
            private=group is None,
            sent_at=self.now(),
        )
        await self._inbox.receive([incoming])
        row = select(tables.inbox.c.id).filter_by(key=f"{Chats.name}:{incoming.key}")
        await dispatch(self._gateway, incoming, await self._store.read(lambda c: c.scalars(row).all()))

    async def approve(self, name, run):
        """Presses Approve if the run has an open question, and says whether it had."""
        for question in (asked := await self._store.read(lambda connection: questions.open_in(connection, run))):
            await self.message(name, Press(payload=f"answer:{question.id}:approve"))
        return bool(asked)

    async def start(self, name, objective="Compare the offers", *, cap_usd=100, key=""):
        """Starts a run as the API does, with its card in the person's chat. Returns its id, or why it was refused."""
        chat = Address(channel=Chats.name, chat=name)
        by = Requester(person=person(name), place=chat.chat_key, reply_to=chat.model_dump_json())
        try:
            new_run = starting.NewRun(objective, "quick", cap_usd)
            async with starting.prepared(self._services, by, new_run, key) as ready:
                return await self._gateway.do(runs.start, by, ready, chat)
        except Refusal as refusal:
            return refusal.code

    async def stop(self, run):
        """Stops a run as an admin does in the console."""
        await self._gateway.do(runs.stop, Requester(person="console:olga", admin=True), run)

    async def present(self):
        await self._presenter.catch_up()

    # As a worker

    async def take_turn(self, run, ticket=1):
        await self._worker._take_turn(run, ticket)

    async def claim(self, run, ticket=1):
        """Takes a turn only as far as its claim, and keeps the journal. Returns the fence, or None without a claim."""
        with mock.patch.object(advancing, "advance", return_value=None) as advance:
            await self.take_turn(run, ticket)
        if not advance.called:
            return None
        claim, past, _ = advance.call_args.args[2:]
        self._journals[run] = Journal(self._store, claim, RunState(), past)
        return claim.fence

    async def report(self, run, problem):
        """Appends an event that the chat is told of once for each time that it is presented."""
        await self._journals[run].append(Gathered(sources=(), problems=(problem,)))

    async def reserve(self, run, amount):
        journal, services = self._journals[run], self._services
        cap = Limit(scope="run", account=run_account(run), ceiling=journal.state.blueprint.budget.cap)
        requester = journal.state.start.requester
        budget = JobBudget(journal, requester, lambda: cap, services.periods, services.open_calls, clock=self.now)
        call = AsyncExitStack()
        try:
            bill = await call.enter_async_context(budget.reserve(Purpose("execute"), "a model", amount, 60))
        except (OutOfBudget, Fenced) as refusal:
            return type(refusal).__name__
        self._open_calls[run] = call, bill
        return "reserved"

    async def settle(self, run, cost):
        call, bill = self._open_calls.pop(run)
        bill.cost = cost
        try:
            await call.aclose()
        except Fenced:
            return "Fenced"
        return "paid"

    async def spend(self, run, amount, cost=None):
        outcome = await self.reserve(run, amount)
        return await self.settle(run, cost or amount) if outcome == "reserved" else outcome

    async def spend_all(self, run, amount, cost):
        """Makes calls until one is refused, and returns how many were paid."""
        paid = 0
        while await self.spend(run, amount, cost) == "paid":
            paid += 1
        return paid


class _Process:
    """What a child process keeps between moves. Its event loop goes on meanwhile, to hear the others' signals."""

    def __init__(self):
        logs.configure("error", Masker([]))
        self.errors = BufferingHandler(1000)
        self.errors.setLevel(logging.ERROR)
        logging.getLogger().addHandler(self.errors)
        self.racer, self.loop = Racer(), asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        threading.Thread(target=self._end_with_parent, daemon=True).start()

    def _end_with_parent(self):
        multiprocessing.parent_process().join()
        os._exit(1)


_process = None


def make_move(day, name, arguments, options):
    """Runs in the child. An error that the product only logs, and would try again, fails the move too."""
    global _process
    _process = _process or _Process()
    _process.racer.day = day
    _process.errors.flush()
    move = getattr(_process.racer, name)(*arguments, **options)
    outcome = asyncio.run_coroutine_threadsafe(move, _process.loop).result()
    assert not _process.errors.buffer, [record.getMessage() for record in _process.errors.buffer]
    return outcome
