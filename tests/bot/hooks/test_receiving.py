"""What `POST /hooks/NAME` answers, and what it stores."""

import asyncio
import gzip

import pytest
from sqlalchemy import select

from bot.actions.hooks import receiving
from bot.web.hooks import is_signed
from engine.store import tables
from tests.bot.hooks.support import SECRET
from tests.fakes.provider import API_KEY

ACCEPTED = (202, "accepted")


def test_githubs_published_signature_is_accepted():
    secret, digest = b"It's a Secret to Everybody", "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert is_signed(secret, b"Hello, World!", f"sha256={digest}")
    assert not is_signed(secret, b"Hello, World?", f"sha256={digest}")


async def test_a_refused_request_says_why_and_stores_nothing(hooks):
    await hooks.start(max_kb=4)

    async def in_chunks():
        for _ in range(5):
            yield b" " * 1000

    for request, outcome in [
        ({"token": None}, (401, "signed_out")),
        ({"token": SECRET[:-1]}, (401, "signed_out")),
        ({"token": "pässwörd"}, (401, "signed_out")),
        ({"token": None, "headers": {"X-Hub-Signature-256": "sha256=" + "0" * 64}}, (401, "signed_out")),
        ({"token": None, "headers": {"X-GitHub-Event": "ping"}}, (401, "signed_out")),
        ({"name": "other"}, (404, "unknown_hook")),
        ({"data": b""}, (400, "not_json")),
        ({"data": b"{'a': 1}"}, (400, "not_json")),
        ({"data": b'"caf\xe9"'}, (400, "not_json")),
        ({"data": b"[" * 2000 + b"]" * 2000}, (400, "not_json")),
        ({"data": b" " * 5000}, (413, "too_large")),
        ({"data": in_chunks()}, (413, "too_large")),
        ({"data": gzip.compress(b" " * 5000), "headers": {"Content-Encoding": "gzip"}}, (413, "too_large")),
    ]:
        assert (await hooks.post({}, **request)).outcome == outcome, request
    assert not await hooks.purser.read(lambda c: c.execute(select(tables.hook_deliveries)).all())


@pytest.mark.on_both_databases
async def test_any_json_reaches_a_run_as_it_was_sent(hooks, provider):
    await hooks.start()
    gate = provider.hold(stage="execute")
    await hooks.post("first")
    await provider.arrival(stage="execute")
    payloads = [None, 0, [], "two\nlines\u2028and a \0", {"größe": [1.5, True, 2**70]}]
    for payload in payloads:
        assert (await hooks.post(payload)).outcome == ACCEPTED
    for body in ('\ufeff{"marked": 1}'.encode(), '{"wide": 1}'.encode("utf-16"), rb'"half \ud83d"'):
        assert (await hooks.post(data=body, name="alerts/")).outcome == ACCEPTED
    gate.open()
    _, second = await hooks.runs(2)
    assert hooks.payloads_of(second) == [*payloads, {"marked": 1}, {"wide": 1}, "half \ufffd"]


@pytest.mark.on_both_databases
async def test_one_id_starts_one_run_however_often_it_comes(hooks, purser):
    await hooks.start()
    answers = await asyncio.gather(*(hooks.post({"n": 1}, key="one") for _ in range(10)))
    assert sorted(answer.outcome for answer in answers) == [(200, "duplicate")] * 9 + [ACCEPTED]
    [run] = await hooks.runs(1)
    await purser.restart()
    assert (await hooks.post({"n": 1}, headers={"X-GitHub-Delivery": "one"})).outcome == (200, "duplicate")
    assert (await hooks.post({"n": 2}, key="one")).outcome == (409, "key_reused")
    assert (await hooks.waiting(), hooks.payloads_of(run)) == (0, [{"n": 1}])


@pytest.mark.on_both_databases
async def test_the_rate_holds_and_the_chat_hears_of_it_once(hooks, purser, group):
    await hooks.start(per_minute=3, ignore={"noise": True})
    for _ in range(5):
        assert (await hooks.post({"noise": True})).outcome == (200, "filtered")
    answers = [await hooks.post(n, key=str(n)) for n in range(6)]
    assert [answer.outcome for answer in answers] == [ACCEPTED] * 3 + [(429, "too_often")] * 3
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 60
    assert (await hooks.post(0, key="0")).outcome == (200, "duplicate")
    await purser.settle()
    assert len(group.showing("at most 3 deliveries a minute")) == 1
    await hooks.let_pass(61)
    assert (await hooks.post(5, key="5")).outcome == ACCEPTED


@pytest.mark.parametrize(("limit", "room"), [("MOST_WAITING", 2), ("MOST_WAITING_BYTES", 5)])
async def test_a_full_hook_turns_deliveries_away_and_keeps_those_it_has(
    hooks, provider, group, monkeypatch, limit, room
):
    monkeypatch.setattr(receiving, limit, room)
    await hooks.start()
    gate = provider.hold(stage="execute")
    await hooks.post(10)
    await provider.arrival(stage="execute")
    assert [(await hooks.post(n)).outcome for n in (11, 12, 13)] == [ACCEPTED, ACCEPTED, (503, "hook_full")]
    await group.sees("is turning deliveries away")
    gate.open()
    assert list(map(hooks.payloads_of, await hooks.runs(2))) == [[10], [11, 12]]


async def test_a_delivery_that_cannot_be_stored_is_not_acknowledged(hooks, monkeypatch):
    await hooks.start()

    def fail(*_):
        raise RuntimeError("no room")

    with monkeypatch.context() as broken:
        broken.setattr("bot.records.hooks.add", fail)
        assert (await hooks.post(1, key="one")).outcome == (503, "not_now")
    assert (await hooks.post(1, key="one")).outcome == ACCEPTED


async def test_secrets_in_a_payload_are_stored_nowhere(hooks, purser, provider):
    await hooks.start()
    await hooks.post({"echo": f"Bearer {SECRET}", API_KEY: 1}, key=SECRET, headers={"X-GitHub-Event": SECRET})
    [run] = await hooks.runs(1)
    assert hooks.payloads_of(run) == [{"echo": "Bearer [secret]", "[secret]": 1}]
    await purser.stop()
    stored = b"".join(path.read_bytes() for path in purser.config.data_dir.rglob("*") if path.is_file())
    assert b"Bearer [secret]" in stored
    assert SECRET.encode() not in stored
    assert SECRET not in provider.seen(stage="execute")[0].text
