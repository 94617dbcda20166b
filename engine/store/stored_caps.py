"""The caps that are kept in the database, as a source of limits.

It is the default source. Any program may open a gateway's data with the engine alone, and it must keep to these caps
without having to know of them.
"""

from collections.abc import Iterator

from sqlalchemy import Connection, bindparam, select

from engine.requester import hook_named
from engine.schema.limit import Limit, Spender, Subject, Today
from engine.store.prepared import Prepared
from engine.store.tables import hooks, people, schedules

_DAILY_CAP = Prepared(select(people.c.daily_cap).where(people.c.person == bindparam("person")))
_MONTHLY_CAP = Prepared(select(schedules.c.monthly_cap).where(schedules.c.id == bindparam("schedule")))
_HOOK = Prepared(select(hooks.c.monthly_cap, hooks.c.managers).where(hooks.c.name == bindparam("hook")))


def stored_caps(connection: Connection, spender: Spender, today: Today) -> Iterator[Limit]:
    """Yields the person's own daily cap and the schedule's or webhook's current monthly cap, where they exist."""
    if (cap := _DAILY_CAP.scalar(connection, person=spender.person)) is not None:
        yield today.limit(Subject("user", spender.person), "day", cap)
    if spender.allowance and (cap := _MONTHLY_CAP.scalar(connection, schedule=spender.allowance.id)) is not None:
        yield today.limit(Subject("schedule", spender.allowance.id), "month", cap)
    if (name := hook_named(spender.person)) and (hook := _HOOK.first(connection, hook=name)):
        yield today.limit(Subject("hook", name), "month", hook.monthly_cap, tuple(hook.managers))
