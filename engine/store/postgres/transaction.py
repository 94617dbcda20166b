"""One try at a write. It collects statements, and sends them together as late as it can.

The driver can't send one statement before the last has been answered, so a function in the database runs a list of
them. Their values travel as a parameter, and are never part of any SQL or of the server's log.
"""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import asyncpg
from sqlalchemy.util import await_only

from engine.store.locks import Concurrent
from engine.store.pipeline import Bound
from engine.store.postgres.connecting import lock_key, without_nul
from engine.store.postgres.read_ahead import PARAMETER, ReadAhead, as_json, names_table

MOST_RECALLED = 4096

# Every write holds this lock. Those that run beside others share it, so only one that runs alone makes anybody wait.
LOCK = f"SELECT pg_advisory_xact_lock({lock_key('write')})"
_SHARE_LOCK = f"SELECT pg_advisory_xact_lock_shared({lock_key('write')})"

# Each statement is [sql, parameters, the rows that it must find or change]. If one doesn't, none of them takes effect.
RUN_IN_ORDER = """
CREATE OR REPLACE FUNCTION run_in_order(statements jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    one jsonb;
    counted bigint;
BEGIN
    FOR one IN SELECT jsonb_array_elements(statements) LOOP
        EXECUTE one->>0 USING one->1;
        GET DIAGNOSTICS counted = ROW_COUNT;
        IF counted <> (one->>2)::bigint THEN
            RAISE no_data_found;
        END IF;
    END LOOP;
    RETURN true;
EXCEPTION WHEN no_data_found THEN
    RETURN false;
END $$
"""


class StartOver(Exception):
    """Nothing of this try is stored, and the work has to run again."""


@dataclass(frozen=True)
class _Waiting:
    statement: Bound
    rows: int | None = None
    last: str = ""


class Transaction:
    """The `Pipeline` of a write. `recalled` is what queries answered last, and is shared by the process's writes."""

    def __init__(
        self, driver: asyncpg.Connection, beside: Concurrent[Any] | None, recalled: dict[Bound, str], *, may_guess: bool
    ) -> None:
        self._driver, self._beside, self._recalled = driver, beside, recalled
        self.is_alone = beside is None
        self.may_guess = may_guess and not self.is_alone
        self.read_ahead = ReadAhead(driver, self.before)
        self.has_begun = False
        self.has_guessed = False
        self.is_void = False  # it stays so even if the work swallows StartOver
        self.needs_to_be_alone = False
        self._locks = set(beside.locks if beside else ())
        self._opening = [_SHARE_LOCK, *map(_take, sorted(self._locks))] if beside else [LOCK]
        self._waiting: list[_Waiting] = []
        self._changed: set[str] = set()  # tables
        self._awaits_lock = False

    def lock(self, names: Iterable[str]) -> None:
        for name in sorted(set(names) - self._locks) if self._beside else ():
            self._locks.add(name)
            self._waiting.append(_Waiting(Bound(_take(name))))
            self._awaits_lock = True
            self.read_ahead.forget()

    def require_alone(self) -> None:
        if self._beside:
            self.is_void = self.needs_to_be_alone = True
            raise StartOver

    def send(self, statement: Bound, *, rows: int | None = None, last: str = "") -> None:
        self._waiting.append(_Waiting(statement, rows, last))
        self.has_guessed |= self.may_guess and rows is not None
        if statement.changes:
            self._changed.add(statement.changes)
            self.read_ahead.forget(statement.changes)

    def recall(self, query: Bound) -> Sequence[dict[str, Any]]:
        answer = self._recalled.pop(query, None)
        if answer is None or not self.may_guess or any(names_table(query.sql, table) for table in self._changed):
            [answer] = self.read_ahead.texts([query])
        self._recalled[query] = answer
        if len(self._recalled) > MOST_RECALLED:
            del self._recalled[next(iter(self._recalled))]
        same = f"SELECT WHERE {as_json(query.sql)} = ${len(query.parameters) + 1}"
        if _Waiting(check := Bound(same, (*query.parameters, answer)), rows=1) not in self._waiting[-1:]:
            self.send(check, rows=1)
        rows: list[dict[str, Any]] = json.loads(answer)
        return rows

    def before(self, sql: str) -> None:
        """Sends whatever has to go ahead of a statement that the work waits for."""
        only_reads = sql.startswith("SELECT") and " FOR " not in sql
        if not only_reads:
            self.read_ahead.forget()
        depends_on = [one for one in self._waiting if (table := one.statement.changes) and names_table(sql, table)]
        must_wait = bool(depends_on) or self._awaits_lock or not only_reads
        if must_wait or not (self._beside and self._beside.optimistic):
            await_only(self._begin())
        if must_wait:
            await_only(self._run(self._take_waiting(with_last=any(one.last for one in depends_on))))

    async def commit(self, receipt: Bound, notices: Sequence[Bound]) -> None:
        """Without a BEGIN, the one statement is the transaction."""
        opening = [] if self.has_begun else [_Waiting(Bound(sql)) for sql in self._opening]
        own = self._take_waiting(with_last=True)
        await self._run([*opening, _Waiting(receipt, rows=1), *own, *map(_Waiting, notices)])
        if self.has_begun:
            await self._driver.execute("COMMIT")

    async def _begin(self) -> None:
        if not self.has_begun:
            self.has_begun = True
            await self._driver.execute("; ".join(["BEGIN", *self._opening]))

    def _take_waiting(self, *, with_last: bool) -> list[_Waiting]:
        taken = sorted((one for one in self._waiting if with_last or not one.last), key=lambda one: one.last)
        self._waiting = [] if with_last else [one for one in self._waiting if one.last]
        self._awaits_lock = False
        return taken

    async def _run(self, waiting: Sequence[_Waiting]) -> None:
        listed = [
            (_from_json(one.statement.sql), [*map(_plain, one.statement.parameters)], one.rows) for one in waiting
        ]
        if listed and not await self._driver.fetchval(
            "SELECT run_in_order($1::text::jsonb)", json.dumps(listed, ensure_ascii=False)
        ):
            self.is_void = True
            raise StartOver


def _take(name: str) -> str:
    return f"SELECT pg_advisory_xact_lock({lock_key(f'name {name!a}')})"


@lru_cache(maxsize=512)
def _from_json(sql: str) -> str:
    """Has a statement take its parameters from one JSON array. SQLAlchemy has already cast each to its type."""
    return PARAMETER.sub(lambda found: f"($1->>{int(found[1]) - 1})", sql)


def _plain(value: Any) -> Any:
    """A parameter in a form that JSON can hold, and that Postgres reads back as the same value."""
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else without_nul(value)
