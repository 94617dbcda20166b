"""`purser serve` as a real process."""

import asyncio
import re
import shlex
import signal
import socket
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

from bot.config.schema import WebSettings
from engine.values import Refusal
from tests.bot.web.console.support import client
from tests.fakes.provider import API_KEY, Failure
from tests.fakes.slack import until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these send POSIX signals")

STARTING_SECONDS = 120


@pytest.fixture
async def serve(purser, tmp_path):
    started = []

    async def start(*, wait=True, prelude="", until_logged="Models are ready"):
        log = tmp_path / f"serve-{len(started)}.log"
        with log.open("wb") as file:
            command = [
                "-c",
                f"{prelude}\nfrom bot.cli.app import main; main()",
                "serve",
                "--config",
                purser.config_file,
            ]
            process = await asyncio.create_subprocess_exec(
                sys.executable, *command, stdout=file, stderr=file, cwd=Path(__file__).parents[2]
            )
        started.append(process)
        process.log = lambda: log.read_text(encoding="utf-8")
        if wait:
            await until(
                lambda: until_logged in process.log() or process.returncode is not None, "serve", STARTING_SECONDS
            )
            assert process.returncode is None, process.log()
        return process

    yield start
    for process in started:
        if process.returncode is None:
            process.kill()
            await process.wait()


async def test_life_across_a_kill_and_a_clean_stop(purser, provider, serve, telegram, slack, ada, ada_on_slack):
    """One long test, because each start takes many seconds."""
    ben = ada.other("Ben")
    replying, working = provider.hold(stage="chat"), provider.hold(stage="execute")
    purser.write_config(log_level="debug", chat={"stream": False})
    first = await serve()
    rival = await serve(wait=False)

    # Killed after the acknowledgement and before the reply, and in the middle of a run.
    await ada.say("hello")
    await ada_on_slack.say("hello")
    await ben.command("run compare X and Y")
    await provider.arrival(2, stage="chat")
    await working.reached.wait()
    card = await ben.sees("Part n1 · working")
    await until(lambda: not telegram.pending and slack.deliveries[-1].acked, "the acknowledgements")
    assert await rival.wait() != 0
    assert "already serving" in rival.log()
    assert "Traceback" not in rival.log()
    first.kill()
    await first.wait()
    replying.open()
    working.open()

    second = await serve()
    for person in (ada, ada_on_slack):
        await person.sees("Echo: hello")
    assert "at most $" in (await ben.sees("1 of 1 node passed")).text
    assert (await ben.sees("It went on after a restart")).raw is card.raw
    assert len(provider.seen(stage="plan")) == 1

    # Errors that repeat the secrets.
    secrets = [API_KEY, telegram.token.partition(":")[2], slack.bot_token, slack.app_token]
    provider.next(Failure(401, f"Bad key {API_KEY}"), stage="chat")
    telegram.fail(None, 502, f"Bad gateway for /bot{telegram.token}/")
    await ben.say("hello")
    assert API_KEY not in (await ben.sees("⚠")).text

    # SIGTERM lets an open call finish, since it is paid for either way.
    last_call = provider.hold(stage="chat")
    await ada.say("goodbye")
    await last_call.reached.wait()
    second.send_signal(signal.SIGTERM)
    await until(lambda: "is stopping" in second.log(), "the stop")
    last_call.open()
    assert await second.wait() == 0
    assert "Traceback" not in second.log()
    assert "Bad gateway" in second.log()
    assert not [secret for secret in secrets if secret in first.log() + second.log()]

    calls = len(provider.requests)
    await purser.start()
    await purser.settle()
    assert ada.texts == ["Echo: hello", "Echo: goodbye"]
    assert len(ada_on_slack.messages) == 1
    assert len(provider.requests) == calls


async def test_with_no_chat_it_serves_the_console_and_the_api_and_says_how_to_get_in(purser, serve):
    purser.write_config()
    gateway = await serve()
    await until(lambda: "curated only" in gateway.log(), "the last line of the start")
    assert purser.url in gateway.log()
    assert "warning" not in gateway.log()

    async def printed_by(words):
        [command] = re.findall(rf"`\S+ ({words}[^`]*)`", gateway.log())
        process = await asyncio.create_subprocess_exec(sys.executable, "-m", "bot", *shlex.split(command), stdout=PIPE)
        return (await process.communicate())[0].decode().strip()

    async with client(purser) as operator:
        await operator.follow(await printed_by("console"))
        assert (await operator.get("/health")).status == 200
        operator.token = await printed_by("tokens create")
        run = (await operator.api("POST", "/runs", {"objective": "compare X and Y"})).json
        while run["state"] in ("queued", "running"):
            await asyncio.sleep(0.05)
            run = (await operator.api("GET", f"/runs/{run['id']}")).json
        assert run["state"] == "succeeded"


async def test_with_no_chat_a_busy_default_port_ends_the_start(purser, monkeypatch):
    """With a chat, Purser goes on without its console. With none, it would serve nothing."""
    with socket.create_server(("127.0.0.1", purser.port)):
        monkeypatch.setattr(WebSettings, "host_and_port", ("127.0.0.1", purser.port))
        with pytest.raises(Refusal, match="can't listen"):
            await purser.start(web={"listen": None})


ENVIRONMENT_WATCH = """
import sys, threading

def watch(event, arguments):
    if event in ("os.putenv", "os.unsetenv"):
        print(f"changed {arguments[0]} with {threading.active_count()} threads", flush=True)

sys.addaudithook(watch)
"""


async def test_the_environment_is_changed_only_before_there_are_threads(purser, serve, ada):
    purser.write_config()
    process = await serve(prelude=ENVIRONMENT_WATCH)
    await ada.say("hello")
    await ada.sees("Echo: hello")
    assert set(re.findall(r"changed .* with (\d+) threads", process.log())) == {"1"}, process.log()
