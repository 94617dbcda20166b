"""Whether the console's Spending page opens as quickly with a busy year as with a busy week.

Two installations have 1,000 runs a day, each of ten calls, which 50 people made on five blueprints. One has 7 days of
that, the other 365. Each is asked for the page as it opens, with 30 days, and for all its days. Each person is in one
of five teams' budgets, and asks in private or in the team's group. One call in a hundred has an assumed cost. One day
is made at random, and SQL copies it to the others.

A browser asks the two in turn for the whole page: an admin's, a member's and a budget's. Those figures are medians, in
CPU on SQLite, and by the clock on Postgres, whose own CPU would not be counted. The year is also opened once before it
has any sums, as after an upgrade, and that page must list the same figures.
"""

import asyncio
import random
import re
import socket
import statistics
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import aiohttp
from sqlalchemy import JSON, Connection, insert, literal, select

from benchmarks.figures import Figure, require
from benchmarks.rig import serving
from bot.gateway import listener
from bot.records import credentials, people
from engine.blueprints import library
from engine.money import dollars
from engine.run import summing
from engine.store import facts
from engine.store.base import Store
from engine.store.locks import with_locks
from engine.store.tables import accounts, calls

WEEK, PEOPLE, BLUEPRINTS, TEAMS = 7, 50, 5, 5
STAGES = ("plan", *["execute"] * 4, *["verify"] * 3, "compose", "check")
CALL_COST = 1000
ADMIN, MEMBER = "terminal:bench", "bench:0"
VIEWS = {"Everyone's": (ADMIN, {}), "A member's": (MEMBER, {}), "A budget's": (ADMIN, {"budget": "team-0"})}
TARGET = 1.25
TARGET_FOR_ALL_DAYS = 2.5  # a year has 365 bars to draw, and a whole month of assumed costs against its limits


@dataclass(frozen=True)
class _Installation:
    store: Store
    browsers: dict[str, aiohttp.ClientSession]  # by who is signed in
    since: date
    spent: int

    async def open(self, view: str, clock: Callable[[], float], *, all_days: bool = True) -> tuple[float, list[str]]:
        """Returns the milliseconds that the page took, and the amounts on it."""
        person, query = VIEWS[view]
        query, began = {"since": str(self.since), **query} if all_days else query, clock()
        response = await self.browsers[person].get("/console/spending", params=query)
        page, taken = await response.text(), (clock() - began) * 1000
        require(response.ok and 'id="by-stage"' in page, "the page does not list what was spent")
        if all_days and view == "Everyone's":
            require(dollars(self.spent) in page, "the page does not show the total")
        return taken, re.findall(r"\$[\d,.]+", page)


async def measure(
    runs_a_day: int = 1000, days: int = 365, turns: int = 15, new_database: Callable[[], str] | None = None
) -> list[Figure]:
    clock = time.perf_counter if new_database else time.process_time
    async with AsyncExitStack() as stack:
        stack.enter_context(patch.object(summing, "PASS_SECONDS", 86_400))  # the sums are made below, and timed
        week, year = [
            await stack.enter_async_context(_installation(count, runs_a_day, new_database and new_database()))
            for count in (WEEK, days)
        ]
        unsummed, amounts = await year.open("Everyone's", clock)
        await summing.catch_up(week.store, time.time())
        figures = [Figure("The year before it has sums", unsummed, "ms"), *await _sum_beside_writes(year.store)]
        require((await year.open("Everyone's", clock))[1] == amounts, "the sums have changed the page's figures")
        for (all_days, target), view in product(((False, TARGET), (True, TARGET_FOR_ALL_DAYS)), VIEWS):
            pairs = [
                [(await one.open(view, clock, all_days=all_days))[0] for one in (week, year)] for _ in range(turns)
            ]
            short, long = map(statistics.median, zip(*pairs, strict=True))
            name = f"{view} page, {'all days' if all_days else 'as it opens'}"
            figures += [Figure(f"{name}, a week", short, "ms"), Figure(f"{name}, a year", long, "ms")]
            figures.append(Figure(f"{name}, year ÷ week", long / short, at_most=target))
    return figures


