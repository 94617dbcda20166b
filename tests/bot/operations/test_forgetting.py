"""Retention, and one person's export and erasure."""

import json
import time
from zipfile import ZipFile

import pytest
from sqlalchemy import Engine, event, insert, select, update

from bot.actions.backup import copying
from bot.actions.privacy import retention
from bot.config.operations import RetentionSettings
from bot.records import audit, chats, erasure, outbox, people, personal_data
from channels.messages import Address, File, Outgoing
from engine.budget import assumed
from engine.learning.learner import learn
from engine.run import feedback, lifecycle, starting
from engine.store import tables as t
from engine.values import Refusal
from tests.bot.web.console.support import ADA, BEN, reaches, requester, start_run
from tests.fakes.provider import Failure, call, node, plan, verdict

DAY = 86_400
EXPIRE = {t.events, t.questions, t.candidates, t.past}
TIDIED_ANYWAY = {
    t.hooks,
    t.hook_deliveries,
    t.inbox,
    t.outbox,
    t.schedules,
    t.watched_pages,
    t.waiters,
    t.credentials,
    t.model_availability,
    t.model_outcomes,
}
KEPT = {
    *(t.jobs, t.runs, t.accounts, t.calls, t.feedback, t.audit, t.people, t.personal_keys, t.memories, t.chats),
    *(t.blueprints, t.revisions, t.skill_versions, t.skill_files, t.skill_reports, t.skill_uses, t.facts),
    *(t.budgets, t.budget_entries, t.spending_sums),
    *(t.grants, t.oauth_records),
    *(t.library_shelves, t.library_documents, t.library_passages, t.library_vectors),
}


@pytest.fixture(params=["sqlite", "postgres"])
def on_each_database(request, purser):
    if request.param == "postgres":
        purser.write_config(database_url=request.getfixturevalue("postgres_url"))


def everything(connection):
    return {
        table: [*map(tuple, connection.execute(select(table).order_by(*table.primary_key)))]
        for table in t.metadata.tables.values()
    }


async def sweep(purser, days_later, **settings):
    now = time.time() + days_later * DAY
    return await retention.sweep(purser.engine.store, purser.config.data_dir, RetentionSettings(**settings), now)


def test_every_table_is_accounted_for():
    """A new table needs a decision on export, erasure and retention, and a word in docs/operations.md."""
    tables, none = set(t.metadata.tables.values()), frozenset()
    personal = set(personal_data.PersonalData("a:b", none, none, (), none, none).rows())
    assert personal ^ set(personal_data.IMPERSONAL) ^ set(personal_data.MIXED) == tables
    assert set(erasure.DELETED) ^ set(erasure.MADE_ANONYMOUS) == personal
    assert tables == EXPIRE ^ TIDIED_ANYWAY ^ KEPT


async def test_retention_spares_totals_and_unfinished_work(purser, provider, ada, cli, on_each_database):
    await purser.start()
    await ada.say("the word is marzipan")
    await ada.upload("notes.txt", b"notes", "/run compare X and Y")
    await purser.settle()
    await purser.restart(blueprints={"default": {"budget": {"cap_usd": 0.001}}})
    await ada.other("Ben").upload("his.txt", b"his", "/run wait for me")
    await purser.settle()
    parked, done = await purser.runs()
    before = await purser.read(everything)
    assert await sweep(purser, 999) == await sweep(purser, 29, journal_days=30) == retention.Removed()

    assert (await sweep(purser, 31, journal_days=30)).journals == 2
    after = await purser.read(everything)
    assert [table.name for table in KEPT - {t.jobs} if after[table] != before[table]] == []
    assert "marzipan" not in str([after[table] for table in EXPIRE])
    assert {*before[t.events]} & {*after[t.events]} == {row for row in before[t.events] if row[0] == parked.id}
    assert [folder.name for folder in purser.config.data_dir.glob("workspaces/*")] == [parked.id]
    assert await sweep(purser, 31, journal_days=30) == retention.Removed()

    assert "journal and files have been removed" in await cli("show", done.id)
    await ada.press("Run again")
    await ada.is_told("has been removed")
    await ada.say("hello again")
    await ada.sees("hello again")
    assert ada.showing("marzipan")  # the new reply took no old one's place


