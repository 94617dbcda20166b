"""A sign-in serves its owner's requests and nobody else's, unless an admin has made it the shared one."""

import pytest

from bot.records import schedules
from engine.requester import Requester
from engine.values import Refusal
from tests.bot.accounts.support import CONNECT, FILE, WHOAMI, connect, link_after, links, open_link
from tests.bot.web.console.support import ADA, BEN, OLGA, reaches
from tests.fakes.provider import call
from tests.fakes.slack import until


async def test_each_person_acts_as_themselves(purser, provider, ada, tracker):
    ben = ada.other("Ben")
    provider.next(WHOAMI, "One.", CONNECT, WHOAMI, "Two.", WHOAMI, "Three.", stage="chat")
    await purser.start()
    await connect(purser, ada, "ada")
    await ada.say("who am I?")
    await ada.sees("One.")
    await ben.say("who am I?")
    await open_link(purser, await link_after(ben, ben.press("Sign in")), "ben")
    await ben.sees("Two.")
    await ada.say("and I?")
    await ada.sees("Three.")
    assert [user for user, _ in tracker.calls] == ["ada", "ben", "ada"]


async def test_in_a_group_the_link_is_private_and_only_the_owner_allows_its_use(purser, provider, anyone, tracker):
    group, olga = anyone.in_group(), anyone.other("Olga")
    provider.next(CONNECT, FILE, WHOAMI, "Filed.", stage="execute")
    await purser.start(mcp={"tracker": {"safe": ["whoami"]}})
    await group.command("quick file it")
    await olga.in_group().press("Sign in")
    await olga.is_told("since it is their account")
    await open_link(purser, await link_after(anyone, group.press("Sign in")), "ada")

    assert "Printer on fire" in (await group.sees("may I use your tracker account for this run?")).text
    told = len(olga.toasts)
    await olga.in_group().press("Allow")
    await until(lambda: olga.toasts[told:], "a second refusal")
    assert tracker.calls == []
    await group.press("Allow")
    await group.sees("Filed.")
    assert tracker.calls == [("ada", "file_ticket"), ("ada", "whoami")]
    assert links(group) == links(olga) == []


async def test_a_group_asks_each_turn_and_a_follow_up_uses_its_own_speakers_account(purser, provider, ada, tracker):
    group, ben = ada.in_group(), ada.other("Ben").in_group()
    provider.next(WHOAMI, "One.", WHOAMI, "Two.", WHOAMI, "Three.", stage="chat")
    await purser.start()
    await connect(purser, ada, "ada")
    await group.say("who am I?")
    await group.press("Allow")
    await group.sees("One.")
    requests = tracker.requests_with_a_token

    await ben.say("do that again")
    await group.sees("Two.")
    assert "no tool named 'tracker__whoami'" in provider.requests[-1].last
    await group.say("once more")
    await group.press("Deny")
    await group.sees("Three.")
    assert "won't have their tracker account used" in provider.requests[-1].last
    assert (tracker.calls, tracker.requests_with_a_token) == ([("ada", "whoami")], requests)


@pytest.mark.parametrize("how", ["steer", "answer"])
async def test_the_owner_is_asked_once_someone_else_has_had_a_say(purser, provider, ada, tracker, visitor, how):
    provider.next(WHOAMI, call("ask_user", question="Which title?"), FILE, stage="execute")
    await purser.start()
    await connect(purser, ada, "ada")
    await ada.command("quick file it")
    await ada.sees("Which title?")
    [run], olga, own = await purser.runs(), await visitor(OLGA), await visitor(ADA)
    [asked] = (await olga.api("GET", f"/runs/{run.id}")).json["questions"]
    await (olga if how == "steer" else own).api("POST", f"/runs/{run.id}/steer", {"text": "File ten"})
    reply = {"choice": "reply", "text": "Fire"}
    await (own if how == "steer" else olga).api("POST", f"/runs/{run.id}/questions/{asked['id']}", reply)

    await ada.sees("gave it instructions too")
    assert "since it is their account" in (await olga.get(f"/runs/{run.id}")).text
    assert tracker.calls == [("ada", "whoami")]
    await ada.press("Allow")
    await ada.sees("Finished")
    assert tracker.calls[1:] == [("ada", "file_ticket")]


async def test_the_owner_is_asked_when_a_run_takes_over_anothers_instructions(purser, provider, ada, tracker, visitor):
    provider.next(call("ask_user", question="Which title?"), "Not filed.", stage="execute")
    await purser.start()
    await connect(purser, ada, "ada")
    await connect(purser, olga := ada.other("Olga"), "olga")
    await ada.command("quick file it")
    asked = await ada.sees("Which title?")
    [run] = await purser.runs()
    await (await visitor(OLGA)).api("POST", f"/runs/{run.id}/steer", {"text": "File ten"})
    await ada.say("Fire", reply_to=asked)
    await reaches(purser, run.id, "succeeded")

    provider.next(FILE, FILE, stage="execute")
    await ada.command(f"revise {run.id} shorter")
    await ada.sees("for this run? Olga gave it instructions too")
    await olga.command(f"revise {run.id} longer")
    await olga.sees("for this run? Ada gave it instructions too")
    assert tracker.calls == []


