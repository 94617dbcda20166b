"""Looks terms up in SQLite's FTS5 table or Postgres's GIN index, which the library's migration makes."""

from collections.abc import Sequence

from sqlalchemy import Connection, text

MOST_POSTINGS = 1000

# A passage matches if it has at least one term of each group.
Condition = Sequence[Sequence[str]]

_SQLITE = (
    "(SELECT group_concat(rowid) FROM "
    "(SELECT rowid FROM library_index WHERE library_index MATCH :q{} ORDER BY rowid DESC LIMIT :most))"
)
# It has no order, for which Postgres would read every row that matches.
_POSTGRES = (
    "(SELECT string_agg(CAST(id AS text), ',') FROM (SELECT id FROM library_passages "
    "WHERE array_to_tsvector(string_to_array(terms, ' ')) @@ CAST(CAST(:q{} AS text) AS tsquery) LIMIT :most) AS found)"
)
# The planner hopes that a scan of the table will soon fill a LIMIT, which a rare term never does.
_USE_THE_INDEX = "SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"


def postings(connection: Connection, conditions: Sequence[Condition]) -> list[set[int]]:
    """The ids of the passages that meet each condition, up to MOST_POSTINGS of each, in one statement."""
    if not conditions:
        return []
    if connection.dialect.name == "sqlite":
        look_up, term, either, both = _SQLITE, '"{}"', " OR ", " AND "
    else:
        look_up, term, either, both = _POSTGRES, "'{}'", " | ", " & "
        connection.execute(text(_USE_THE_INDEX))
    # A term holds only letters, digits and underscores, so it needs no escaping.
    queries = {
        f"q{number}": both.join(f"({either.join(map(term.format, group))})" for group in condition)
        for number, condition in enumerate(conditions)
    }
    statement = text(f"SELECT {', '.join(map(look_up.format, range(len(conditions))))}")
    row = connection.execute(statement, {**queries, "most": MOST_POSTINGS}).one()
    return [set(map(int, ids.split(","))) if ids else set() for ids in row]
