"""The sync token, downtime and outages, against a real Synapse."""

import asyncio

import pytest
from aiohttp import web

from channels.errors import Misconfigured
from tests.fakes.slack import until


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr("channels.matrix.syncing.TIMELINE_EVENTS", 3)
    monkeypatch.setattr("channels.matrix.syncing.PAGE_SIZE", 2)
    monkeypatch.setattr("channels.matrix.account.PAGE_SIZE", 4)


async def stop_when_idle(channel, storage, ada, room):
    before = dict(storage.cursors)
    await storage.gets(await ada.say(room, "last before the stop"))
    await until(lambda: any(v != before.get(k) for k, v in storage.cursors.items() if "sync" in k), "the token")
    await channel.stop()
    storage.received.clear()


def unique(keys):
    """The inbox drops a repeated key."""
    return list(dict.fromkeys(keys))


async def test_a_first_start_reads_no_history_but_takes_invitations(start_channel, storage, homeserver, ada):
    old = await ada.create_room(homeserver.bot)
    await homeserver.bot.join(old)
    await ada.say(old, "long ago")
    invited = await ada.create_room(homeserver.bot)
    waiting = await ada.say(invited, "!start code")

    await start_channel()
    now = await ada.say(old, "now")

    await storage.gets(waiting), await storage.gets(now)
    assert sorted(storage.keys) == sorted([waiting, now])


async def test_a_gap_is_filled_in_order(channel, start_channel, storage, homeserver, ada, direct):
    await stop_when_idle(channel, storage, ada, direct)
    missed = [await ada.say(direct, f"missed {number}") for number in range(6)]
    renamed = {"membership": "join", "displayname": "Bursar"}  # which is no new joining
    await homeserver.bot.call("PUT", f"rooms/{direct}/state/m.room.member/{homeserver.bot.id}", renamed)
    missed += [await ada.say(direct, f"missed {number}") for number in range(6, 12)]

    await start_channel()

    await storage.gets(missed[-1])
    assert storage.keys == missed


@pytest.mark.parametrize("joined_before_a_crash", [False, True])
async def test_a_new_room_is_read_from_the_invitation_on(
    start_channel, storage, homeserver, ada, joined_before_a_crash
):
    await (await start_channel()).stop()
    room = await ada.create_room()
    await ada.say(room, "!run something from before")
    await ada.invite(room, homeserver.bot)
    wanted = [await ada.say(room, f"early {number}") for number in range(5)]
    if joined_before_a_crash:
        await homeserver.bot.join(room)
    wanted += [await ada.say(room, f"later {number}") for number in range(5)]

    await start_channel()

    await storage.gets(wanted[-1])
    assert storage.keys == wanted


async def test_the_token_waits_for_the_disk(channel, start_channel, storage, ada, direct):
    await storage.gets(await ada.say(direct, "stored"))
    storage.broken = True
    unstored = await ada.say(direct, "must not be lost")
    await until(lambda: "can't be stored" in (channel.problem() or ""), "the problem")
    await channel.stop()

    storage.broken = False
    await start_channel()
    await storage.gets(unstored)


async def test_an_outage_is_reported_and_outlived(channel, start_channel, storage, homeserver, ada, direct):
    await stop_when_idle(channel, storage, ada, direct)
    missed = [await ada.say(direct, f"missed {number}") for number in range(8)]
    failing = ["/whoami", "/messages"]

    async def fail(request, forward):
        return web.Response(status=502) if request.path.endswith(tuple(failing)) else await forward()

    homeserver.intercept = fail
    channel = await start_channel()
    assert "502" in channel.problem()
    failing.pop(0)
    await until(lambda: homeserver.seen[-1][1].endswith("/state"), "a try at the room")
    assert storage.keys == []  # The newest messages don't overtake the gap.
    failing.clear()

    await storage.gets(missed[-1])
    assert unique(storage.keys) == missed
    await until(lambda: channel.problem() is None, "health")


async def test_a_token_that_the_server_no_longer_knows_is_replaced(channel, start_channel, storage, homeserver, ada):
    await channel.stop()
    storage.cursors[name := f"sync {homeserver.bot.id}"] = "from another server"
    await start_channel()
    await until(lambda: storage.cursors[name] not in (None, "from another server"), "a new token")
    await storage.gets(await ada.say(await ada.room_with_bot(), "hello"))


async def test_a_refused_token_ends_the_start_and_is_not_shown(start_channel):
    with pytest.raises(Misconfigured, match=r"matrix\.access_token") as refused:
        await start_channel(access_token="syt_not_a_token")
    assert "syt_" not in str(refused.value)


async def test_only_the_leader_syncs(start_channel, storage, homeserver, ada):
    lead = asyncio.Lock()

    async def in_turn(loop):
        async with lead:
            await loop()

    first, second = await start_channel(in_turn), await start_channel(in_turn)
    room = await ada.room_with_bot()
    sent = [await ada.say(room, "one"), await ada.say(room, "two")]
    await storage.gets(sent[-1])
    assert storage.keys == sent
    assert second.problem() is None

    await first.stop()
    await storage.gets(last := await ada.say(room, "three"))
    assert unique(storage.keys) == [*sent, last]
