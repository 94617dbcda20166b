"""Assumed costs: shown apart from billed ones, and written off from the command line, the console and the API."""

import asyncio
import csv
import json

import pytest
from typer.testing import CliRunner

from bot.actions import write_offs
from bot.cli.app import app
from bot.records import audit
from engine.budget.assumed import Selection
from engine.run import listing
from engine.values import NeedsAdmin, Refusal
from tests.bot.web.console.conftest import visitor  # noqa: F401
from tests.bot.web.console.support import ADA, OLGA, lose_calls, reaches, requester, start_run
from tests.fakes.provider import Failure

pytestmark = pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(autouse=True)
def _on_that_database(purser, telegram, database_url):
    purser.write_config(database_url=database_url)


@pytest.fixture
def command(purser):
    async def invoke(*arguments, typed=None):
        arguments = [*arguments, "--config", str(purser.config_file)]
        return await asyncio.to_thread(CliRunner().invoke, app, arguments, input=typed, catch_exceptions=False)

    return invoke


async def write_off(purser, bill=None):
    return await purser.gateway.context.do(write_offs.write_off, requester(OLGA), Selection(), bill)


async def audited(purser):
    entries = await purser.read(lambda connection: audit.entries(connection, None, 50))
    return [entry for entry in entries if entry.action == "wrote off assumed costs"]


async def test_a_run_that_a_limit_held_up_goes_on_after_a_write_off_at_the_terminal(purser, ada, command):
    olga = ada.other("Olga")
    await purser.start(limits={"total_monthly_usd": 10})
    await lose_calls(purser, 4, 5.999)
    await ada.command("run compare X and Y")
    for person in (ada, olga):
        asked = await person.sees("at most $10.00 of $10.00 ($0.00 billed, $10.00 assumed)")
        assert "purser write-off" in asked.text

    declined = await command("write-off", typed="n\n")
    assert (declined.exit_code, await audited(purser)) == (1, [])
    assert declined.stdout.splitlines()[2].split() == ["openai/fake", "$0.00", "$10.00", "2"]
    done = await command("write-off", "--model", "openai/fake", "--bill", "$1.50", typed="y\n")

    assert "Wrote off $8.50 of the $10.00 assumed for 2 calls, against a bill of $1.50." in done.stdout
    await ada.sees("The composed answer")
    for person in (ada, olga):
        assert not (await person.sees("wrote off assumed costs, so the shared monthly limit has room again")).buttons
    assert "nothing to write off" in (await command("write-off", "--yes")).stdout
    [entry] = await audited(purser)
    assert (entry.place, entry.subject, "$8.50" in entry.detail) == ("terminal", "openai/fake", True)
    usage = json.loads((await command("usage", "--json")).stdout)
    assert (usage["assumed_usd"], usage["written_off_usd"]) == (0, 8.499)
    assert usage["spent_usd"] == usage["billed_usd"] == (1_500_000 + purser.provider.bill) / 1e6


async def test_the_admins_hear_again_of_a_limit_that_is_reached_again(purser, ada):
    olga = ada.other("Olga")
    await purser.start(limits={"total_daily_usd": 10})
    for times in (1, 2):
        await lose_calls(purser, 9)
        await ada.say("hello")
        await purser.settle()
        warnings = [one.text for one in olga.showing("90% of the shared daily limit is spent: at most $9.00 of $10.00")]
        assert [("$9.00 assumed" in text, "write it off" in text) for text in warnings] == [(True, True)] * times

        await lose_calls(purser, 1)
        await ada.say("hello again")
        await purser.settle()
        [asked] = olga.showing("The shared daily limit is reached")
        assert asked.buttons

        await write_off(purser)
        await purser.settle()
        assert len(olga.showing("Olga wrote off assumed costs")) == times


async def test_a_run_at_its_cap_goes_on_only_once_its_next_step_fits(purser, provider, ada):
    await purser.start()
    gate = provider.hold(stage="plan")
    await ada.command("run compare X and Y")
    run_id = (await provider.arrival(stage="plan")).run
    await lose_calls(purser, 0.01, run_id=run_id, model="openai/other")
    await lose_calls(purser, 1, run_id=run_id)
    gate.open()
    asked = await ada.sees("The next step could pass the cap")
    assert "$1.01 assumed" in asked.text
    await ada.sees("Paused at its cap")

    selection = Selection(model="openai/other")
    await purser.gateway.context.do(write_offs.write_off, requester(OLGA), selection)
    await purser.settle()
    assert (await ada.sees("The next step could pass the cap")).buttons == asked.buttons
    await write_off(purser)

    assert "assumed" not in (await ada.sees("1 of 1 node passed")).text
    assert not (await ada.sees("Olga wrote off assumed costs, so the run's cap has room again.")).buttons
    [run] = await purser.runs()
    assert (run.spent, run.cap) == (provider.bill, 1_000_000)


