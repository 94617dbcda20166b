"""What arrives, in what form, when the platform makes trouble."""

import asyncio
import math
import re

import pytest

from bot.outbox.drafts import IDLE_SECONDS, OpenDrafts
from bot.outbox.pacing import Pacer
from bot.records import outbox
from channels.base import Rate
from channels.messages import Address, Outgoing
from channels.slack.channel import SlackChannel
from channels.slack.settings import SlackSettings
from engine.store.base import StoreUnavailable
from tests.bot.harness import GROUP, OnTelegram
from tests.fakes.provider import call, node, plan, verdict
from tests.fakes.slack import until

DENSE = "\n\n".join(f"**bold{n} {'and so on ' * 20}end**\n\n```python\nprint({n} < 3)\n```" for n in range(70))
HOSTILE = "<!channel> @here <@UBEN> **b** [x](tg://user?id=102) <b>`"


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.mark.parametrize("rich", [True, False])
async def test_angle_brackets_show_as_written(purser, provider, telegram, slack, ada, ada_on_slack, rich):
    telegram.rich = slack.markdown_blocks = rich
    provider.script = lambda seen: "Write to <a@example.com> about Map<K, V>"
    await purser.start()
    await ada.say("hello")
    await ada_on_slack.say("hello")
    await purser.settle()
    assert ada.texts == ["Write to <a@example.com> about Map<K, V>"]
    [on_slack] = ada_on_slack.texts
    assert on_slack.replace("&lt;", "<").replace("&gt;", ">") == ada.texts[0]


async def test_a_bold_link_on_slack_holds_no_asterisk(purser, provider, slack):
    slack.markdown_blocks = False
    provider.next("**https://example.com/x/**")
    await purser.start()
    await slack.dm("UADA", "hello")
    assert re.fullmatch(r"\*<https://example\.com/x/(\|[^*>]*)?>\*", (await slack.wait_for("example")).text)


async def test_a_refused_piece_goes_as_plain_text_and_the_whole_as_a_file(purser, provider, telegram, ada):
    assert len(DENSE) > 16_000
    provider.next(DENSE)
    telegram.fail("sendMessage", 400, "Bad Request: can't parse entities")
    await purser.start(telegram={"rich_messages": False}, chat={"stream": False})
    await ada.say("hello")
    await purser.settle()
    *texts, file = ada.messages
    assert [piece.raw.form for piece in texts] == ["plain"] + ["html"] * (len(texts) - 1)
    shown = "\n".join(piece.text for piece in texts)
    assert re.findall(r"bold(\d+)", shown) == re.findall(r"print\((\d+) < 3\)", shown) == [str(n) for n in range(70)]
    assert not re.search(r"</?(b|pre|code)|\*\*|```", shown)
    assert file.files == {"answer.md": DENSE.encode()}


async def test_a_long_answer_is_split_once_and_resumes_where_it_was_cut_off(purser, provider, slack, ada_on_slack):
    provider.next(DENSE, stage="compose")
    await purser.start()
    channel, splits = purser.gateway.context.channels["slack"], []
    split, send = channel.split, channel.send

    async def send_with_outages(address, piece):
        sent = await send(address, piece)
        if "bold" in piece.markdown:
            slack.fail("chat.postMessage", status=503)
        return sent

    channel.split, channel.send = lambda message: splits.append(message.markdown) or split(message), send_with_outages
    await ada_on_slack.command("run write it")
    await purser.settle()
    assert re.findall(r"bold(\d+)", "".join(ada_on_slack.texts)) == [str(n) for n in range(70)]
    assert ada_on_slack.showing("answer.md")[0].files == {"answer.md": DENSE.encode()}
    assert splits.count(DENSE) == 1


async def test_no_name_title_objective_or_option_pings_or_forges_markup(purser, provider, slack, anyone):
    slack.users["UADA"] = {"profile": {"display_name": HOSTILE}}
    ada = anyone.in_group()
    if isinstance(ada, OnTelegram):
        ada.user.name = HOSTILE
    provider.next(plan(node("a", title=HOSTILE)), stage="plan")
    provider.next(call("ask_user", question=HOSTILE, options=[HOSTILE, "<!here>"]), stage="execute")
    provider.next(verdict(False, HOSTILE), stage="verify")
    provider.next("<!everyone> `<!channel>` @channel", stage="compose")
    await purser.start(blueprints={"default": {"execute": {"tools": ["ask_user"]}}})
    await ada.say(f"/run {HOSTILE}")
    question = await ada.press("1")
    await ada.press("Details")
    await purser.settle()

    def times_shown(message):
        return message.text.replace("\u2060", "").count("**b** [x](tg://user?id=102) <b>`")

    card, settled, _, _, details = ada.messages
    assert [times_shown(message) for message in (card, question, settled, details)] == [2, 3, 3, 4]
    assert not slack.faults


