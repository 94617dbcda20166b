"""How long an admin waits for the console's Spending page of a busy installation.

The ledger holds 30 days of 1,000 runs a day, each of ten calls, which 50 people made on five blueprints, chosen at
random. Each person is in one of five teams' budgets, and asks in private or in the team's group. A browser's request
for the whole page is timed by the clock and in CPU. The target is against the plain way to get the same sums: one query
that joins each call to its run. All figures are medians.
"""

import random
import socket
import statistics
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
from sqlalchemy import Connection, insert, select

from benchmarks.figures import Figure, require
from benchmarks.rig import serving
from bot.gateway import listener
from bot.records import credentials
from engine.blueprints import library
from engine.budget.usage import SUMS
from engine.money import dollars
from engine.store.tables import calls, runs
from engine.values import new_id

DAYS, PEOPLE, BLUEPRINTS, TEAMS = 30, 50, 5, 5
STAGES = ("plan", *["execute"] * 4, *["verify"] * 3, "compose", "check")
CALL_COST = 1000


async def measure(runs_a_day: int = 1000, turns: int = 7) -> list[Figure]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    clock, cpu, plain = [], [], []
    with TemporaryDirectory() as scratch:
        async with (
            serving(Path(scratch), web={"listen": address}, timezone="UTC") as rig,
            listener.listening(rig.gateway.context),
            aiohttp.ClientSession(f"http://{address}", cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser,
        ):
            write = rig.engine.store.write
            blueprints = await write(lambda c: [library.create(c, f"kind-{n}", {}) for n in range(BLUEPRINTS)])
            for days_ago in reversed(range(DAYS)):
                await write(partial(_store_day, days_ago, runs_a_day, blueprints))
            code = await write(lambda connection: credentials.new_link(connection, "terminal:bench", None, time.time()))
            await browser.post("/console/enter", data={"code": code})
            total = dollars(DAYS * runs_a_day * len(STAGES) * CALL_COST)
            for _ in range(turns):
                began, cpu_before = time.perf_counter(), time.process_time()
                page = await (await browser.get("/console/spending")).text()
                clock.append((time.perf_counter() - began) * 1000)
                cpu.append((time.process_time() - cpu_before) * 1000)
                require(total in page, "the page does not show what was spent")
                cpu_before = time.process_time()
                await rig.engine.store.read(_plain_sums)
                plain.append((time.process_time() - cpu_before) * 1000)
    return [
        Figure("The Spending page", statistics.median(clock), "ms"),
        Figure("The Spending page, CPU", statistics.median(cpu), "ms"),
        Figure("The plain query, CPU", statistics.median(plain), "ms"),
        Figure("CPU, the page ÷ the plain query", statistics.median(cpu) / statistics.median(plain), at_most=0.75),
    ]


def _plain_sums(connection: Connection) -> None:
    keys = (calls.c.day, calls.c.person, runs.c.blueprint, calls.c.model, calls.c.stage, runs.c.place, calls.c.budgets)
    joined = calls.outerjoin(runs, runs.c.id == calls.c.run_id)
    connection.execute(select(*keys, *SUMS).select_from(joined).group_by(*keys)).all()


def _store_day(days_ago: int, count: int, blueprints: list[library.Revision], connection: Connection) -> None:
    day, chance = datetime.now(UTC) - timedelta(days=days_ago), random.Random(days_ago)
    at = day.timestamp()
    run_rows: list[dict[str, Any]] = []
    call_rows: list[dict[str, Any]] = []
    for _ in range(count):
        run_id, number, blueprint = new_id(), chance.randrange(PEOPLE), chance.choice(blueprints)
        person, team = f"bench:{number}", f"team-{number % TEAMS}"
        chat = chance.choice((person, f"bench:{team}"))
        run = {"id": run_id, "objective": "Compare two offers", "state": "succeeded", "person": person, "place": chat}
        of_blueprint = {"blueprint": blueprint.name, "blueprint_id": blueprint.id, "revision": 1}
        run_rows.append({**run, **of_blueprint, "created_at": at, "ended_at": at})
        accounts = [f"total_monthly:{day:%Y-%m}", f"user_daily:{day.date()}:{person}", f"run:{run_id}"]
        call = {"job_id": run_id, "run_id": run_id, "person": person, "blueprint": blueprint.id, "model": "scripted"}
        call |= {"day": str(day.date()), "state": "billed", "chat": chat, "budgets": team}
        money = {"accounts": accounts, "reserved": 9 * CALL_COST, "cost": CALL_COST, "started_at": at}
        call_rows += [{"id": new_id(16), "stage": stage, **call, **money} for stage in STAGES]
    connection.execute(insert(runs), run_rows)
    connection.execute(insert(calls), call_rows)
