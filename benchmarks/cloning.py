"""Fills a database with copies of one real run, far sooner than the engine could make them."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from engine.store import tables
from engine.values import id_for

_IDS = """
SELECT id FROM jobs UNION SELECT id FROM calls UNION SELECT id FROM questions
UNION SELECT key FROM inbox UNION SELECT message_id FROM outbox WHERE message_id != ''
"""


def multiply(folder: Path, total: int) -> None:
    """Copies every row that names a job, call, question or message, under new ids, until there are `total` of each.

    The rest is shared, so all the copies belong to one person, one chat and one day. No gateway may be running.
    """
    with closing(sqlite3.connect(folder / "purser.db")) as database, database:
        database.execute("PRAGMA cache_size = -500000")  # kB, for the indexes that random ids scatter over
        ids = [found for (found,) in database.execute(_IDS)]
        naming = re.compile(f"({'|'.join(map(re.escape, ids))})")
        originals = dict(_originals(database, naming))
        for copy in range(1, total):
            new = {old: id_for(f"{old} {copy}") for old in ids}
            for insert, rows in originals.items():
                database.executemany(insert, ([_renamed(value, new) for value in row] for row in rows))
        database.execute("UPDATE runs SET created_at = created_at - (rowid - 1) / 1000.0")  # real runs begin apart


def _originals(database: sqlite3.Connection, naming: re.Pattern[str]) -> Iterator[tuple[str, list[list[Any]]]]:
    """For each table, how to insert into it, and its rows with each text that names an id split around the ids."""
    for table in tables.metadata.tables.values():
        if table in (tables.chats, tables.facts):  # a chat has one current conversation, and one list of last messages
            continue
        columns = [f'"{column.name}"' for column in table.c if column is not table.autoincrement_column]
        rows = [
            [naming.split(value) if isinstance(value, str) and naming.search(value) else value for value in row]
            for row in database.execute(f"SELECT {', '.join(columns)} FROM {table.name}")
        ]
        if own := [row for row in rows if any(isinstance(value, list) for value in row)]:
            yield f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})", own


def _renamed(value: Any, new: dict[str, str]) -> Any:
    return "".join(map(new.get, value, value)) if isinstance(value, list) else value
