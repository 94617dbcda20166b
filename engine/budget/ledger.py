"""The ledger's transactions. Money is held before a call and settled after it, in every account that it counts in."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Text,
    bindparam,
    case,
    cast,
    func,
    insert,
    or_,
    select,
    update,
)

from engine.budget import holding, waiters
from engine.schema.limit import Limit, Period, Subject
from engine.schema.messages import Usage
from engine.store.base import Topic, ensure_row, signal
from engine.store.locks import lock, of_account
from engine.store.pipeline import may_guess, pipeline_of
from engine.store.prepared import Prepared
from engine.store.tables import accounts, calls, runs

WARN_PERCENT = 80

_KEYS: BindParameter[list[str]] = bindparam("keys", expanding=True)
_ACCOUNTS = Prepared(select(accounts).where(accounts.c.key.in_(_KEYS)))
_SPENT_PAST = Prepared(select(accounts).where(accounts.c.key.in_(_KEYS), accounts.c.settled >= bindparam("least")))
_UNWARNED = Prepared(
    select(accounts.c.key).where(
        accounts.c.key == bindparam("account"),
        accounts.c.warned_at != accounts.c.raised + bindparam("configured"),
        accounts.c.settled * 100 >= (accounts.c.raised + bindparam("configured")) * WARN_PERCENT,
    )
)
_RAISE = Prepared(
    update(accounts).where(accounts.c.key == bindparam("account")).values(raised=accounts.c.raised + bindparam("more"))
)
_OVERDUE = Prepared(select(calls.c.id).where(calls.c.deadline < bindparam("now")))
_MOVE = Prepared(
    update(accounts)
    .where(accounts.c.key.in_(_KEYS))
    .values(
        held=accounts.c.held + bindparam("hold"),
        settled=accounts.c.settled + bindparam("spend"),
        open_calls=accounts.c.open_calls + bindparam("opened"),
    )
)
_BLUEPRINT = select(func.coalesce(runs.c.blueprint_id, runs.c.blueprint)).where(runs.c.id == bindparam("of_run"))
_INSERT_CALL = Prepared(insert(calls).values(blueprint=_BLUEPRINT.scalar_subquery()))
_CALL = Prepared(
    select(calls.c.state, calls.c.reserved, calls.c.cost, calls.c.accounts).where(calls.c.id == bindparam("call")),
    for_update=True,
)
_CLOSE_CALL = Prepared(update(calls).where(calls.c.id == bindparam("call"), calls.c.state == bindparam("was")))
_OPEN_CALLS = select(calls.c.id).where(calls.c.job_id == bindparam("job"), calls.c.state == "open")


@dataclass(frozen=True)
class Call:
    """A paid call that is about to be made."""

    id: str
    job_id: str
    run_id: str | None
    person: str
    stage: str
    node: str | None
    model: str
    reserved: int
    since: float  # when it first asked, which sets its place among the calls that wait
    seconds: float  # the longest that it can stay open
    own_key: bool = False  # whether the person's own key pays for it
    chat: str = ""  # where the work was asked for


@dataclass(frozen=True)
class Standing:
    """What settling needs to know of a stored call."""

    state: str
    reserved: int
    cost: int
    accounts: Sequence[str]


@dataclass(frozen=True)
class Balance:
    """An account's ceiling, what it has spent, and what its open calls hold."""

    ceiling: int = 0  # raises included
    settled: int = 0
    held: int = 0
    assumed: int = 0  # a part of `settled`; only `newly_near` fills it in, since `assumed_in` is slow


