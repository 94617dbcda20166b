"""A table of named values for the installation as a whole."""

from functools import cache

from sqlalchemy import Connection, bindparam, delete, select

from engine.store.base import upsert_into
from engine.store.prepared import Prepared
from engine.store.tables import facts

_NAMED = facts.c.name == bindparam("fact")
_VALUE = Prepared(select(facts.c.value).where(_NAMED))
_DELETE = Prepared(delete(facts).where(_NAMED))


def get(connection: Connection, name: str) -> str | None:
    value: str | None = _VALUE.scalar(connection, fact=name)
    return value


def put(connection: Connection, name: str, value: str | None) -> None:
    """Sets a value, or with None deletes it. A caller that works it out from the old value needs a lock of its own."""
    if value is None:
        _DELETE.send(connection, fact=name)
    else:
        _upsert(connection.dialect.name).send(connection, name=name, value=value)


@cache
def _upsert(dialect: str) -> Prepared:
    new = upsert_into(dialect, facts)
    return Prepared(new.on_conflict_do_update(index_elements=[facts.c.name], set_={"value": new.excluded.value}))