async def test_a_flood_wait_silences_one_chat_and_drops_its_stale_progress(purser, provider, telegram, ada):
    ben, planning = ada.other("Ben"), provider.hold(stage="plan")
    await purser.start()
    sender = purser.gateway.context.sender
    sender.pacer = Pacer(clock := Clock())
    await ada.command("run compare X and Y")
    await planning.reached.wait()
    await purser.settle(jobs_too=False)
    [card] = ada.messages
    telegram.fail("editMessageText", 429, retry_after=50, chat=ada.id)
    working = provider.hold(stage="execute")
    planning.open()
    await until(lambda: sender.pacer.silence(ada.person) == 50, "the flood wait")
    calls = len(telegram.calls)

    clock.now = 49
    working.open()
    await ada.say("still there?")
    await ben.command("run something else")
    await ben.sees("1 of 1 node passed")
    await provider.arrival(2, stage="check")
    assert not [call for call in telegram.calls[calls:] if call.form.get("chat_id") == str(ada.id)]

    while not all(run.ended_at for run in await purser.runs()):
        pass
    await purser.gateway.presenter.catch_up()
    clock.now = 50
    await ada.command("runs")
    await purser.settle()
    assert ada.showing("The composed answer")
    assert (ada.messages[0].edits, "Finished." in ada.texts[0]) == (card.edits + 1, True)


def test_progress_leaves_room_for_answers():
    pacer, rates = Pacer(clock := Clock()), [Rate("chat", 3, 3)]
    assert [pacer.take("chat", rates, urgent=False) for _ in range(3)] == [0, 0, 3]
    assert [pacer.take("chat", rates, urgent=True) for _ in range(2)] == [0, 3]
    clock.now = 3
    assert pacer.take("chat", rates, urgent=False) == 0


async def test_at_the_real_pace_slack_is_never_asked_too_often(purser, slack, ada_on_slack):
    purser.paced = slack.enforce_rates = True
    await purser.start()
    for _ in range(5):
        await ada_on_slack.command("runs")
    await purser.settle()
    assert len(ada_on_slack.messages) == 5
    assert not slack.faults


async def test_what_a_blocked_bot_cannot_send_is_kept(purser, telegram, ada):
    await purser.start()
    telegram.blocked.add(ada.id)
    await ada.say("hello")
    await purser.settle()
    [kept] = await purser.read(outbox.undelivered)
    assert kept.message.markdown == "Echo: hello"
    assert "blocked" in kept.error

    telegram.recover()
    assert await purser.write(outbox.retry_failed) == 1
    await ada.sees("Echo: hello")


async def test_a_reply_outlasts_an_outage_and_a_restart(purser, telegram, ada):
    await purser.start(chat={"stream": False})
    telegram.fail(None, 502, times=math.inf)
    await ada.say("hello")
    await until(lambda: [call.status for call in telegram.calls].count(502) > 1, "a second try")
    await purser.stop()
    telegram.recover()
    await purser.start()
    await purser.settle()
    assert ada.texts == ["Echo: hello"]
    assert not await purser.read(outbox.undelivered)


async def test_a_migrated_group_keeps_its_run_conversation_and_admission(purser, provider, telegram, ada):
    before, after = ada.other("Eve").in_group(), OnTelegram(telegram, "Eve", -1002)
    working = provider.hold(stage="execute")
    await purser.start(telegram={"allow_chats": [GROUP]})
    await before.command("run compare X and Y")
    await before.sees("working")
    telegram.migrate(GROUP, to=-1002)
    working.open()
    await after.press("Details")
    await after.sees("on the blueprint")
    await after.say("shorten that")
    assert "The composed answer" in (await provider.arrival(stage="chat")).last


