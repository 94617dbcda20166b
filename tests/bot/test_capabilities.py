"""The gateway with channels that can do less than Telegram and Slack, or that were written for an earlier release."""

import re
from types import SimpleNamespace

import pytest

from bot.config.loading import load
from bot.gateway import platforms
from bot.outbox.fallbacks import code_of
from bot.records import outbox
from channels.base import Capabilities
from channels.messages import Address, Button, Outgoing
from channels.slack.channel import SlackChannel
from tests.bot.web.console.support import client
from tests.fakes import channels as fakes
from tests.fakes.slack import until

ASKS_AT_ONCE = {"default": {"budget": {"cap_usd": 0.001}}}


@pytest.fixture
def start(purser, tmp_path, monkeypatch):
    fakes.install(tmp_path, monkeypatch)

    async def start(name, **settings):
        await purser.start(channels={name: {"allow": ["ada", "ben"]}}, **settings)
        return purser.gateway.context.channels[name]

    return start


async def typed_choice(channel, label):
    """Waits for a message that offers this choice, and returns what it says to send."""
    pattern = re.compile(rf"- [^\n]*{label}[^\n]*: send `(/choose \w+)`")
    return (await until(lambda: pattern.findall("\n".join(channel.texts)), label))[-1]


async def test_a_channel_written_for_the_first_release_keeps_its_threads_edits_and_buttons(purser, provider, start):
    planning = provider.hold(stage="plan")
    channel = await start("released")
    assert channel.capabilities == Capabilities(threads=True)
    assert isinstance(channel.commands, dict)
    assert channel.commands["run"] == "Start a run"

    await channel.say("ada", "/run compare X and Y", chat="team")
    await until(lambda: channel.sent, "the card")
    planning.open()
    await purser.settle()
    (top, card), *replies = channel.sent
    assert (top.thread, "Stop" in card.buttons[0].label) == (None, True)
    assert {address.thread for address, _ in replies} == {"1"}
    assert "The composed answer" in replies[0][1].markdown
    assert "Finished" in channel.edited[-1][1].markdown


def test_threads_can_be_read_and_overridden_by_either_name():
    class Flat(SlackChannel):
        threads_under_messages = False

    assert SlackChannel.threads_under_messages
    assert Flat.capabilities == Capabilities(threads=False, history=True, any_gateway=True)


async def test_without_edits_a_streamed_reply_comes_once_and_whole(purser, start):
    channel, chat = await start("textonly"), Address(channel="textonly", chat="ada")
    draft = Outgoing(markdown="Half …", draft=True)
    await purser.write(lambda connection: outbox.progress(connection, chat, draft, "reply", first_is_urgent=False))
    await purser.settle()
    await purser.write(lambda connection: outbox.put(connection, chat, "Half and half", "reply"))
    await purser.settle()
    assert (channel.texts, channel.edited) == (["Half and half"], [])


async def test_without_buttons_a_question_is_answered_by_typing(purser, provider, start):
    provider.hold()
    channel = await start("textonly", blueprints=ASKS_AT_ONCE)
    await channel.say("ada", "/run compare X and Y")
    await channel.say("ada", (await typed_choice(channel, "Approve")).upper().replace("/CHOOSE", "/choose"))
    await until(lambda: any("Ada raised the cap" in text for text in channel.texts), "the outcome")
    await channel.say("ada", await typed_choice(channel, "Stop"))
    await purser.settle()

    assert [run.state for run in await purser.runs()] == ["stopped"]
    assert [piece.quiet for _, piece in channel.sent].count(True) == 1  # The card is not repeated for each state.
    assert not channel.edited
    assert not any(piece.buttons for _, piece in channel.sent)


async def test_a_typed_choice_is_checked_like_a_press_and_its_refusal_is_shown(purser, start):
    channel = await start("textonly", blueprints=ASKS_AT_ONCE)
    await channel.say("ada", "/run compare X and Y", chat="team")
    approve = await typed_choice(channel, "Approve")
    await purser.settle()
    channel.sent.clear()
    for person, text, chat in (("ben", approve, "team"), ("ada", approve, None), ("ada", "/choose", "team")):
        await channel.say(person, text, chat)
        await purser.settle()
    not_bens, elsewhere, no_code = channel.texts
    assert "admin" in not_bens
    assert "does nothing" in elsewhere
    assert "does nothing" in no_code
    assert [run.state for run in await purser.runs()] == ["waiting"]

    await channel.say("ada", approve, "team")  # the refusals have not used the code up
    await until(lambda: any("Ada raised the cap" in text for text in channel.texts), "the outcome")