async def _sum_beside_writes(store: Store) -> list[Figure]:
    began, waits = time.perf_counter(), []
    summed = asyncio.create_task(summing.catch_up(store, time.time()))
    while not summed.done():
        asked = time.perf_counter()
        await store.write(with_locks(partial(facts.put, name="bench", value=str(asked)), "bench"))
        waits.append((time.perf_counter() - asked) * 1000)
        await asyncio.wait([summed], timeout=0.02)
    await summed
    return [
        Figure("Summing the year", time.perf_counter() - began, "s"),
        Figure("Another write meanwhile, median", statistics.median(waits), "ms"),
        Figure("Another write meanwhile, longest", max(waits), "ms"),
    ]


@asynccontextmanager
async def _installation(days: int, runs_a_day: int, database_url: str | None) -> AsyncIterator[_Installation]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    budgets = {f"team-{team}": {"chats": [f"bench:team-{team}"], "monthly_usd": 1e5} for team in range(TEAMS)}
    settings: dict[str, Any] = {"web": {"listen": address}, "budgets": budgets, "database_url": database_url}
    async with AsyncExitStack() as stack:
        rig = await stack.enter_async_context(serving(Path(stack.enter_context(TemporaryDirectory())), **settings))
        await stack.enter_async_context(listener.listening(rig.gateway.context))
        write, today = rig.engine.store.write, datetime.now(UTC).date()
        await write(partial(_store_day, today, runs_a_day))
        for days_ago in reversed(range(1, days)):
            await write(partial(_copy_day, today, today - timedelta(days=days_ago)))
        await write(lambda connection: people.change(connection, MEMBER, role="member"))
        browsers = {}
        for person in (ADMIN, MEMBER):
            browser = aiohttp.ClientSession(f"http://{address}", cookie_jar=aiohttp.CookieJar(unsafe=True))
            browsers[person] = await stack.enter_async_context(browser)
            code = await write(partial(credentials.new_link, person=person, chat=None, now=time.time()))
            await browser.post("/console/enter", data={"code": code})
        spent = days * runs_a_day * len(STAGES) * CALL_COST
        yield _Installation(rig.engine.store, browsers, today - timedelta(days=days - 1), spent)


def _store_day(day: date, runs: int, connection: Connection) -> None:
    chance, rows = random.Random(0), list[dict[str, Any]]()
    blueprints = [library.create(connection, f"kind-{number}", {}).id for number in range(BLUEPRINTS)]
    for run in range(runs):
        person, team = f"bench:{run % PEOPLE}", f"team-{run % TEAMS}"
        whose = {"person": person, "chat": chance.choice((person, f"bench:{team}")), "budgets": team}
        work = {"job_id": f"{run:06}", "run_id": f"{run:06}", "blueprint": chance.choice(blueprints), "model": "m"}
        money = {"day": str(day), "accounts": _accounts_of(day), "reserved": CALL_COST, "cost": CALL_COST}
        for stage in STAGES:
            state = "at_most" if chance.random() < 0.01 else "billed"
            call = {"id": f"{len(rows):07}", "stage": stage, "state": state, "started_at": 0}
            rows.append(call | whose | work | money)
    connection.execute(insert(calls), rows)
    _open_accounts(connection, day)


def _copy_day(original: date, day: date, connection: Connection) -> None:
    changed: dict[str, Any] = {name: f"x{day}" + calls.c[name] for name in ("id", "job_id", "run_id")}
    changed |= {"day": literal(str(day)), "accounts": literal(_accounts_of(day), JSON)}
    copies = select(*(changed.get(column.name, column) for column in calls.c)).where(calls.c.day == str(original))
    connection.execute(insert(calls).from_select(list(calls.c), copies))
    _open_accounts(connection, day)


def _accounts_of(day: date) -> list[str]:
    return [f"total_daily:{day}", f"total_monthly:{day:%Y-%m}"]


def _open_accounts(connection: Connection, day: date) -> None:
    """The page's forecast looks through the budgets' daily accounts."""
    connection.execute(insert(accounts), [{"key": f"budget_daily:{day}:team-{team}"} for team in range(TEAMS)])
