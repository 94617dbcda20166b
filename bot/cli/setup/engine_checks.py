"""`purser doctor` on the models, the stored blueprints and the tools."""

import math
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from bot.actions import connected_accounts
from bot.cli.setup import hook_checks, library_checks, rehearsal, rule_checks, trials
from bot.cli.setup.findings import Finding, Level, outcome
from bot.cli.setup.model_checks import ModelChecks
from bot.config import validation
from bot.config.schema import Config
from engine.blueprints import library
from engine.blueprints.library import Revision
from engine.budget import ledger
from engine.budget.job_budget import JobBudget
from engine.money import DOLLAR, dollars, whole_cents
from engine.schema.blueprint import Blueprint, Stage
from engine.services import Services
from engine.tools.base import Tool, ToolContext, ToolError
from engine.tools.table.tool import Table, TableOptions
from engine.tools.web import chromium
from engine.tools.web.search import SearchOptions, WebSearch
from engine.values import Refusal


async def everything(config: Config, services: Services, thorough: bool = False) -> AsyncIterator[Finding]:
    revisions = await services.store.read(library.listed)
    fitting: dict[str, Blueprint] = {}
    for revision in revisions:
        for finding in _blueprint(config, services, revision, fitting):
            yield finding
    # The default blueprint comes first, since a thorough check tries the first settings that it finds for a stage.
    blueprints = [fitting[name] for name in sorted(fitting, key=lambda name: name != library.DEFAULT)]
    stages = [("chat", config.chat), *(named for blueprint in blueprints for named in blueprint.stages.items())]
    if (default := await services.store.read(lambda connection: library.current(connection, None))).archived:
        problem = "It is archived, so chats that have chosen no other can't start runs."
        yield Finding("warn", f"blueprint {default.name}", f"{problem} Run: purser blueprint restore {default.name}")
    for finding in await services.store.read(partial(rule_checks.budgets, config)):
        yield finding
    for finding in await services.store.read(partial(hook_checks.everything, config)):
        yield finding
    for finding in _unsupported(services, "chat", "the chat", config.chat):
        yield finding

    async for finding in _memory(services):
        yield finding

    async for finding in _paid(services, stages, thorough):
        yield finding
    offered: dict[str, list[str]] = {}
    for name in services.settings.mcp:
        yield await _mcp_server(config, services, name, offered)
    for finding in rule_checks.everything(services, fitting, offered):
        yield finding


async def _paid(services: Services, stages: list[tuple[str, Stage]], thorough: bool) -> AsyncIterator[Finding]:
    """Runs the paid checks of models and tools. In a thorough check, each has a cap of its own."""
    checks, models = ModelChecks(services, stages), services.catalog.models
    open_budget = partial(trials.open_budget, services.store, services.periods)
    if thorough:
        caps = {name: rehearsal.cap_for(model) if checks.is_called(model) else 0 for name, model in models.items()}
        search_cap = whole_cents(math.ceil(Decimal(str(services.settings.internet.search_usd or 0)) * DOLLAR))
        search_cap += whole_cents(1) if services.settings.library.model else 0  # for embedding one word
        parts = [f"{dollars(cap)} for {name}" for name, cap in (*caps.items(), ("the search", search_cap)) if cap]
        shares = f": {', '.join(parts)}" if parts[1:] else ""
        most = dollars(sum(caps.values()) + search_cap)
        yield Finding("ok", "cost", f"What follows is capped at {most}{shares}.")
        budgets = {name: await open_budget(cap) for name, cap in caps.items()}
        tools_budget = await open_budget(search_cap)
    else:
        tools_budget = await open_budget()
        budgets = dict.fromkeys(models, tools_budget)
    for name, model in models.items():
        async for finding in checks.findings(model, budgets[name], thorough=thorough):
            yield finding
    async for finding in library_checks.findings(services, tools_budget):
        yield finding
    attached = {name for _, stage in stages for name in services.toolbox.names(stage)}
    async for finding in _tools(services, tools_budget, attached, thorough):
        yield finding
    if thorough:
        limits = [budget.own_limit() for budget in (*budgets.values(), tools_budget)]
        balances = await services.store.read(lambda connection: ledger.balances(connection, limits))
        yield Finding(
            "ok", "cost", f"The ledger counts {dollars(sum(one.settled for one in balances))} for this check."
        )


async def _memory(services: Services) -> AsyncIterator[Finding]:
    settings = services.settings.memory
    if services.memory_gateway is None:
        yield Finding("warn" if settings.warning else "ok", "memory", settings.warning or "Curated only.")
        return
    yield await outcome("memory", services.memory_gateway.check())
    if shared := settings.gateway.shared_scopes:
        yield Finding(
            "warn",
            "memory",
            f"The scope {', '.join(shared)} is wider than the chat, so everyone who uses the bot shares what it "
            'recalls. To keep chats apart, set scope = ["current_chat"] under [memory.gateway].',
        )


