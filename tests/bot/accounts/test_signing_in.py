"""Work that waits for a sign-in to an MCP server, and goes on after it."""

import time

import pytest

from tests.bot.accounts.support import (
    CONNECT,
    FILE,
    WHOAMI,
    configure,
    connect,
    link_after,
    links,
    open_link,
    to_service_and_back,
)
from tests.bot.web.console.support import ADA, BEN, client, reaches
from tests.fakes.oauth_server import running_tracker
from tests.fakes.provider import node, plan
from tests.fakes.slack import until


async def test_a_run_waits_across_a_restart_and_learns_the_tools(purser, provider, anyone, tracker):
    provider.next(CONNECT, WHOAMI, "You are Ada there.", stage="execute")
    await purser.start()
    await anyone.command("quick who am I on the tracker?")
    await anyone.sees("This needs you to sign in to tracker")
    await anyone.sees("Waiting for a sign-in")
    await purser.restart()

    page = await open_link(purser, await link_after(anyone, anyone.press("Sign in")), "ada")

    assert "has gone on" in page.text
    await anyone.sees("You are Ada there.")
    await anyone.sees("signed in to tracker")
    before, after, last = provider.seen(stage="execute")
    assert ("tracker__whoami" in before.tools, "tracker__whoami" in after.tools) == (False, True)
    assert "You are ada, with the token [secret]" in last.text
    assert tracker.calls == [("ada", "whoami")]


@pytest.mark.on_both_databases
async def test_a_chat_turn_waits_and_the_browser_comes_back_after_a_restart(purser, provider, ada, tracker, visitor):
    provider.next(CONNECT, WHOAMI, "Ada it is.", WHOAMI, "Still Ada.", stage="chat")
    await purser.start()
    await ada.say("who am I?")
    await ada.sees("needs you to sign in")
    browser = await visitor(ADA)
    back = await to_service_and_back(browser, "ada")
    await purser.restart()

    assert "Connected to tracker" in (await browser.send("GET", back)).text
    await ada.sees("Ada it is.")
    assert "Connected to tracker" in (await browser.send("GET", back)).text  # the page is loaded again
    await ada.say("and now?")
    await ada.sees("Still Ada.")
    assert "tracker__connect_account" not in provider.requests[-1].tools
    assert tracker.calls == [("ada", "whoami")] * 2


async def test_nodes_that_work_side_by_side_ask_once(purser, provider, ada, tracker):
    provider.next(plan(node("n1"), node("n2")), stage="plan")
    for name in ("n1", "n2"):
        provider.next(CONNECT, WHOAMI, stage="execute", node=name)
    await purser.start()
    await ada.command("run look twice")
    await purser.settle()
    assert len(ada.showing("needs you to sign in")) == 1
    await connect(purser, ada, "ada")
    await ada.sees("Finished")
    assert len(tracker.calls) == 2


async def test_a_sign_in_made_while_the_model_thinks_is_taken_up(purser, provider, ada, tracker):
    provider.next(CONNECT, WHOAMI, stage="execute")
    gate = provider.hold(stage="execute")
    await purser.start()
    await ada.command("quick who am I?")
    await provider.arrival(stage="execute")
    await connect(purser, ada, "ada")
    gate.open()
    await ada.sees("Finished")
    assert tracker.calls == [("ada", "whoami")]


@pytest.mark.parametrize("setting", [{}, {"sign_in": "personal"}])
async def test_a_server_that_lists_its_tools_to_anyone_asks_at_the_call(purser, provider, ada, tracker, setting):
    tracker.lists_to_anyone = True
    provider.next(FILE, stage="execute")
    await purser.start(mcp={"tracker": setting})
    await ada.command("quick file it")
    await open_link(purser, await link_after(ada, ada.press("Sign in")), "ada")
    await ada.sees("Finished")
    assert tracker.calls == [("ada", "file_ticket")]


async def test_declining_goes_on_without_it_and_is_not_asked_again(purser, provider, ada, tracker):
    provider.next(CONNECT, CONNECT, "I could not look.", stage="execute")
    await purser.start()
    await ada.command("quick who am I?")
    await ada.press("Go on without it")
    await ada.sees("I could not look.")
    assert provider.seen(stage="execute")[-1].text.count("chose not to sign in to tracker") == 2


async def test_a_refusal_at_the_service_leaves_the_run_waiting_until_it_expires(purser, provider, ada, tracker):
    provider.next(CONNECT, stage="execute")
    await purser.start()
    await ada.command("quick who am I?")
    page = await open_link(purser, await link_after(ada, ada.press("Sign in")), "")
    assert (page.status, "Access was not granted" in page.text, "Try again" in page.text) == (400, True, True)
    [run] = await purser.runs()
    assert run.state == "waiting"

    await purser.stop()
    purser.clock = lambda: time.time() + 30 * 86_400
    await purser.start()
    await ada.sees("The question about tracker expired")
    await reaches(purser, run.id, "stopped")


