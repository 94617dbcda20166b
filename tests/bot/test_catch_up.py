"""What people write in Slack while Purser is away, which Slack does not deliver again."""

import asyncio
import re
import time
from contextlib import asynccontextmanager

import pytest
from sqlalchemy import delete, select
from structlog.testing import capture_logs

from bot.actions.privacy import erasure
from bot.records import inbox as inbox_rows
from bot.records.bookmarks import StoredBookmarks
from channels.cursor import Cursor
from channels.slack.manifest import manifest
from engine.requester import Requester
from engine.store import facts
from engine.store import tables as t
from engine.store.base import StoreUnavailable
from tests.fakes.slack import BOT, TEAM, until

CURSOR = f"cursor:slack:{TEAM}/{BOT}"


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr("channels.slack.catching_up.SECONDS_BETWEEN_READS", 0)
    monkeypatch.setattr("channels.slack.catching_up.FIRST_RETRY_SECONDS", 0.05)


@pytest.fixture
def logs():
    with capture_logs() as lines:
        yield lines


@pytest.fixture
def caught_up(purser, logs):
    """Waits for the next gap to be closed, and for all that follows from it."""

    async def wait():
        logs.remove(await until(lambda: next((x for x in logs if x["event"] == "caught up on Slack"), None), "it"))
        await purser.settle()

    return wait


@pytest.fixture
async def served(purser, slack):
    """Purser has answered Ada once."""
    await purser.start(chat={"stream": False})
    message = await slack.dm("UADA", "word0")
    await purser.settle()
    return message


@asynccontextmanager
async def downtime(purser, **changes):
    await purser.stop()
    purser.slack.delivering = False
    yield
    purser.slack.delivering = True
    await purser.start(**changes)


def answered(slack, chat="UADA", thread=None):
    """The numbered words that the replies echo. Messages that wait together get one reply."""
    replies = [m.text for m in slack.messages("Echo", chat) if m.thread == thread]
    return [int(number) for number in re.findall(r"word(\d+)", " ".join(replies))]


def heard(provider):
    """The numbered words that people said in the latest conversation, in the order that the model read them."""
    said = [m["content"] for m in provider.seen(stage="chat")[-1].body["messages"] if m["role"] == "user"]
    return [int(number) for number in re.findall(r"word(\d+)", str(said))]


def ago(seconds):
    return f"{time.time() - seconds:.6f}"


async def set_cursor_back(purser, seconds):
    """As if Purser had stopped that long ago."""
    value = Cursor(since=time.time() - seconds).dump()
    await purser.gateway.context.channels["slack"].stop()
    await purser.write(lambda connection: facts.put(connection, CURSOR, value))


@pytest.mark.parametrize("http", [False, True], ids=["socket", "http"])
async def test_missed_dms_are_heard_in_order_over_pages_and_a_rate_limit(purser, provider, slack, caught_up, http):
    if http:
        purser.use_http()
    await purser.start()
    await slack.dm("UADA", "word0")
    await purser.settle()
    async with downtime(purser):
        slack.page_size = 2
        for number in range(1, 8):
            await slack.dm("UADA", f"word{number}")
        slack.fail("conversations.history", retry_after=0)
    await caught_up()
    assert heard(provider) == list(range(8))


async def test_threads_and_first_messages_are_caught_up_and_access_is_checked(
    purser, provider, slack, served, caught_up
):
    ours = await slack.mention("UADA", "CTEAM", "word1")
    theirs = await slack.say("UBEN", "CTEAM", "lunch?")
    await slack.command("UADA", "CRUNS", "run compare X and Y")
    await purser.settle()
    card, echo = slack.messages(chat="CRUNS")[0], slack.messages(chat="UADA")[0]
    async with downtime(purser):
        await slack.reply("UADA", ours, "word2", subtype="thread_broadcast")
        await slack.reply("UADA", card, "word3")
        await slack.reply("UADA", echo, "word4")
        await slack.dm("UBEN", "word5")
        mention = await slack.mention("UBEN", "CTEAM", "word6")
        await slack.reply("UADA", theirs, "word97")
        await slack.say("UADA", "CTEAM", "word98")
        await slack.dm("UEVE", "word99")
    await caught_up()
    assert answered(slack, "CTEAM", ours.ts) == [1, 2]
    assert answered(slack, "CRUNS", card.ts) == [3]
    assert 4 in answered(slack, "UADA", echo.ts)
    assert answered(slack, "UBEN") == [5]
    assert answered(slack, "CTEAM", mention.ts) == [6]
    assert slack.messages("pairing code", "UEVE")
    assert not re.search(r"word9\d", str([seen.body for seen in provider.seen()]))


