"""Copies every table between a SQLite file and a store, and checks the copy before it commits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, Table, create_engine, delete, func, insert, select, tuple_

from engine.store.migrate import migrate
from engine.store.tables import accounts, blueprints, calls, facts, metadata, revisions
from engine.values import Refusal

ROWS_AT_ONCE = 500
_FILLED_AT_START_UP = (blueprints, revisions, facts)


@dataclass(frozen=True)
class Tally:
    """Row counts and money totals, by which a copy is compared with its original."""

    rows: dict[str, int]
    spent: int
    accounts: tuple[int, ...]  # the sums of what is settled, held and raised


def tally(connection: Connection) -> Tally:
    rows = {
        name: connection.execute(select(func.count()).select_from(table)).scalar_one()
        for name, table in metadata.tables.items()
    }
    sums = connection.execute(select(*(func.sum(accounts.c[name]) for name in ("settled", "held", "raised")))).one()
    return Tally(rows, connection.scalar(select(func.sum(calls.c.cost))) or 0, tuple(total or 0 for total in sums))


@contextmanager
def sqlite_file(path: Path, *, keeps_copy: bool = True) -> Iterator[Connection]:
    """Opens one transaction on a file that nobody else is using, and migrates the file. Any thread may use it."""
    options = {"check_same_thread": False}
    engine = create_engine(
        URL.create("sqlite", database=str(path)), connect_args=options, poolclass=NullPool, hide_parameters=True
    )
    with engine.begin() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver begins none for DDL, so a failure wouldn't roll back
        migrate(connection, keeps_copy=keeps_copy)
        yield connection


def require_unused(target: Connection) -> None:
    used = [table for table in metadata.tables.values() if table not in _FILLED_AT_START_UP]
    queries = [*(select(table) for table in used), select(revisions).filter_by(origin="saved")]
    if any(target.execute(query.limit(1)).first() for query in queries):
        raise Refusal(
            "The database at database_url is in use already. Nothing was changed; name an empty one.",
            code="database_in_use",
        )


def copy(source: Connection, target: Connection, expected: Tally) -> None:
    """Copies every table, and refuses unless the copy's tally is `expected`.

    The caller counts the source beforehand, because that is slow and Postgres ends a transaction that stays idle.
    """
    require_unused(target)
    for table in _FILLED_AT_START_UP:
        target.execute(delete(table))
    for table in metadata.sorted_tables:
        _copy_table(table, source, target)
    found = tally(target)
    if found != expected:
        wrong = [name for name, count in expected.rows.items() if found.rows[name] != count] or ["the ledger's totals"]
        raise Refusal(f"The copy differs from the original in {', '.join(wrong)}, so it was not kept.")


def _copy_table(table: Table, source: Connection, target: Connection) -> None:
    key = list(table.primary_key)
    query = first = select(table).order_by(*key).limit(ROWS_AT_ONCE)
    while rows := source.execute(query).mappings().all():
        target.execute(insert(table), [dict(row) for row in rows])
        query = first.where(tuple_(*key) > tuple(rows[-1][column] for column in key))
    if target.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
        # Rows that are inserted with their ids don't advance the sequence.
        target.execute(select(func.setval(func.pg_get_serial_sequence(table.name, serial.name), func.max(serial))))