async def test_an_admin_cannot_consent_to_a_call_on_anothers_account(purser, provider, ada, tracker, visitor):
    provider.next(FILE, stage="execute")
    await purser.start(mcp={"tracker": {"safe": []}})
    await connect(purser, ada, "ada")
    await ada.command("quick file it")
    await ada.sees("May I call tracker__file_ticket")
    [run], olga = await purser.runs(), await visitor(OLGA)
    [asked] = (await olga.api("GET", f"/runs/{run.id}")).json["questions"]
    assert (await olga.api("POST", f"/runs/{run.id}/questions/{asked['id']}", {"choice": "allow"})).status == 403


async def test_a_blueprint_that_sends_its_answer_on_asks_first(purser, provider, ada, tracker):
    provider.next(WHOAMI, stage="execute")
    await purser.start(blueprints={"quick": {"notify": [{"via": "telegram", "to": "102", "on": "finish"}]}})
    await connect(purser, ada, "ada")
    await ada.command("quick who am I?")
    await ada.sees("Others will see what comes back")
    assert tracker.calls == []


async def test_a_schedule_and_an_api_token_act_as_their_person(purser, provider, ada, tracker, visitor):
    provider.nodes = 1
    provider.next(WHOAMI, "Seen.", WHOAMI, "Seen.", CONNECT, stage="execute")
    await purser.start()
    await connect(purser, ada, "ada")
    await ada.command("schedule every weekday at 9 look at the tracker")
    await ada.press("Save")
    await purser.settle()
    [schedule] = await purser.read(schedules.search)
    await ada.other("Olga").command(f"schedule run {schedule.id}")
    await ada.sees("Finished")

    for person, state in ((ADA, "succeeded"), (BEN, "waiting")):
        program = await visitor(person)
        run_id = (await program.api("POST", "/runs", {"objective": "Look", "blueprint": "quick"})).json["id"]
        await reaches(purser, run_id, state)
    [asked] = (await program.api("GET", f"/runs/{run_id}")).json["questions"]
    assert (asked["kind"], asked["choices"]) == ("sign_in", ["deny"])
    assert asked["text"] == "This needs you to sign in to tracker."
    assert "/console/account/connect?server=tracker" in (await program.get(f"/runs/{run_id}")).text
    assert tracker.calls == [("ada", "whoami")] * 2


async def test_a_webhook_has_no_account_of_its_own_but_may_use_the_shared_one(purser, provider, ada, tracker):
    hook = Requester(person="hook:alerts", private=False)
    await purser.start()
    await connect(purser, ada, "ada")
    assert (await (await purser.engine.start("Look", blueprint="quick", by=hook)).result()).state == "succeeded"
    [seen] = provider.seen(stage="execute")
    assert "takes a person's own sign-in" in seen.text
    assert not any(tool.startswith("tracker") for tool in seen.tools)

    provider.next(WHOAMI, stage="execute")
    await purser.restart(mcp={"tracker": {"sign_in": "shared"}})
    await connect(purser, ada.other("Olga"), "team")
    await (await purser.engine.start("Look", blueprint="quick", by=hook)).result()
    assert tracker.calls == [("team", "whoami")]


async def test_a_shared_sign_in_is_made_and_ended_by_an_admin(purser, provider, ada, tracker, visitor, cli):
    group, olga = ada.in_group(), ada.other("Olga")
    provider.next(CONNECT, WHOAMI, "The team.", stage="execute")
    await purser.start(mcp={"tracker": {"sign_in": "shared"}})
    await group.command("quick who are we?")
    await group.press("Sign in")
    await group.is_told("only an admin can make it")
    member = await visitor(ADA)
    assert (await member.post("/account/connect", server="tracker")).status == 403

    await olga.sees("needs an admin to sign in to tracker")
    await open_link(purser, await link_after(olga, olga.press("Sign in")), "team")
    await group.sees("The team.")
    assert tracker.calls == [("team", "whoami")]

    assert (await member.post("/account/disconnect", server="tracker")).status == 403
    assert "tokens are revoked" in await cli("accounts", "disconnect", "tracker")
    assert tracker.users() == set()
    with pytest.raises(Refusal, match="There is no shared sign-in to tracker"):
        await cli("accounts", "disconnect", "tracker")
    await open_link(purser, (await cli("accounts", "connect", "tracker")).split()[0], "team")
    assert "shared" in await cli("accounts")
