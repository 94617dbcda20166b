"""What a run costs a cluster, what the runs share, and how much a distant database slows them.

Postgres (durable), Temporal, `purser serve`, the workers and litellm are real. Telegram and the model are fakes that
answer at once, and the bot's overall pace is lifted. Every connection to Postgres goes through a relay, which counts a
round trip each time that a client sends after the server has answered. That includes what idle processes send.

In a batch, 20 people each send `/run` at once, for a plan of three nodes. Its time ends when every run has ended and
its answer is in the outbox. Round trips, commits and CPU are counted until all is sent. Batches first warm each worker
up, so that statements are prepared on the pooled connections. With two workers, batches with and without 4 ms added to
each round trip then take turns. One more is sampled for locks and rows (see contention.py), since sampling takes CPU.
Last come a few runs one at a time, which share no round trip with another.

`python -m benchmarks.cluster` lists a run's statements.
"""

from collections.abc import Sequence
from statistics import mean

from benchmarks.cluster.contention import Shares, sampler
from benchmarks.cluster.rig import Batch, Cluster, running_cluster
from benchmarks.figures import Figure

DELAY_SECONDS = 0.004
MOST_ROUND_TRIPS = 90
MOST_HELD_PERCENT = 33.3
LEAST_THROUGHPUT_KEPT = 0.6
TURNS = 2
RUNS_ALONE = 3


async def measure(people: int = 20) -> list[Figure]:
    async with running_cluster(people) as cluster:
        await cluster.add_worker()
        await cluster.batch()
        with_one = await cluster.batch()
        await cluster.add_worker()
        await cluster.warm_up()

        near, far, size = [], [], await cluster.size()
        for _ in range(TURNS):
            near.append(await cluster.batch())
            far.append(await cluster.batch(delay=DELAY_SECONDS))
        stored = (await cluster.size() - size) / (2 * TURNS * people)
        sampled, shares = await _sampled_batch(cluster)
        alone = [await cluster.batch(1) for _ in range(RUNS_ALONE)]

    added = f"{DELAY_SECONDS * 1000:g} ms added"
    return [
        *_round_trips(near, alone),
        *_contention(sampled, shares),
        Figure("Runs a second, one worker", _throughput([with_one])),
        Figure("Runs a second, two workers", _throughput(near)),
        Figure(f"Runs a second, two workers, {added}", _throughput(far)),
        Figure(f"Throughput, {added} ÷ none", _throughput(far) / _throughput(near), at_least=LEAST_THROUGHPUT_KEPT),
        Figure("Model calls for a run", mean(batch.calls / batch.runs for batch in near)),
        Figure("Commits for a run", mean(batch.commits / batch.runs for batch in near)),
        *(
            Figure(f"CPU for a run, {part}", mean(batch.cpu[part] / batch.runs for batch in near) * 1000, "ms")
            for part in with_one.cpu
        ),
        Figure("Stored for a run", stored / 1000, "kB"),
    ]


async def _sampled_batch(cluster: Cluster) -> tuple[Batch, Shares]:
    async with sampler(cluster.database_url, cluster.lock_names) as sampling:
        return await cluster.batch(meanwhile=sampling.sample), sampling.shares()


def _throughput(batches: Sequence[Batch]) -> float:
    return sum(batch.runs for batch in batches) / sum(batch.seconds for batch in batches)


def _round_trips(crowded: Sequence[Batch], alone: Sequence[Batch]) -> list[Figure]:
    def for_a_run(batches: Sequence[Batch], *parts: str) -> float:
        return mean(sum(batch.traffic[part].round_trips.total() for part in parts) / batch.runs for batch in batches)

    return [
        Figure("Round trips for a run", for_a_run(crowded, "workers", "gateway"), at_most=MOST_ROUND_TRIPS),
        Figure("Round trips for a run, workers", for_a_run(crowded, "workers")),
        Figure("Round trips for a run, gateway", for_a_run(crowded, "gateway")),
        Figure("Round trips for a run, only to prepare", mean(batch.preparing / batch.runs for batch in crowded)),
        Figure("Round trips for a run that is alone", for_a_run(alone, "workers", "gateway")),
    ]


def _contention(batch: Batch, shares: Shares) -> list[Figure]:
    figures = []
    for kind, (name, share) in (("lock", shares.busiest_lock), ("row", shares.busiest_row)):
        figures += [
            Figure(f"Busiest {kind}: {name}", share * 100, "%", at_most=MOST_HELD_PERCENT),
            Figure(f"Busiest {kind}, held for a run", share * batch.seconds / batch.runs * 1000, "ms"),
        ]
    return [
        *figures,
        Figure("Samples", shares.samples),
        Figure("Session locks, left out since they block no work", shares.session_locks),
    ]
