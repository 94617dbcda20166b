"""Everyday work must not slow down as the database grows, so SQLite's plans for it read no growing table whole."""

import re
import sqlite3
from contextlib import closing
from functools import partial

from engine.store import job_search

GROWING = "accounts|audit|calls|events|inbox|jobs|outbox|questions|runs"


def whole_reads(database, statement):
    """The steps of the plan that read all of a table. A partial index holds only the rows that are wanted."""
    partial = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE sql LIKE '%INDEX%WHERE%'")}
    steps = [step for *_, step in database.execute(f"EXPLAIN QUERY PLAN {statement}")]
    return [step for step in steps if re.match(rf"SCAN ({GROWING})\b", step) and step.split()[-1] not in partial]


async def test_a_start_a_reply_and_a_run_with_a_question_read_no_growing_table_whole(purser, ada, monkeypatch):
    await purser.start(blueprints={"default": {"budget": {"cap_usd": 0.001}}})
    await purser.stop()
    statements, plain = set(), sqlite3.connect

    def connect(*arguments, **options):
        connection = plain(*arguments, **options)
        connection.set_trace_callback(statements.add)
        return connection

    with monkeypatch.context() as patch:
        for module in (sqlite3, sqlite3.dbapi2):
            patch.setattr(module, "connect", connect)
        await purser.start()
        await ada.say("hello")
        await ada.command("run compare X and Y")
        await ada.press("Approve")
        await ada.sees("The composed answer")
        await purser.read(partial(job_search.wake_times, owner="a terminal"))  # as `purser chat` does while it waits
        await purser.stop()

    queries = [text for text in statements if text.lstrip().startswith(("SELECT", "WITH", "UPDATE", "DELETE"))]
    assert any("calls.deadline <" in query for query in queries)
    with closing(sqlite3.connect(purser.config.data_dir / "purser.db")) as database:
        assert {query: steps for query in queries if (steps := whole_reads(database, query))} == {}
