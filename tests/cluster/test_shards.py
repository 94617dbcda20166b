"""Dividing shards, and keeping a rate together, on real Postgres."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from bot.gateway.loops import cancel
from bot.outbox.pacing import Pacer
from bot.outbox.shared_pacing import SharedPacer
from channels.base import Rate
from engine.store.postgres.shards import LEADERS_SHARD, SHARDS, Shards
from engine.store.postgres.turns import Turns
from tests.engine.harness import until

ALL = set(range(SHARDS))
OVERALL = Rate("platform", 6, 600)


class Member:
    def __init__(self, url):
        self.shards, self.abandoned, self.drops = Shards(url, "test"), set(), 0
        self.busy = {}  # by shard, the event that its hand-over waits for
        self.pacer, self.shared = Pacer(), SharedPacer(Turns(self.shards))
        self.task = asyncio.create_task(self.shards.run())

    @property
    def held(self):
        return {shard for shard in ALL if self.shards.holds(shard)}

    def take_over(self, abandoned):
        self.abandoned |= abandoned

    async def hand_over(self, shard):
        if shard in self.busy:
            await self.busy[shard].wait()
        await self.shared.publish(self.pacer)

    async def drop(self):
        self.drops += 1

    async def take(self, *rates, urgent=True):
        return await self.shared.take(self.pacer, "platform:1", rates, urgent=urgent)


@pytest.fixture
async def join(postgres_url):
    async def join():
        member = Member(postgres_url)
        stack.push_async_callback(cancel, {member.task})
        await member.shards.join(member)
        return member

    async with AsyncExitStack() as stack:
        yield join


async def even(*members):
    def is_even():
        held = [member.held for member in members]
        assert sum(map(len, held)) == len(set().union(*held)), "a shard has two holders"
        return set().union(*held) == ALL and max(map(len, held)) - min(map(len, held)) <= 1

    await until(is_even)


async def test_shards_follow_the_members_and_none_counts_as_abandoned(join):
    await even(first := await join())
    assert first.abandoned == {*ALL, LEADERS_SHARD}
    await even(first, second := await join())
    await even(first, second, third := await join())
    await cancel({first.task})
    await even(second, third)
    await until(lambda: second.shards.holds(LEADERS_SHARD) != third.shards.holds(LEADERS_SHARD))
    assert not second.abandoned | third.abandoned


async def test_a_busy_shard_waits_for_its_work_and_holds_up_no_other(join):
    await even(first := await join())
    first.busy[SHARDS - 1] = done = asyncio.Event()
    second = await join()
    await until(lambda: len(second.held) == SHARDS // 2 - 1)
    assert ALL - first.held - second.held == {SHARDS - 1}
    done.set()
    await even(first, second)


async def test_the_shards_of_a_session_that_ends_are_abandoned(join, servers):
    await even(first := await join())
    await even(first, second := await join())
    lost = first.held
    [(pid,)] = await first.shards.ask("SELECT pg_backend_pid()")
    servers.sql(f"SELECT pg_terminate_backend({pid})")
    first.abandoned.clear()
    await until(lambda: first.drops == 1)
    await even(first, second)
    assert (first.abandoned | second.abandoned) - {LEADERS_SHARD} == lost


async def test_two_members_share_one_allowance_and_keep_a_part_for_answers(join):
    first, second = await join(), await join()
    await even(first, second)
    progress = await asyncio.gather(*(member.take(OVERALL, urgent=False) for member in (first, second) * 2))
    assert progress == [0] * 4
    answers = await asyncio.gather(*(member.take(OVERALL) for member in (first, second) * 3))
    assert answers.count(0) == 2
    assert all(wait > 500 for wait in answers if wait)
    assert (
        await first.take(Rate("platform:1:posts", 1, 600)) == await second.take(Rate("platform:1:posts", 1, 600)) == 0
    )


async def test_a_flood_wait_for_a_shared_limit_holds_up_every_member(join):
    first, second = await join(), await join()
    await even(first, second)
    await first.shared.pause(OVERALL, 900)
    assert 800 < await second.take(OVERALL) <= 900
    assert await second.take(Rate("another", 1, 1)) == 0


async def test_a_member_that_is_alone_books_nothing_and_tells_the_next_what_it_sent(join, monkeypatch):
    await even(first := await join())
    first.shards.alone_since -= OVERALL.seconds
    assert await first.take(OVERALL) == 0
    with monkeypatch.context() as patch:
        patch.delattr(Turns, "book")
        assert [await first.take(OVERALL) for _ in range(5)] == [0] * 5
    await even(first, second := await join())
    assert await second.take(OVERALL) > 500
