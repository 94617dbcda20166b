"""Holds a call's money on Postgres, where other calls are being decided at the same moment.

Each account is changed on the condition that the call fits it, and that is what keeps a cap exact: no read is trusted.
The conditions are those of the ledger's verdict. If one fails, the transaction is run again and finds out why.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

from sqlalchemy import BigInteger, Boolean, Connection, Integer, bindparam, func, or_

from engine.budget import waiters
from engine.schema.limit import Limit
from engine.store import tables
from engine.store.base import upsert_into
from engine.store.prepared import Prepared
from engine.store.tables import accounts


def order_of(key: str) -> str:
    """The fixed order in which accounts are locked. The more calls share one, the later it comes."""
    return f"account {2 if key.startswith('total') else 1 if key.startswith(('budget', 'team')) else 0} {key}"


def could_fit(limits: Iterable[Limit], amount: int) -> bool:
    """Whether the call fits an account that is still empty."""
    return all(limit.ceiling is None or amount <= limit.ceiling * limit.pause_percent // 100 for limit in limits)


def hold(connection: Connection, limits: Iterable[Limit], amount: int, call_id: str, since: float, now: float) -> None:
    """Opens any account that is missing, so for a call that may find one, the caller checks `could_fit` first."""
    for limit in limits:
        values: dict[str, Any] = {"account_key": limit.account, "configured": limit.ceiling or 0, "needed": amount}
        values |= {"percent": limit.pause_percent, "hint": limit.hint, "most_open": limit.open_past_hint}
        values |= {"periodic": limit.ends_at is not None, "limited": limit.ceiling is not None}
        _if_it_fits().require(connection, 1, order_of(limit.account), **values, call=call_id, asked=since, now=now)


@cache
def _if_it_fits() -> Prepared:
    row, key = accounts.c, bindparam("account_key", type_=accounts.c.key.type)
    configured, needed, hint, percent = (
        bindparam(name, type_=BigInteger) for name in ("configured", "needed", "hint", "percent")
    )
    ahead = waiters.AHEAD.where(tables.waiters.c.account == key)
    calls_ahead = ahead.with_only_columns(func.count()).scalar_subquery()
    money_ahead = ahead.with_only_columns(func.coalesce(func.sum(tables.waiters.c.amount), 0)).scalar_subquery()
    unchanged = ~bindparam("periodic", type_=Boolean) | (row.ceiling == configured)
    has_a_place = or_(
        hint.is_(None), row.settled < hint, row.open_calls + calls_ahead < bindparam("most_open", type_=Integer)
    )
    has_room = or_(
        ~bindparam("limited", type_=Boolean),
        needed == 0,
        row.settled + row.held + money_ahead + needed <= (configured + row.raised) * percent // 100,
    )
    return Prepared(
        upsert_into("postgresql", accounts)
        .values(key=key, ceiling=configured, held=needed, open_calls=1)
        .on_conflict_do_update(
            index_elements=[row.key],
            set_={"held": row.held + needed, "open_calls": row.open_calls + 1},
            where=unchanged & has_a_place & has_room,
        )
    )
