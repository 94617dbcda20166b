"""The socket, the day's sign-ins, and catching up on what was missed."""

import asyncio
import logging
import time

import pytest

from channels.cursor import Cursor
from channels.discord.gateway import sign_in_delay
from channels.errors import Misconfigured
from channels.messages import Address
from tests.fakes.discord import Permission, until
from tests.fakes.discord.world import PUBLIC_THREAD


@pytest.fixture
def away(discord, storage):
    """Purser has run before, and was stopped an hour ago."""
    storage.cursors[discord.bot["id"]] = Cursor(since=time.time() - 3600).dump()


@pytest.fixture
def caught_up(discord, storage):
    def cursor_has_moved():
        return Cursor.model_validate_json(storage.cursors[discord.bot["id"]]).since > time.time() - 1800

    return cursor_has_moved


async def test_a_refused_token_ends_the_start(start, discord):
    with pytest.raises(Misconfigured, match="refused the bot token"):
        await start(token="not.the.token")
    assert discord.gateway.sign_ins == 0


async def test_an_outage_at_the_start_is_waited_out(start, discord, ada, storage):
    discord.fail("me", 503, times=3)
    discord.gateway.down = True
    channel = await start()
    await until(lambda: discord.count("gateway") > 1 and channel.problem(), "the problem")
    said = ada.say("anyone there?")
    storage.recent = [Address(channel="discord", chat=ada.id)]
    discord.gateway.down = False
    await storage.of(said)
    assert (channel.problem(), discord.gateway.sign_ins) == (None, 1)


@pytest.mark.parametrize("how", ["dropped", "asked"])
async def test_a_lost_socket_is_resumed_without_a_sign_in(listening, discord, ada, storage, how):
    await discord.gateway.disconnect() if how == "dropped" else discord.gateway.ask_to_reconnect()
    await storage.of(ada.say("meanwhile"))
    await until(lambda: discord.gateway.resumed, "the resumption")
    await storage.of(ada.say("after"))
    assert (storage.texts, discord.gateway.sign_ins) == (["meanwhile", "after"], 1)


@pytest.mark.usefixtures("away")
async def test_after_a_lost_session_history_fills_the_gap(start, discord, ada, general, storage, caught_up):
    await start()
    await until(caught_up, "the cursor to move")
    await discord.gateway.disconnect(4009, resumable=False)
    await storage.of(ada.within(general).say(f"{discord.mention} meanwhile"))
    assert discord.gateway.sign_ins == 2


@pytest.mark.usefixtures("away")
async def test_an_event_that_discord_dropped_is_found_at_the_next_resumption(
    start, discord, ada, general, storage, caught_up
):
    await start()
    await until(caught_up, "the cursor to move")
    discord.gateway.silent = True
    dropped = ada.within(general).say(f"{discord.mention} hello")
    discord.gateway.silent = False
    discord.gateway.ask_to_reconnect()
    await storage.of(dropped)


async def test_a_sign_in_that_comes_too_soon_is_tried_again_later(start, discord, monkeypatch):
    monkeypatch.setattr("channels.discord.gateway.SECONDS_BETWEEN_SIGN_INS", 1.2)
    await (await start()).stop()
    discord.gateway.seconds_between_sign_ins = 1
    await start()
    await until(lambda: discord.gateway.connected, "a session")
    assert discord.gateway.sign_ins <= 3


def test_a_crash_loop_of_any_speed_leaves_sign_ins_over():
    for lifetime in (0.5, 5, 60, 120, 300):
        clock, remaining = 0.0, 1000
        while clock < 86_400:
            limit = {"total": 1000, "remaining": remaining, "reset_after": (86_400 - clock) * 1000}
            delay = sign_in_delay(limit)
            remaining -= delay < lifetime and clock + delay < 86_400
            clock += lifetime
        assert remaining >= 50, lifetime
    assert sign_in_delay({"total": 1000, "remaining": 501, "reset_after": 86_400_000}) == 0


async def test_restarts_use_no_sign_in_once_few_are_left(start, discord):
    discord.gateway.sign_ins, token = 998, discord.token
    for _ in range(3):
        channel = await start()
        assert "only 2 of the day's 1000 sign-ins" in channel.problem()
        await channel.stop()
    assert (discord.gateway.sign_ins, discord.token) == (998, token)

    discord.gateway.seconds_to_reset = 0.1
    channel = await start()
    discord.gateway.sign_ins = 0
    await until(lambda: discord.gateway.connected and not channel.problem(), "the next day's sign-in")