async def test_a_group_that_migrates_while_idle_is_followed(purser, provider, telegram, ada):
    before, after = ada.other("Eve").in_group(), OnTelegram(telegram, "Eve", -1002)
    await purser.start(telegram={"allow_chats": [GROUP]})
    await before.say("the word is quince")
    await purser.settle()
    telegram.migrate(GROUP, to=-1002)
    new_chat = {"id": -1002, "type": "supergroup"}
    telegram.push(message={"message_id": 1, "date": 1, "chat": new_chat, "migrate_from_chat_id": GROUP})
    await after.say("which word?")
    await purser.settle()
    assert "quince" in str(provider.seen(stage="chat")[-1].body["messages"])
    assert len(after.messages) == 1


async def test_a_deleted_card_is_posted_again(purser, provider, anyone):
    planning, _ = provider.hold(stage="plan"), provider.hold(stage="execute")
    await purser.start()
    await anyone.command("run compare X and Y")
    await planning.reached.wait()
    await purser.settle(jobs_too=False)
    [card] = anyone.messages
    if isinstance(anyone, OnTelegram):
        anyone.server.delete(card.raw)
    else:
        await anyone.server.delete(card.raw)
    planning.open()
    assert "Stop" in (await anyone.sees("Part n1 · working")).buttons
    assert len(anyone.messages) == 1


async def test_outside_a_channel_and_with_an_expired_url_the_answer_goes_to_the_dm(purser, slack, ada_on_slack):
    slack.not_member.add("CTEAM")
    await purser.start()
    await ada_on_slack.in_group().command("run compare X and Y")
    slack.expire_response_urls()
    await ada_on_slack.press("Details")
    await ada_on_slack.sees("on the blueprint")
    assert ada_on_slack.showing("The composed answer")
    assert not slack.messages(chat="CTEAM")


async def test_progress_does_not_use_up_a_response_url(purser, provider, slack):
    slack.not_member |= {"CTEAM", "DUADA"}
    gates = [provider.hold(stage=stage) for stage in ("plan", "execute", "verify", "compose", "check")]
    await purser.start()
    await slack.command("UADA", "CTEAM", "run compare X and Y")
    for gate in gates:
        await gate.reached.wait()
        await purser.settle(jobs_too=False)
        gate.open()
    await purser.settle()
    assert [message.only_for for message in slack.messages()] == ["UADA"] * 3
    assert slack.messages("The composed answer")


async def test_a_card_that_changes_during_its_only_send_is_not_sent_again(purser, telegram):
    address = Address(channel="elsewhere", chat="1")  # no sender serves it, so this test plays that part

    def race(connection):
        outbox.progress(connection, address, Outgoing(markdown="Planning", quiet=True), "card", first_is_urgent=True)
        sending = outbox.next_for(connection, address.chat_key)
        outbox.progress(connection, address, Outgoing(markdown="Working", quiet=True), "card", first_is_urgent=True)
        outbox.record_id(connection, sending, outbox.UNEDITABLE)
        return sending, outbox.next_for(connection, address.chat_key)

    await purser.start()
    first, changed = await purser.write(race)
    assert (first.is_moot, changed.is_moot) == (False, True)


async def test_a_file_that_is_refused_does_not_hold_up_the_rest(purser, provider, telegram, ada):
    provider.next(DENSE, stage="compose")
    telegram.fail("sendDocument", 413)
    await purser.start()
    await ada.command("run write it")
    await purser.settle()
    assert ada.showing("answer.md is too large")
    assert ada.showing("1 of 1 node passed")
    assert [row.message.files[0].name for row in await purser.read(outbox.undelivered)] == ["answer.md"]


async def test_answers_go_before_progress(purser, ada):
    await purser.start()
    chat = Address(channel="telegram", chat=str(ada.id))

    def store(connection):
        for text in ("stale", "fresh"):
            outbox.progress(connection, chat, Outgoing(markdown=text), "progress", first_is_urgent=False)
        outbox.put(connection, chat, "answer")

    await purser.write(store)
    await purser.settle()
    assert [(message.text, message.edits) for message in ada.messages] == [("answer", 0), ("fresh", 0)]


