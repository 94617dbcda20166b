"""Databases from other releases."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bot.actions.backup.copying import sqlite_file
from engine import questions
from engine.requester import Requester
from engine.run import listing
from engine.store import facts, migrate
from engine.store.opening import open_store
from engine.values import Refusal

FIXTURES = Path(__file__).parents[2] / "fixtures"
REVISIONS = sorted(path.name.partition("_")[0] for path in migrate.MIGRATIONS.glob("versions/[0-9]*.py"))
NEXT = f"""
from alembic import op
revision, down_revision = "9999", "{REVISIONS[-1]}"
def upgrade():
    op.execute("DELETE FROM facts")
"""


def test_the_first_schema_has_its_fixture():
    assert (FIXTURES / f"parked-{REVISIONS[0]}.sql").exists()


async def test_a_run_that_was_parked_in_the_first_schema_is_finished(purser, provider, ada, tmp_path):
    dump = FIXTURES / "parked-0001.sql"
    (tmp_path / "data").mkdir()
    with closing(sqlite3.connect(tmp_path / "data/purser.db")) as database:
        database.executescript(dump.read_text(encoding="utf-8"))

    async with open_store(tmp_path / "data") as store:
        [run] = await store.read(listing.search)
        [question] = await store.read(lambda connection: questions.open_in(connection, run.id))
        # Answered at the time, since the question has expired by now.
        her = Requester(person=ada.person)
        await store.write(lambda c: questions.decide(c, question.id, "approve", her, question.expires_at - 1))
    assert run.spent > 0

    await purser.start()
    await purser.settle()
    while not ada.showing("Finished"):
        await ada.press("Approve")
        await purser.settle()
    [ended] = await purser.runs()
    assert (ended.state, ended.spent) == ("succeeded", run.spent + provider.bill)
    assert [(seen.stage, seen.node) for seen in provider.requests if seen.stage in ("plan", "execute")] == [
        ("execute", "b")
    ]
    assert ada.showing("The composed answer")


async def test_restoring_an_older_backup_claims_to_keep_no_copy(purser, cli, tmp_path, monkeypatch):
    await purser.start()
    await cli("backup", archive := tmp_path / "old.zip")
    await purser.stop()
    shutil.rmtree(tmp_path / "data")
    (shutil.copytree(migrate.MIGRATIONS, tmp_path / "later") / "versions/9999_next.py").write_text(NEXT)
    monkeypatch.setattr(migrate, "MIGRATIONS", tmp_path / "later")
    monkeypatch.setattr(migrate, "_keep_copy", lambda *_: pytest.fail("The copy would go with the scratch folder."))

    await cli("restore", archive)

    with closing(sqlite3.connect(tmp_path / "data/purser.db")) as database:
        assert database.execute("SELECT version_num FROM alembic_version").fetchall() == [("9999",)]


async def test_a_copy_is_kept_before_a_migration_and_the_newer_database_is_refused(tmp_path, monkeypatch):
    async with open_store(data := tmp_path / "data") as store:
        await store.write(lambda connection: facts.put(connection, "a", "before"))
    assert not list(data.glob("*.schema-*"))
    (shutil.copytree(migrate.MIGRATIONS, tmp_path / "later") / "versions/9999_next.py").write_text(NEXT)
    with monkeypatch.context() as later:
        later.setattr(migrate, "MIGRATIONS", tmp_path / "later")
        async with open_store(data) as store:
            assert await store.read(lambda connection: facts.get(connection, "a")) is None
    with pytest.raises(Refusal, match="newer Purser"):
        async with open_store(data):
            pass

    (data / f"purser.db.schema-{REVISIONS[-1]}").replace(data / "purser.db")
    async with open_store(data) as store:
        assert await store.read(lambda connection: facts.get(connection, "a")) == "before"


async def test_a_migration_that_breaks_off_during_a_copy_leaves_the_database_as_it_was(tmp_path, monkeypatch):
    async with open_store(data := tmp_path / "data"):
        pass
    breaking = NEXT.replace('op.execute("DELETE FROM facts")', 'op.drop_table("facts"); raise KeyboardInterrupt')
    (shutil.copytree(migrate.MIGRATIONS, tmp_path / "later") / "versions/9999_next.py").write_text(breaking)
    with monkeypatch.context() as later:
        later.setattr(migrate, "MIGRATIONS", tmp_path / "later")
        with pytest.raises(KeyboardInterrupt), sqlite_file(data / "purser.db"):
            pass
    async with open_store(data) as store:
        assert await store.read(lambda connection: facts.get(connection, "a")) is None