async def test_tokens_are_refreshed_without_a_word(purser, provider, ada, tracker):
    provider.next(WHOAMI, "First.", WHOAMI, "Second.", stage="chat")
    await purser.start()
    await connect(purser, ada, "ada")
    for answer in ("First.", "Second."):
        tracker.access.clear()
        await ada.say("who am I?")
        await ada.sees(answer)
    assert (tracker.refreshes, len(tracker.calls)) == (2, 2)
    assert not any(token in seen.text for token in tracker.issued for seen in provider.requests)


async def test_a_call_that_finds_the_sign_in_revoked_is_made_once_after_a_new_one(purser, provider, ada, tracker):
    provider.next(FILE, stage="execute")
    await purser.start()
    await connect(purser, ada, "ada")
    tracker.access.clear()
    tracker.refresh.clear()
    await ada.command("quick file it")
    await ada.sees("The sign-in to tracker has ended")
    await ada.command("accounts")
    await ada.sees("needs signing in again")
    await purser.restart()
    await open_link(purser, await link_after(ada, ada.press("Sign in")), "ada")
    await ada.sees("Finished")
    assert tracker.calls == [("ada", "file_ticket")]
    assert "Filed: Printer on fire" in provider.seen(stage="execute")[-1].text


async def test_a_call_that_needs_more_access_asks_for_it(purser, provider, ada, tracker):
    tracker.filing_needs = "write"
    provider.next(FILE, WHOAMI, "Only looked.", FILE, "Filed it.", stage="chat")
    await purser.start()
    await connect(purser, ada, "ada")
    await ada.say("file it")
    await ada.sees("needs more access")
    await ada.press("Go on without it")
    await ada.sees("Only looked.")
    await ada.say("file it after all")
    await purser.settle()
    await open_link(purser, await link_after(ada, ada.press("Sign in")), "ada")
    await ada.sees("Filed it.")
    assert tracker.calls == [("ada", "whoami"), ("ada", "file_ticket")]


async def test_only_the_session_that_began_a_sign_in_can_finish_it(purser, tracker, visitor):
    await purser.start()
    browser = await visitor(ADA)
    back = await to_service_and_back(browser, "ada")
    for other in (await visitor(BEN), await visitor(ADA)):
        assert "another browser, or by someone else" in (await other.send("GET", back)).text
    assert (await (await visitor()).send("GET", back)).status == 401
    assert "not begun here" in (await browser.send("GET", back.replace("state=", "state=x"))).text
    assert not tracker.issued
    assert "Connected to tracker" in (await browser.send("GET", back)).text


async def test_a_service_that_takes_only_registered_clients(purser, provider, ada, visitor):
    async with running_tracker(registers=False) as tracker:
        configure(purser, tracker)
        await purser.start()
        refused = await (await visitor(ADA)).post("/account/connect", server="tracker")
        assert "[mcp.tracker.client]" in refused.text
        redirect_uri = refused.text.partition("redirect URI ")[2].partition(", and")[0]
        tracker.register("purser", "a-client-secret", redirect_uri)

        registered = {"issuer": tracker.origin, "id": "purser", "secret": "a-client-secret"}
        await purser.restart(mcp={"tracker": {"client": registered}})
        await connect(purser, ada, "ada")
        assert tracker.users() == {"ada"}
        assert purser.engine.services.mask("a-client-secret") == "[secret]"
        await purser.stop()


async def test_a_private_host_that_the_server_names_must_be_allowed(purser, ada, visitor):
    async with running_tracker(issuer_host="localhost") as tracker:
        configure(purser, tracker)
        await purser.start()
        refused = await (await visitor(ADA)).post("/account/connect", server="tracker")
        assert "localhost is a private address" in refused.text
        await purser.restart(internet={"allow_private": ["localhost"]})
        await connect(purser, ada, "ada")
        await purser.stop()


async def test_without_a_public_url_people_are_told_why_a_link_would_not_work(purser, ada, tracker):
    await purser.start(web={"public_url": None})
    await connect(purser, ada, "ada")
    await ada.sees("only in a browser on Purser's machine, because the config has no public_url")

    await purser.restart(web={"public_url": "http://purser.example.com"})
    await ada.command("accounts connect tracker")
    await ada.sees("An admin must set public_url")
    assert len(links(ada)) == 1


async def test_a_link_leads_nowhere_but_into_the_console(purser, ada, tracker):
    await purser.start()
    link = await link_after(ada, ada.command("accounts connect tracker"))
    async with client(purser) as browser:
        entered = await browser.follow(link.partition("&")[0] + "&then=//other.example")
    assert entered.headers["Location"] == "/console/runs"


async def test_an_idle_connection_closes_and_the_next_call_opens_another(purser, provider, ada, tracker, monkeypatch):
    provider.next(WHOAMI, "Ada.", stage="chat")
    await purser.start()
    with monkeypatch.context() as patched:
        patched.setattr("engine.tools.mcp.session.IDLE_SECONDS", -59.5)  # it is added to the 60 s for a call
        await connect(purser, ada, "ada")
    [connection] = purser.engine.services.toolbox.mcp._signed_in.values()
    await until(lambda: not connection._owners, "the connection to close")
    await ada.say("who am I?")
    await ada.sees("Ada.")
    assert tracker.calls == [("ada", "whoami")]
