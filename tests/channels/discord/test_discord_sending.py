"""Posting and editing, against the limits and refusals of Discord's REST API."""

import pytest

from channels.discord.markup import to_discord
from channels.errors import MessageGone, Misconfigured, RateLimited, TooLarge, Unavailable, Undeliverable
from channels.messages import Address, Button, File, Outgoing
from tests.fakes.discord import Permission
from tests.fakes.discord.world import PRIVATE_THREAD, SUPPRESS_EMBEDS, SUPPRESS_NOTIFICATIONS, VOICE, snowflake

HELLO = Outgoing(markdown="Hello")
QUESTION = Outgoing(markdown="Go?", buttons=(Button(label="Yes", payload="y"),))


def at(chat, thread=None):
    return Address(channel="discord", chat=chat.id, thread=thread and thread.id)


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("# Title\n\n**a** _b_ ~~c~~ `d`", "**Title**\n\n**a** *b* ~~c~~ `d`"),
        ("snake_case 2*3*4 a||b||c", r"snake\_case 2\*3\*4 a\|\|b\|\|c"),
        ("\\-# small\n\\>>> rest\n\\# big", "\\-# small\n\\>>> rest\n\\# big"),
        ("<t:1:R> </run:1>", r"\<t:1:R> \</run:1>"),
        ("| a | b |\n|---|--:|\n| x | 10 |", "```\na |  b\n--+---\nx | 10\n```"),
        (
            "[tides](https://a.test/x_(y)) https://a.test/a_b",
            "[tides](<https://a.test/x_%28y%29>) <https://a.test/a_b>",
        ),
        ("[https://bank.test](https://a.test)", "https://bank.test (<https://a.test>)"),
        ("````py\n```\n````", "```py\n`\u200b`\u200b`\n```"),
        ("> - one\n> - two", "> • one\n> • two"),
    ],
)
def test_markdown_is_rewritten_in_discords_dialect(markdown, expected):
    assert to_discord(markdown) == expected


async def test_a_long_answer_fits_once_it_is_escaped(channel, ada):
    lines = [f"{number} a\\_b\\*c 😀" for number in range(400)]
    buttons = tuple(Button(label=f"{number} " + "x" * 90, payload=f"use:{number}") for number in range(30))
    for piece in channel.split(Outgoing(markdown="\n".join(lines), buttons=buttons)):
        await channel.send(at(ada), piece)
    *texts, more = ada.heard
    assert "\n".join(message.text for message in texts) == "\n".join(lines).replace("\\", "")
    assert [len(message.buttons) for message in (texts[-2], texts[-1], more)] == [0, 25, 5]


async def test_nothing_pings_or_shows_a_preview(channel, discord, ada, general):
    general.withheld = Permission.CREATE_PUBLIC_THREADS
    asked = ada.within(general).say("hi")
    loud = Outgoing(markdown=f"@everyone `@here` {ada.mention} `<@!{ada.id}> <@&1>` https://a.test", quiet=True)
    await channel.edit(at(general, asked), await channel.send(at(general, asked), loud), loud)
    [sent] = discord.from_bot()
    assert (sent.pings, sent.reply_to, sent.flags) == ([], asked, SUPPRESS_EMBEDS | SUPPRESS_NOTIFICATIONS)


@pytest.mark.parametrize("kind", ["text", "file"])
async def test_a_send_whose_answer_was_lost_is_not_repeated(channel, discord, ada, tmp_path, kind):
    (path := tmp_path / "a.txt").write_text("tides")
    piece = HELLO if kind == "text" else Outgoing(files=(File(name="a.txt", path=path),))
    discord.fail("post", 502, after_doing_it=True)
    with pytest.raises(Unavailable):
        await channel.send(at(ada), piece, idempotency_key="a" * 32)
    await channel.send(at(ada), piece, idempotency_key="a" * 32)
    assert len(ada.heard) == 1
    await channel.send(at(ada), piece, idempotency_key="b" * 32)
    assert len(ada.heard) == 2


@pytest.mark.parametrize(("change", "edits"), [({}, 0), ({"markdown": "Done"}, 1), ({"buttons": ()}, 1)])
async def test_a_repeated_card_is_brought_up_to_date(channel, ada, change, edits):
    card = QUESTION.model_copy(update={"quiet": True})
    first = await channel.send(at(ada), card, idempotency_key="a" * 32)
    later = card.model_copy(update=change)
    assert await channel.send(at(ada), later, idempotency_key="a" * 32) == first
    [shown] = ada.heard
    assert (shown.text, len(shown.buttons), len(shown.history)) == (later.markdown, len(later.buttons), edits)


async def test_the_first_reply_opens_a_thread_that_another_process_finds(make_channel, discord, ada, general):
    asked = ada.within(general).say(f"{discord.mention} compare **X** and Y\nin detail")
    sent = await make_channel().send(at(general, asked), QUESTION)
    await make_channel().edit(at(general, asked), sent, HELLO)
    await make_channel().send(at(general, asked), HELLO)
    assert asked.thread.name == "compare X and Y"
    assert [(message.content, message.buttons) for message in asked.thread.messages] == [("Hello", {})] * 2