async def test_a_dropped_socket_is_caught_up_and_a_routine_refresh_reads_nothing(purser, slack, served, caught_up):
    await slack.ask_to_reconnect()
    await until(lambda: len(slack.called("apps.connections.open")) == 2, "a new socket")
    await slack.dm("UADA", "word1")
    await purser.settle()
    assert not slack.called("conversations.history")

    slack.stalled.add("apps.connections.open")
    await slack.drop_sockets()
    slack.delivering = False
    await slack.dm("UADA", "word2")
    slack.stalled.clear()
    await caught_up()
    assert answered(slack) == [0, 1, 2]


async def test_a_gateway_goes_on_from_where_another_has_moved_the_cursor(purser, slack, served, caught_up, monkeypatch):
    monkeypatch.setattr("channels.slack.catching_up.SAVE_SECONDS", 3600)  # This gateway saves once, then stays quiet.
    await set_cursor_back(purser, 1800)
    await purser.restart()
    await caught_up()
    slack.delivering = False
    await slack.dm("UADA", "word1", ts=ago(60))  # The other gateway answered this, and the inbox has forgotten it.
    await slack.dm("UADA", "word2")
    await StoredBookmarks(purser.engine.store, "slack").save_cursor(f"{TEAM}/{BOT}", Cursor(since=ago(30)).dump())
    await slack.drop_sockets()
    await caught_up()
    assert answered(slack) == [0, 2]


async def test_a_first_start_and_an_upgrade_answer_no_history(purser, slack, caught_up):
    slack.delivering = False
    await slack.dm("UADA", "word1", ts=ago(5))
    await purser.start()
    await until(lambda: slack.connections, "a socket")
    await purser.restart()
    await caught_up()

    await purser.gateway.context.channels["slack"].stop()
    await purser.write(lambda connection: facts.put(connection, CURSOR, None))  # as the earlier release left it
    await slack.dm("UADA", "word2", ts=ago(2))
    await purser.restart()
    slack.delivering = True
    await slack.dm("UADA", "word3")
    await purser.restart()
    await caught_up()
    assert answered(slack) == [3]


async def test_nothing_is_answered_twice_after_the_inbox_has_forgotten_it(purser, slack, served, caught_up):
    await slack.dm("UADA", "help")
    async with downtime(purser):
        await slack.dm("UADA", "word1")
    await caught_up()
    shown = len(slack.messages())
    await purser.write(lambda connection: inbox_rows.forget_old(connection, time.time() + 30 * 86_400))
    async with downtime(purser):
        for message in slack._messages:
            message.reactions.clear()
    await caught_up()
    assert (answered(slack), len(slack.messages())) == ([0, 1], shown)


async def test_what_was_answered_after_a_backup_is_not_answered_again(purser, slack, served, caught_up):
    await until(lambda: served.reactions, "the reaction")
    await set_cursor_back(purser, 60)
    await purser.write(lambda connection: connection.execute(delete(t.inbox)))
    await purser.restart()
    await caught_up()
    assert answered(slack) == [0]


async def test_a_new_message_waits_for_those_missed_before_it(purser, provider, slack, served, caught_up):
    async with downtime(purser):
        await slack.dm("UADA", "word1")
        await slack.dm("UADA", "word2")
        slack.stalled.add("conversations.list")  # so that only the new message can have this DM read
    await slack.dm("UADA", "word3")
    await purser.settle()
    assert heard(provider) == [0, 1, 2, 3]
    slack.stalled.clear()
    await caught_up()
    assert heard(provider) == [0, 1, 2, 3]


async def test_a_new_reply_under_a_missed_mention_is_heard_after_it(purser, provider, slack, served):
    await slack.mention("UADA", "CTEAM", "hello")
    await purser.settle()
    async with downtime(purser):
        mention = await slack.mention("UBEN", "CTEAM", "word1")
        slack.stalled.add("conversations.list")
    await slack.reply("UBEN", mention, "word2")
    await purser.settle()
    assert heard(provider) == [1, 2]


