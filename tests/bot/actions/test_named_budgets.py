"""Named budgets on every surface. Ben manages harbour, which covers Ada, and is no admin."""

import csv
import json
import re
from datetime import UTC, datetime
from functools import partial
from zipfile import ZipFile

import pytest

from bot.actions import budgets
from bot.config import loading
from bot.records import chats, people, schedules
from channels.messages import Address
from engine.budget import ledger, named
from engine.money import micro
from engine.schema.limit import Spender
from engine.values import Refusal, new_id
from tests.bot.harness import GROUP
from tests.bot.operations.test_forgetting import everything
from tests.bot.web.console.support import ADA, BEN, OLGA, requester

pytestmark = pytest.mark.slow

ROOM = f"telegram:{GROUP}"
HARBOUR = {"people": [ADA], "managers": [BEN], "monthly_usd": 1}
JUNE_11 = datetime(2026, 6, 11, tzinfo=UTC).timestamp()  # a third of the month is gone


async def add(purser, name="harbour", **keys):
    return await purser.gateway.context.do(budgets.add, requester(OLGA), name, keys or HARBOUR)


async def spend(purser, usd, person=ADA, chat=ADA, at=None):
    """Enters a billed chat turn in all the limits that cover it."""
    periods, now = purser.engine.services.periods, at or purser.clock()

    def enter(connection):
        call = ledger.Call(new_id(), "earlier", None, person, "chat", None, "m", micro(usd), now, 60, chat=chat)
        limits = periods.limits_of(connection, Spender(person, place=chat), now)
        assert ledger.reserve(connection, call, limits, now, str(periods.today(now))) == ledger.Held()
        ledger.settle(connection, call.id, call.reserved)

    await purser.write(enter)


async def hold_up_a_run(surfaces):
    await add(surfaces.purser)
    await spend(surfaces.purser, 1)
    await surfaces.ada.chat.command("run compare X and Y")
    await surfaces.ben.chat.sees("The harbour budget's monthly limit is reached")
    assert surfaces.purser.provider.bill == 0


def raising(who):
    return {
        "press": lambda: who.chat.press("Raise limit +$0.50 (managers)"),
        "chat": "budget raise Harbour by $0.50",
        "console": ("/budgets/harbour/raise", {"period": "month", "limit": "1.50"}),
        "api": ("POST", "/budgets/harbour/raise", {"limit_usd": 1.5}),
    }


@pytest.mark.on_both_databases
@pytest.mark.parametrize("surface", ["press", "chat", "console", "api"])
async def test_a_manager_raises_it_and_the_run_goes_on(surfaces, surface):
    await hold_up_a_run(surfaces)
    ben = surfaces.ben
    assert (await ben.api("GET", "/budgets")).json["budgets"][0]["waiting_runs"] == 1

    await ben.act(surface, **raising(ben))

    await surfaces.ada.chat.sees("The composed answer")
    entry = (await surfaces.audit())[-1]
    if surface == "press":
        assert (entry.person, entry.detail) == (BEN, "+$0.50 on the budget harbour")
    else:
        assert entry == ben.entry(surface, "raised a budget", "harbour", "from $1.00 to $1.50, for this month only")
    if surface in ("console", "api"):
        await ben.act(surface, **raising(ben))
    [month] = [one["month"] for one in (await ben.api("GET", "/budgets")).json["budgets"]]
    assert (month["limit_usd"], month["raised_usd"]) == (1.5, 0.5)
    assert not any(message.buttons for message in (*ben.chat.messages, *surfaces.olga.chat.messages))


async def test_nobody_else_raises_it_or_sees_its_spending(surfaces, purser):
    await hold_up_a_run(surfaces)
    await add(purser, "other", people=[BEN], managers=[ADA], monthly_usd=5)
    ada, before = surfaces.ada, await surfaces.audit()
    ways, client = raising(ada), await ada.client()

    await ways["press"]()
    await ada.chat.is_told("one of this budget's managers")
    for command in (ways["chat"], "budget harbour"):
        await ada.act("chat", chat=command)
        assert "You manage no budget named harbour" in ada.chat.messages[-1].text
    refused = [
        await ada.console(*ways["console"]),
        await ada.api(*ways["api"]),
        await ada.api("GET", "/usage?budget=harbour"),
        *[await client.get(path, budget="harbour") for path in ("/spending", "/spending/export")],
    ]

    assert [response.status for response in refused] == [404] * 5
    assert [one["name"] for one in (await ada.api("GET", "/budgets")).json["budgets"]] == ["other"]
    assert "harbour" not in (await client.get("/budgets")).text
    assert "budget's monthly" not in (await client.get("/spending")).text
    assert (await ada.console("/budgets/other/remove")).status == 403
    assert (await surfaces.audit(), purser.provider.bill) == (before, 0)