@dataclass(frozen=True)
class Reached:
    """A call needs more than a limit has left."""

    limit: Limit
    balance: Balance
    needed: int
    least: int = 0  # what the call needs at its lowest token limit, where that is known

    @property
    def room(self) -> int:
        """The most that a call may reserve once the open ones have settled for nothing."""
        return max(self.balance.ceiling * self.limit.pause_percent // 100 - self.balance.settled, 0)

    @property
    def fits(self) -> bool:
        return self.needed <= self.room

    def refreshed(self, connection: Connection) -> Self:
        """The same call against the account's current balance, where it may fit after all."""
        return replace(self, balance=balances(connection, [self.limit])[0])


@dataclass(frozen=True)
class Queued:
    """The call has to wait, but only for open calls or for calls that asked earlier."""

    accounts: tuple[str, ...]  # the accounts in which it waits
    rooms: Mapping[str, int] = field(default_factory=dict, compare=False)  # `Reached.room` for each of its accounts


@dataclass(frozen=True)
class Held:
    """The call's money is reserved."""


def reserve(
    connection: Connection, call: Call, limits: Sequence[Limit], now: float, day: str
) -> Held | Queued | Reached:
    """Holds the call's worst case in every limit's account, or in none."""
    if may_guess(connection) and holding.could_fit(limits, call.reserved):
        waiters.leave(connection, call.id)
        return _hold(connection, call, limits, now, day)
    keys = tuple(limit.account for limit in limits)
    anyone_waits = waiters.any_waiting(connection)
    ahead = waiters.ahead_of(connection, call.id, call.since, keys, now) if anyone_waits else {}
    verdict = _verdict(connection, call, limits, ahead)
    if isinstance(verdict, Queued) and settle_overdue(connection, now):
        verdict = _verdict(connection, call, limits, ahead)

    # The call leaves every queue and joins afresh, because past midnight its accounts are different ones.
    queue_moved = anyone_waits and waiters.remove_with_expired(connection, call.id, now)
    if isinstance(verdict, Queued):
        waiters.add(connection, keys, now, call_id=call.id, job_id=call.job_id, amount=call.reserved, since=call.since)
        return verdict
    if queue_moved:
        _wake_waiters(connection, keys)
    return _hold(connection, call, limits, now, day) if isinstance(verdict, Held) else verdict


def _hold(connection: Connection, call: Call, limits: Sequence[Limit], now: float, day: str) -> Held:
    keys = tuple(limit.account for limit in limits)
    if pipeline_of(connection):
        holding.hold(connection, limits, call.reserved, call.id, call.since, now)
    else:
        _move(connection, keys, hold=call.reserved, spend=0, opened=1)
    copied = ("id", "job_id", "run_id", "person", "stage", "node", "model", "own_key")
    described = {name: getattr(call, name) for name in copied} | {"of_run": call.run_id}
    budgets = " ".join(sorted({name for limit in limits if (name := limit.budget)}))
    described |= {"chat": call.chat or None, "budgets": budgets or None}
    money = {"state": "open", "reserved": call.reserved, "cost": call.reserved, "accounts": list(keys)}
    _INSERT_CALL.send(connection, **described, **money, day=day, started_at=now, deadline=now + call.seconds)
    return Held()


def _move(connection: Connection, keys: Sequence[str], **movement: int) -> None:
    if pipeline_of(connection):
        for key in keys:  # one statement for them all would lock them in no fixed order
            _MOVE.send_last(connection, holding.order_of(key), keys=(key,), **movement)
    else:
        _MOVE.run(connection, keys=tuple(keys), **movement)


def _verdict(
    connection: Connection, call: Call, limits: Sequence[Limit], ahead: Mapping[str, tuple[int, int]]
) -> Held | Queued | Reached:
    """Whether the call fits. `holding` has the same conditions in SQL, so change the two together."""
    rows = _open_accounts(connection, limits)
    crowded: set[str] = set()
    rooms = {}
    for limit in limits:
        row = rows[limit.account]
        calls_ahead, money_ahead = ahead.get(limit.account, (0, 0))
        past_hint = limit.hint is not None and row.settled >= limit.hint
        if past_hint and row.open_calls + calls_ahead >= limit.open_past_hint:
            crowded.add(limit.account)
        if limit.ceiling is None:
            continue
        asked = Reached(limit, _balance(limit, row), call.reserved)
        if not asked.fits:
            return asked
        room = rooms[limit.account] = asked.room
        if call.reserved and row.held + money_ahead + call.reserved > room:
            crowded.add(limit.account)
    return Queued(tuple(crowded), rooms) if crowded else Held()


def _open_accounts(connection: Connection, limits: Sequence[Limit]) -> dict[str, Any]:
    """Each limit's row. A missing account is opened, and an account whose limit has changed loses its raises."""
    rows = _accounts(connection, limits)
    missing = [limit for limit in limits if limit.account not in rows]
    changed = [limit for limit in limits if limit.account in rows and _has_changed(limit, rows[limit.account])]
    for limit in sorted([*missing, *changed], key=lambda limit: holding.order_of(limit.account)):
        if limit in missing:
            open_account(connection, limit.account, limit.ceiling or 0)
        else:  # on the condition that no other call has seen to it, for a raise may have followed
            stale = update(accounts).filter_by(key=limit.account).where(accounts.c.ceiling != (limit.ceiling or 0))
            connection.execute(stale.values(ceiling=limit.ceiling or 0, raised=0))
    return _accounts(connection, limits) if missing or changed else rows


def _accounts(connection: Connection, limits: Iterable[Limit]) -> dict[str, Any]:
    return {row.key: row for row in _ACCOUNTS.all(connection, keys=tuple(limit.account for limit in limits))}


def _has_changed(limit: Limit, row: Any) -> bool:
    """Whether a daily or monthly limit has another ceiling than the one that its account's raises were added to."""
    return limit.ends_at is not None and row.ceiling != (limit.ceiling or 0)


def _balance(limit: Limit, row: Any) -> Balance:
    raised = 0 if _has_changed(limit, row) else row.raised
    return Balance((limit.ceiling or 0) + raised, row.settled, row.held)


def settle(
    connection: Connection,
    call_id: str,
    cost: int | None,
    usage: Usage | None = None,
    failure: str | None = None,
    *,
    as_reserved: Standing | None = None,
) -> None:
    """Closes a call at `cost`, or at its whole reservation if that is None. A known cost replaces an assumed one.

    `as_reserved` is how the call stood when it was opened, which saves reading it unless that has changed.
    """
    call = as_reserved if as_reserved and may_guess(connection) else _CALL.first(connection, call=call_id)
    if call is None or not (call.state == "open" or (call.state in ("at_most", "written_off") and cost is not None)):
        return
    if call.state == "written_off" and cost is not None:
        # Its share of the provider's bill may really be another call's, so giving that back could go under the bill.
        cost = max(cost, call.cost)
    state = "at_most" if cost is None else "billed" if cost or usage else "free"
    cost = call.reserved if cost is None else cost
    if call.state == "open":
        _move(connection, call.accounts, hold=-call.reserved, spend=cost, opened=-1)
    else:
        _move(connection, call.accounts, hold=0, spend=cost - call.cost, opened=0)
    used = usage or Usage(input_tokens=0, output_tokens=0)
    tokens = {
        "input_tokens": used.input_tokens,
        "output_tokens": used.output_tokens,
        "cached_tokens": used.cache_read_tokens,
    }
    closed = {"state": state, "cost": cost, "deadline": None, "failure": failure}
    _CLOSE_CALL.require(connection, call=call_id, was=call.state, **closed, **tokens)
    _wake_waiters(connection, call.accounts)


def settle_job(connection: Connection, job_id: str) -> None:
    """Closes the calls that a stopped or dead worker left open, at their reservations: they may have been billed."""
    for call_id in sorted(connection.scalars(_OPEN_CALLS, {"job": job_id})):
        settle(connection, call_id, None)
    _wake_waiters(connection, waiters.remove_job(connection, job_id))


def settle_overdue(connection: Connection, now: float) -> bool:
    """Closes the calls that are past their deadline, at their reservations. Returns whether there were any."""
    # They are locked in the order of their ids. For an ORDER BY, SQLite would read every call that was ever made.
    overdue = sorted(call.id for call in _OVERDUE.all(connection, now=now))
    for call_id in overdue:
        settle(connection, call_id, None)
    return bool(overdue)


def cancel(connection: Connection, call_id: str) -> None:
    """Withdraws a call that was never made, whether it was still waiting or had just been given its money."""
    settle(connection, call_id, 0)
    _wake_waiters(connection, waiters.remove_call(connection, call_id))


def balances(connection: Connection, limits: Sequence[Limit]) -> list[Balance]:
    rows = _accounts(connection, limits)
    return [
        _balance(limit, row) if (row := rows.get(limit.account)) else Balance(limit.ceiling or 0) for limit in limits
    ]


def assumed_in(connection: Connection, limits: Sequence[Limit], job_id: str = "") -> list[int]:
    """For each limit, how much of its settled cost is assumed.

    It reads the calls of the limits' days and months, which is too slow to do at every step.
    The cap of a run or a turn has no such period: give its `job_id`.
    """
    periods = {limit.account.split(":")[1] for limit in limits if limit.ends_at}
    searched: list[ColumnElement[bool]] = []
    if periods:
        # A month such as 2030-01 sorts before its days, and 2030-01-31 is not before the last day of any month.
        searched.append(calls.c.day.between(min(periods), f"{max(periods)[:7]}-31"))
    if not all(limit.ends_at for limit in limits):
        searched.append(calls.c.job_id == job_id)
    if not searched:
        return []
    keys, assumed = cast(calls.c.accounts, Text), Counter[str]()
    sums = select(keys, func.sum(calls.c.cost)).where(calls.c.state == "at_most", or_(*searched)).group_by(keys)
    for listed, cost in connection.execute(sums):
        assumed.update(dict.fromkeys(json.loads(listed), int(cost)))
    return [assumed[limit.account] for limit in limits]


def lower(connection: Connection, key: str, amount: int) -> None:
    """Takes a write-off out of what an account has settled. Once it is back under 80%, it can be warned about again."""
    settled = accounts.c.settled - amount
    warned_at = case((settled * 100 < accounts.c.warned_at * WARN_PERCENT, 0), else_=accounts.c.warned_at)
    connection.execute(update(accounts).where(accounts.c.key == key).values(settled=settled, warned_at=warned_at))
    _wake_waiters(connection, [key])


def newly_near(connection: Connection, limits: Sequence[Limit]) -> list[tuple[Limit, Balance]]:
    """Finds the daily and monthly limits that have passed 80% without a warning, and marks them as warned about."""
    watched = {limit.account: limit for limit in limits if limit.ends_at and limit.ceiling}
    if may_guess(connection):  # that none needs a warning; each check must find no row
        for key, limit in watched.items():
            _UNWARNED.require(connection, 0, holding.order_of(key), account=key, configured=limit.ceiling)
        return []
    least = min((limit.ceiling or 0 for limit in watched.values()), default=0) * WARN_PERCENT // 100
    near = []
    for row in _SPENT_PAST.all(connection, keys=tuple(watched), least=least):
        ceiling = _balance(watched[row.key], row).ceiling
        if row.warned_at != ceiling and row.settled * 100 >= ceiling * WARN_PERCENT:
            connection.execute(update(accounts).where(accounts.c.key == row.key).values(warned_at=ceiling))
            [assumed] = assumed_in(connection, [watched[row.key]])
            near.append((watched[row.key], Balance(ceiling, row.settled, row.held, assumed)))
    return near


def warnings(connection: Connection) -> set[tuple[str, int]]:
    """Each account that has had its warning at 80%, with the ceiling that the warning was about."""
    warned = select(accounts.c.key, accounts.c.warned_at).where(accounts.c.warned_at > 0)
    return {(row.key, row.warned_at) for row in connection.execute(warned)}


def open_account(connection: Connection, key: str, ceiling: int) -> None:
    ensure_row(connection, accounts, key=key, ceiling=ceiling)


def raise_ceiling(connection: Connection, key: str, amount: int) -> None:
    lock(connection, of_account(key))
    _RAISE.send_last(connection, holding.order_of(key), account=key, more=amount)
    _wake_waiters(connection, [key])


def raise_limit(connection: Connection, limit: Limit, amount: int) -> None:
    """Raises a limit for as long as its own ceiling stays the same."""
    _open_accounts(connection, [limit])
    raise_ceiling(connection, limit.account, amount)


def take_back_raises(connection: Connection, subject: Subject, period: Period) -> None:
    scope = subject.scope(period)
    raised = select(accounts.c.key).where(accounts.c.raised != 0, accounts.c.key.startswith(f"{scope}:"))
    for key in connection.scalars(raised).all():
        if Limit(scope=scope, account=key, ceiling=None).subject == subject:
            connection.execute(update(accounts).where(accounts.c.key == key).values(raised=0))
            _wake_waiters(connection, [key])


def _wake_waiters(connection: Connection, keys: Iterable[str]) -> None:
    """Wakes the calls that wait for money in these accounts."""
    for key in keys:
        signal(connection, Topic.ACCOUNT, key)