@pytest.mark.parametrize("why", ["CREATE_PUBLIC_THREADS", "SEND_MESSAGES_IN_THREADS", "voice channel"])
async def test_without_a_thread_the_conversation_is_held_in_replies(listening, discord, ada, storage, why):
    room = discord.channel("a", VOICE) if why == "voice channel" else discord.channel("a", withheld=Permission[why])
    here = ada.within(room)
    first = await storage.of(asked := here.say(f"{discord.mention} hi"))
    for _ in range(2):
        await listening.send(first.address, QUESTION)
    assert [message.reply_to for message in here.heard] == [asked, asked]
    await listening.edit(first.address, here.heard[0].id, HELLO)
    assert (here.heard[0].content, discord.count("start_thread")) == ("Hello", 1)
    for going_on in (here.say("and then?", reply_to=here.heard[-1]), here.press("Yes")):
        assert (await storage.of(going_on)).address == first.address


async def test_a_deleted_thread_is_opened_again_unless_it_was_private(channel, discord, ada, general):
    asked, secret = ada.within(general).say("hi"), discord.channel("secret", PRIVATE_THREAD, parent=general)
    for thread in (asked, secret):
        await channel.send(at(general, thread), HELLO)
        del discord.channels[thread.id]
    await channel.send(at(general, asked), HELLO)
    with pytest.raises(Undeliverable, match="thread is gone"):
        await channel.send(at(general, secret), HELLO)
    assert [message.channel for message in discord.from_bot()] == [asked.thread]


async def test_what_a_private_thread_refuses_is_not_shown_in_its_channel(channel, discord, general):
    general.withheld = Permission.SEND_MESSAGES_IN_THREADS
    with pytest.raises(Undeliverable, match="permissions"):
        await channel.send(at(general, discord.channel("secret", PRIVATE_THREAD, parent=general)), HELLO)
    assert not discord.from_bot()


async def test_a_message_that_was_deleted_or_archived_is_gone(channel, ada, general):
    asked = ada.within(general).say("hi")
    in_thread, direct = await channel.send(at(general, asked), HELLO), await channel.send(at(ada), HELLO)
    asked.thread.archived = True
    ada.dm.messages.clear()
    for address, message in ((at(general, asked), in_thread), (at(ada), direct)):
        with pytest.raises(MessageGone):
            await channel.edit(address, message, HELLO)


async def test_files(channel, ada, tmp_path):
    (path := tmp_path / "file").write_bytes(b"1,2")
    piece = Outgoing(files=(File(name='Übersicht "1"\r\n.csv', path=path),))
    assert await channel.send(at(ada), piece) is None
    assert [(file.name, file.content) for file in ada.heard[0].files] == [("Übersicht _1___.csv", b"1,2")]
    path.write_bytes(bytes(10 * 1024 * 1024 + 1))
    with pytest.raises(TooLarge):
        await channel.send(at(ada), piece)
    path.unlink()
    with pytest.raises(Undeliverable, match="can't read"):
        await channel.send(at(ada), piece)


async def test_a_chat_that_is_closed_to_the_bot_is_given_up(channel, ada, general):
    ada.blocks_the_bot, general.withheld = True, Permission.SEND_MESSAGES
    reasons = {ada.id: "Cannot send", general.id: "permissions in that", snowflake(): "neither", "../x": "not an id"}
    for chat, reason in reasons.items():
        with pytest.raises(Undeliverable, match=reason):
            await channel.send(Address(channel="discord", chat=chat), HELLO)


async def test_what_may_pass_is_left_to_the_caller_to_try_again(channel, discord, ada):
    for status in (500, 403, 404, 200):  # none of them in Discord's own JSON
        discord.fail("post", status)
        with pytest.raises(Unavailable):
            await channel.send(at(ada), HELLO)
    discord.flood_wait("post", 7)
    with pytest.raises(RateLimited) as limited:
        await channel.send(at(ada), HELLO)
    assert (limited.value.retry_after, discord.count("post")) == (7, 5)
    old, discord.token = discord.token, "a.new.one"
    with pytest.raises(Misconfigured, match=r"discord\.token") as refused:
        await channel.send(at(ada), HELLO)
    assert old not in str(refused.value)


async def test_a_global_limit_silences_every_chat(channel, discord, ada, general):
    discord.flood_wait("post", 60, everywhere=True)
    for chat in (ada, general):
        with pytest.raises(RateLimited):
            await channel.send(at(chat), HELLO)
    assert discord.count("post") == 1


async def test_the_limit_that_discord_announces_is_never_passed(channel, discord, general):
    discord.bucket_seconds = 0.3
    for _ in range(11):
        await channel.send(at(general), HELLO)
    assert (len(general.messages), discord.refusals) == (11, [])