async def test_neither_a_new_message_nor_a_stop_halfway_hides_the_gap(purser, slack, served, caught_up, monkeypatch):
    monkeypatch.setattr("channels.slack.catching_up.ORDER_SECONDS", 0.05)
    await set_cursor_back(purser, 1800)
    async with downtime(purser):
        await slack.dm("UBEN", "word1", ts=ago(1200))
        slack.stalled.add("conversations.history")
    await slack.dm("UBEN", "word2")
    await purser.settle()
    assert answered(slack, "UBEN") == [2]
    async with downtime(purser):
        slack.stalled.clear()
    await caught_up()
    assert answered(slack, "UBEN") == [2, 1]


async def test_a_conversation_that_fails_holds_up_no_other_and_is_read_later(purser, slack, served, caught_up):
    async with downtime(purser):
        await slack.dm("UADA", "word1")
        await slack.dm("UADA", "unreadable", files=[{"neither a name": "nor an id"}])
        await slack.dm("UADA", "word2")
        await slack.dm("UBEN", "word3")
        slack.fail("conversations.history", status=503)
    await caught_up()
    assert [call["channel"] for call in slack.called("conversations.history")] == ["DUADA", "DUBEN", "DUADA"]
    assert (answered(slack)[-1], answered(slack, "UBEN")) == (2, [3])


async def test_a_message_that_could_not_be_stored_is_read_from_history(purser, slack, served, caught_up, monkeypatch):
    failures, store = [StoreUnavailable("The disk is full.")] * 2, inbox_rows.store

    def fail_twice(connection, batch):
        if failures:
            raise failures.pop()
        store(connection, batch)

    monkeypatch.setattr(inbox_rows, "store", fail_twice)
    slack.ack_seconds = 0.1
    await slack.dm("UADA", "word1")
    await caught_up()
    assert (slack.deliveries[-1].acked, answered(slack)) == (False, [0, 1])


async def test_a_message_that_waited_long_asks_first(purser, slack, served, ada_on_slack, caught_up):
    await set_cursor_back(purser, 10 * 86_400)
    async with downtime(purser):
        await slack.dm("UADA", "word1", ts=ago(9 * 86_400))
    await caught_up()
    assert answered(slack) == [0]
    await ada_on_slack.press("Yes, answer")
    await purser.settle()
    assert answered(slack) == [0, 1]


async def test_without_the_scope_to_list_dms_known_people_are_caught_up(purser, slack, caught_up, logs):
    assert "im:read" in manifest()["oauth_config"]["scopes"]["bot"]
    slack.missing_scopes.add("im:read")
    await purser.start(slack={"allow_workspace": True})
    await slack.dm("UCLEO", "word0")
    await purser.settle()
    async with downtime(purser):
        await slack.dm("UCLEO", "word1")
        await slack.dm("UBEN", "word2")  # the config names him
    await caught_up()
    assert (answered(slack, "UCLEO"), answered(slack, "UBEN")) == ([0, 1], [2])
    [warning] = [line for line in logs if "im:read" in line.get("reason", "")]
    assert "install the app again" in warning["reason"]


async def test_without_history_the_channel_goes_on_and_says_so_once(purser, slack, served, caught_up, logs):
    async with downtime(purser):
        slack.missing_scopes.add("im:history")
        await slack.dm("UBEN", "word1")
    await caught_up()
    await slack.dm("UADA", "word2")
    await purser.settle()
    assert answered(slack) == [0, 2]
    assert sum("im:history" in line.get("reason", "") for line in logs) == 1
    assert purser.gateway.context.channels["slack"].problem() is None


async def test_many_conversations_are_read_at_slacks_pace(purser, slack, served, monkeypatch):
    monkeypatch.setattr("channels.slack.catching_up.SECONDS_BETWEEN_READS", 3600)
    async with downtime(purser, intake={"pairing": False}):
        for number in range(30):
            await slack.dm(f"UP{number}", "hello")
    await until(lambda: len(slack.called("conversations.history")) >= 10, "the first reads")
    await asyncio.sleep(0.1)
    assert len(slack.called("conversations.history")) == 10


async def test_a_cursor_about_a_person_is_erased_with_them(purser, slack, served):
    bookmarks = StoredBookmarks(purser.engine.store, "slack")
    for person in ("UADA", "UBEN"):
        await bookmarks.save_cursor(f"dm:{person}", "17")
    operator = Requester(person="terminal:operator", name="", admin=True, place="terminal:", private=True)
    await erasure.erase(purser.engine.store, purser.config.data_dir, "slack:UADA", operator)
    assert [await bookmarks.cursor(f"dm:{person}") for person in ("UADA", "UBEN")] == [None, "17"]
    assert "UADA" not in str(await purser.read(lambda c: c.scalars(select(t.facts.c.name)).all()))
