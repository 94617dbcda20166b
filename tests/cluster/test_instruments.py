"""The cluster benchmark's instruments, against traffic and locks that are known."""

from contextlib import closing

from benchmarks.cluster.contention import sampler
from benchmarks.figures import Figure, table
from benchmarks.relay import Relay
from engine.store.postgres.connecting import session


async def test_the_relay_counts_each_round_trip_under_its_first_statement(postgres_url):
    with closing(Relay(postgres_url)) as relay:
        async with session(relay.url()) as driver:
            relay.take_traffic()
            await driver.execute("BEGIN; SELECT 'a;b', 12")
            for size in (1, 1_000_000):  # the second takes many packets
                assert await driver.fetchval("SELECT length($1::text)", "x" * size) == size
            traffic = relay.take_traffic()
    query = "SELECT length($1::text)"
    assert traffic.round_trips == {"BEGIN": 1, f"(prepare) {query}": 1, query: 2}
    assert traffic.statements == {**traffic.round_trips, "SELECT ?, ?": 1}


async def test_the_sampler_sees_what_keeps_others_out_and_nothing_else(postgres_url):
    async with session(postgres_url) as driver:
        await driver.execute("INSERT INTO accounts VALUES ('busy', 0, 0, 0, 0, 0, 0), ('shared', 0, 0, 0, 0, 0, 0)")
        await driver.execute("SELECT pg_advisory_lock(1)")
        async with sampler(postgres_url, {3: "the third"}) as sampling:
            for step in (
                "BEGIN; SELECT pg_advisory_xact_lock_shared(2); SELECT FROM accounts WHERE key = 'shared' FOR SHARE",
                "SAVEPOINT one; SELECT FROM accounts WHERE key = 'busy' FOR UPDATE; RELEASE one",
                "SAVEPOINT two; UPDATE accounts SET held = 1 WHERE key = 'busy'; SELECT pg_advisory_xact_lock(3)",
                "COMMIT",
            ):
                await driver.execute(step)
                await sampling.sample()
    shares = sampling.shares()
    assert shares.busiest_row == ("accounts busy", 2 / 4)
    assert (shares.busiest_lock, shares.session_locks) == (("the third", 1 / 4), 1)


def test_a_figure_below_its_floor_is_missed():
    figures = [Figure("Met", 0.6, at_least=0.6), Figure("Under", 0.59, at_least=0.6)]
    assert [" ".join(line.split()) for line in table(figures).splitlines()] == [
        "Met 0.60 at least 0.6",
        "Under 0.59 at least 0.6: MISSED",
    ]