@pytest.mark.on_both_databases
async def test_a_code_works_once_even_where_its_button_would_work_again(purser, start, database_url):
    channel = await start("textonly", database_url=database_url)
    await channel.say("ada", "/run compare X and Y")
    again = await typed_choice(channel, "Run again")
    await channel.say("ada", again)
    await purser.settle()
    await purser.restart()
    channel = purser.gateway.context.channels["textonly"]
    await channel.say("ada", again)
    await channel.say("ada", again.split()[1])
    await channel.say("ada", f"`{again}`")  # as it was copied, and so no command to this channel
    await purser.settle()

    assert len(await purser.runs()) == 2
    assert [text.count("has been used") for text in channel.texts] == [1, 1, 1]


async def test_only_the_code_approves_and_it_may_stand_alone_above_a_quote(purser, provider, start):
    channel = await start("textonly", blueprints=ASKS_AT_ONCE)
    await channel.say("ada", "/run compare X and Y")
    code = (await typed_choice(channel, "Approve")).split()[1]
    question = channel.texts[-1]
    for text in ("yes", "approve", f"yes\n\n{question}", f"what is {code}?", "bcdfgh"):
        await channel.say("ada", text)
    await channel.say("eve", f"/choose {code}")
    await purser.settle()
    assert [run.state for run in await purser.runs()] == ["waiting"]
    assert "bcdfgh" in provider.seen(stage="chat")[-1].text
    assert any("reply with a code from the question" in text for text in channel.texts)

    await channel.say("ada", f" {code.upper()}.\r\n\r\nSent from my phone\r\n{question}")
    await until(lambda: any("Ada raised the cap" in text for text in channel.texts), "the outcome")


async def test_without_pairing_a_stranger_is_never_answered(purser, start, monkeypatch):
    monkeypatch.setattr(fakes.TextOnly, "capabilities", Capabilities(edits=False, buttons=False, pairing=False))
    channel = await start("textonly")
    for text in ("hello", "/run compare X and Y", "/choose bcdfgh", "/start 1234"):
        await channel.say("eve", text)
    await purser.settle()
    assert channel.sent == []


async def test_a_channel_that_only_sends_with_these_settings_is_not_a_chat(purser, start, monkeypatch):
    await start("textonly")
    monkeypatch.setattr(fakes.TextOnly, "capabilities_for", lambda settings: Capabilities(receives=not settings.allow))
    assert platforms.receiving(purser.config) == []


def test_a_message_that_is_shown_again_has_a_new_code_only_for_the_used_one():
    pause, delete = (Button(label=verb, payload=f"schedule:{verb}:s1") for verb in ("pause", "delete"))
    row = SimpleNamespace(id=7, used_codes=())
    later = SimpleNamespace(id=7, used_codes=(code_of(row, pause),))
    assert code_of(later, pause) != code_of(row, pause)
    assert code_of(later, delete) == code_of(row, delete) != code_of(SimpleNamespace(id=8, used_codes=()), delete)


async def test_a_channel_that_only_sends_says_where_to_answer_and_is_not_a_chat(purser, start, ada, monkeypatch):
    notify = [{"via": "pager", "to": "desk", "on": "approval"}]
    pager = await start("pager", blueprints={"default": ASKS_AT_ONCE["default"] | {"notify": notify}})
    await ada.command("run compare X and Y")
    await purser.settle()
    await ada.press("Stop")
    await purser.settle()
    [run] = await purser.runs()
    assert pager.texts[-1] == (
        f"This can't be answered here. Open run `{run.id}` in the console, "
        f"or type `purser resume {run.id}` on the machine that Purser runs on."
    )
    assert platforms.receiving(purser.config) == ["telegram"]

    monkeypatch.setattr(purser.gateway.context.channels["telegram"], "problem", lambda: "down")
    async with client(purser) as probe:
        assert (await probe.send("GET", "/readyz")).status == 503


@pytest.mark.on_both_databases
async def test_each_piece_has_its_own_key_which_outlasts_retries_and_a_restart(purser, start, database_url):
    pager, desk = await start("pager", database_url=database_url), Address(channel="pager", chat="desk")
    pager.failing.add("two")

    def store(connection):
        outbox.put(connection, desk, "one\n\ntwo", "page")

    await purser.write(store)
    await until(lambda: len(pager.attempts) > 2, "a second attempt")
    await purser.write(store)  # as when the work that stored it is repeated
    await purser.restart()
    await purser.write(lambda connection: outbox.put(connection, desk, "one"))
    await purser.settle()

    (_, first), *retries = pager.attempts
    resumed, (_, another) = purser.gateway.context.channels["pager"].attempts
    assert set(retries) == {resumed}
    assert len({first, resumed[1], another} - {None}) == 3


def test_another_package_cannot_take_the_name_of_a_built_in_channel(purser, slack, tmp_path, monkeypatch):
    fakes.install(tmp_path, monkeypatch, slack="tests.fakes.channels:TextOnly")
    assert type(platforms.build(load(purser.write_config()), "slack")) is SlackChannel
