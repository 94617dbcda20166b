"""A database from the release, with a run parked at each kind of question."""

import itertools
import json
import math
import sqlite3
from contextlib import closing
from pathlib import Path

from bot.records import outbox
from engine import questions
from engine.requester import Requester
from engine.run import listing
from engine.store.opening import open_store

DUMP = Path(__file__).parents[1] / "fixtures/parked-0002.sql"
ANSWERS = {"cap": "approve", "pause": "approve", "limit": "approve", "consent": "allow", "input": "reply"}
ADMIN = Requester(person="telegram:100", admin=True)


def answer_everything(connection):
    """Answers at the time, since the questions have expired by now. Returns their kinds."""
    asked = [question for run in listing.search(connection) for question in questions.open_in(connection, run.id)]
    for question in asked:
        questions.decide(connection, question.id, ANSWERS[question.kind], ADMIN, question.expires_at - 1, "2026")
    return {question.kind for question in asked}


def restore_chats(telegram, database):
    """Gives Telegram the messages that the release sent, since Purser goes on editing them. Returns them by slot."""
    return {
        slot: telegram.restore(int(json.loads(address)["chat"]), int(message_id), json.loads(message)["markdown"])
        for slot, address, message_id, message in database.execute(
            "SELECT slot, address, message_id, message FROM outbox"
        )
    }


async def test_a_run_parked_at_each_kind_of_question_finishes(purser, provider, ada, tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "KEPT_SECONDS", math.inf)  # or the stored cards would be forgotten as the dump ages
    (data := tmp_path / "data").mkdir()
    with closing(sqlite3.connect(data / "purser.db")) as database:
        database.executescript(DUMP.read_text(encoding="utf-8"))
        sent = restore_chats(ada.server, database)
    async with open_store(data) as store:
        before = await store.read(listing.search)
        assert await store.write(answer_everything) == set(ANSWERS)

    # Telegram goes on counting after the updates in the stored inbox. An id from among those would be a redelivery.
    ada.server.update_ids = itertools.count(1000)
    provider.input_usd_per_mtok = 0
    await purser.start()
    await purser.settle()
    runs = await purser.runs()
    assert [run.state for run in runs] == ["succeeded"] * len(ANSWERS)
    assert sum(run.spent for run in runs) == sum(run.spent for run in before) + provider.bill
    assert {seen.node for seen in provider.seen(stage="execute")} == {"b"}
    assert provider.seen(stage="plan") == []
    assert [path.read_text() for path in data.glob("workspaces/*/notes.txt")] == ["Some notes"]
    assert any("The person answered: 2026" in seen.text for seen in provider.requests)
    assert [len(person.showing("The composed answer")) for person in (ada, ada.other("Ben"))] == [4, 1]
    assert all(sent[f"card:{run.id}"].text.startswith("✅") for run in runs)

    await ada.say("What is my boat called?")
    assert "Marabou" in (await provider.arrival(stage="chat")).text
