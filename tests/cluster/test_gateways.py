"""Several gateways at once."""

import asyncio
import re
import signal
import time
from contextlib import AsyncExitStack
from itertools import combinations, groupby

import aiohttp
import pytest
from sqlalchemy import func, select, update

from bot.chat.dispatch import dispatch
from bot.gateway import app
from bot.gateway.leader import shard_of
from bot.records import inbox, outbox
from channels.base import Capabilities
from channels.messages import Address
from channels.telegram.channel import TelegramChannel
from engine.events import Heard
from engine.store import jobs, tables
from engine.store.base import Topic
from engine.store.base import signal as tell
from engine.store.locks import with_locks
from engine.store.opening import open_store
from engine.store.postgres.shards import SHARDS
from tests.bot.harness import Purser
from tests.engine.harness import until

CHATS = range(1000, 1024)
RATE = 10  # messages a second, which is well under what these chats allow one by one


def _heard(connection):
    talks = connection.scalars(select(tables.jobs.c.id).filter_by(kind="conversation")).all()
    return [e.text for talk in talks for _, e in jobs.read(connection, talk) if isinstance(e, Heard)]


def _most_starts(connection):
    return connection.scalar(select(func.max(tables.inbox.c.starts)))


async def heard(purser):
    await purser.settle(jobs_too=False)
    return await purser.read(_heard)


async def another(first, telegram, **settings):
    """A second gateway in the test's own process."""
    second = Purser(first.config_file.parent, first.provider)
    second.telegram = telegram
    second.use_http()
    second.write_config(
        database_url=first.config.database_url.get_secret_value(), cluster={"temporal": first.config.cluster.temporal}
    )
    return await second.start(web={"public_url": first.url}, telegram=settings)


async def test_one_polls_and_the_other_takes_over(cluster, telegram, ada):
    cluster.purser.write_config(web={"listen": "127.0.0.1:0"})
    leader = await cluster.spawn("serve", "is serving")
    await until(lambda: telegram.called("getUpdates"))
    standby = await cluster.purser.start()
    await ada.command("schedule every day at 9 sum up the news")
    await ada.press("Save")
    await ada.sees("Scheduled:")

    def make_due(connection):
        connection.execute(update(tables.schedules).values(next_at=time.time() - 1))
        tell(connection, Topic.SCHEDULE)

    await standby.write(make_due)
    await until(standby.runs)
    said = [f"message {number}" for number in range(9)]
    for text in said[:3]:
        await ada.say(text)
    await until(lambda: not telegram.pending)
    assert "are not arriving" not in leader.log(), "a second poller cut in"

    leader.send_signal(signal.SIGSTOP)
    for text in said[3:6]:
        await ada.say(text)
    await until(lambda: not telegram.pending)
    leader.send_signal(signal.SIGCONT)
    await until(lambda: "lost the lead" in leader.log())
    for text in said[6:]:
        await ada.say(text)
    assert await heard(standby) == said
    assert len(await standby.runs()) == len(ada.showing("Scheduled:")) == 1
    assert app.is_serving(standby.config.data_dir)

    await standby.stop()
    await ada.command("help")
    await ada.sees("/status")
    leader.send_signal(signal.SIGTERM)
    assert await leader.wait() == 0
    assert "Traceback" not in leader.log()


async def test_a_gateway_whose_address_is_taken_ends_before_it_takes_any_chat(cluster):
    await cluster.purser.start()
    second = await cluster.spawn("serve", "can't listen")
    assert await second.wait() == 1
    assert not shards_of(second)


async def test_either_takes_a_webhook_and_a_repeat_counts_once(cluster, telegram, ada):
    first = cluster.purser
    first.use_http()
    await first.start()
    second = await another(first, telegram)
    try:
        headers, said = {"X-Telegram-Bot-Api-Secret-Token": telegram.webhook_secret}, [f"part {n}" for n in range(6)]
        async with aiohttp.ClientSession(headers=headers) as client:
            for number, text in enumerate(said):
                await ada.say(text)
                update = telegram.pending.pop()
                for receiver in (first, second)[:: 1 if number % 2 else -1]:
                    async with client.post(f"{receiver.url}/telegram/webhook", json=update) as response:
                        assert response.status == 200
        assert await heard(first) == said
    finally:
        await second.stop()