@pytest.mark.parametrize(
    ("command", "reply"),
    [
        ("raise harbour 5", "Nothing was changed"),
        ("raise harbour to 0.50", "can't lower it"),
        ("raise harbour by lots", "in dollars and above zero"),
        ("raise harbour to 1,200", "can be read in two ways; write 1200 or"),
        ("raise harbour by 5 today", "no daily limit"),
        ("raise harbor to 5", "Did you mean harbour?"),
        ("raise harbour to 5 dollars for this month", "from $1.00 to $5.00"),
    ],
)
async def test_a_raise_in_words(surfaces, command, reply):
    await add(surfaces.purser)
    await surfaces.ben.chat.command(f"budget {command}")
    await surfaces.ben.chat.sees(reply)


async def test_people_with_one_name_are_told_apart(surfaces, purser):
    for person in (ADA, BEN):
        await purser.write(partial(people.change, person=person, name="Sam"))
        await spend(purser, 1, person, person)
    await add(purser)
    client = await surfaces.olga.client()
    for path in ("/spending", "/budgets", "/budgets/new"):
        page = (await client.get(path)).text
        assert f"Sam ({ADA})" in page
        assert f"Sam ({BEN})" in page


async def test_a_removed_manager_is_told_nothing(surfaces, purser):
    await add(purser)
    await spend(purser, 1)
    await surfaces.olga.act("chat", chat=f"users remove {BEN}")
    await surfaces.ada.chat.say("hello")
    await surfaces.olga.chat.sees("The harbour budget's monthly limit is reached")
    await surfaces.olga.act("chat", chat="budget")
    assert surfaces.olga.chat.showing("Its manager Ben has been removed")
    assert not surfaces.ben.chat.showing("harbour")


async def test_managers_and_admins_are_warned_once_at_80_percent(surfaces, purser):
    await add(purser, people=[ADA], managers=[BEN], monthly_usd=10)
    await spend(purser, 7.999999)
    for text in ("hello", "hello again"):
        await surfaces.ada.chat.say(text)
        await purser.settle()
    warned = [who.chat.showing("80% of the harbour budget's monthly") for who in (surfaces.ben, surfaces.olga)]
    assert [len(messages) for messages in warned] == [1, 1]
    assert not surfaces.ada.chat.showing("80%")

    hint = re.search(r"budget raise .*? this month", warned[0][0].text)[0]
    await surfaces.ben.chat.command(hint.replace("USD", "5"))
    await surfaces.ben.chat.sees("from $10.00 to $15.00")


async def test_a_chats_budget_covers_its_threads_its_schedules_and_its_new_id(surfaces, purser):
    await purser.restart(budgets={"room": {"chats": [ROOM], "monthly_usd": 1}})
    await spend(purser, 1, BEN, ROOM)
    in_topic = surfaces.ada.chat.in_group(topic=7)

    await in_topic.say("hello")
    await in_topic.sees("The room budget's monthly limit is reached")
    await in_topic.command("schedule every weekday at 9 sum up the news")
    await in_topic.sees("counts towards the room budget's monthly limit of $1.00")
    await in_topic.press("Save")
    await purser.settle()
    [schedule] = await purser.read(schedules.search)
    await in_topic.command(f"schedule run {schedule.id}")
    await in_topic.sees("The run goes on by itself")
    assert ([run.state for run in await purser.runs()], purser.provider.bill) == (["waiting"], 0)

    old, new = (Address(channel="telegram", chat=chat) for chat in (str(GROUP), "-1009"))
    await purser.write(lambda connection: chats.moved(connection, old, new))
    with pytest.raises(AssertionError, match="Reached"):
        await spend(purser, 1, BEN, new.chat_key)
    await surfaces.ada.chat.say("in private")
    await purser.settle()
    assert purser.provider.bill > 0