@pytest.mark.parametrize("how", ["retention", "erasure"])
async def test_a_providers_complaint_is_exported_and_goes_with_the_journal(
    purser, provider, cli, tmp_path, how, on_each_database
):
    await purser.start()
    provider.next(Failure(500, "It choked on marzipan"), stage="plan")
    run_id = await start_run(purser, ADA, "x", "succeeded")
    await purser.settle()
    shared = {"name": "breaker default", "state": "{}", "reason": '"marzipan"', "changed_at": time.time()}
    await purser.write(lambda connection: connection.execute(insert(t.model_availability).values(shared)))
    before = await purser.read(everything)
    assert {table for table, rows in before.items() if "marzipan" in str(rows)} >= {t.calls, t.model_outcomes}

    await cli("users", "export", ADA, tmp_path / "ada.zip")
    with ZipFile(tmp_path / "ada.zip") as archive:
        [run], calls = ([*map(json.loads, archive.open(f"{name}.jsonl"))] for name in ("runs", "calls"))
    [failed] = [one for one in calls if one["failure"]]
    assert "marzipan" in failed["failure"]
    assert (failed["own_key"], failed["blueprint"]) == (False, run["blueprint_id"])

    lost = await purser.read(lambda connection: assumed.after_failures(connection, run_id))
    await (sweep(purser, 31, journal_days=30) if how == "retention" else cli("users", "erase", ADA, "--yes"))
    assert "marzipan" not in str(await purser.read(everything))
    assert await purser.read(lambda connection: assumed.after_failures(connection, run_id)) == lost > 0


async def test_erasure_leaves_what_is_stored_about_others_requests(purser, provider, cli, on_each_database):
    services = (await purser.start()).engine.services

    async def start(person):
        async with starting.prepared(services, requester(person), starting.NewRun("x"), "key") as ready:
            await purser.write(lambda connection: starting.start(connection, services, ready))
        await reaches(purser, ready.order.id, "succeeded")
        return ready.digest, f"order:{ready.order.id}"

    await start(ADA)
    provider.next(Failure(500, "It choked on toffee"), stage="plan")
    digest, name = await start(BEN)
    await purser.settle()

    await cli("users", "erase", ADA, "--yes")
    left = await purser.read(everything)
    assert [fact for fact in left[t.facts] if digest in fact] == [(name, digest)]
    assert "toffee" in str(left[t.calls])
    assert "toffee" in str(left[t.model_outcomes])


async def test_a_conversation_that_goes_on_loses_only_old_complaints(purser, provider, ada):
    await purser.start()
    for word in ("marzipan", "toffee"):
        provider.next(Failure(500, f"It choked on {word}"), stage="chat")
        await ada.say("hello")
        await purser.settle()

    def age(connection):
        connection.execute(update(t.calls).where(t.calls.c.failure.contains("marzipan")).values(started_at=0))

    await purser.write(age)
    await sweep(purser, 0, journal_days=30)
    left = str((await purser.read(everything))[t.calls])
    assert ("marzipan" in left, "toffee" in left) == (False, True)


async def test_files_stay_while_a_message_needs_them(purser, ada):
    await purser.start()
    await ada.command("run compare X and Y")
    await purser.settle()
    [run], workspaces = await purser.runs(), purser.engine.services.workspaces
    file = File(name="a", path=workspaces.path(workspaces.store(run.id, "a", b"made")))
    await purser.write(lambda c: outbox.put(c, Address(channel="email", chat="x"), Outgoing(files=(file,)), "late"))
    await sweep(purser, 9, workspace_days=7)
    assert file.path.exists()
    await purser.write(lambda c: outbox.record(c, outbox.in_slot(c, "late"), state="sent"))
    assert (await sweep(purser, 9, workspace_days=7)).journals == 0
    assert not file.path.exists()


