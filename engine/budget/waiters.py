"""The stored queue of calls that wait for money. It keeps their order across processes, with a row for each account."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from engine.store.prepared import Prepared
from engine.store.tables import waiters

PLACE_KEPT_SECONDS = 30  # a call loses its place unless its process renews it within this time
MOST_PARAMETERS = 10_000  # well under what either database takes in one statement

_ANY = Prepared(select(waiters.c.call_id).limit(1))
# The calls that still wait, and asked before the one that is given.
AHEAD = (
    select(waiters.c.account, func.count().label("calls"), func.sum(waiters.c.amount).label("amount"))
    .where(waiters.c.deadline > bindparam("now"), waiters.c.since <= bindparam("asked"))
    .where((waiters.c.since < bindparam("asked")) | (waiters.c.call_id < bindparam("call")))
)
_AHEAD = Prepared(AHEAD.where(waiters.c.account.in_(bindparam("keys", expanding=True))).group_by(waiters.c.account))
_LEAVE = Prepared(delete(waiters).where(waiters.c.call_id == bindparam("call")))
_ADD = Prepared(insert(waiters))
_REMOVE = Prepared(
    delete(waiters).where((waiters.c.call_id == bindparam("call")) | (waiters.c.deadline <= bindparam("now")))
)


def any_waiting(connection: Connection) -> bool:
    return _ANY.first(connection) is not None


def ahead_of(
    connection: Connection, call_id: str, since: float, accounts: Sequence[str], now: float
) -> dict[str, tuple[int, int]]:
    """For each account, how many waiting calls asked before this one, and how much they need together."""
    rows = _AHEAD.all(connection, keys=accounts, now=now, asked=since, call=call_id)
    return {row.account: (row.calls, row.amount) for row in rows}


def add(
    connection: Connection, accounts: Sequence[str], now: float, *, call_id: str, job_id: str, amount: int, since: float
) -> None:
    row = {"call_id": call_id, "job_id": job_id, "amount": amount, "since": since}
    _ADD.run_many(connection, [{**row, "account": key, "deadline": now + PLACE_KEPT_SECONDS} for key in accounts])


def keep_places(connection: Connection, call_ids: Sequence[str], now: float) -> set[str]:
    """Renews these calls' places. Returns the ids of the calls that had lost theirs already."""
    gone = set(call_ids)
    renewal = update(waiters).values(deadline=now + PLACE_KEPT_SECONDS).returning(waiters.c.call_id)
    for start in range(0, len(call_ids), MOST_PARAMETERS):
        these = waiters.c.call_id.in_(call_ids[start : start + MOST_PARAMETERS])
        gone.difference_update(connection.scalars(renewal.where(these)).all())
    return gone


def leave(connection: Connection, call_id: str) -> None:
    """Removes a call that has been given its money, if it waited."""
    _LEAVE.send(connection, call=call_id)


def remove_with_expired(connection: Connection, call_id: str, now: float) -> bool:
    """Removes this call, and every call whose place was not renewed in time. Returns whether any was removed."""
    return bool(_REMOVE.run(connection, call=call_id, now=now))


def remove_call(connection: Connection, call_id: str) -> Sequence[str]:
    """Returns the accounts in which the call waited."""
    return _remove(connection, waiters.c.call_id == call_id)


def remove_job(connection: Connection, job_id: str) -> Sequence[str]:
    """Returns the accounts in which the job's calls waited."""
    return _remove(connection, waiters.c.job_id == job_id)


def _remove(connection: Connection, which: ColumnElement[bool]) -> Sequence[str]:
    return connection.scalars(delete(waiters).where(which).returning(waiters.c.account)).all()