async def test_a_voice_note_is_transcribed_only_within_the_budget(surfaces, purser, provider):
    provider.usd_per_minute, ada = 0.5, surfaces.ada.chat
    await purser.restart(models={"voice": provider.voice_settings()}, chat={"voice_model": "voice"})
    await add(purser)
    await spend(purser, 1)
    ada.user.upload("note.ogg", b"OggS" * 100, kind="voice")
    await ada.sees("The harbour budget's monthly limit is reached")
    assert not provider.requests

    await surfaces.ben.chat.press("Raise limit")
    await purser.settle()
    ada.user.upload("note.ogg", b"OggS" * 100, kind="voice")
    await ada.sees("Words from the recording")
    [standing] = await purser.gateway.context.ask(budgets.standings, requester(BEN))
    assert provider.seen(route="audio")[0].cost > 0
    assert standing.uses["month"].spent == micro(1) + provider.bill


async def test_a_webhooks_run_is_under_its_chats_budget_and_one_that_lists_it(surfaces, purser):
    hook = {"secret": "hook-0123456789abcdef", "objective": "Explain this alert", "to": ROOM}
    listed = {"room": {"chats": [ROOM], "monthly_usd": 0}, "alerts": {"people": ["hook:alerts"], "monthly_usd": 0}}
    await purser.restart(hooks={"alerts": hook}, budgets=listed)
    olga = await surfaces.olga.client()
    await olga.send("POST", "/hooks/alerts", {"Authorization": f"Bearer {hook['secret']}"}, json={"disk": "full"})

    for name in listed:
        await surfaces.olga.chat.sees(f"The {name} budget's monthly limit is reached")
        assert purser.provider.bill == 0
        await surfaces.olga.chat.command(f"budget raise {name} to 5")
    await surfaces.olga.chat.in_group().sees("The composed answer")


async def test_a_slack_channels_budget_covers_a_mention_that_opens_a_thread(purser, ada_on_slack):
    ada = ada_on_slack.in_group()
    await purser.start(budgets={"room": {"chats": [f"slack:{ada.chat}"], "daily_usd": 0}})
    await ada.say("hello")
    await ada.sees("The room budget's daily limit is reached")
    assert purser.provider.bill == 0


@pytest.mark.on_both_databases
async def test_every_report_breaks_down_by_budget_and_chat_and_looks_ahead(surfaces, purser, monkeypatch):
    olga, ben = surfaces.olga, surfaces.ben
    client, managers = await olga.client(), await ben.client()
    await add(purser, people=[ADA], managers=[BEN], monthly_usd=8)
    await add(purser, "room", chats=[ROOM])
    first = JUNE_11 - 10 * 86_400
    for usd, person, chat in ((1, ADA, ADA), (2, ADA, ROOM), (4, OLGA, ROOM), (8, OLGA, "console")):
        await spend(purser, usd, person, chat, at=first)
    purser.clock = lambda: JUNE_11
    by_budget = {None: (8, 24), "room": (6, 18), "harbour": (3, 9)}
    by_chat = {"console": (8, 24), ROOM: (6, 18), ADA: (1, 3)}

    def figures(rows, key):
        return {row[key]: (row["spent_usd"], row["month_end_usd"]) for row in rows}

    for by, expected in (("budget", by_budget), ("chat", by_chat)):
        found = (await olga.api("GET", f"/usage?by={by}")).json
        assert (figures(found["rows"], "key"), found["total"]["month_end_usd"]) == (expected, 45)
    assert (await olga.api("GET", "/usage?since=2026-05-01")).json["total"]["month_end_usd"] is None
    monkeypatch.setattr("bot.cli.usage._now", lambda: JUNE_11)
    printed = json.loads((await olga.cli("usage", "--json")).text)
    assert (figures(printed["by_budget"], "budget"), figures(printed["by_chat"], "chat")) == (by_budget, by_chat)
    text = (await olga.cli("usage", "--budget", "Room")).text
    assert all(words in text for words in ("Spent $6.00", "the month ends at $18.00"))
    assert "Did you mean room?" in (await olga.cli("usage", "--budget", "rooms")).text

    rows = list(csv.DictReader((await client.get("/spending/export", period="month")).raw.splitlines()))
    assert {(row["chat"], row["budgets"], float(row["month_end_usd"])) for row in rows} == {
        *((ADA, "harbour", 3), (ROOM, "harbour room", 6), (ROOM, "room", 12), ("console", "", 24))
    }
    page = (await client.get("/spending", period="month")).text
    assert all(words in page for words in ("By budget", "Ada (private)", "$45.00", "Heading for $9.00"))
    await olga.act("chat", chat="usage")
    said = olga.chat.messages[-1].text
    assert all(words in said for words in ("ends at $45.00", "harbour: $3.00, heading for $9.00", f"{ROOM}: $6.00"))

    await ben.act("chat", chat="budget harbour")
    said = ben.chat.messages[-1].text
    assert all(words in said for words in ("$3.00 of $8.00", "ends at $9.00, which is over", f"Ada ({ADA}): $3.00"))
    seen = [said, *[(await managers.get(path, budget="harbour")).text for path in ("/spending", "/spending/export")]]
    assert all("Ada" in one and "Olga" not in one and not re.search(r"\broom\b", one) for one in seen)
    found = (await ben.api("GET", "/usage?by=person&budget=harbour")).json
    assert figures(found["rows"], "key") == {ADA: (3, 9)}