async def test_a_runs_files_stay_until_its_revision_ends(purser, provider, on_each_database):
    services = (await purser.start()).engine.services
    first = await start_run(purser, ADA, "x", "succeeded")
    await purser.settle()
    file = services.workspaces.path(services.workspaces.store(first, "a", b"made"))
    provider.next(call("ask_user", question="How short?"), stage="execute")
    order = await feedback.revision(services, first, "Shorter", requester(ADA), "second")
    await purser.write(lambda connection: feedback.revise(connection, services, order))
    await reaches(purser, "second", "waiting")
    await sweep(purser, 9, workspace_days=7)
    assert file.exists()
    await purser.write(lambda connection: lifecycle.stop(connection, "second", requester(ADA)))
    await sweep(purser, 9, workspace_days=7)
    assert not file.exists()


async def test_a_sweep_reads_jobs_in_the_order_of_its_pages(purser):
    """By any other index, each page would read every job."""
    await purser.start()
    asked = []

    def note(_, __, statement, parameters, *___):
        asked.append((statement, parameters))

    event.listen(Engine, "before_cursor_execute", note)
    try:
        await sweep(purser, 0, journal_days=30)
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    [(page, parameters)] = [one for one in asked if "last_event" in one[0]]
    steps = await purser.read(lambda c: c.exec_driver_sql(f"EXPLAIN QUERY PLAN {page}", parameters).all())
    assert "(id>?)" in steps[0].detail


async def test_export_and_erasure(purser, ada, cli, tmp_path, on_each_database):
    ben, services = ada.other("Ben"), (await purser.start()).engine.services
    await purser.write(lambda c: services.keys.put(c, ada.person, "default", "sk-her-own-key"))
    for who, text in ((ada, "marzipan"), (ada.in_group(), "nougat"), (ben.in_group(), "fudge"), (ben, "toffee")):
        await who.say(text)
        await purser.settle()
    await ada.upload("notes.txt", b"praline", "/run compare truffles")
    await purser.settle()

    await cli("users", "export", ada.person, tmp_path / "ada.zip")
    with ZipFile(tmp_path / "ada.zip") as archive:
        exported = b"".join(map(archive.read, archive.namelist())).decode()
    hers = ("marzipan", "nougat", "praline", "truffles", ada.person)
    assert [word for word in hers if word not in exported] == []
    assert [word for word in ("fudge", "toffee", ben.person, "sealed") if word in exported] == []

    before = await purser.read(copying.tally)
    await purser.stop()
    assert "loses its whole history, for everyone" in await cli("users", "erase", ada.person)  # which gets no answer
    await cli("users", "erase", ada.person, "--yes")
    on_disk = b"".join(path.read_bytes() for path in purser.config.data_dir.rglob("*") if path.is_file())
    assert [word for word in hers if word.encode() in on_disk] == []
    await purser.start()
    after, left = await purser.read(copying.tally), str(await purser.read(everything))
    assert (after.spent, after.accounts, after.rows["calls"]) == (before.spent, before.accounts, before.rows["calls"])
    assert [word for word in (*hers, '"Ada"', "'Ada'") if word in left] == []
    assert "toffee" in left
    assert "(erased)" in await cli("show", (await purser.runs())[0].id)
    await ben.in_group().say("still here")
    await ben.in_group().sees("still here")