@pytest.mark.parametrize("leads_again", [False, True])
async def test_a_send_that_cannot_be_recorded_is_not_repeated(purser, telegram, ada, monkeypatch, leads_again):
    monkeypatch.setattr("bot.outbox.sender.RECORD_AGAIN_SECONDS", 0.01)
    await purser.start()
    sender, record, refused, away = purser.gateway.context.sender, outbox.record_piece, [], True

    def record_unless_away(connection, row, *piece):
        if away:
            refused.append(row.id)
            raise StoreUnavailable("The database can't be reached.")
        record(connection, row, *piece)

    monkeypatch.setattr(outbox, "record_piece", record_unless_away)
    chat = Address(channel="telegram", chat=str(ada.id))
    await purser.write(lambda connection: [outbox.put(connection, chat, text) for text in ("first", "second")])
    await until(lambda: len(refused) > 3, "several tries at recording")
    assert ada.texts == ["first"]
    if leads_again:  # A cluster's gateway stops sending while its database is away.
        await sender.stop(0)
        running = asyncio.create_task(sender.run())
    away = False
    await ada.sees("second")
    await purser.settle()
    assert ada.texts == ["first", "second"]
    assert not await purser.read(outbox.undelivered)
    if leads_again:
        running.cancel()


async def test_when_slack_refuses_an_edit_for_a_while_no_chat_is_edited_and_new_messages_go_on(purser, slack):
    purser.paced = True
    await purser.start()
    sender = purser.gateway.context.sender
    sender.pacer = Pacer(clock := Clock())
    first, second, third = (Address(channel="slack", chat=f"UP{number}") for number in range(3))

    async def put(to, text):
        await purser.write(lambda connection: outbox.put(connection, to, text, to.key))

    for to in (first, second):
        await put(to, "Before")
    await purser.settle()
    clock.now = 10
    slack.fail("chat.update", "ratelimited", status=429, retry_after=50)
    await put(first, "After")
    await until(lambda: sender.pacer.silence(first.chat_key) == 50, "the flood wait")
    await put(second, "After")
    await put(third, "New")
    await slack.wait_for("New")
    assert not await sender.flush(0.2)
    assert len(slack.called("chat.update")) == 1
    clock.now = 60
    sender.look_again()
    await purser.settle()
    assert len(slack.messages("After")) == 2


async def test_slack_shows_only_as_many_drafts_as_it_can_finish_at_once(purser, slack):
    purser.paced = slack.enforce_rates = True
    await purser.start()
    chats = [Address(channel="slack", chat=f"UP{number}") for number in range(40)]

    async def draft(*addresses):
        message = Outgoing(markdown="Half …", draft=True)
        for to in addresses:
            await purser.write(lambda c, to=to: outbox.progress(c, to, message, to.key, first_is_urgent=False))
        await purser.settle()

    await draft(*chats)
    assert len(slack.messages("Half")) == 2
    await purser.write(lambda connection: [outbox.put(connection, to, "Whole", to.key) for to in chats])
    await purser.settle()
    assert [message.text for message in slack.messages()] == ["Whole"] * 40
    assert len(slack.called("chat.update")) == 2

    await draft(Address(channel="slack", chat="UNEXT"))
    assert slack.messages("Half", "UNEXT")


def test_a_draft_that_is_never_finished_gives_up_its_place():
    drafts, to = OpenDrafts(clock := Clock()), Address(channel="slack", chat="U1")
    channel = SlackChannel(SlackSettings(bot_token="xoxb-1", app_token="xapp-1"))
    assert [drafts.admit(row, channel, to, shown=False) for row in (1, 2, 3)] == [True, True, False]
    clock.now = IDLE_SECONDS - 1
    assert drafts.admit(1, channel, to, shown=True)
    clock.now = IDLE_SECONDS
    assert [drafts.admit(row, channel, to, shown=False) for row in (3, 4)] == [True, False]


async def test_typing_is_paced_in_a_flood(purser, telegram, slack, ada, ada_on_slack):
    await purser.start()
    purser.gateway.context.sender.pacer = Pacer(clock := Clock())
    for number in range(20):
        await ada.say(f"message {number}")
        await ada_on_slack.say(f"message {number}")
    await ada.other("Ben").say("hello")
    await purser.settle()
    await until(lambda: len(telegram.called("sendChatAction")) >= 2 and slack.called("reactions.add")[4:], "the signs")
    assert (len(telegram.called("sendChatAction")), len(slack.called("reactions.add"))) == (2, 5)
    clock.now = 5
    await ada.say("later")
    await until(lambda: len(telegram.called("sendChatAction")) == 3, "another sign")
