import asyncio
import logging

import pytest
from aiohttp import ClientSession
from structlog.testing import capture_logs

from channels.errors import Misconfigured
from channels.messages import Address, Button, Outgoing
from tests.fakes.slack import until


def hold_storing(inbox):
    began, may_end = asyncio.Event(), asyncio.Event()

    async def wait():
        began.set()
        await may_end.wait()

    inbox.before_storing = wait
    return began, may_end


@pytest.mark.parametrize("kind", ["message", "command", "press"])
async def test_nothing_is_acknowledged_before_it_is_stored(slack, channel, inbox, kind):
    await channel.send(Address(channel="slack", chat="C1"), Outgoing(buttons=(Button(label="Stop", payload="s"),)))
    began, may_end = hold_storing(inbox)
    acts = {
        "message": lambda: slack.dm("UALICE", "hello"),
        "command": lambda: slack.command("UALICE", "C1", "status"),
        "press": lambda: slack.press("UALICE", "Stop"),
    }
    delivering = asyncio.create_task(acts[kind]())
    await began.wait()
    await asyncio.sleep(0.05)
    assert not slack.deliveries[0].acked
    may_end.set()
    await delivering
    assert (slack.deliveries[0].acked, len(inbox)) == (True, 1)


async def test_what_could_not_be_stored_is_not_acknowledged(slack, channel, inbox):
    async def fail():
        raise OSError("disk full")

    inbox.before_storing, slack.ack_seconds = fail, 0.3
    await slack.dm("UALICE", "hello")
    assert not slack.deliveries[0].acked

    inbox.before_storing, slack.ack_seconds = None, 20
    assert (await slack.redeliver()).acked
    assert inbox[0].content.text == "hello"


async def test_http_takes_only_fresh_signed_requests(slack, start_channel, inbox):
    await start_channel(socket=False)
    good = await slack.command("UALICE", "C1", "status")
    assert (await slack.deliver(good.kind, good.payload, secret="wrong")).status == 401
    assert (await slack.deliver(good.kind, good.payload, age=600)).status == 401
    async with ClientSession() as http:
        for body, status in [(b"", 401), (b"command=/purser", 401), (b"{", 400), (b"payload=[]", 400), (b"\xff", 400)]:
            async with http.post(slack.events_url, data=body) as response:
                assert response.status == status
    assert len(inbox) == 1
    assert (await slack.deliver("events_api", {"type": "url_verification", "challenge": "c"})).acked


async def test_http_refuses_after_stop_so_that_slack_tries_again(slack, start_channel):
    await (await start_channel(socket=False)).stop()
    assert (await slack.command("UALICE", "C1", "status")).status == 503


async def test_socket_mode_serves_no_url(make_channel):
    assert make_channel(signing_secret="unused").routes() == []


async def test_check_names_the_bot_without_connecting(slack, sender):
    assert await sender.check() == "@purser in Example, by Socket Mode"
    assert slack.connections == 0


@pytest.mark.parametrize(("key", "token"), [("bot_token", "xoxb-revoked"), ("app_token", "xapp-revoked")])
async def test_a_refused_token_is_named(make_channel, start_channel, key, token):
    for attempt in (make_channel(**{key: token}).check, lambda: start_channel(**{key: token})):
        with pytest.raises(Misconfigured, match=f"slack.{key}") as error:
            await attempt()
        assert token not in str(error.value)


@pytest.mark.parametrize("socket", [True, False])
async def test_an_outage_at_start_is_reported_and_outlived(slack, start_channel, inbox, socket):
    slack.fail("auth.test", status=503, times=1000)
    channel = await start_channel(socket)
    assert "HTTP 503" in channel.problem()
    if not socket:
        await slack.dm("UALICE", "too early")
        assert slack.deliveries[0].status == 500

    slack.recover()
    await until(lambda: channel.problem() is None, "recovery")
    await slack.dm("UALICE", "hello")
    assert [i.content.text for i in inbox] == ["hello"]


async def test_a_lost_socket_is_reported_and_reopened(slack, start_channel, inbox):
    channel = await start_channel()
    assert channel.problem() is None
    slack.fail("apps.connections.open", "token_revoked", times=1000)
    await slack.drop_sockets()
    await until(lambda: "slack.app_token" in (channel.problem() or ""), "the cause")

    slack.recover()
    await until(lambda: channel.problem() is None, "recovery")
    await slack.dm("UALICE", "hello")
    assert (len(inbox), slack.connections) == (1, 1)


async def test_a_refresh_loses_no_acknowledgement(slack, start_channel, inbox):
    await start_channel()
    began, may_end = hold_storing(inbox)
    delivering = asyncio.create_task(slack.command("UALICE", "C1", "status"))
    await began.wait()
    await slack.ask_to_reconnect()
    await until(lambda: slack.connections == 2, "the second connection")
    may_end.set()
    assert (await delivering).acked
    await until(lambda: slack.connections == 1, "the first to close")
    assert (await slack.command("UALICE", "C1", "status")).acked


async def test_stop_leaves_nothing_running(slack, start_channel):
    before = asyncio.all_tasks()
    channel = await start_channel()
    await slack.dm("UALICE", "hello")
    await channel.stop()
    await until(lambda: asyncio.all_tasks() <= before, "every task to end")
    assert slack.connections == 0


async def test_no_secret_is_logged_even_at_debug_level(slack, start_channel, inbox, caplog):
    async def fail():
        raise ValueError(slack.deliveries[-1].payload)

    caplog.set_level(logging.DEBUG)
    inbox.before_storing = fail
    with capture_logs() as lines:
        await (await start_channel(socket=True)).check()
        await start_channel(socket=False)
        delivery = await slack.command("UALICE", "C1", "status")
        await slack.deliver(delivery.kind, delivery.payload, secret="wrong")
    assert lines
    for secret in (slack.bot_token, slack.app_token, slack.signing_secret, "respond", "ticket"):
        assert secret not in f"{lines}{caplog.text}"