async def test_erasure_reaches_what_learning_copied(purser, provider, ada, cli, tmp_path, on_each_database):
    def learning(seen):
        if "submit_skill" in seen.tools:
            return call("submit_skill", name="compare-prices", description="Compare.", instructions="Use a table.")
        return verdict(True, "Fine gingerbread") if "submit_verdict" in seen.tools else None

    async def accepted(who, task):
        provider.next(plan(node("n1", title=task, task=task, produces=task, guidance=task)), stage="plan")
        await who.command("run something")
        await purser.settle()
        await who.press("Accept")
        await purser.settle()

    await purser.start(telegram={"admins": []})  # a notice in an admin's chat is beyond erasure
    provider.script = learning
    await accepted(ada, "liquorice")
    assert (await learn(purser.engine.services)).for_review
    await accepted(ada, "fondant")
    await accepted(ada.other("Ben"), "toffee")
    provider.next(Failure(400), Failure(400), stage="learn")
    await learn(purser.engine.services)
    await ada.press("Revise")
    await purser.settle()
    before = await purser.read(everything)
    learners = {job[0] for job in before[t.jobs] if job[1] == "learning"}
    assert "fondant" in str([event for event in before[t.events] if event[0] in learners])

    await cli("users", "export", ada.person, tmp_path / "ada.zip")
    with ZipFile(tmp_path / "ada.zip") as archive:
        assert b"liquorice" in archive.read("skill_replays.jsonl")
    await cli("users", "erase", ada.person, "--yes")
    after = await purser.read(everything)
    assert [word for word in ("liquorice", "fondant", ada.person) if word in str(after)] == []
    assert "gingerbread" in str(before[t.skill_reports])
    assert "gingerbread" not in str(after[t.skill_reports])
    assert "1 of 1 passed" in await cli("skills", "show", "compare-prices")

    asked = len(provider.requests)
    await learn(purser.engine.services)
    assert "toffee" in provider.requests[asked].text


async def test_links_exports_and_erasures_are_audited(purser, ada, cli, tmp_path):
    await purser.start()
    await ada.say("hello")
    await purser.settle()
    await cli("users", "link")
    await cli("users", "export", ada.person, tmp_path / "ada.zip")
    await cli("users", "erase", ada.person, "--yes")
    assert [(e.action, e.subject[:7]) for e in await purser.read(lambda c: audit.entries(c, None, 9))] == [
        ("erased a person", "erased:"),
        ("exported the data of", "erased:"),
        ("made an admin link", ""),
    ]


async def test_erasure_waits_for_runs_and_lets_nobody_back_in(purser, ada, cli):
    await purser.start(blueprints={"default": {"budget": {"cap_usd": 0.001}}})
    await ada.command("run compare X and Y")
    await purser.settle()
    with pytest.raises(Refusal, match="unfinished runs"):
        await cli("users", "erase", ada.person, "--yes")
    with pytest.raises(Refusal, match="Nothing is held"):
        await cli("users", "erase", "telegram:10", "--yes")
    await cli("users", "remove", ada.person)
    await cli("users", "erase", ada.person, "--yes")
    assert await purser.read(lambda c: people.role(c, purser.config, ada.person)) == "removed"


async def test_erasure_reaches_presses_and_replies_in_groups(purser, anyone, cli, on_each_database):
    await purser.start(blueprints={"default": {"budget": {"cap_usd": 0.001}}})
    in_group = anyone.in_group()
    await anyone.command("run compare X and Y")
    await anyone.press("Approve")
    await purser.settle()
    for command in ("usage", "schedule every day at 9 order marzipan"):
        await in_group.command(command)
    await in_group.press("Save")
    await anyone.command("stop")
    await purser.settle()
    traces = ["marzipan", "Ada", *(["UADA"] if anyone.id == "UADA" else [])]
    before = str(await purser.read(everything))
    assert [word for word in traces if word in before] == traces

    await cli("users", "erase", anyone.id, "--yes")
    after = str(await purser.read(everything))
    assert [word for word in traces if word in after] == []


@pytest.mark.on_both_databases
async def test_a_person_whose_id_begins_with_anothers_keeps_their_chat(purser):
    await purser.start()
    short, long = (Address(channel="matrix", chat=who, thread="$1") for who in ("@ada:host", "@ada:host:8448"))

    def theirs(connection):
        for address in (short, long):
            people.change(connection, address.chat_key, name="Ada")
            chats.use_model(connection, address, "default")
        rows = personal_data.find(connection, short.chat_key).rows()
        return connection.scalars(select(t.chats.c.key).where(rows[t.chats])).all()

    assert await purser.write(theirs) == [short.key]