@pytest.mark.parametrize(("spreads", "crashes"), [(True, False), (False, False), (True, True)])
async def test_a_message_under_way_goes_with_its_chat(cluster, telegram, servers, monkeypatch, spreads, crashes):
    monkeypatch.setattr("bot.gateway.leader.HANDLING_GRACE_SECONDS", 0.01)
    monkeypatch.setattr(TelegramChannel, "capabilities", Capabilities(any_gateway=spreads))
    chat = next(chat for chat in CHATS if shard_of(f"telegram:{chat}") >= SHARDS // 2)  # the half that is handed over
    tries = []

    async def hang_once(gateway, incoming, ids):
        tries.append(gateway)
        if len(tries) == 1:
            await asyncio.Event().wait()
        await dispatch(gateway, incoming, ids)

    monkeypatch.setattr("bot.chat.inbox.dispatch", hang_once)
    first = cluster.purser
    first.use_http()
    await first.start(telegram={"allow": [chat]})
    telegram.user(chat).say("hello")
    await until(lambda: tries)
    async with AsyncExitStack() as stack:
        if crashes:
            servers.sql("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2")
            heir = first
        else:
            heir = await another(first, telegram, allow=[chat])
            stack.push_async_callback(heir.stop)
        if not spreads:
            assert not await heir.read(_heard)
            assert len(tries) == 1
            await first.stop()
        assert await heard(heir) == ["hello"]
        assert tries[1:] == [heir.gateway.context]
        assert await heir.read(_most_starts) == crashes


class Traffic:
    """Numbered messages in and out of many chats."""

    def __init__(self, store, telegram):
        self.store, self.telegram, self.rounds = store, telegram, 0
        self.sent_at = []
        answer = telegram._answer

        async def answer_slowly(method, form):
            """Shows a message at once and confirms it late, so that any hand-over finds sends under way."""
            result = await answer(method, form)
            if method in ("sendMessage", "sendRichMessage"):
                self.sent_at.append(time.monotonic())
                await asyncio.sleep(0.4)
            return result

        telegram._answer = answer_slowly

    async def add(self, rounds):
        for number in range(self.rounds, self.rounds + rounds):
            for chat in CHATS:
                self.telegram.user(chat).say(f"{chat} {number}")

            def put(connection, number=number):
                for chat in CHATS:
                    outbox.put(connection, Address(channel="telegram", chat=str(chat)), str(number))

            await self.store.write(with_locks(put))
        self.rounds += rounds

    def shown(self, chat):
        return [int(message.text) for message in self.telegram.messages(chat)]

    def served(self):
        """The chats that show the latest message."""
        return {chat for chat in CHATS if self.rounds - 1 in self.shown(chat)}

    async def more_sends(self, number):
        enough = min(len(self.sent_at) + number, self.rounds * len(CHATS))
        await self.telegram.until(lambda: len(self.sent_at) >= enough, "more sends", 60)

    async def finish(self):
        """Waits for every message, and checks that each chat's were heard once and in order."""
        await self.telegram.until(lambda: self.served() == set(CHATS) and not self.telegram.pending, "every send", 90)
        while await self.store.read(inbox.waiting_lanes) or await self.store.read(outbox.waiting_chats):
            await asyncio.sleep(0.1)
        texts = await self.store.read(_heard)
        for chat in CHATS:
            assert [text for text in texts if text.startswith(f"{chat} ")] == [
                f"{chat} {number}" for number in range(self.rounds)
            ]


@pytest.fixture
async def traffic(cluster, telegram, postgres_url, tmp_path):
    cluster.purser.write_config(
        web={"listen": "127.0.0.1:0"}, telegram={"allow": list(CHATS), "messages_per_second": RATE}
    )
    async with open_store(tmp_path / "beside", postgres_url) as store:
        yield Traffic(store, telegram)


def shards_of(gateway):
    return int([0, *re.findall(r"holds\W+(\d+)", gateway.log())][-1])


async def evenly_shared(*gateways):
    while sum(held := [*map(shards_of, gateways)]) != SHARDS or max(held) - min(held) > 1:
        await asyncio.sleep(0.1)


@pytest.mark.slow
async def test_chats_are_handed_over_with_no_repeat_and_within_the_overall_rate(cluster, traffic):
    first = await cluster.spawn("serve", "is serving")
    joining = asyncio.create_task(cluster.spawn("serve", "is serving"))
    await traffic.add(1)
    while not joining.done():  # so that the first is sending when the second joins
        await traffic.add(1)
        await traffic.more_sends(len(CHATS))
    await evenly_shared(first, second := joining.result())
    await traffic.add(5)
    await traffic.more_sends(4 * len(CHATS))
    first.send_signal(signal.SIGTERM)
    assert await first.wait() == 0
    await evenly_shared(second)
    await traffic.finish()

    assert all(traffic.shown(chat) == list(range(traffic.rounds)) for chat in CHATS)
    assert not await traffic.store.read(_most_starts)
    # One second's worth may come at once, and a busy machine may hold a request up on its way.
    for (i, earlier), (j, later) in combinations(enumerate(traffic.sent_at), 2):
        assert j - i < RATE * (later - earlier + 2)
    assert not any("Traceback" in gateway.log() for gateway in (first, second))


@pytest.mark.slow
async def test_a_frozen_or_killed_gateway_holds_up_only_its_own_chats_and_loses_nothing(cluster, traffic):
    killed = await cluster.spawn("serve", "is serving")  # the leader
    frozen = await cluster.spawn("serve", "is serving")
    await evenly_shared(killed, frozen)
    await traffic.add(2)
    await traffic.more_sends(RATE)
    frozen.send_signal(signal.SIGSTOP)
    await traffic.add(1)
    await until(traffic.served)
    assert shards_of(killed) == SHARDS // 2, "its own chats waited for the frozen gateway"
    await evenly_shared(killed)
    await traffic.more_sends(RATE)
    frozen.send_signal(signal.SIGCONT)
    await until(lambda: "lost its shards" in frozen.log())
    await evenly_shared(killed, frozen)

    await traffic.add(2)
    await traffic.more_sends(RATE)
    killed.kill()
    await traffic.add(1)
    await traffic.finish()
    for chat in CHATS:  # each failure may repeat the one message that was on its way
        shown = traffic.shown(chat)
        assert [number for number, _ in groupby(shown)] == list(range(traffic.rounds))
        assert len(shown) <= traffic.rounds + 2