async def test_in_a_group_nobody_is_shown_a_budgets_spending_or_another_chat(surfaces, purser):
    await add(purser, chats=[ROOM], managers=[BEN], monthly_usd=8)
    await spend(purser, 1.25, ADA, ROOM)
    await spend(purser, 2, BEN, "telegram:-777")
    ben = surfaces.ben.chat.in_group()
    for command in ("budget", "budget harbour", "usage"):
        await ben.command(command)
    await ben.sees(f"Your work here counts in harbour. This chat's id is {ROOM}")
    await ben.sees("Other chats: $2.00")
    assert ben.showing("1.25") == ben.showing("-777") == []


@pytest.mark.on_both_databases
async def test_an_admin_adds_changes_and_removes_a_budget_while_a_run_waits_for_it(surfaces, purser):
    olga, form = surfaces.olga, {"monthly_usd": "1", "people": ADA, "managers": BEN}
    await olga.act("console", console=("/budgets", {"name": " Café ", **form}))
    await spend(purser, 1)
    await olga.act("chat", chat="budget raise café by 0.000001")
    await surfaces.ada.chat.command("run compare X and Y")
    await surfaces.ben.chat.sees("café budget's monthly limit")
    version = re.search(r'name="version" value="(\w+)"', (await (await olga.client()).get("/budgets/café/edit")).text)[
        1
    ]

    changed = form | {"version": version, "monthly_usd": "0.50", "managers": "", "blueprints": "code"}
    await olga.act("console", console=("/budgets/café/edit", changed))
    assert "$1.00 of $0.50" in surfaces.ada.chat.messages[-1].text
    assert (await olga.console("/budgets/café/edit", changed | {"monthly_usd": "7"})).status == 409
    assert (await surfaces.ben.api("GET", "/budgets")).json == {"budgets": []}
    await olga.act("console", console=("/budgets/café/remove", {}))

    await surfaces.ada.chat.sees("The composed answer")
    assert [(entry.action, entry.detail) for entry in await surfaces.audit() if entry.subject == "café"] == [
        ("added a budget", "$1.00 a month, covering 1 person"),
        ("changed a budget", f"added the manager {BEN}"),
        ("raised a budget", "from $1.00 to $1.00, for this month only"),
        ("changed a budget", "monthly limit from $1.00 to $0.50"),
        ("changed a budget", "added the blueprint code"),
        ("changed a budget", f"removed the manager {BEN}"),
        ("removed a budget", "$0.50 a month, covering 1 person, 1 blueprint"),
    ]
    assert (await olga.api("GET", "/usage?budget=café")).json["total"]["spent_usd"] == 1


