"""Precompiled statements, for the SQL that runs at every step and for every message.

SQLAlchemy spends several times as long around a small statement as SQLite spends on it. So on SQLite it writes the SQL
and picks the types' converters once, and the driver is then called directly. On Postgres the cost is the round trip,
so statements are put in a pipeline where they can be.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection, Delete, Dialect, Insert, Select, Update
from sqlalchemy.dialects import sqlite

from engine.store.pipeline import Bound, pipeline_of

__all__ = ["Converter", "Prepared", "Query", "Statement", "driver_of", "read_ahead"]

MOST_SENT = 20  # rows of one statement that travel with others; more go by themselves, under a single plan

Statement = Select[Any] | Insert | Update | Delete
Converter = Callable[[Any], Any]


class Prepared:
    """A statement that is compiled once.

    It takes values as `Connection.execute` does, with a tuple for an expanding parameter. With `for_update`, a query
    locks the rows that it finds, if it runs in a write.
    """

    def __init__(self, statement: Any, *, for_update: bool = False) -> None:
        self._statement: Statement = statement
        self._in_a_write: Statement = statement.with_for_update() if for_update else statement
        self._forms: dict[tuple[Any, ...], _Form] = {}

    def run(self, connection: Connection, /, **values: Any) -> int:
        """Returns how many rows it changed."""
        if connection.dialect.name != "sqlite":
            return connection.execute(self._statement, values).rowcount
        return self._form(connection, values).execute(connection, values).rowcount

    def send(self, connection: Connection, /, **values: Any) -> None:
        """Runs a write whose result nobody needs. On Postgres it waits for the commit, or until it matters."""
        self.send_last(connection, "", **values)

    def send_last(self, connection: Connection, order: str, /, **values: Any) -> None:
        """Sends a write to a row that everybody needs. Such writes go after all others, sorted by `order`."""
        if pipeline := pipeline_of(connection):
            pipeline.send(self.bound(connection, values), last=order)
        else:
            self.run(connection, **values)

    def require(self, connection: Connection, rows: int = 1, order: str = "", /, **values: Any) -> None:
        """Sends a statement that has to find or change this many rows. If it doesn't, the transaction is run again."""
        if pipeline := pipeline_of(connection):
            pipeline.send(self.bound(connection, values), rows=rows, last=order)
        elif self._statement.is_dml:  # on SQLite, nothing can have changed
            self.run(connection, **values)

    def run_many(self, connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
        if connection.dialect.name == "sqlite":
            form = self._form(connection, rows[0])
            driver_of(connection).executemany(form.sql, map(form.bound, rows))
        elif len(rows) > MOST_SENT:
            connection.execute(self._statement, rows)
        else:
            for row in rows:
                self.send(connection, **row)

    def all(self, connection: Connection, /, **values: Any) -> Sequence[Any]:
        """Each row is a named tuple."""
        if connection.dialect.name == "sqlite":
            form = self._form(connection, values)
            return [form.row(fetched) for fetched in form.execute(connection, values).fetchall()]
        if (ahead := connection.info.get("read_ahead")) and (
            rows := ahead.get(self.bound(connection, values))
        ) is not None:
            return self._form(connection, values).named(rows)
        return connection.execute(self._in_a_write if pipeline_of(connection) else self._statement, values).all()

    def first(self, connection: Connection, /, **values: Any) -> Any:
        """For a statement that gives one row at most."""
        rows = self.all(connection, **values)
        return rows[0] if rows else None

    def scalar(self, connection: Connection, /, **values: Any) -> Any:
        rows = self.all(connection, **values)
        return rows[0][0] if rows else None

    def recall(self, connection: Connection, /, **values: Any) -> Sequence[Any]:
        """Like `all`, for a few rows that rarely change. A write on Postgres guesses that they haven't."""
        if (pipeline := pipeline_of(connection)) is None or pipeline.is_alone:
            return self.all(connection, **values)
        return self._form(connection, values).named(pipeline.recall(self.bound(connection, values)))

    def recall_first(self, connection: Connection, /, **values: Any) -> Any:
        rows = self.recall(connection, **values)
        return rows[0] if rows else None

    def bound(self, connection: Connection, values: dict[str, Any]) -> Bound:
        form = self._form(connection, values)
        return Bound(form.sql, tuple(form.bound(values)), form.changes)

    def _form(self, connection: Connection, values: dict[str, Any]) -> "_Form":
        shape = (connection.dialect.name, *values, *[len(value) for value in values.values() if type(value) is tuple])
        if (form := self._forms.get(shape)) is None:
            dialect = sqlite.dialect(paramstyle="qmark") if connection.dialect.name == "sqlite" else connection.dialect
            form = self._forms[shape] = _Form(self._in_a_write, values, dialect)
        return form


Query = tuple[Prepared, dict[str, Any]]  # a statement and its values


def read_ahead(connection: Connection, *queries: Query) -> None:
    """Has Postgres answer these queries in one round trip, as of one moment. The caller then makes them as usual.

    An answer is forgotten when the transaction writes to its table, or takes a lock.
    """
    if queries and (ahead := connection.info.get("read_ahead")) is not None:
        ahead.fetch([query.bound(connection, values) for query, values in queries])


def driver_of(connection: Connection) -> sqlite3.Connection:
    driver: sqlite3.Connection = connection.connection.dbapi_connection  # type: ignore[assignment]
    return driver


class _Form:
    """A statement's SQL for one set of parameter names, and one length of each list."""

    def __init__(self, statement: Statement, values: dict[str, Any], dialect: Dialect) -> None:
        self.changes: str = "" if isinstance(statement, Select) else statement.table.description
        compiled: Any = statement.compile(dialect=dialect, column_keys=list(values))
        expanded = compiled.construct_expanded_state(values)
        self.sql: str = expanded.statement
        defaults = expanded.parameters | {column.key: column.default.arg for column in compiled.insert_prefetch}
        items = {
            item: (name, index)
            for name, listed in expanded.parameter_expansion.items()
            if name in values
            for index, item in enumerate(listed)
        }
        # For each position in the SQL: its fixed value, or the name of the value that the caller gives.
        order = list(enumerate(expanded.positiontup))
        self._fixed = [None if name in values or name in items else defaults[name] for _, name in order]
        self._given = [(position, name) for position, name in order if name in values]
        self._items = [(position, *items[name]) for position, name in order if name in items]
        self._to_sql: list[tuple[int, Converter]] = [
            (position, converter)
            for position, name in order
            if name in compiled.binds
            and (converter := compiled.binds[name].type.dialect_impl(dialect).bind_processor(dialect))
        ]
        columns = statement.exported_columns
        self._row: Any = namedtuple("Row", map(str, columns.keys()), rename=True)  # type: ignore[misc]
        self._from_sql: dict[int, Converter] = {
            index: converter
            for index, column in enumerate(columns)
            if dialect.name == "sqlite"
            and (converter := column.type.dialect_impl(dialect).result_processor(dialect, None))
        }

    def execute(self, connection: Connection, values: dict[str, Any]) -> sqlite3.Cursor:
        return driver_of(connection).execute(self.sql, self.bound(values))

    def bound(self, values: dict[str, Any]) -> list[Any]:
        parameters = self._fixed.copy()
        for position, name in self._given:
            parameters[position] = values[name]
        for position, name, index in self._items:
            parameters[position] = values[name][index]
        for position, converter in self._to_sql:
            parameters[position] = converter(parameters[position])
        return parameters

    def row(self, fetched: Sequence[Any]) -> Any:
        if self._from_sql:
            fetched = list(fetched)
            for index, converter in self._from_sql.items():
                fetched[index] = converter(fetched[index])
        return self._row._make(fetched)

    def named(self, objects: Sequence[dict[str, Any]]) -> list[Any]:
        """Makes rows of what Postgres has answered in JSON."""
        return [self._row._make(one.values()) for one in objects]
