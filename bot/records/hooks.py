"""Stored webhooks and their deliveries.

The config says which hooks there are. A hook's row repeats what is needed where there is no config, as in the ledger,
or after the hook has left it.
"""

from dataclasses import asdict, dataclass

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from channels.messages import Address
from engine import questions
from engine.schema.limit import Subject
from engine.store.base import Topic, insert_new, signal
from engine.store.tables import hook_deliveries, hooks

KEPT_SECONDS = 30 * 86_400  # for a delivery's id, and for the payloads of a hook that has been removed

_DELIVERY = hook_deliveries.c


@dataclass(frozen=True)
class Hook:
    name: str
    place: str  # the chat that it answers in
    monthly_cap: int
    managers: list[str]
    removed_at: float | None = None  # when it was found missing from the config
    last_run_id: str | None = None

    @property
    def address(self) -> Address:
        channel, _, chat = self.place.partition(":")
        return Address(channel=channel, chat=chat)


@dataclass(frozen=True)
class Delivery:
    key: str  # a digest of the sender's id for it, or a random text if it came without one
    digest: str  # of the body as it was sent
    event: str  # what kind of event the sender says it is
    payload: str  # JSON on one line, with secrets masked

    @property
    def size(self) -> int:
        return len(self.payload.encode())


@dataclass(frozen=True)
class Waiting:
    id: int
    received_at: float
    event: str
    payload: str


@dataclass(frozen=True)
class Backlog:
    count: int
    size: int  # bytes


def find(connection: Connection, name: str) -> Hook | None:
    row = connection.execute(select(hooks).filter_by(name=name)).first()
    return Hook(**row._mapping) if row else None


def everything(connection: Connection) -> dict[str, Hook]:
    return {row.name: Hook(**row._mapping) for row in connection.execute(select(hooks))}


def save(connection: Connection, hook: Hook) -> None:
    """Stores a hook. A new cap holds at once: a raise of the old cap ends, and a run that waits at it looks again."""
    if (before := find(connection, hook.name)) is None:
        connection.execute(insert(hooks).values(asdict(hook)))
        return
    connection.execute(update(hooks).filter_by(name=hook.name).values(asdict(hook)))
    if hook.monthly_cap != before.monthly_cap:
        questions.limit_was_set(connection, Subject("hook", hook.name), "month")
    elif hook.managers != before.managers:
        questions.recheck_limits(connection)


def add(connection: Connection, name: str, delivery: Delivery, now: float) -> None:
    insert_new(connection, hook_deliveries, hook=name, received_at=now, size=delivery.size, **asdict(delivery))
    signal(connection, Topic.HOOK)


def digest_under(connection: Connection, name: str, key: str) -> str | None:
    """Returns the digest of the body that came with this key, if one has."""
    digest: str | None = connection.scalar(select(_DELIVERY.digest).filter_by(hook=name, key=key))
    return digest


def arrivals_after(connection: Connection, name: str, moment: float) -> tuple[int, float]:
    """Returns how many deliveries were stored after a moment, and when the first of them was."""
    recent = select(func.count(), func.min(_DELIVERY.received_at))
    count, first_at = connection.execute(recent.where(_DELIVERY.hook == name, _DELIVERY.received_at > moment)).one()
    return count, first_at or moment


def backlog(connection: Connection, name: str) -> Backlog:
    count, size = connection.execute(select(func.count(), func.sum(_DELIVERY.size)).where(_waits(name))).one()
    return Backlog(count, int(size or 0))


def waiting(connection: Connection, name: str) -> list[Waiting]:
    """The deliveries that no run has taken, oldest first."""
    found = select(_DELIVERY.id, _DELIVERY.received_at, _DELIVERY.event, _DELIVERY.payload).where(_waits(name))
    return [Waiting(*row) for row in connection.execute(found.order_by(_DELIVERY.id))]


def hand_over(connection: Connection, name: str, taken: list[Waiting], run_id: str) -> None:
    """Marks deliveries as taken by a run, whose workspace now has their payloads."""
    theirs = update(hook_deliveries).where(_DELIVERY.id.in_([one.id for one in taken]))
    connection.execute(theirs.values(run_id=run_id, payload=""))
    connection.execute(update(hooks).filter_by(name=name).values(last_run_id=run_id))


def discard(connection: Connection, name: str) -> None:
    """Deletes a hook and all its deliveries."""
    connection.execute(delete(hook_deliveries).filter_by(hook=name))
    connection.execute(delete(hooks).filter_by(name=name))


def forget_old(connection: Connection, now: float) -> None:
    """Deletes old deliveries, but for those that wait for the run of a stored hook."""
    done_with = _DELIVERY.run_id.is_not(None) | _DELIVERY.hook.not_in(select(hooks.c.name))
    connection.execute(delete(hook_deliveries).where(done_with, _DELIVERY.received_at < now - KEPT_SECONDS))


def _waits(name: str) -> ColumnElement[bool]:
    return (_DELIVERY.hook == name) & _DELIVERY.run_id.is_(None)
