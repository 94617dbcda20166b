"""What people's messages, commands and presses become."""

import pytest

from channels.discord.content import HIDDEN
from channels.errors import TooLarge, Undeliverable
from channels.messages import Address, Button, Command, Form, Outgoing, Press, Text, Toast, Typing
from purser_common.language import LANGUAGES, language_of
from tests.fakes.discord import Permission, Upload, until
from tests.fakes.discord.world import EPHEMERAL, FORUM, PUBLIC_THREAD

pytestmark = pytest.mark.usefixtures("listening")


def at(chat, thread=None):
    return Address(channel="discord", chat=chat.id, thread=thread and thread.id)


async def test_a_direct_message_is_addressed_by_its_sender(ada, storage):
    said = ada.say("hello <:wave:123>")
    got = await storage.of(said)
    assert (got.address, got.private, got.content) == (at(ada), True, Text(text="hello :wave:"))
    assert (got.sender.id, got.sender.name, got.message_id) == (ada.id, "Ada", said.id)


async def test_in_a_server_only_a_persons_mention_is_for_the_bot(discord, ada, general, storage):
    here, ben = ada.within(general), discord.user("Ben")
    here.say("lunch?")
    discord.user("Robot", bot=True).within(general).say(f"{discord.mention} hi")
    here.say(f"{discord.mention} under any name", webhook_id="1")
    here.say(f"{discord.mention} pinned a message", type=6)
    here.say(f"{discord.mention} can't be read", attachments=[{"id": "1"}])
    said = here.say(f"{discord.mention}, ask {ben.mention} too")
    got = await storage.of(said)
    assert storage.stored == [got]
    assert (got.address, got.private, got.content) == (at(general, said), False, Text(text="ask @Ben too"))


@pytest.mark.parametrize(
    ("typed", "content"),
    [
        ("/start 5ecret", Command(name="start", argument="5ecret")),
        ("stop", Command(name="stop")),
        ("run the numbers", Text(text="run the numbers")),
        ("/etc/hosts is empty", Text(text="/etc/hosts is empty")),
        ("@ run the numbers", Command(name="run", argument="the numbers")),
        ("@", Command(name="help")),
        ("@ users admit <@!42>", Command(name="users", argument="admit discord:42")),
    ],
)
async def test_a_command_can_be_typed(discord, ada, storage, typed, content):
    said = ada.say(typed.replace("@", discord.mention, 1) if typed.startswith("@") else typed)
    assert (await storage.of(said)).content == content


async def test_a_reply_counts_if_it_pings_and_is_no_command_by_itself(listening, ada, general, storage):
    await listening.send(at(general), Outgoing(markdown="Which year?"))
    here, question = ada.within(general), general.messages[-1]
    here.say("not for the bot", reply_to=question, ping=False)
    got = await storage.of(here.say("run with 2024", reply_to=question))
    assert storage.stored == [got]
    assert got.content == Text(text="run with 2024")
    assert (got.quoted.message_id, got.quoted.text, got.quoted.by_bot) == (question.id, "Which year?", True)


async def test_the_model_is_told_when_a_quoted_message_is_hidden(discord, ada, general, storage):
    remark = discord.user("Ben").within(general).say("the tide is at six")
    got = await storage.of(ada.within(general).say(f"{discord.mention} true?", reply_to=remark))
    assert (got.quoted.text, got.quoted.author) == (HIDDEN, "Ben")


async def test_a_message_in_a_thread_quotes_the_threads_first(listening, discord, ada, general, storage):
    first = ada.within(general).say(f"{discord.mention} about tides")
    thread = discord.channel("tides", PUBLIC_THREAD, parent=general, id=first.id)
    got = await storage.of(ada.within(thread).say(f"{discord.mention} and moons"))
    assert got.address == at(general, thread)
    assert (await listening.quoted_by(got)).text == "@Purser about tides"


async def test_a_forum_post_is_a_conversation(listening, discord, ada, storage):
    forum = discord.channel("help", FORUM)
    post = discord.channel("Tides", PUBLIC_THREAD, parent=forum)
    got = await storage.of(ada.within(post).say(f"{discord.mention} when?"))
    await listening.send(got.address, Outgoing(markdown="At six"))
    assert (got.address, post.messages[-1].content) == (at(forum, post), "At six")


async def test_forwards_polls_and_stickers_are_not_the_senders_words(listening, discord, ada, general, storage):
    embed = {"type": "rich", "title": "Build", "fields": [{"name": "State", "value": "red"}]}
    original = discord.user("Ben").within(general).say("/stop", files=[Upload("log.txt", b"red")], embeds=[embed])
    got = await storage.of(ada.say(forwarding=original))
    [forward] = got.enclosures
    assert (got.content, got.files, got.quoted) == (Text(text=""), (), None)
    assert (forward.text, forward.passed_on) == ("/stop\nBuild\nState: red", True)
    discord.expire_links()
    assert await listening.download(forward.files[0], 100) == b"red"

    poll = {"question": {"text": "When?"}, "answers": [{"poll_media": {"text": "Six"}}]}
    got = await storage.of(ada.say(poll=poll, sticker_items=[{"name": "Wave"}]))
    assert [(one.about, one.text) for one in got.enclosures] == [("a poll", "When?\n- Six"), ("a sticker", "Wave")]


