"""Rate limits that several processes keep together.

Each limit has a row in `facts`, which lists when each recent or booked request stops counting, the latest first. The
times are the database's, so the machines' clocks don't matter. A row is locked for one statement, with no round trip.
"""

from collections.abc import Sequence

from engine.store.postgres.shards import Shards

_NOW = "date_part('epoch', statement_timestamp())"
_BOOK = f"""
WITH logs AS (
    SELECT name, allowed, seconds, value::float8[] AS expiries
    FROM facts JOIN unnest($1::text[], $2::int[], $3::float8[]) AS asked (name, allowed, seconds) USING (name)
    ORDER BY name FOR UPDATE OF facts
), turn AS (
    SELECT greatest(date_part('epoch', clock_timestamp()), max(expiries[allowed])) AS at, count(*) AS found FROM logs
), booked AS (
    UPDATE facts
    SET value = ARRAY(SELECT e FROM unnest(expiries || (at + seconds)) AS e WHERE e > {_NOW} ORDER BY e DESC)::text
    FROM logs, turn WHERE facts.name = logs.name AND found = cardinality($1)
)
SELECT greatest(at - date_part('epoch', clock_timestamp()), 0) FROM turn WHERE found = cardinality($1)
"""
_ADD = f"""
INSERT INTO facts (name, value)
VALUES ($1, ARRAY(SELECT {_NOW} + e FROM unnest($2::float8[]) AS e ORDER BY e DESC)::text)
ON CONFLICT (name) DO UPDATE SET value = ARRAY(
    SELECT e FROM unnest(facts.value::float8[] || excluded.value::float8[]) AS e WHERE e > {_NOW} ORDER BY e DESC
)::text
"""


class Turns:
    """Books on the session that holds a process's shards, so a process that has lost them gets no turn."""

    def __init__(self, shards: Shards) -> None:
        self._shards = shards

    @property
    def alone_since(self) -> float | None:
        return self._shards.alone_since

    async def book(self, limits: Sequence[tuple[str, int, float]]) -> float:
        """Books one request under each of these (bucket, count, seconds), and returns how long it has to wait."""
        buckets, counts, windows = zip(*limits, strict=True)
        while not (rows := await self._shards.ask(_BOOK, [*map(_name, buckets)], counts, windows)):
            for bucket in buckets:
                await self.add(bucket, ())
        return float(rows[0][0])

    async def add(self, bucket: str, seconds_left: Sequence[float]) -> None:
        """Counts requests that were not booked, each for so many more seconds."""
        await self._shards.ask(_ADD, _name(bucket), seconds_left)


def _name(bucket: str) -> str:
    return f"turns:{bucket}"
