"""`purser doctor` on rules that load, but guard less than they seem to."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from sqlalchemy import Connection

from bot.actions.budgets import warnings as budget_warnings
from bot.cli.setup.findings import Finding
from bot.config.schema import Config
from engine.budget.named import Budgets
from engine.schema.blueprint import Blueprint, Policy, Stage
from engine.services import Services
from engine.toolbox import MCP
from engine.values import did_you_mean
from engine.wiring import blueprint_review

CHAT = "[chat]"
_ANY = "A member may choose any blueprint."

Offered = Mapping[str, list[str]]  # the tools of each MCP server that answers


def everything(services: Services, blueprints: Mapping[str, Blueprint], offered: Offered) -> Iterator[Finding]:
    yield from _caps(services, blueprints)
    policies: dict[str, Policy] = {**blueprints, CHAT: services.settings.chat}
    if len(offered) == len(services.settings.mcp):  # or a rule may be for a server that is down
        known = [*blueprint_review.own_tools(services), *(tool for tools in offered.values() for tool in tools)]
        yield from _unmatched(policies, known)
    attached = {name: _attached(services, one.stages.values(), offered) for name, one in blueprints.items()}
    yield from _uneven(policies, attached | {CHAT: _attached(services, [services.settings.chat], offered)})


def budgets(config: Config, connection: Connection) -> list[Finding]:
    return [
        Finding("warn", f"budget {name}", warning)
        for name, budget in Budgets(config.budgets).in_force(connection).items()
        for warning in budget_warnings(connection, config, budget)
    ]


def _caps(services: Services, blueprints: Mapping[str, Blueprint]) -> Iterator[Finding]:
    for name, blueprint in blueprints.items():
        if warning := blueprint_review.cap_warning(services, blueprint):
            yield Finding("warn", f"blueprint {name}", warning)
    without = [name for name, blueprint in blueprints.items() if blueprint.budget.admin_above_usd is None]
    if services.settings.limits.admin_above_usd is None and 0 < len(without) < len(blueprints):
        problem = f"admin_above_usd is set on some, but not on {', '.join(without)}."
        yield Finding("warn", "blueprints", f"{problem} {_ANY} Set it under [limits], which holds for them all.")


def _unmatched(policies: Mapping[str, Policy], known: list[str]) -> Iterator[Finding]:
    for name, policy in policies.items():
        for pattern in dict.fromkeys(pattern for rules in policy.permissions.values() for pattern in rules):
            if not any(fnmatchcase(tool, pattern) for tool in known):
                subject = "chat" if name == CHAT else f"blueprint {name}"
                yield Finding("warn", subject, f"permissions: {pattern} matches no tool.{did_you_mean(pattern, known)}")


def _uneven(policies: Mapping[str, Policy], attached: Mapping[str, set[str]]) -> Iterator[Finding]:
    """Tools that one blueprint holds back from members, and that another has with no rule at all."""
    gaps: dict[tuple[str, str], list[str]] = {}
    for tool in sorted(set().union(*attached.values())):
        rules = {name: _members_rules(policy, tool) for name, policy in policies.items()}
        guarded = [name for name in policies if rules[name] - {"allow"} and name != CHAT]
        bare = [name for name in policies if tool in attached[name] and not rules[name]]
        if guarded and bare:
            gaps.setdefault((", ".join(guarded), ", ".join(bare)), []).append(tool)
    for (with_rule, without), tools in gaps.items():
        problem = f"permissions has a rule for {', '.join(tools)} in {with_rule}, but none in {without}."
        yield Finding("warn", "blueprints", f"{problem} {_ANY} Give each a rule, or archive it.")


def _members_rules(policy: Policy, tool: str) -> set[str]:
    for_members = (rules for role, rules in policy.permissions.items() if role != "admin")
    return {rule for rules in for_members for pattern, rule in rules.items() if fnmatchcase(tool, pattern)}


def _attached(services: Services, stages: Iterable[Stage], offered: Offered) -> set[str]:
    names = {name for stage in stages for name in services.toolbox.names(stage)}
    return {
        tool for name in names for tool in (offered.get(name.removeprefix(MCP), []) if name.startswith(MCP) else [name])
    }