async def test_a_first_start_answers_nothing_old(start, discord, ada, general, storage):
    ada.say("old", ago=5)
    ada.within(general).say(f"{discord.mention} old", ago=5)
    await start(allow=[ada.id])
    await storage.of(ada.say("fresh"))
    await storage.of(ada.within(general).say(f"{discord.mention} fresh"))
    assert storage.texts == ["fresh", "fresh"]


@pytest.mark.usefixtures("away")
async def test_downtime_is_caught_up_everywhere_and_once(start, discord, ada, general, storage, caught_up):
    ben, quiet = discord.user("Ben"), discord.channel("quiet")
    closed = discord.channel("closed", withheld=Permission.VIEW_CHANNEL)
    active, archived = (discord.channel(name, PUBLIC_THREAD, parent=general) for name in ("active", "archived"))
    ada.within(quiet).say(f"{discord.mention} answered long ago", ago=7200)
    ada.within(closed).say(f"{discord.mention} unseen")
    for number in range(230):
        ada.within(general).say(f"{discord.mention} {number}" if number % 100 == 0 else "chatter", ago=600)
    for person in (ada, ben, ada.within(active), ada.within(archived)):
        person.say(f"{discord.mention} in {person.place.name or person.account['username']}")
    archived.archived = True
    storage.recent = [Address(channel="discord", chat=chat) for chat in (ben.id, "1" * 18)]
    storage.recent += [Address(channel="discord", chat=general.id, thread=archived.id)]

    channel = await start(allow=[ada.id])
    await until(caught_up, "the cursor to move")
    assert storage.texts == ["in ben", "in ada", "0", "100", "200", "in active", "in archived"]
    assert ("history", {"channel": quiet.id}) not in discord.requests

    await channel.stop()
    await start(allow=[ada.id])
    await storage.of(ada.say("later"))
    assert storage.texts[7:] == ["later"]


@pytest.mark.usefixtures("away")
async def test_a_new_message_neither_overtakes_a_missed_one_nor_hides_the_gap(
    start, discord, ada, general, storage, caught_up
):
    held = asyncio.Event()
    discord.before["guilds"] = lambda _: held.wait()
    elsewhere = ada.within(discord.channel("elsewhere")).say(f"{discord.mention} elsewhere", ago=900)
    ada.within(general).say(f"{discord.mention} missed", ago=900)
    channel = await start()
    await storage.of(ada.within(general).say(f"{discord.mention} fresh"))
    await channel.stop()
    assert (storage.texts, caught_up()) == (["missed", "fresh"], False)

    held.set()
    await start()
    await storage.of(elsewhere)


@pytest.mark.usefixtures("away")
@pytest.mark.parametrize("fault", ["discord", "disk"])
async def test_a_failed_read_is_tried_again(start, discord, ada, storage, fault):
    said = ada.say("missed", ago=900)
    if fault == "disk":
        storage.failures = 2
    else:
        discord.fail("history", 500, times=2)
    await start(allow=[ada.id])
    await storage.of(said)


@pytest.mark.usefixtures("away")
async def test_an_unknown_persons_missed_message_is_found_when_they_write_again(start, ada, storage, caught_up):
    ada.say("missed", ago=900)
    await start()
    await until(caught_up, "the cursor to move")
    await storage.of(ada.say("hello?"))
    assert storage.texts == ["missed", "hello?"]


async def test_only_the_leader_holds_a_socket_and_the_next_goes_on_from_its_cursor(make_channel, discord, ada, storage):
    leads = [asyncio.Event(), asyncio.Event()]
    first, second = channels = [make_channel(allow=[ada.id]) for _ in leads]
    for channel, lead in zip(channels, leads, strict=True):

        async def in_turn(loop, lead=lead):
            await lead.wait()
            await loop()

        channel.in_turn = in_turn
        await channel.start(storage.receive, {})
    assert (discord.gateway.sign_ins, second.problem()) == (0, None)
    leads[0].set()
    await until(lambda: discord.gateway.connected, "the leader's session")
    said = ada.say("one")
    await until(lambda: said.id in storage.cursors[discord.bot["id"]], "the cursor to be saved")
    await first.stop()
    await until(lambda: not discord.gateway.sessions, "the session to end")
    between = ada.say("two")
    leads[1].set()
    await storage.of(between)
    assert (storage.texts, discord.gateway.sign_ins) == (["one", "two"], 2)


async def test_no_secret_or_message_is_logged(start, discord, ada, storage, caplog):
    caplog.set_level(logging.DEBUG)
    await start()
    await until(lambda: discord.commands, "the menu")
    used = await ada.command("run", "private words").answered()
    logged = "\n".join(record.getMessage() for record in caplog.records if not record.name.startswith("aiohttp"))
    assert not any(secret in logged for secret in (discord.token, used.token, "private words"))
