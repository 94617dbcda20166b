"""Clients for the console and the API, and a gateway with something on every page."""

import asyncio
import html
import re
import time
from contextlib import asynccontextmanager
from functools import partial
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import aiohttp

from bot.actions import budgets, runs
from bot.actions.library.adding import Wanted
from bot.cli import demo_console
from bot.config.addresses import sign_in_link
from bot.records import credentials, people, schedules
from bot.web import library, skills
from engine import questions
from engine.budget import ledger
from engine.budget.limits import run_account
from engine.memory import curated
from engine.money import micro
from engine.requester import Requester
from engine.run import listing, starting
from engine.schema.limit import Limit
from engine.tools.mcp import grants
from engine.values import new_id
from tests.fakes.provider import call, node, plan, verdict

OLGA, ADA, BEN, EVE = "telegram:100", "telegram:101", "telegram:102", "telegram:666"
NAMES = {OLGA: "Olga", ADA: "Ada", BEN: "Ben"}
TOO_LITTLE = 0.0001  # a cap that no call fits, so that the run asks at once


def requester(person):
    return Requester(person=person, name=NAMES.get(person, ""), admin=person == OLGA, place="console")


async def link_for(purser, person, chat=None):
    code = await purser.write(lambda connection: credentials.new_link(connection, person, chat, time.time()))
    return sign_in_link(purser.config.web, code)


class Client:
    """Each answer has `status`, `text`, `headers` and, if it is JSON, `json`."""

    def __init__(self, purser, session):
        self.purser, self.session, self.csrf, self.token = purser, session, "", None

    async def send(self, method, path, headers=None, **more):
        bearer = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        async with self.session.request(
            method, self.purser.url + path, headers=bearer | (headers or {}), allow_redirects=False, **more
        ) as response:
            is_json = response.content_type == "application/json"
            return SimpleNamespace(
                status=response.status,
                headers=response.headers,
                raw=await response.text(),
                text=html.unescape(await response.text()),
                json=await response.json() if is_json else None,
            )

    async def get(self, path, **query):
        return await self.send("GET", f"/console{path}", params=query)

    async def post(self, path, fields=(), /, **more):
        return await self.send("POST", f"/console{path}", data=[("csrf", self.csrf), *fields, *more.items()])

    async def api(self, method, path, body=None, **more):
        return await self.send(method, f"/api/v1{path}", json=body, **more)

    async def follow(self, link):
        entered = await self.post("/enter", parse_qsl(urlsplit(link).query))
        if entered.status == 303:
            self.csrf = re.search(r'name="csrf" value="(\w+)"', (await self.get("/account")).text)[1]
        return entered

    async def become(self, person):
        """Signs in, and takes an API token."""
        await self.follow(await link_for(self.purser, person))
        self.token = await self.purser.write(lambda c: credentials.new_token(c, person, "tests", time.time()))
        return self


@asynccontextmanager
async def client(purser):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:
        yield Client(purser, session)


async def start_run(purser, person, objective, state, **options):
    async with starting.prepared(
        purser.engine.services, requester(person), starting.NewRun(objective, **options)
    ) as ready:
        run_id = await purser.gateway.context.do(runs.start, requester(person), ready)
    await reaches(purser, run_id, state)
    return run_id


async def reaches(purser, run_id, state):
    async with asyncio.timeout(60):
        while (await purser.read(lambda connection: listing.get(connection, run_id))).state != state:
            await asyncio.sleep(0.02)


async def lose_calls(purser, *usd, billed=0, run_id=None, model="openai/fake"):
    """Enters calls of Ada's whose cost never became known, and one that cost `billed`. No limit stops them."""
    periods, now = purser.engine.services.periods, time.time()

    def enter(connection):
        own = Limit(scope="run", account=run_account(run_id) if run_id else "turn:earlier:1", ceiling=None)
        limits = [limit.model_copy(update={"ceiling": None}) for limit in periods.limits(connection, ADA, now)]
        for amount, cost in [*((micro(one), None) for one in usd), *[(micro(billed), micro(billed))] * bool(billed)]:
            node = run_id and "n1"
            made = ledger.Call(new_id(), run_id or "earlier", run_id, ADA, "execute", node, model, amount, now, 60)
            ledger.reserve(connection, made, [*limits, own], now, periods.today(now).isoformat())
            ledger.settle(connection, made.id, cost)

    await purser.write(enter)


