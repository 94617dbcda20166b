"""The stored sign-ins to MCP servers. A grant is one owner's sign-in to one server."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, or_, select, update

from engine import questions
from engine.requester import Requester
from engine.store import jobs
from engine.store import tables as t
from engine.store.locks import lock
from engine.values import Value, new_id

SHARED = "shared"  # the owner of a sign-in that serves everyone; a person's id has a colon
TOKENS, ENDED = "tokens", "ended"  # two kinds of record


class ListedTool(Value):
    """A tool as its server describes it."""

    name: str
    title: str | None = None
    description: str | None = None
    input_schema: dict[str, Any]


class Grant(Value):
    owner: str
    server: str
    id: str
    created_at: float
    used_at: float | None = None
    lapsed: bool = False
    wanted_scopes: tuple[str, ...] = ()
    tools: tuple[ListedTool, ...] | None = None
    listed_at: float | None = None


def find(connection: Connection, owner: str, server: str) -> Grant | None:
    row = connection.execute(select(t.grants).filter_by(owner=owner, server=server)).first()
    return Grant.model_validate(dict(row._mapping)) if row else None


def working_id(connection: Connection, owner: str, server: str) -> str | None:
    """The id of the owner's grant, unless there is none or it has lapsed."""
    working: str | None = connection.scalar(select(t.grants.c.id).filter_by(owner=owner, server=server, lapsed=False))
    return working


def everyones(connection: Connection) -> list[Grant]:
    """Every grant, without its list of tools."""
    columns = (column for column in t.grants.c if column.name != "tools")
    rows = connection.execute(select(*columns).order_by(t.grants.c.server, t.grants.c.owner))
    return [Grant.model_validate(dict(row._mapping)) for row in rows]


def lock_sign_ins(connection: Connection, owner: str) -> None:
    """Keeps others from making, refreshing or ending any of an owner's sign-ins."""
    lock(connection, f"sign-ins {owner}")


def put(connection: Connection, grant: Grant, by: Requester) -> int:
    """Stores a new sign-in, and wakes the jobs that wait for it. Returns how many there were."""
    lock_sign_ins(connection, grant.owner)
    connection.execute(delete(t.grants).filter_by(owner=grant.owner, server=grant.server))
    connection.execute(insert(t.grants).values(grant.model_dump(mode="json")))
    waiting = [
        asked
        for asked in questions.open_of_kind(connection, "sign_in")
        if asked.question.server == grant.server
        and grant.owner == (SHARED if asked.question.admin_only else asked.question.requester.person)
    ]
    for asked in waiting:
        jobs.lock(connection, asked.job_id)  # a job is locked before its questions
        closed = questions.close(connection, asked.job_id, asked.question.id, "lifted")
        jobs.append(connection, asked.job_id, [event.model_copy(update={"by": by.label}) for event in closed])
    return len(waiting)


def note_use(connection: Connection, grant: Grant, tools: Sequence[ListedTool], now: float, *, called: bool) -> None:
    listed = {"tools": [tool.model_dump(mode="json") for tool in tools], "listed_at": now}
    _change(connection, grant, **listed, **({"used_at": now} if called else {}))


def note_refusal(connection: Connection, grant: Grant, scopes: Sequence[str] | None) -> None:
    """Marks a grant as lapsed. With `scopes` it stays good, and the next sign-in asks for those too."""
    lock_sign_ins(connection, grant.owner)
    if scopes is None:
        _change(connection, grant, lapsed=True)
    elif current := find(connection, grant.owner, grant.server):
        _change(connection, grant, wanted_scopes=sorted({*current.wanted_scopes, *scopes}))


def end(connection: Connection, owner: str, server: str | None = None) -> bool:
    """Ends an owner's sign-in to a server, or all of them. Returns whether there was one.

    The tokens move to a key that no connection reads, where they wait for `SignIns.revoke_ended`.
    """
    lock_sign_ins(connection, owner)
    which = {"owner": owner} | ({} if server is None else {"server": server})
    records = t.oauth_records
    for key in connection.scalars(select(records.c.key).filter_by(**which, kind=TOKENS)).all():
        connection.execute(update(records).filter_by(key=key).values(key=f"{ENDED}/{new_id(20)}", kind=ENDED))
    connection.execute(delete(records).filter_by(**which).where(records.c.kind != ENDED))
    return connection.execute(delete(t.grants).filter_by(**which)).rowcount > 0


def ended_records(connection: Connection, **which: str) -> Sequence[Row[Any]]:
    return connection.execute(select(t.oauth_records).filter_by(kind=ENDED, **which)).all()


def record(connection: Connection, key: str, now: float) -> bytes | None:
    records = t.oauth_records.c
    unexpired = or_(records.expires_at.is_(None), records.expires_at > now)
    sealed: bytes | None = connection.scalar(select(records.sealed).where(records.key == key, unexpired))
    return sealed


def add_record(connection: Connection, **values: object) -> None:
    connection.execute(insert(t.oauth_records).values(**values))


def delete_record(connection: Connection, key: str) -> None:
    connection.execute(delete(t.oauth_records).filter_by(key=key))


def delete_expired_records(connection: Connection, now: float) -> None:
    connection.execute(delete(t.oauth_records).where(t.oauth_records.c.expires_at <= now))


def _change(connection: Connection, grant: Grant, **values: object) -> None:
    """Changes nothing if the owner has signed in again since `grant` was read."""
    which = {"owner": grant.owner, "server": grant.server, "id": grant.id}
    connection.execute(update(t.grants).filter_by(**which).values(**values))
