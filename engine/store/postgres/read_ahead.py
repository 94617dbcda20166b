"""Several queries in one round trip. Postgres gives each one's rows as JSON, so they can't hold bytes."""

import json
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import asyncpg
from sqlalchemy.util import await_only

from engine.store.pipeline import Bound
from engine.store.postgres.connecting import without_nul

PARAMETER = re.compile(r"\$(\d+)")


@lru_cache(maxsize=2048)
def names_table(sql: str, table: str) -> bool:
    """A column with the table's name, such as `calls.accounts`, doesn't count."""
    return re.search(rf"(?<![\w.]){table}\b", sql) is not None


def as_json(sql: str) -> str:
    """An expression for the rows of a query."""
    return f"(SELECT coalesce(json_agg(whole_row), '[]')::text FROM ({sql}) AS whole_row)"


def _renumbered(sql: str, earlier: int) -> str:
    return PARAMETER.sub(lambda found: f"${int(found[1]) + earlier}", sql)


class ReadAhead:
    """The answers that one transaction has fetched before it needs them."""

    def __init__(self, driver: asyncpg.Connection, before: Callable[[str], None] = lambda sql: None) -> None:
        self._driver, self._before = driver, before
        self._answers: dict[Bound, list[dict[str, Any]]] = {}

    def __bool__(self) -> bool:
        return bool(self._answers)

    def fetch(self, queries: Sequence[Bound]) -> None:
        self._answers.update(zip(queries, map(json.loads, self.texts(queries)), strict=True))

    def get(self, query: Bound) -> list[dict[str, Any]] | None:
        return self._answers.get(query)

    def forget(self, table: str = "") -> None:
        """Drops the answers that may come from this table, or all."""
        self._answers = {
            query: rows for query, rows in self._answers.items() if table and not names_table(query.sql, table)
        }

    def texts(self, queries: Sequence[Bound]) -> list[str]:
        columns, parameters = [], list[Any]()
        for query in queries:
            columns.append(as_json(_renumbered(query.sql, len(parameters))))
            parameters += without_nul(query.parameters)
        self._before(sql := f"SELECT {', '.join(columns)}")
        return list(await_only(self._driver.fetchrow(sql, *parameters)))
