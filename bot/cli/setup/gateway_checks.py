"""The checks of `purser doctor` that need no engine: the config file, the channels, the gateway and the outbox."""

import os
import shlex
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import aiohttp
from sqlalchemy import Connection

from bot.cli.setup.findings import Finding, outcome
from bot.cli.setup.invitation import NO_CHAT
from bot.cli.setup.trials import try_channel
from bot.config.schema import Config
from bot.gateway import app, platforms
from bot.records import outbox, people
from engine.values import Refusal
from engine.zones import ignores_summer_time

MOST_UNDELIVERED = 20
HEALTH_SECONDS = 5


def config_file(path: Path | None) -> Iterator[Finding]:
    yield Finding("ok", "config", str(path or "There is no file; the model comes from a key in the environment."))
    # Windows has no permission bits.
    if path and os.name == "posix" and (mode := path.stat().st_mode) & 0o066:
        can = "change it, and a config can start programs" if mode & 0o022 else "read it"
        yield Finding("warn", "config", f"Other users can {can}. Run: chmod 600 {shlex.quote(str(path))}")


def zone(config: Config) -> Iterator[Finding]:
    if config.timezone and ignores_summer_time(config.timezone):
        advice = "If your clocks change, name a city, such as America/New_York."
        yield Finding("warn", "config", f"The time zone {config.timezone} has no summer time. {advice}")


async def channels(config: Config) -> AsyncIterator[Finding]:
    if not _has_a_chat(config):
        yield Finding("warn", "chats", f"Only the terminal, the console and the API work. {NO_CHAT}")
    for name in config.channel_settings:
        try:
            channel = platforms.build(config, name)
        except Refusal as refusal:  # its library is missing, say; the other checks still count
            yield Finding("FAIL", name, str(refusal).removeprefix(f"{name}: "))
            continue
        yield await outcome(name, try_channel(channel))
        for warning in channel.warnings():
            yield Finding("warn", name, warning)


def _has_a_chat(config: Config) -> bool:
    try:
        return bool(platforms.receiving(config))
    except Refusal:  # a channel can't be loaded, which `channels` reports
        return True


async def serving(config: Config) -> AsyncIterator[Finding]:
    """Asks the running gateway, if there is one, whether messages reach it."""
    if not app.is_serving(config.data_dir):
        if _has_a_chat(config):
            yield Finding("ok", "gateway", "Not running. `purser serve` starts it.")
        return
    host, port = config.web.host_and_port
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}/healthz"
    token = config.metrics.token
    headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(HEALTH_SECONDS)) as session,
            session.get(url, headers=headers, allow_redirects=False) as response,
        ):
            problems = dict((await response.json())["problems"])
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
        yield Finding("warn", "gateway", f"Serving, but it doesn't answer at {url}. Check listen under [web].")
        return
    for name, problem in problems.items():
        what = f"Messages from {name} are not arriving" if name in config.channel_settings else f"The {name}"
        yield Finding("FAIL", "gateway", f"{what}: {problem}")
    if not problems:
        yield Finding("ok", "gateway", "Serving.")


def stored(config: Config, connection: Connection, *, resend: bool) -> list[Finding]:
    found = [Finding("ok", "data", f"{config.data_dir}{', and Postgres' if config.database_url else ''}")]
    if _has_a_chat(config) and not people.admins(connection, config):
        found.append(Finding("warn", "admins", "Nobody is an admin. `purser users link` makes a one-time link."))
    if resend:
        queued = outbox.retry_failed(connection)
        found.append(Finding("ok", "outbox", f"Failed messages queued again for the gateway to send: {queued}."))
    undelivered = outbox.undelivered(connection)
    # A message's text is not shown: it is someone's conversation, and this report gets pasted into requests for help.
    for row in undelivered[-MOST_UNDELIVERED:]:
        state = {"failed": "was not delivered", "sent": "arrived only in part"}.get(row.state, "is being tried again")
        found.append(Finding("warn", "outbox", f"A message to {row.address.chat_key} {state}: {row.error}"))
    if len(undelivered) > MOST_UNDELIVERED:
        found.append(Finding("warn", "outbox", f"Those are the newest of {len(undelivered)}."))
    if any(row.state == "failed" for row in undelivered):
        found.append(Finding("warn", "outbox", "Once the cause is fixed, `purser doctor --resend` queues them again."))
    return found
