"""Nothing that members, schedules, webhooks or programs do in an ordinary day makes the whole database wait."""

import sys
import time

import pytest

from bot.actions.privacy import retention
from bot.chat.commands import catalog
from bot.config.operations import RetentionSettings
from bot.gateway.scheduler import Scheduler
from bot.records import schedules
from engine.store.locks import Concurrent
from engine.store.postgres.store import PostgresStore
from engine.store.postgres.transaction import StartOver, Transaction
from tests.bot.hooks.support import ALERTS, DAY, Hooks
from tests.bot.web.console.support import client
from tests.fakes.provider import call

# Storing the config's blueprints, waking what waits at a limit, and storing the config's hooks.
AT_START_UP = ["sync", "Engine.working", "HookRunner.catch_up"]


@pytest.fixture
def ran_alone(monkeypatch):
    """The functions that have asked for a transaction to run alone."""
    asked, write, require_alone = [], PostgresStore.write, Transaction.require_alone

    def noting_write(self, work):
        if not isinstance(work, Concurrent):
            asked.append(sys._getframe(1).f_code.co_qualname)
        return write(self, work)

    def noting_restart(self):
        try:
            require_alone(self)
        except StartOver:
            asked.append(sys._getframe(2).f_code.co_qualname)
            raise

    monkeypatch.setattr(PostgresStore, "write", noting_write)
    monkeypatch.setattr(Transaction, "require_alone", noting_restart)
    return asked


@pytest.mark.slow
async def test_no_transaction_runs_alone(purser, provider, ada, site, postgres_url, ran_alone):
    used = set()

    async def step(action, shows):
        before = len(ada.showing(shows))
        await action
        await purser.settle()
        assert len(ada.showing(shows)) > before, ada.texts[-2:]

    async def command(text, shows):
        used.add(text.split()[0])
        await step(ada.command(text), shows)

    async def press(label):
        await ada.press(label)
        await purser.settle()

    site.serve("/page", "<p>The price is 5.</p>")
    purser.write_config(hooks={"alerts": ALERTS}, blueprints={"tight": {"budget": {"cap_usd": 0.001}}})
    team = {"people": [ada.person], "managers": [ada.person], "monthly_usd": 20}
    await purser.start(database_url=postgres_url, budgets={"team": team})
    for name in ("help", "use", "model", "skills", "usage", "budget", "accounts", "console", "status", "runs"):
        await command(name, "")
    for text in ("language en", "timezone Europe/Berlin", "model default", "new", "use tight"):
        await command(text, "")

    await command("budget raise team by 5", "Raised")
    await command("run compare X and Y", "compare X and Y")
    await command("steer leave out 2019", "Noted")
    await command("stop", "stopped it")
    await command("run compare Y and Z", "compare Y and Z")
    for label in ("Approve", "Details", "Accept"):
        await press(label)
    await command("use default", "now use")
    await command("revise shorter", "The revision")
    await press("Approve")
    await command("quick translate this", "")

    provider.next(call("memory", action="add", target="user", text="I sail"), stage="chat")
    await step(ada.say("I sail"), "")
    await command("memory", "I sail")
    await command("forget sail", "Removed")
    await command("forget all", "Erased")
    provider.next(call("start_task", objective="Count the boats"), stage="chat")
    await step(ada.say("How many boats?"), "The composed answer")
    await step(ada.upload("fees.csv", b"harbour,fee\nChios,4170\n", "/library add"), "fees.csv")
    await command("library remove fees.csv", "Removed")

    provider.next(call("remind", when="in 2 hours", text="Drink"), stage="chat")
    await step(ada.say("Remind me to drink"), "Drink")
    await command("remind in 3 hours stretch", "stretch")
    await press("Undo")
    await command(f"watch every day at 9: {site.link('/page')} tell me the price", "price")
    await press("Discard")
    await command("schedule every day at 9 sum up the news", "news")
    await press("Save")
    daily = (await purser.read(schedules.search))[-1]
    for text in ("pause {}", "resume {}", "cap {} 50"):
        await command(f"schedule {text.format(daily.id)}", daily.id)
    purser.clock = lambda: time.time() + DAY
    await step(Scheduler(purser.gateway.context).catch_up(), "The composed answer")

    await ada.other("Eve").say("Hello")
    await ada.other("Olga").press("Admit")
    await ada.other("Eve").sees("let in")
    purser.clock = time.time
    assert ran_alone == AT_START_UP
    async with client(purser) as visitor:
        await visitor.become(ada.person)
        ran_alone.clear()  # the test's own way of signing in
        started = await visitor.api("POST", "/runs", {"objective": "Add up"}, headers={"Idempotency-Key": "one"})
        assert started.status < 300
        await purser.settle()
        hooks = Hooks(purser, visitor.session)
        assert (await hooks.post({"alert": "disk"})).outcome == (202, "accepted")
        runs = await hooks.runs(8)
        assert (await visitor.post(f"/runs/{started.json['id']}/feedback", do="discard")).status == 303
        assert (await visitor.send("GET", "/readyz")).status == 200
    await purser.settle()
    kept = RetentionSettings(journal_days=1)
    swept = await retention.sweep(purser.engine.store, purser.config.data_dir, kept, time.time() + 3 * DAY)

    assert [run.state for run in runs] == ["stopped", *["succeeded"] * 7]
    assert swept.journals
    assert used == {name for name, entry in catalog.COMMANDS.items() if not entry.admin}
    assert not ran_alone
