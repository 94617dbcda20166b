"""Takes an erased person out of what others' work has stored about budgets."""

import json

from sqlalchemy import Connection, func, update

from engine.events import Asked, NearLimit
from engine.store.tables import events, questions


def alias_manager(connection: Connection, person: str, alias: str) -> None:
    """A question or a warning about a limit lists who may raise it, and is kept with the job that reached it."""
    named, nameless = (json.dumps(one, ensure_ascii=False) for one in (person, alias))
    about_limits = (
        (events, events.c.kind.in_((Asked.__name__, NearLimit.__name__))),
        (questions, questions.c.kind == "limit"),
    )
    for table, which in about_limits:
        changed = func.replace(table.c.data, named, nameless)
        lists_someone = table.c.data.contains('"approvers":["')
        connection.execute(update(table).where(which, lists_someone, table.c.data != changed).values(data=changed))