async def test_every_figure_shows_its_assumed_part(purser, provider, ada, visitor, command):  # noqa: F811
    provider.input_usd_per_mtok = provider.output_usd_per_mtok = 0
    await purser.start(web={"public_url": None})
    gate, olga = provider.hold(stage="compose"), await visitor(OLGA)
    await ada.command("run compare X and Y")
    run_id = (await provider.arrival(stage="compose")).run
    await lose_calls(purser, 0.2, run_id=run_id, model="openai/other", billed=0.1)
    gate.open()
    division = "$0.10 billed, $0.20 assumed"

    assert f"at most $0.30 ({division})" in (await ada.sees("1 of 1 node passed")).text
    assert f"at most $0.30 of $1.00 ({division})" in (await ada.sees("Finished.")).text
    await ada.press("Details")
    assert f"openai/other: at most $0.30 ({division}), 2 calls" in (await ada.sees("By model")).text
    await ada.command("runs")
    await ada.sees(f"succeeded · at most $0.30 of $1.00 ({division})")
    await ada.command("usage")
    await ada.sees(f"at most $0.30 of $100.00 ({division}), shared monthly limit")
    for path, times in (("/runs", 1), (f"/runs/{run_id}", 5), ("/people", 1), ("/spending", 9)):
        assert (await olga.get(path)).text.count(division) == times, path
    assert "Usually at most $0.30" in (await olga.get("/start")).text
    assert division in (await command("usage")).stdout
    assert division in (await command("show", run_id)).stdout
    assert "at most $0.30 $0.20 $1.00" in " ".join((await command("runs")).stdout.split())

    assert 'purser_assumed_usd{period="month"} 0.2\n' in (await olga.send("GET", "/metrics")).raw

    figures = {"spent_usd": 0.3, "billed_usd": 0.1, "assumed_usd": 0.2}
    exported = csv.DictReader((await olga.get("/spending/export")).raw.splitlines())
    for found in (
        json.loads((await command("runs", "--json")).stdout)[0],
        json.loads((await command("usage", "--json")).stdout),
        (await olga.api("GET", f"/runs/{run_id}")).json,
        (await olga.api("GET", "/usage")).json["total"],
        next(row for row in exported if row["model"] == "openai/other"),
    ):
        assert {name: float(found[name]) for name in figures} == figures


async def test_the_console_writes_off_no_more_than_it_showed(purser, visitor):  # noqa: F811
    await purser.start()
    olga, ada = await visitor(OLGA), await visitor(ADA)
    await lose_calls(purser, 3, billed=1)
    assert ["/spending/write-off" in (await who.get("/spending")).text for who in (olga, ada)] == [True, False]
    assert 'name="shown" value="3000000"' in (await olga.get("/spending/write-off")).text
    await lose_calls(purser, 2)

    for fields, words in (
        ({"shown": "3000000"}, "has risen from $3.00 to $5.00"),
        ({"shown": "5000000", "bill": "-1"}, "The bill is an amount in dollars"),
        ({"shown": "5000000", "bill": "nan"}, "The bill is an amount in dollars"),
        ({"shown": "5000000", "model": "default"}, "The calls were to openai/fake."),
    ):
        refused = await olga.post("/spending/write-off", **fields)
        assert (refused.status, words in refused.text) == (400, True), fields
    for _ in range(2):
        assert (await olga.post("/spending/write-off", shown="5000000", bill="1.25")).status == 303

    assert "A further $4.75 was written off" in (await olga.get("/spending")).text
    assert (await olga.get("/audit")).text.count("Wrote off assumed costs") == 1


async def test_the_api_leaves_open_calls_and_what_the_bill_covers(purser, provider, visitor):  # noqa: F811
    await purser.start()
    olga, gate = await visitor(OLGA), provider.hold(stage="plan")
    run_id = await start_run(purser, ADA, "compare", "running")
    await provider.arrival(stage="plan")
    assert "Write off" not in (await olga.get("/spending")).text
    await lose_calls(purser, 3, billed=1)

    async def written_off(**more):
        return (await olga.api("POST", "/usage/write-offs", {"since": "2020-01-01", **more})).json

    assert await written_off(bill_usd=4) == {"billed_usd": 1, "assumed_usd": 3, "written_off_usd": 0}
    assert "ends after it begins" in (await written_off(until="2019-01-01"))["error"]
    assert await audited(purser) == []
    assert (await written_off(bill_usd=0))["written_off_usd"] == 3
    assert (await purser.read(lambda connection: listing.get(connection, run_id))).held
    gate.open()
    await reaches(purser, run_id, "succeeded")
    assert (await olga.api("GET", "/usage")).json["total"]["spent_usd"] == (1_000_000 + provider.bill) / 1e6


async def test_only_an_admin_writes_off_and_a_mistyped_day_is_refused(purser, command):
    await purser.start()
    await lose_calls(purser, 3)
    with pytest.raises(NeedsAdmin):
        await purser.gateway.context.do(write_offs.write_off, requester(ADA), Selection())
    with pytest.raises(Refusal, match="--until is a day"):
        await command("write-off", "--until", "yesterday")
    with pytest.raises(Refusal, match="before the period's first day"):
        await command("write-off", "--until", "2020-02-29")
    assert "Nothing is assumed in that period" in (await command("write-off", "--period", "last-month")).output
    assert (await write_off(purser)).amount == 3_000_000


async def test_calls_that_a_provider_dropped_are_written_off_down_to_its_real_bill(purser, provider, ada):
    await purser.start()
    provider.next(Failure(502), Failure(500, billed=True), stage="execute")
    await ada.command("run compare X and Y")
    assert "assumed" in (await ada.sees("1 of 1 node passed")).text

    assert (await write_off(purser, provider.bill)).total.assumed_calls == 2

    [run] = await purser.runs()
    assert (run.spent, run.assumed) == (provider.bill, 0)
