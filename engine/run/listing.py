"""Runs and what they have spent, without reading their journals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import BigInteger, Connection, Select, bindparam, cast, func, literal, select

from engine.budget.limits import run_account
from engine.store.prepared import Prepared, Query
from engine.store.tables import accounts, calls, runs
from engine.values import Refusal
from purser_common.language import phrase

__all__ = ["ENDED", "UNFINISHED", "Run", "among", "find", "get", "search"]

UNFINISHED = ("queued", "running", "waiting")
ENDED = ("succeeded", "failed", "stopped")

_ASSUMED = select(cast(func.coalesce(func.sum(calls.c.cost), 0), BigInteger)).where(
    calls.c.job_id == runs.c.id, calls.c.state == "at_most"
)
_RUNS = select(
    runs,
    accounts.c.settled,
    accounts.c.held,
    (accounts.c.ceiling + accounts.c.raised).label("cap"),
    _ASSUMED.scalar_subquery().label("settled_assumed"),
).join(accounts, accounts.c.key == literal(run_account("")) + runs.c.id)
_BY_ID = Prepared(_RUNS.where(runs.c.id == bindparam("run")))


@dataclass(frozen=True)
class Run:
    id: str
    objective: str
    state: str
    person: str
    place: str
    conversation_id: str | None
    schedule_id: str | None
    blueprint: str
    revision: int
    created_at: float
    ended_at: float | None
    settled: int
    held: int
    cap: int
    settled_assumed: int = 0  # the part of `settled` that is calls counted at their reservation
    blueprint_id: str | None = None
    direct: bool = False
    silent: bool = False  # a scheduled run that had nothing to say

    @property
    def spent(self) -> int:
        """Calls whose outcome is not known count at their reservation."""
        return self.settled + self.held

    @property
    def assumed(self) -> int:
        """The part of `spent` that is not known to be billed."""
        return self.settled_assumed + self.held


def find(connection: Connection, run_id: str) -> Run | None:
    """The id may be as a person typed it."""
    row = _BY_ID.first(connection, run=stored_id(run_id))
    return Run(**row._asdict()) if row else None


def query(run_id: str) -> Query:
    """What `find` reads, for `read_ahead`."""
    return _BY_ID, {"run": run_id}


def stored_id(typed: str) -> str:
    return typed.strip().lower()


def get(connection: Connection, run_id: str) -> Run:
    if (run := find(connection, run_id)) is None:
        raise Refusal(phrase("There is no run {run}.", run=run_id[:40]), code="unknown_run", run=run_id[:40])
    return run


def latest_ids(connection: Connection, conversation_id: str, most_ended: int) -> list[str]:
    """Returns a conversation's unfinished runs, and then those that ended last.

    The index has the time of ending. Ordering by the start would sort all of the conversation's runs.
    """
    here = select(runs.c.id).where(runs.c.conversation_id == conversation_id)
    live = here.where(runs.c.ended_at.is_(None))
    ended = here.where(runs.c.ended_at.is_not(None)).order_by(runs.c.ended_at.desc()).limit(most_ended)
    return [*connection.scalars(live), *connection.scalars(ended)]


def among(connection: Connection, ids: Sequence[str]) -> list[Run]:
    """Returns the runs that exist, in the order of `ids`."""
    found = {row.id: Run(**row._mapping) for row in connection.execute(_RUNS.where(runs.c.id.in_(ids)))}
    return [found[run_id] for run_id in ids if run_id in found]


def selected(connection: Connection, ids: Select[Any]) -> list[Run]:
    """Returns the runs whose ids a query gives, in no order."""
    return [Run(**row._mapping) for row in connection.execute(_RUNS.where(runs.c.id.in_(ids.correlate(None))))]


def search(connection: Connection, *, live: bool = False, limit: int | None = None, **equal: str | None) -> list[Run]:
    """Returns runs, newest first. `equal` names columns, such as `person` or `place`."""
    wanted = _RUNS.where(*(runs.c[name] == value for name, value in equal.items()))
    if live:
        wanted = wanted.where(runs.c.ended_at.is_(None))
    return [Run(**row._mapping) for row in connection.execute(wanted.order_by(runs.c.created_at.desc()).limit(limit))]


def live_origins(connection: Connection) -> set[tuple[str, str]]:
    """Each person who has an unfinished run, with the place where they asked for it."""
    live = select(runs.c.person, runs.c.place).where(runs.c.ended_at.is_(None)).distinct()
    return {(row.person, row.place) for row in connection.execute(live)}
