"""A run from the API that names a chat to answer in."""

from engine.memory import curated
from tests.bot.web.console.support import ADA, BEN, OLGA, reaches


async def start(program, to, **more):
    return await program.api("POST", "/runs", {"objective": "Sum up", "blueprint": "quick", "to": to}, **more)


async def test_it_answers_in_a_group_with_the_groups_memory_and_starts_once(purser, provider, telegram, ada, visitor):
    await purser.start()
    telegram.members[-1001, 101] = {"status": "member"}
    for owner, text in ((ADA, "- allergic to quince"), ("group:telegram:-1001", "- standup at nine")):
        await purser.write(lambda db, owner=owner, text=text: curated.write(db, owner, "memory", text))
    program, once, group = await visitor(ADA), {"Idempotency-Key": "one"}, ada.in_group()
    provider.next("In short, all is well", stage="execute")
    run = (await start(program, "telegram:-1001", headers=once)).json
    answer = await group.sees("all is well")
    await group.sees("through the API")
    prompt = provider.seen(stage="execute")[0].text
    assert ("standup" in prompt, "quince" in prompt) == (True, False)
    assert "all is well" in (await program.api("GET", f"/runs/{run['id']}")).json["answer"]
    assert (await start(program, "telegram:-1001", headers=once)).json["id"] == run["id"]
    for elsewhere in (ADA, None):
        assert (await start(program, elsewhere, headers=once)).json["code"] == "key_reused"
    await group.other("Ben").in_group().say("and then?", reply_to=answer)
    assert "all is well" in (await provider.arrival(stage="chat")).text

    own = (await start(program, ADA)).json
    await reaches(purser, own["id"], "succeeded")
    assert "quince" in provider.seen(run=own["id"])[0].text
    await ada.sees("Finished")


async def test_who_may_name_a_chat_on_telegram(purser, telegram, slack, visitor):
    await purser.start()
    telegram.broadcasts = {-6, -7}
    standings = {
        -1: ({"status": "creator"}, 201),
        -2: ({"status": "restricted", "is_member": True, "can_send_messages": True}, 201),
        -3: ({"status": "restricted", "is_member": True, "can_send_messages": False}, 403),
        -4: ({"status": "left"}, 403),
        -5: ({"status": "kicked"}, 403),
        -6: ({"status": "member"}, 403),
        -7: ({"status": "administrator", "can_post_messages": False}, 403),
    }
    program = await visitor(ADA)
    for chat, (member, status) in standings.items():
        telegram.members[chat, 101] = member
        assert (await start(program, f"telegram:{chat}")).status == status, member
    for to in ("telegram:-99", BEN, "slack:CTEAM"):
        assert (await start(program, to)).json["code"] == "not_your_chat"
    for to in ("", "-1001", "irc:room", "slack:#general"):
        assert (await start(program, to)).status == 400
    telegram.fail("getChatMember", 502)
    assert (await start(program, "telegram:-1")).status == 503
    assert len(await purser.runs()) == 2
    assert (await start(await visitor(OLGA), "slack:CTEAM")).status == 201


async def test_who_may_name_a_chat_on_slack(purser, slack, ada_on_slack, visitor):
    await purser.start()
    slack.members, slack.page_size = {"CTEAM": ["UBEN", "UOLGA", "UADA"], "COTHER": ["UBEN"]}, 2
    program = await visitor(ada_on_slack.person)
    for to in ("slack:COTHER", "slack:CUNKNOWN", "slack:UBEN"):
        assert (await start(program, to)).json["code"] == "not_your_chat"
    assert (await start(program, "slack:CTEAM")).status == 201
    await ada_on_slack.in_group().sees("Finished")
    slack.missing_scopes = {"channels:read"}
    assert "channels:read" in (await start(program, "slack:CTEAM")).json["error"]


async def test_a_run_for_another_channel_ends_when_its_admin_leaves_the_config(purser, provider, slack, visitor):
    await purser.start()
    provider.hold(stage="execute")
    run = (await start(await visitor(OLGA), "slack:CTEAM")).json
    await purser.restart(telegram={"admins": [102]})
    await reaches(purser, run["id"], "stopped")
