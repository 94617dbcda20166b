"""What the outbox's statements make of a row, in each state that another transaction may have left it in."""

from functools import partial

import pytest

from bot.records import outbox
from channels.messages import Address, Outgoing
from engine.store.locks import with_locks
from engine.store.opening import open_store

pytestmark = pytest.mark.on_both_databases

CHAT = Address(channel="telegram", chat="1")


class Rows:
    def __init__(self, store):
        self.store = store

    async def do(self, work, *arguments, **values):
        return await self.store.write(with_locks(lambda connection: work(connection, *arguments, **values)))

    async def card(self, text):
        await self.do(outbox.progress, CHAT, Outgoing(markdown=text), "card", first_is_urgent=True)

    async def next(self):
        return await self.store.read(partial(outbox.next_for, chat=CHAT.chat_key))

    async def send(self, message_id="1"):
        await self.do(outbox.record_piece, row := await self.next(), 0, 1, message_id)
        return row.message.markdown


@pytest.fixture
async def rows(tmp_path, database_url):
    async with open_store(tmp_path, database_url) as store:
        yield Rows(store)


async def test_a_batch_keeps_its_order_and_goes_before_progress(rows):
    await rows.card("planning")
    await rows.send()
    await rows.card("working")
    await rows.do(lambda connection: [outbox.put(connection, CHAT, str(number)) for number in range(12)])
    assert [await rows.send() for _ in range(13)] == [*map(str, range(12)), "working"]


async def test_the_same_message_is_sent_once_and_keeps_its_key(rows):
    await rows.do(outbox.put, CHAT, "hello", "slot")
    key = (await rows.next()).idempotency_key(0)
    await rows.do(outbox.put, CHAT, "hello", "slot")
    assert (await rows.next()).idempotency_key(0) == key
    await rows.send()
    await rows.do(outbox.put, CHAT, "hello", "slot")
    await rows.do(outbox.revise, "slot", Outgoing(markdown="hello"))
    await rows.do(outbox.put_once, CHAT, Outgoing(markdown="other"), "slot")
    assert await rows.next() is None


async def test_an_edit_that_commits_during_a_send_follows_as_an_edit(rows):
    await rows.card("planning")
    under_way = await rows.next()
    await rows.card("working")
    await rows.do(outbox.record_piece, under_way, 0, 1, "7")
    edit = await rows.next()
    assert (edit.message.markdown, edit.message_id, edit.pieces_sent) == ("working", "7", 0)


async def test_a_late_record_of_an_older_version_keeps_the_id_that_another_gateway_got(rows):
    await rows.card("planning")
    late = await rows.next()
    await rows.card("working")
    await rows.send("8")
    await rows.do(outbox.record_piece, late, 0, 1, "7")
    assert (await rows.do(outbox.in_slot, "card")).message_id == "8"


async def test_a_failed_card_stays_failed_and_an_answer_revives_it(rows):
    await rows.card("planning")
    await rows.do(outbox.record, await rows.next(), state="failed", error="blocked")
    await rows.card("working")
    await rows.do(outbox.revise_slot, CHAT, Outgoing(markdown="done"), "card")
    assert await rows.next() is None
    await rows.do(outbox.put, CHAT, "the answer", "card")
    assert (await rows.next()).error is None


@pytest.mark.parametrize(("opens", "moot"), [("talk", False), (None, True)])
async def test_an_unsent_message_that_is_revised_goes_out_only_if_it_opens_a_thread(rows, opens, moot):
    await rows.do(outbox.put_once, CHAT, Outgoing(markdown="planning"), "card", opens=opens)
    await rows.do(outbox.revise, "ca", Outgoing(markdown="done"))
    row = await rows.next()
    assert (row.message.markdown, row.is_moot, row.urgent) == ("done", moot, not moot)
