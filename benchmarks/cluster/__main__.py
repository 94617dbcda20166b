"""Lists the statements of a run in a cluster, with how often each is sent and how many round trips it begins."""

import argparse
import asyncio

from benchmarks.cluster.rig import Batch, running_cluster

PEOPLE = 20  # enough for the warm-up to use every pooled connection


async def profile(runs: int) -> Batch:
    async with running_cluster(max(runs, PEOPLE)) as cluster:
        await cluster.add_worker()
        await cluster.warm_up()
        return await cluster.batch(runs)


def print_statements(batch: Batch, width: int) -> None:
    for part, traffic in batch.traffic.items():
        trips, sent = traffic.round_trips, traffic.statements
        print(f"\nThe {part}: {trips.total() / batch.runs:.1f} round trips for a run\n trips   sent")
        for statement in sorted(trips.keys() | sent.keys(), key=lambda sql: (-trips[sql], -sent[sql], sql)):
            print(f"{trips[statement] / batch.runs:6.1f} {sent[statement] / batch.runs:6.1f}  {_cut(statement, width)}")


def _cut(statement: str, width: int) -> str:
    """Keeps both ends, since a query's table comes after its columns."""
    return statement if len(statement) <= width else f"{statement[: width // 2]}…{statement[-width // 2 :]}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--runs", type=int, default=1, help="how many start at once; the counts are for one of them")
    parser.add_argument("--width", type=int, default=160, help="the most characters to show of a statement")
    given = parser.parse_args()
    if min(given.runs, given.width) < 1:
        parser.error("--runs and --width are at least 1")
    print_statements(asyncio.run(profile(given.runs)), given.width)


if __name__ == "__main__":
    main()
