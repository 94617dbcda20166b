"""What people write on a real Synapse, as the channel hands it on."""

import pytest

from channels.errors import TooLarge, Undeliverable
from channels.messages import Attention, Command, Outgoing, Text


async def test_in_private_everything_is_for_the_bot(storage, ada, direct, to):
    meanings = {
        "hello there": Text(text="hello there"),
        "!Run compare\nX and Y": Command(name="run", argument="compare\nX and Y"),
        "/status": Command(name="status"),
        "!start abc123": Command(name="start", argument="abc123"),
        "!!! urgent": Text(text="!!! urgent"),
        "run the numbers for me": Text(text="run the numbers for me"),
        "!run ask [Ben](https://matrix.to/#/@ben:localhost)": Command(name="run", argument="ask Ben"),
        "stop": Command(name="stop"),
    }
    for text, meaning in meanings.items():
        got = await storage.gets(await ada.say(direct, text))
        assert got.content == meaning
    assert (got.address, got.private) == (to(ada.id, detour=direct), True)
    assert (got.sender.id, got.sender.name, got.message_id) == (ada.id, "Ada", got.key)


async def test_in_a_group_only_what_is_addressed_to_the_bot(channel, storage, homeserver, ada, ben, group, to):
    own = await channel.send(to(group), Outgoing(markdown="From the **bot**"))
    for text in ("lunch?", "!weather Paris", "stop", "Purser is slow today", f"{homeserver.bot.id}.example"):
        await ben.say(group, text)
    await ben.say(group, "another bot's notice", mention=True, msgtype="m.notice")
    await ben.say(group, "another Purser's answer", mention=True, **{"purser.buttons": {}})
    wanted = {
        await ben.say(group, "what is new?", mention=True): Text(text="what is new?"),
        await ben.say(group, "run a report", mention=True): Command(name="run", argument="a report"),
        await ben.say(group, "", mention=True): Command(name="help"),
        await ben.say(group, f"thanks {homeserver.bot.id}, all good"): Text(text="thanks, all good"),
        await ben.say(group, "!status"): Command(name="status"),
        await ben.say(group, "!schedules"): Command(name="schedules"),
        await ben.say(group, "stop", reply_to=own): Text(text="stop"),
        await ben.say(group, "> <@a:b> From the bot\n\nrun faster", reply_to=own): Text(text="run faster"),
    }
    last = await storage.gets(list(wanted)[-1])

    assert {one.key: one.content for one in storage.received} == wanted
    assert {(one.address, one.private, one.attention) for one in storage.received} == {
        (to(group), False, Attention.DIRECT)
    }
    assert (last.quoted.message_id, last.quoted.text, last.quoted.by_bot) == (own, "From the bot", True)


async def test_a_thread_is_followed_and_read_back(channel, storage, ada, ben, group, to):
    root = await ben.say(group, "The server is down")
    first = await ada.say(group, "since noon", thread=root)
    await ada.edit(group, first, "since one")
    second = await ben.say(group, "still down", thread=root)
    asked = await storage.gets(await ada.say(group, "summarise", thread=root, mention=True))
    await ben.say(group, "later", thread=root)

    aside = await storage.gets(second)
    assert (aside.attention, aside.address) == (Attention.THREAD, to(group, thread=root))
    assert (asked.attention, asked.quoted.message_id) == (Attention.DIRECT, root)
    read = await channel.read_thread(asked, None)
    assert [(one.author, one.text) for one in read.messages] == [
        ("Ben", "The server is down"),
        ("Ada", "since one"),
        ("Ben", "still down"),
    ]
    assert [one.message_id for one in (await channel.read_thread(asked, first)).messages] == [second]

    await ada.say(group, "unrelated")
    room = await channel.read_chat(to(group), 0, 10)
    assert [(one.text, one.replies) for one in room.messages] == [("The server is down", 4), ("unrelated", 0)]
    cut = await channel.read_chat(to(group), 0, 1)
    assert ([one.text for one in cut.messages], bool(cut.cut_short)) == (["unrelated"], True)


async def test_only_a_senders_own_edit_counts(storage, ada, ben, group):
    original = await storage.gets(await ada.say(group, "!run one"))
    await ben.edit(group, original.key, "!run as Ada")
    edit = await storage.gets(await ada.edit(group, original.key, "!run two"))

    assert storage.keys == [original.key, edit.key]
    assert (edit.content.argument, edit.message_id, edit.first_sent_at) == ("two", original.key, original.sent_at)


async def test_files_captions_and_voice_notes(channel, storage, ada, direct):
    plain = await storage.gets(await ada.upload(direct, "März.csv", b"a,b\n1,2\n"))
    captioned = await storage.gets(await ada.upload(direct, "b.txt", b"x" * 100, "!run sum it", info={"size": 1}))
    voice = {"msgtype": "m.audio", "org.matrix.msc3245.voice": {}, "info": {"duration": 2500}}
    spoken = await storage.gets(await ada.upload(direct, "Voice message.ogg", b"OggS", **voice))
    about_it = await storage.gets(await ada.say(direct, "!run chart this", reply_to=plain.key))

    assert (plain.content, plain.files[0].name, plain.files[0].media_type) == (Text(text=""), "März.csv", "text/csv")
    assert await channel.download(plain.files[0], 100) == b"a,b\n1,2\n"
    assert captioned.content == Command(name="run", argument="sum it")
    assert spoken.files[0].voice_seconds == 2.5
    assert about_it.quoted.files == plain.files
    with pytest.raises(TooLarge):  # whatever size the message claims
        await channel.download(captioned.files[0], 99)
    for reference in ("mxc://localhost/nothing", "mxc://../config", f"{channel._settings.homeserver}/x", ""):
        with pytest.raises(Undeliverable):
            await channel.download(plain.files[0].model_copy(update={"reference": reference}), 100)


async def test_odd_events_hold_nothing_up(channel, storage, ada, direct):
    odd = [
        {"msgtype": "m.file", "body": "x", "url": 7, "info": {"size": "big"}, "filename": ["a"]},
        {"msgtype": "m.text", "body": "hi", "m.relates_to": {"m.in_reply_to": {"event_id": "no/such?thing"}}},
        {"msgtype": "m.text", "body": "hi", "m.relates_to": {"m.in_reply_to": {"event_id": "$" + "long" * 10_000}}},
        {"msgtype": "m.text", "body": "hi", "m.relates_to": [], "formatted_body": {}},
        {"msgtype": "m.location", "body": "here", "geo_uri": "geo:51.5,-0.12;u=10"},
    ]
    sent = [await ada.send(direct, content) for content in odd]
    await ada.send(direct, {"body": 5}, "m.sticker")
    poll = await ada.send(direct, {"org.matrix.msc1767.text": "Lunch?\n1. Yes"}, "org.matrix.msc3381.poll.start")

    assert (await storage.gets(poll)).enclosures[0].text == "Lunch?\n1. Yes"
    assert storage.keys == [*sent, poll]
    assert storage.received[-2].content == Text(text="Location: 51.5, -0.12")
    assert channel.problem() is None


async def test_a_mention_in_a_command_about_people_is_an_id(storage, ada, ben, direct):
    pill = f'!users admit <a href="https://matrix.to/#/{ben.id}">Ben</a>'
    for body in ("!users admit Ben", f"!users admit [Ben](https://matrix.to/#/{ben.id})"):
        got = await storage.gets(await ada.say(direct, body, formatted_body=pill))
        assert got.content == Command(name="users", argument=f"admit matrix:{ben.id}")
