"""Who approved or changed what. An entry commits together with the thing that it records."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, insert, select

from engine.blueprints.library import Revision
from engine.events import Choice, Question
from engine.requester import Requester
from engine.store.prepared import Prepared
from engine.store.tables import audit
from engine.values import shortened

CHANGED_A_PERSON = "changed a person"
ERASED_A_PERSON = "erased a person"
ROWS_AT_ONCE = 500
_INSERT = Prepared(insert(audit))
_DECISIONS = {
    "approve": "approved",
    "allow": "allowed a call",
    "allow_run": "allowed a tool",
    "deny": "denied a call",
    "reply": "answered",
}


def record(connection: Connection, by: Requester, action: str, subject: str = "", detail: str = "") -> None:
    entry = {"action": action, "subject": subject, "detail": shortened(detail, 500)}
    _INSERT.send(connection, at=time.time(), person=by.person, place=by.place, **entry)


def record_decision(connection: Connection, by: Requester, job_id: str, question: Question, choice: Choice) -> None:
    record(connection, by, _DECISIONS[choice], job_id, question.audit_detail)


def record_revision(connection: Connection, by: Requester, old: Revision, new: Revision) -> None:
    keys = ", ".join(sorted(key for key in {*old.data, *new.data} if old.data.get(key) != new.data.get(key)))
    record(connection, by, "changed a blueprint", new.name, f"revision {new.number}: {keys}")


def entries(connection: Connection, before: int | None, limit: int) -> Sequence[Any]:
    """The newest entries whose ids are below `before`, newest first."""
    query = select(audit).order_by(audit.c.id.desc()).limit(limit)
    return connection.execute(query if before is None else query.where(audit.c.id < before)).all()


def scan(
    connection: Connection, *, before: int | None, person: str, since: float | None, until: float | None
) -> Iterator[Any]:
    """Yields entries newest first, and reads only as many as are taken. An empty argument sets no condition."""
    query = select(audit).order_by(audit.c.id.desc()).limit(ROWS_AT_ONCE)
    if person:
        query = query.where(audit.c.person == person)
    if since is not None:
        query = query.where(audit.c.at >= since)
    if until is not None:
        query = query.where(audit.c.at <= until)
    while rows := connection.execute(query if before is None else query.where(audit.c.id < before)).all():
        yield from rows
        before = rows[-1].id


def actors(connection: Connection) -> list[str]:
    return list(connection.scalars(select(audit.c.person).distinct()))
