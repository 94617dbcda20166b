import pytest

from bot.cli.setup.trials import PAYER
from bot.records import people
from engine.money import dollars
from engine.run import lifecycle
from tests.fakes.slack import until


async def test_commands_answer_during_a_run_and_call_no_model(purser, provider, anyone):
    provider.hold()
    await purser.start()
    await anyone.command("run compare X and Y")
    await provider.arrival()
    [run] = await purser.runs()
    for command, words in {
        "HELP": "Start a run",
        "status": "1 unfinished run",
        f"status {run.id.upper()}": "on the blueprint default",
        "runs": "compare X and Y · running",
        "usage": "Ada spent",
        "usage year": "today, week or month",
        "use": "← in use",
        "use reserch": "research",
        "steer": "Say what to change",
        "stop nothing": "There is no run nothing",
        "users": "Only an admin",
        "budget": "You manage no budget",
        "limit": "usage shows what is spent",
        "run --cap 0.20 a note": "cap comes from its blueprint",
        "run —cap 0.20 a note": "cap comes from its blueprint",
        "new": "new conversation",
        "stop": "Ada stopped it",
    }.items():
        await purser.settle(jobs_too=False)
        before = len(anyone.messages)
        await anyone.command(command)
        await purser.settle(jobs_too=False)
        [reply] = anyone.texts[before:]
        assert words in reply, command
    assert len(provider.requests) == 1


async def test_a_misspelt_command_gets_a_suggestion(purser, provider, anyone):
    await purser.start()
    await anyone.command("stpo")
    assert (await anyone.sees("Did you mean")).text.endswith(("/stop?", "/purser stop?"))
    await purser.settle()
    assert not provider.requests


async def test_telegram_gets_the_command_menu(purser, telegram):
    await purser.start()
    assert {"run", "stop", "help"} <= (await until(lambda: telegram.commands, "the menu")).keys()


async def test_use_chooses_the_blueprint_for_one_chat(purser, anyone):
    await purser.start(blueprints={"brief": {"description": "Short work"}})
    await anyone.command("use Brief")
    await anyone.sees("Runs here now use brief")
    await anyone.command("run mine")
    await anyone.other("Ben").command("run his")
    await purser.settle()
    assert {run.objective: run.blueprint for run in await purser.runs()} == {"mine": "brief", "his": "default"}


async def test_too_much_text_is_refused(purser, provider, anyone):
    await purser.start(limits={"max_text_chars": 100})
    await anyone.say("a" * 101)
    await anyone.command("run " + "a" * 101)
    await purser.settle()
    assert len(anyone.showing("That is 101 characters, and the limit is 100")) == 2
    assert not provider.requests


async def test_too_many_runs_are_refused(purser, provider, anyone):
    provider.hold()
    await purser.start(limits={"max_runs_per_user": 1})
    await anyone.command("run one")
    await anyone.command("run two")
    await anyone.sees("limit of 1 unfinished run")
    assert [run.objective for run in await purser.runs()] == ["one"]


async def test_usage_shows_an_admin_everyone_by_name(purser, anyone):
    admin = anyone.other("Olga")
    await purser.start()
    await anyone.command("run compare X and Y")
    await purser.settle()
    await admin.command("usage today")
    report = (await admin.sees("Everyone spent")).text
    assert all(words in report for words in ("By day", f"Ada ({anyone.person})", "compare X and Y", "execute: $"))


async def test_usage_counts_an_open_call_alike_in_its_headline_and_its_bars(purser, provider, ada):
    provider.hold()
    await purser.start()
    await ada.command("run compare X and Y")
    await provider.arrival()
    [run] = await purser.runs()
    await ada.command("usage")
    held = dollars(run.held)
    report = await ada.sees(f"Ada spent at most {held} ($0.00 billed, {held} assumed)")
    assert f"at most {held} of $100.00 ($0.00 billed, {held} assumed)" in report.text


async def test_usage_names_the_trial_calls(purser, ada):
    await purser.start()
    await purser.write(lambda db: lifecycle.start(db, purser.engine.services, lifecycle.Order("a trial", PAYER)))
    await purser.settle()
    await (olga := ada.other("Olga")).command("usage")
    await olga.sees("set-up and doctor: $")


async def test_in_private_an_admin_sees_everyones_runs_and_a_member_their_own(purser, ada):
    olga, ben = ada.other("Olga"), ada.other("Ben")
    await purser.start(blueprints={"default": {"budget": {"cap_usd": 0.001}}}, limits={"max_runs_per_user": 11})
    for number in range(11):
        await ada.command(f"run task {number}")
    await purser.settle()
    for person in (olga, ben):
        await person.command("status")
        await person.command("runs")
    await purser.settle()
    status, recent = olga.texts
    assert "11 unfinished runs" in status
    assert "and 1 more" in status
    assert status.count("· Ada") == recent.count("· Ada") == 10
    assert not ben.showing("task")


@pytest.mark.parametrize("presser", ["Ben", "Eve"])
async def test_forged_presses_change_and_show_nothing(purser, provider, anyone, presser):
    await purser.start(blueprints={"default": {"budget": {"cap_usd": 0.001}}})
    await anyone.command("run a private matter")
    approve, stop = (await anyone.sees("The next step could pass the cap")).buttons.values()
    [run] = await purser.runs()
    forger = anyone.other(presser)
    await forger.command("help")
    await purser.settle()
    [own] = forger.messages

    payloads = [approve, stop, *(f"{verb}:{run.id}" for verb in ("details", "parts", "again"))]
    payloads += ["admit:X", "refuse:", "answer:", "answer:x:reply:9", "held:1:yes", "held:²:no", "stop", "?", ":"]
    payloads += ["forget:", "forget:x:erase"]
    for payload in payloads:
        await forger.press_payload(own, payload)
    await until(lambda: len(forger.toasts) == len(payloads), "a refusal of each")
    await purser.settle()
    assert await purser.runs() == [run]
    assert len(forger.messages) == 1
    assert not any("private matter" in toast or "internal error" in toast for toast in forger.toasts)
    assert not provider.requests


async def test_a_requester_cannot_forge_another_choice(purser, ada):
    await purser.start(blueprints={"default": {"budget": {"cap_usd": 0.001}}})
    await ada.command("run compare X and Y")
    question = await ada.sees("The next step could pass the cap")
    approve, _ = question.buttons.values()
    before = await purser.runs()
    for choice in ("lifted", "allow", "reply:0", ""):
        await ada.press_payload(question, approve.removesuffix("approve") + choice)
    await purser.settle()
    assert [run.cap for run in await purser.runs()] == [run.cap for run in before]
    assert (await ada.sees("The next step could pass the cap")).buttons == question.buttons


async def test_a_long_list_of_people_says_that_it_is_cut_short(purser, ada):
    await purser.start()
    await purser.write(lambda db: [people.change(db, f"telegram:{900 + n}", role="member") for n in range(50)])
    await (olga := ada.other("Olga")).command("users")
    assert (await olga.sees("more. purser users lists them all")).text.count("telegram:") == 40
