"""The statements that put a message into the outbox, or into the place of another.

Each decides in SQL what the row's present state calls for. So it is right whatever commits just before it, its caller
needs no lock, and nobody waits for its result.
"""

import time
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, Text, bindparam, case, cast, func, null, update

from engine.store.base import upsert_into
from engine.store.prepared import Prepared
from engine.store.tables import outbox

_ROW = outbox.c
_MESSAGE = bindparam("new_message", type_=Text)
_CHANGED = _ROW.message != _MESSAGE


class Statements:
    def __init__(self, dialect: str) -> None:
        # A cluster's machines differ in their clocks, so there the order of a chat's messages is the database's.
        self._own_clock = dialect == "sqlite"
        now: ColumnElement[Any] = bindparam("now", type_=Double)
        if not self._own_clock:
            now = cast(func.date_part("epoch", func.clock_timestamp()), Double)
        insert = upsert_into(dialect, outbox)
        insert = insert.values(message=_MESSAGE, state="pending", position=now, version=1, pieces_sent=0)
        is_news = _CHANGED | (_ROW.state != "sent")
        waits = _ROW.state == "pending"

        self.put_once = Prepared(insert.on_conflict_do_nothing())
        self.put = Prepared(
            insert.on_conflict_do_update(
                index_elements=[_ROW.slot],
                set_=_new_version(now) | {"state": "pending", "urgent": True},
                where=is_news,
            )
        )
        self.progress = Prepared(
            insert.on_conflict_do_update(
                index_elements=[_ROW.slot],
                set_=_new_version(case((waits, _ROW.position), else_=now))
                | {"state": "pending", "urgent": waits & _ROW.urgent},
                where=is_news & (_ROW.state != "failed"),
            )
        )
        # Others are threaded under a message that opens a conversation, so it has to go out.
        is_needed = _ROW.opens.is_not(None) & waits & _ROW.message_id.is_(None)
        self.revise = Prepared(
            update(outbox)
            .where(_ROW.slot == bindparam("named"), is_news, _ROW.state != "failed")
            .values(_new_version(case((is_needed, _ROW.position), else_=now)))
            .values(state=case((is_needed, "pending"), else_="revised"), urgent=is_needed & _ROW.urgent)
        )

    def clock(self) -> dict[str, float]:
        """Returns the time, as a value for these statements, if they don't read it themselves."""
        return {"now": time.time()} if self._own_clock else {}


def statements(connection: Connection) -> Statements:
    return _of_dialect(connection.dialect.name)


_of_dialect = cache(Statements)


def _new_version(position: ColumnElement[Any]) -> dict[str, Any]:
    """Starts a row afresh if its message differs. The same message must keep its idempotency key."""
    fresh = {"version": _ROW.version + 1, "pieces_sent": 0, "error": null(), "position": position}
    return {"message": _MESSAGE} | {name: case((_CHANGED, value), else_=_ROW[name]) for name, value in fresh.items()}
