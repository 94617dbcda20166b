"""Messages, edits, buttons and files, as a real Synapse takes them."""

import asyncio

import pytest
from aiohttp import web

from channels.errors import MessageGone, RateLimited, TooLarge, Unavailable
from channels.messages import Button, File, Outgoing, Press, Toast, Typing
from tests.channels.matrix.synapse import LARGEST_UPLOAD
from tests.fakes.slack import until


def with_buttons(text, *labels, **more):
    buttons = tuple(Button(label=label, payload=f"{text}:{number}") for number, label in enumerate(labels))
    return Outgoing(markdown=text, buttons=buttons, **more)


async def test_a_lost_answer_repeats_no_send_and_no_edit(channel, start_channel, homeserver, ada, group, to):
    async def lose_answer(request, forward):
        answer = await forward()
        return web.Response(status=504) if request.method == "PUT" else answer

    async def twice(request):
        nonlocal channel
        homeserver.intercept = lose_answer
        with pytest.raises(Unavailable):
            await request(channel)
        homeserver.intercept = None
        await channel.stop()
        return await request(channel := await start_channel())

    sent = await twice(lambda channel: channel.send(to(group), with_buttons("A", "Stop"), idempotency_key="key"))
    await twice(lambda channel: channel.edit(to(group), sent, with_buttons("B", "Stop")))
    for text in ("A", "B"):  # A text may come back, though.
        await channel.edit(to(group), sent, with_buttons(text, "Stop"))

    await ada.sees(group, "B", buttons=["Stop"])
    assert [(message.id, message.edits) for message in await ada.messages(group)] == [(sent, 3)]


async def test_buttons_follow_the_message_and_a_reaction_presses_one(channel, storage, ada, ben, group, to):
    root = await ben.say(group, "a thread")
    sent = await channel.send(to(group, thread=root), with_buttons("card", "Stop"))
    await ada.sees(group, "card", buttons=["Stop"])
    await channel.edit(to(group, thread=root), sent, with_buttons("done", "Same", "Same", "❤"))
    assert (await ada.sees(group, "done", buttons=["Same", "Same (2)", "❤"])).thread == root

    await ben.edit(group, sent, "forged", **{"purser.buttons": {"Same": "admit:me", "Mine": "admit:me"}})
    await ben.react(group, await ben.say(group, "mine", **{"purser.buttons": {"Mine": "admit:me"}}), "Mine")
    for key in ("👍", "Mine", "Same", "Same (2)", "❤\ufe0f", "Stop"):
        last = await ada.react(group, sent, key)

    pressed = await storage.gets(last)
    assert [one.content for one in storage.received] == [
        Press(payload=payload) for payload in ("done:0", "done:1", "done:2", "card:0")
    ]
    assert (pressed.message_id, pressed.address, pressed.sender.id) == (sent, to(group, thread=root), ada.id)

    for _ in range(2):
        assert await channel.cue(pressed, Toast(text="Not *yours*."))
    assert await channel.cue(pressed, Typing())
    notices = [(m.text, m.thread) for m in await ada.messages(group) if m.content["msgtype"] == "m.notice"]
    assert notices == [("Ada: Not *yours*.", root)]


async def test_buttons_that_a_crash_left_out_are_added_later(channel, start_channel, homeserver, ada, group, to):
    async def no_reactions(request, forward):
        return web.Response(status=502) if "m.reaction" in request.path else await forward()

    homeserver.intercept = no_reactions
    await channel.send(to(group), with_buttons("May I?", "Allow", "Deny"))
    await channel.stop()
    homeserver.intercept = None

    await start_channel()
    await ada.sees(group, "May I?", buttons=["Allow", "Deny"])


async def test_a_deleted_message_or_an_unknown_thread_loses_nothing(channel, ada, group, to):
    sent = await channel.send(to(group, thread="$unknown"), Outgoing(markdown="Hello"))
    assert (await ada.sees(group, "Hello")).thread is None
    await ada.delete(group, sent)
    with pytest.raises(MessageGone):
        await channel.edit(to(group), sent, Outgoing(markdown="The answer"))


@pytest.mark.parametrize(("unit", "count"), [("word ", 4000), ("語", 6000), ('"\\\\', 3000), ("| a | b |\n", 700)])
async def test_the_longest_piece_can_be_sent_and_edited(channel, ada, group, to, unit, count):
    text = ("| a | b |\n|-|-|\n" if "|" in unit else "") + unit * count
    first, *rest = await asyncio.to_thread(channel.split, Outgoing(markdown=text))
    await channel.edit(to(group), await channel.send(to(group), Outgoing(markdown="card")), first)
    assert rest
    assert (await ada.sees(group)).edits == 1


async def test_nobody_is_pinged(channel, homeserver, ada, ben, group, to):
    levels = await ada.call("GET", f"rooms/{group}/state/m.room.power_levels")
    await ada.call("PUT", f"rooms/{group}/state/m.room.power_levels", levels | {"notifications": {"room": 0}})
    text = f"@room `@room` Ben {ben.id} [Ben](https://matrix.to/#/{ben.id}) <img src=x>"
    sent = await channel.send(to(group), Outgoing(markdown=text))
    await channel.edit(to(group), sent, Outgoing(markdown=f"{text}!"))
    real = await ada.say(group, "look", **{"m.mentions": {"room": True}})

    highlights = await ben.call("GET", "notifications", params={"only": "highlight"})
    assert [one["event"]["event_id"] for one in highlights["notifications"]] == [real]
    shown = (await ada.sees(group, "Ben")).content
    assert "@room" not in shown["body"] + shown["formatted_body"]
    assert "<img" not in shown["formatted_body"]


async def test_files_go_out_up_to_the_servers_limit(channel, ada, group, to, tmp_path):
    async def send(name, data):
        (tmp_path / "file").write_bytes(data)
        await channel.send(to(group), Outgoing(files=(File(name=name, path=tmp_path / "file"),)))
        return await ada.sees(group, name)

    for name, data, kind in [
        ("Bericht März.csv", b"a,b", "m.file"),
        ("c.png", b"\x89PNG", "m.image"),
        ("e", b"", "m.file"),
    ]:
        shown = await send(name, data)
        assert (shown.content["msgtype"], await ada.download(shown)) == (kind, data)
    with pytest.raises(TooLarge):
        await send("big.bin", bytes(LARGEST_UPLOAD + 1))


async def test_synapses_default_rate_is_kept_and_its_refusal_is_followed(homeserver, start_channel, ada, ben, to):
    homeserver.bot = await homeserver.register("Limited", limited=True)
    channel = await start_channel(messages_per_second=0.2, burst=10)
    group = await ada.room_with_bot(ben)

    await channel.send(to(group), with_buttons("receipt", *"ABCDEFGH"))
    await until(lambda: sum("m.reaction/" in path for _, path, _ in homeserver.seen) >= 5, "five buttons")
    for number in range(3):
        await channel.send(to(group), Outgoing(markdown=f"answer {number}"))
    assert 429 not in [status for _, _, status in homeserver.seen]

    await channel.stop()
    restarted = await start_channel(messages_per_second=0.2, burst=10)  # It doesn't know what was sent before.
    with pytest.raises(RateLimited) as limited:
        await asyncio.gather(*(restarted.send(to(group), Outgoing(markdown="more")) for _ in range(5)))
    assert 0 < limited.value.retry_after <= 5
