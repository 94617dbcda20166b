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

_DAILY_CAP = Prepared(
    select(people.c.daily_cap).where(people.c.person == bindparam("person"), people.c.daily_cap.is_not(None))
)
_MONTHLY_CAP = Prepared(select(schedules.c.monthly_cap).where(schedules.c.id == bindparam("schedule")))
_HOOK = Prepared(select(hooks.c.monthly_cap, hooks.c.managers).where(hooks.c.name == bindparam("hook")))


def stored_caps(connection: Connection, spender: Spender, today: Today) -> Iterator[Limit]:
    """Yields the person's own daily cap and the schedule's or webhook's current monthly cap, where they exist."""
    for person in _DAILY_CAP.recall(connection, person=spender.person):
        yield today.limit(Subject("user", spender.person), "day", person.daily_cap)
    if allowance := spender.allowance:
        for schedule in _MONTHLY_CAP.recall(connection, schedule=allowance.id):
            yield today.limit(Subject("schedule", allowance.id), "month", schedule.monthly_cap)
    if name := hook_named(spender.person):
        for hook in _HOOK.recall(connection, hook=name):
            yield today.limit(Subject("hook", name), "month", hook.monthly_cap, tuple(hook.managers))