async def test_files_are_fetched_without_the_token_and_after_their_links_expire(listening, discord, ada, storage):
    said = ada.say(files=[Upload("a.csv", b"1,2", "text/csv; charset=utf-8"), Upload("b.bin", b"x" * 50)])
    first, second = (await storage.of(said)).files
    assert (first.name, first.media_type, first.voice_seconds) == ("a.csv", "text/csv", None)
    discord.expire_links()
    assert await listening.download(second, 100) == b"x" * 50
    assert not any("Authorization" in headers for name, headers in discord.requests if name == "download")
    with pytest.raises(TooLarge):
        await listening.download(second.model_copy(update={"size": None}), 10)
    ada.dm.messages.remove(said)
    with pytest.raises(Undeliverable):
        await listening.download(first, 100)


async def test_a_voice_message_has_a_length(ada, storage):
    got = await storage.of(ada.say(files=[Upload("voice-message.ogg", b"OggS", "audio/ogg", seconds=2.5)]))
    assert got.files[0].voice_seconds == 2.5


async def test_only_an_edit_by_its_author_is_passed_on(discord, ada, storage):
    first = await storage.of(said := ada.say("in 2023"))
    discord.announce("MESSAGE_UPDATE", said)  # as for the preview of a link
    ada.edit(said, "in 2024")
    discord.announce("MESSAGE_UPDATE", said)
    await storage.of(ada.say("thanks"))
    assert storage.texts == ["in 2023", "in 2024", "thanks"]
    assert (storage.stored[1].message_id, storage.stored[1].first_sent_at) == (said.id, first.sent_at)


async def test_a_slash_command_is_stored_before_it_is_answered(discord, ada, general, storage):
    stored_by_then = []

    async def note(_):
        stored_by_then.extend(storage.stored)

    discord.before["answer"] = note
    used = await ada.within(general).command("run", "tell @everyone *now*").answered()
    [got] = stored_by_then
    assert (got.address, got.content) == (at(general), Command(name="run", argument="tell @everyone *now*"))
    [receipt] = used.shown
    assert (receipt.text, receipt.pings) == ("/run tell @everyone *now*", [])
    assert receipt.flags & EPHEMERAL


async def test_a_bare_command_leaves_no_trace_or_opens_a_form(listening, ada, storage, monkeypatch):
    form = Form(command="run", title="Start a run", label="What do you want done?")
    plain = await ada.command("status").answered()
    assert not plain.shown
    assert not await listening.cue(await storage.of(plain), form)

    monkeypatch.setattr("channels.discord.interactions.FORM_SECONDS", 30)
    used = ada.command("run")
    assert await listening.cue(await storage.of(used), form)
    filled = await ada.fill_in(used, "two\nlines").answered()
    assert (await storage.of(filled)).content == Command(name="run", argument="two\nlines")


async def test_a_command_that_cannot_be_stored_or_answered_says_so(ada, general, storage):
    storage.failures = 1
    await ada.command("run", "it").shows("could not store that")
    general.withheld = Permission.SEND_MESSAGES
    await ada.within(general).command("run", "it").shows("I need these permissions: Send Messages.")
    assert not storage.stored


async def test_a_press_is_acknowledged_and_its_toast_is_private(listening, discord, ada, general, storage):
    buttons = (Button(label="Approve", payload="q:1:yes"), Button(label="Same", payload="q:1:yes"))
    card = await listening.send(at(general), Outgoing(markdown="Go on?", buttons=buttons))
    pressed = ada.within(general).press("Approve")
    got = await storage.of(pressed)
    assert (got.content, got.message_id, got.address) == (Press(payload="q:1:yes"), card, at(general))
    assert await listening.cue(got, Toast(text="Not yours."))
    assert (pressed.answer, pressed.shown[0].text, len(general.messages)) == (6, "Not yours.", 1)
    assert not discord.refusals


async def test_typing_shows_in_the_thread_once_there_is_one(listening, discord, ada, general, storage):
    got = await storage.of(said := ada.within(general).say(f"{discord.mention} hi"))
    assert await listening.cue(got, Typing())
    await listening.send(got.address, Outgoing(markdown="Hello"))
    assert await listening.cue(got, Typing())
    assert discord.typing == [general, said.thread]


async def test_a_message_that_cannot_be_stored_is_kept_until_it_can(listening, discord, general, ada, storage):
    storage.failures = 10**6
    ada.within(general).say(f"{discord.mention} first")
    second = ada.say("second")
    await until(listening.problem, "the problem")
    storage.failures = 0
    await storage.of(second)
    assert storage.texts == ["first", "second"]
    await until(lambda: not listening.problem(), "the all-clear")


async def test_a_command_carries_the_persons_language_and_its_menu_is_offered_in_each(discord, ada, storage):
    discord.locales[ada.id] = "zh-CN"
    await ada.command("run", "something").answered()
    assert storage.stored[-1].sender.language == "zh-CN"
    offered = discord.commands["run"]["description_localizations"]
    assert {language_of(tag) for tag in offered} == LANGUAGES.keys()