def _blueprint(
    config: Config, services: Services, revision: Revision, fitting: dict[str, Blueprint]
) -> Iterator[Finding]:
    """Checks one blueprint, and adds it to `fitting` if it fits the config."""
    subject = f"blueprint {revision.name}"
    try:
        blueprint = validation.checked(config, services, revision.data)
    except Refusal as refusal:
        # A shipped blueprint may be unused, so it only gets a warning. The default one is used by every new chat.
        level: Level = "warn" if revision.origin == "shipped" and revision.name != library.DEFAULT else "FAIL"
        fix = f"Change it with `purser blueprint set {revision.name} KEY=VALUE`, or archive it."
        yield Finding(level, subject, f"It doesn't fit the config.\n{refusal}\n{fix}")
        return
    fitting[revision.name] = blueprint
    unsupported = [
        finding for name, stage in blueprint.stages.items() for finding in _unsupported(services, subject, name, stage)
    ]
    yield from unsupported
    if not unsupported:
        yield Finding("ok", subject, f"Revision {revision.number}, with a cap of {dollars(blueprint.budget.cap)}.")


def _unsupported(services: Services, subject: str, stage_name: str, stage: Stage) -> Iterator[Finding]:
    reasons = services.toolbox.unsupported(stage, services.catalog[stage.model])
    for why in dict.fromkeys(reasons.values()):
        tools = ", ".join(tool for tool in reasons if reasons[tool] == why)
        fix = "Take them out, or choose another model."
        yield Finding("warn", subject, f"{why}, so these are unsupported in {stage_name}: {tools}. {fix}")


async def _tools(services: Services, budget: JobBudget, attached: set[str], thorough: bool) -> AsyncIterator[Finding]:
    sandbox, internet = services.toolbox.sandbox, services.settings.internet
    if problem := await sandbox.problem():
        yield Finding("warn" if sandbox.settings.backend == "auto" else "FAIL", "sandbox", problem)
    else:
        yield Finding("ok" if sandbox.isolates else "warn", "sandbox", await sandbox.describe())

    if Table.name in attached:
        yield await outcome("table", _use(Table(TableOptions()), budget, "It runs a query.", sql="select 1"))
    search = WebSearch(SearchOptions(context_size="low"), internet)
    if internet.search_url or "search" in internet.model_fields_set:
        yield await outcome("search", _use(search, budget, f"{internet.search} answers.", query="purser"))
    elif WebSearch.name in attached and thorough:
        finding = await outcome("search", _use(search, budget, "DuckDuckGo, the default, answers.", query="purser"))
        advice = 'Runs can\'t search like this. Set search = "brave", "tavily" or "searxng" under [internet].'
        yield finding if finding.level == "ok" else replace(finding, text=f"{finding.text}\n{advice}")
    elif WebSearch.name in attached:
        yield Finding("ok", "search", "DuckDuckGo, by default. `purser doctor --thorough` tries it.")
    if "browser" in attached:
        yield await outcome("browser", _start_browser(services))


async def _mcp_server(config: Config, services: Services, name: str, offered: dict[str, list[str]]) -> Finding:
    """Checks one MCP server, and adds its tools to `offered` if it answers."""
    servers, states = services.toolbox.mcp, []

    async def check() -> str:
        health = await connected_accounts.health(config, services, name)
        states.append(health.state)
        return health.text

    finding = await outcome(f"mcp {name}", check())
    if "needs_sign_in" in states:
        return Finding("warn", finding.subject, f"It needs signing in. {finding.text}")
    if finding.level == "ok":
        with suppress(ToolError):  # it has gone down since, or lists its tools only after a sign-in
            offered[name] = [tool.name for tool in await servers.tools(name)]
            if await servers.unmatched(name):
                advice = f"Under [mcp.{name}], use the server's own names for its tools, without {name}__ before them."
                return Finding("warn", finding.subject, f"{finding.text}. {advice}")
    return finding


async def _use(tool: Tool[Any], budget: JobBudget, success: str, **arguments: str) -> str:
    with tempfile.TemporaryDirectory(prefix="purser-") as folder:
        context = ToolContext(
            Path(folder), lambda what, fee: budget.reserve(trials.PURPOSE, what, fee, tool.deadline or 0)
        )
        await tool.run(tool.arguments(**arguments), context)
    return success


async def _start_browser(services: Services) -> str:
    if problem := await services.toolbox.unavailable("browser"):
        raise Refusal(problem)
    return f"Chromium {await chromium.version(services.settings.internet)} starts."
