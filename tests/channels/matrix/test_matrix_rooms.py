"""Invitations, private rooms, encryption and upgrades, on a real Synapse."""

import pytest

from channels.errors import ChatMoved, Undeliverable
from channels.matrix.settings import MatrixSettings
from channels.messages import Moved, Outgoing
from tests.channels.matrix.homeserver import eventually

HELLO = Outgoing(markdown="Hello")
CIPHERTEXT = {"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AwgAEn", "session_id": "s"}


async def test_a_stranger_gets_a_private_chat_and_no_group(channel, storage, homeserver, ada, ben):
    assert (await storage.gets(await ben.say(await ben.room_with_bot(), "let me in"))).private

    public = await ben.create_room(homeserver.bot, preset="public_chat")
    closed = await ben.create_room(ada, homeserver.bot, is_direct=True)
    for room in (public, closed):
        assert "private" in (await ben.sees_bot(room, "leave"))["reason"]
    assert ("POST", f"/_matrix/client/v3/join/{public}", 200) not in homeserver.seen


async def test_a_flood_of_strangers_invitations_keeps_nobody_out(monkeypatch, start_channel, homeserver, ada, ben):
    monkeypatch.setattr("channels.matrix.invitations.STRANGERS_AN_HOUR", 1)
    await start_channel()
    await ben.room_with_bot()
    ignored = await ben.create_room(homeserver.bot)
    await ada.room_with_bot()
    await ada.room_with_bot()
    assert (await ben.membership(ignored, homeserver.bot))["membership"] == "invite"


async def test_an_allowed_room_is_a_group_whoever_invites(start_channel, storage, homeserver, ben, to):
    room = await ben.create_room()
    channel = await start_channel()
    channel.use_allow_lists(MatrixSettings(**homeserver.settings(allow_chats=[room])))  # as after a reload
    await ben.invite(room, homeserver.bot)
    got = await storage.gets(await ben.say(room, "!status"))
    assert (got.address, got.private) == (to(room), False)


async def test_the_bot_makes_one_private_room_for_a_person(channel, start_channel, storage, ada, to):
    await channel.send(to(ada.id), HELLO)
    await channel.stop()
    del storage.cursors[f"room:{ada.id}"]  # as after a crash just when the room was made
    await (await start_channel()).send(to(ada.id), Outgoing(markdown="Again"))

    room = await ada.accept_invitation()
    assert [message.text for message in await ada.messages(room)] == ["Hello", "Again"]
    assert (await storage.gets(await ada.say(room, "hi"))).private


async def test_nothing_private_goes_to_a_room_that_has_become_a_group(channel, storage, ada, ben, direct):
    asked = await storage.gets(await ada.say(direct, "!console"))
    await ada.invite(direct, ben)
    await channel.send(asked.address, Outgoing(markdown="Your link"))

    assert await ada.messages(direct) == []
    await ada.sees(await ada.accept_invitation(), "Your link")
    await ben.leave(direct)
    assert not (await storage.gets(await ada.say(direct, "!status"))).private


async def test_an_answer_goes_to_the_private_room_where_it_was_asked(channel, storage, ada, direct, to):
    asked = await storage.gets(await ada.say(direct, "first"))
    await storage.gets(await ada.say(other := await ada.room_with_bot(), "second"))
    await channel.send(asked.address, Outgoing(markdown="Answer"))
    await channel.send(to(ada.id), Outgoing(markdown="Notice"))
    assert [[m.text for m in await ada.messages(room)] for room in (direct, other)] == [["Answer"], ["Notice"]]


async def test_an_encrypted_direct_chat_is_offered_a_plain_room(channel, storage, ada):
    encrypted = await ada.room_with_bot(encrypted=True)
    for _ in range(3):
        await ada.send(encrypted, CIPHERTEXT, "m.room.encrypted")

    notice = await ada.sees(encrypted, "encrypted")
    plain = await ada.accept_invitation()
    assert f"https://matrix.to/#/{plain}" in notice.text
    got = await storage.gets(await ada.say(plain, "hello"))
    await channel.send(got.address, HELLO)
    await ada.sees(plain, "Hello")
    assert len(await ada.messages(encrypted)) == 1


async def test_a_group_that_turns_encryption_on_is_told_and_gets_nothing_in_the_clear(channel, ada, group, to):
    await ada.call("PUT", f"rooms/{group}/state/m.room.encryption", {"algorithm": "m.megolm.v1.aes-sha2"})
    await ada.sees(group, "encryption turned off")
    with pytest.raises(Undeliverable, match="encrypted"):
        await channel.send(to(group), HELLO)


async def test_an_upgraded_room_is_followed(channel, storage, homeserver, ada, group, to):
    new = (await ada.call("POST", f"rooms/{group}/upgrade", {"new_version": "12"}))["replacement_room"]
    await ada.invite(new, homeserver.bot)

    moved = await storage.gets(f"moved:{new}")
    assert (moved.address, moved.content) == (to(new), Moved(from_chat=group))
    with pytest.raises(ChatMoved) as followed:
        await channel.send(to(group), HELLO)
    assert followed.value.chat == new


async def test_a_room_that_only_claims_to_be_an_upgrade_inherits_nothing(storage, homeserver, ada, group):
    claim = {"predecessor": {"room_id": group, "event_id": "$none"}}
    pretender = await ada.create_room(homeserver.bot, creation_content=claim)
    await storage.gets(said := await ada.say(pretender, "!status"))
    assert storage.keys == [said]


async def test_a_room_that_the_bot_was_removed_from_is_given_up(channel, homeserver, ada, group, to):
    await ada.call("POST", f"rooms/{group}/kick", {"user_id": homeserver.bot.id})

    async def refusal():
        with pytest.raises(Undeliverable) as refused:
            await channel.send(to(group), HELLO)
        return "invite it" in str(refused.value)

    await eventually(refusal, "the reason")