async def test_a_form_that_cannot_work_is_refused_with_its_reason(surfaces, purser):
    await add(purser)
    before = await surfaces.audit()
    for fields, reason in (
        ({"name": "two words"}, "Name: a budget's name is"),
        ({"name": "HARBOUR"}, "already a budget named harbour"),
        ({"people": ""}, "This budget covers nothing"),
        ({"monthly_usd": "lots"}, "Dollars a month: should be an amount"),
        ({"people": "101"}, "People: each should be a channel and an id"),
        ({"managers": ROOM}, "not the id of a person on Telegram"),
        ({"chats": "telegram:harbour"}, "not the id of a chat on Telegram"),
        ({"chats": "slack:C0123ABCD"}, "the config has no [slack]"),
        ({"blueprints": "reserch"}, "Did you mean research?"),
    ):
        refused = await surfaces.olga.console("/budgets", {"name": "new", "people": ADA, **fields})
        assert (refused.status in (400, 409), reason in refused.text) == (True, True), (fields, refused.text)
    assert await surfaces.audit() == before


async def test_the_console_leaves_the_configs_budget_alone_and_shows_what_it_hides(surfaces, purser):
    await add(purser)
    await purser.restart(budgets={"harbour": {"blueprints": ["code", "gone"], "monthly_usd": 3}})
    olga = await surfaces.olga.client()
    page = (await olga.get("/budgets")).text
    assert all(words in page for words in ("of $3.00", "was made here too", "no blueprint named gone"))
    assert (await olga.get("/budgets/harbour/edit")).status == 409

    assert [(await olga.post("/budgets/harbour/remove")).status for _ in range(2)] == [303, 409]
    page = (await olga.get("/budgets")).text
    assert ("of $3.00" in page, "was made here too" in page) == (True, False)


async def test_renaming_a_blueprint_never_takes_it_out_of_a_budget(surfaces, purser):
    await purser.restart(budgets={"fixed": {"blueprints": ["code"]}})
    await add(purser, blueprints=["data"])
    refused = await surfaces.olga.cli("blueprint", "rename", "code", "coding")
    assert (refused.status, "List coding there first" in refused.text) == (1, True)
    await surfaces.olga.act("cli", cli=("blueprint", "rename", "data", "tables"))
    assert (await purser.read(named.stored))["harbour"].blueprints == ("tables",)


@pytest.mark.usefixtures("telegram", "slack")
@pytest.mark.parametrize(
    ("chat", "reason"),
    [
        ("slak:C0123ABCD", r"has no \[slak\]"),
        ("slack:general", "not the id of a chat"),
        ("telegram:-1001:7", "not the id"),
    ],
)
def test_a_chat_in_the_config_that_could_never_match_is_refused(purser, chat, reason):
    assert loading.load(purser.write_config(budgets={"a": {"chats": ["slack:C0123ABCD", "slack:UADA", ROOM, ADA]}}))
    with pytest.raises(Refusal, match=rf"budgets\.a\.chats.*{reason}"):
        loading.load(purser.write_config(budgets={"a": {"chats": [chat]}}))


@pytest.mark.on_both_databases
async def test_a_person_in_a_budget_is_exported_and_erased_and_its_totals_stay(surfaces, purser, tmp_path):
    await add(purser, people=[ADA, BEN], chats=[BEN], managers=[BEN], monthly_usd=1)
    await spend(purser, 1, BEN, BEN)
    await surfaces.ada.chat.command("run compare X and Y")
    await surfaces.ben.chat.sees("limit is reached")
    await purser.settle()

    await surfaces.olga.act("cli", cli=("users", "export", BEN, str(tmp_path / "ben.zip")))
    with ZipFile(tmp_path / "ben.zip") as archive:
        listed = [json.loads(line)["list"] for line in archive.read("budget_entries.jsonl").splitlines()]
    assert sorted(listed) == ["chats", "managers", "people"]
    await surfaces.olga.act("cli", cli=("users", "erase", BEN, "--yes"))

    assert [table.name for table, rows in (await purser.read(everything)).items() if BEN in str(rows)] == []
    [left] = (await surfaces.olga.api("GET", "/budgets")).json["budgets"]
    assert (left["people"], left["managers"], left["month"]["spent_usd"]) == ([ADA], [], 1)
    await surfaces.olga.chat.press("Raise limit")
    await surfaces.ada.chat.sees("The composed answer")