def services_to_sign_in_to(purser):
    """MCP servers for the config. Nothing answers as one at their address."""
    url = f"{purser.url}/no-mcp-server"
    return {"tracker": {"url": url, "sign_in": "personal"}, "wiki": {"url": url, "sign_in": "shared"}}


async def furnish(purser, ada):
    """All of it is Ada's. Returns what a route's parameters may be."""
    provider, gateway = purser.provider, purser.gateway.context
    for person, name in NAMES.items():
        await purser.write(lambda connection, person=person, name=name: people.change(connection, person, name=name))
    await purser.write(lambda connection: people.start_pairing(connection, EVE, "Eve"))
    harbour = {"people": [ADA], "managers": [ADA], "monthly_usd": 200}
    await gateway.do(budgets.add, requester(OLGA), "harbour", harbour)
    provider.next(plan(node("n1"), node("n2", "n1")), stage="plan")
    provider.next(call("edit_file", action="create", path="report.html", text="<script>alert(1)</script>"), node="n1")
    provider.next(call("send_file", path="report.html"), node="n1")
    provider.next(verdict(False, "A figure is missing."), stage="verify", node="n2")
    provider.next("**Done.**\n\n| Item | Cost |\n|---|--:|\n| Paper | $3 |", stage="compose")
    run = await start_run(purser, ADA, "Ada's private report", "succeeded")
    waiting = await start_run(purser, ADA, "Ada's private question", "waiting", cap_usd=TOO_LITTLE)
    [question] = await purser.read(lambda connection: questions.open_in(connection, waiting))

    await lose_calls(purser, 0.2, run_id=run, model="openai/other")

    await ada.command("schedule every weekday at 9 sum up Ada's private news")
    await ada.press("Save")
    await purser.settle()
    [schedule] = await purser.read(schedules.search)
    await purser.write(lambda connection: curated.write(connection, ADA, "user", "- Ada's private liking for tea"))
    await purser.write(lambda connection: credentials.new_token(connection, ADA, "Ada's private token", time.time()))
    token = (await purser.read(lambda connection: credentials.tokens(connection, ADA)))[-1]
    for server in ("tracker", "Ada's private service"):
        grant = grants.Grant(owner=ADA, server=server, id=new_id(), created_at=time.time(), lapsed=True)
        await purser.write(partial(grants.put, grant=grant, by=requester(ADA)))
    await skills.submit(gateway, requester(OLGA), demo_console.SKILL.encode())
    notes = Wanted.file("Ada's private notes.md", partial(asyncio.sleep, 0, b"# Tea\n\nAda's private recipe"))
    _, [added] = await library.add(gateway, requester(ADA), "me", [notes], [])
    return SimpleNamespace(
        document=added.document.id,
        budget="harbour",
        run=run,
        waiting=waiting,
        question=question.id,
        schedule=schedule.id,
        token=token.id,
    )


def pages(made):
    """One of each kind."""
    return [
        *("/runs", "/start", f"/runs/{made.run}", f"/runs/{made.waiting}", "/blueprints"),
        *(f"/blueprints/default?panel={panel}" for panel in ("general", "execute", "notify")),
        *("/blueprints/research/revisions", "/spending", "/spending/write-off", "/schedules", "/skills"),
        *("/budgets", "/budgets/new", "/budgets/harbour/edit", "/spending?period=month&budget=harbour"),
        *("/library", f"/library?owner={ADA}&q=private", f"/library/{made.document}"),
        *("/account/connect?server=tracker", "/account/connect?server=wiki", "/account/connect/tracker/0"),
        *("/skills/compare-costs/1", "/memory", "/people", "/health", "/audit", "/account", "/nowhere"),
    ]
