"""`purser doctor` on the webhooks. It sends nothing, and starts no run."""

from collections.abc import Iterator

from sqlalchemy import Connection

from bot.actions import config_review
from bot.actions.hooks import starting
from bot.cards.hooks import deliveries
from bot.cli.setup.findings import Finding
from bot.config.hooks import PREFIX, HookSettings
from bot.config.schema import Config
from bot.records import hooks, people
from engine.money import dollars, micro


def everything(config: Config, connection: Connection) -> list[Finding]:
    found = [finding for name, hook in config.hooks.items() for finding in _configured(config, connection, name, hook)]
    for name, hook in hooks.everything(connection).items():
        if not (count := hooks.backlog(connection, name).count):
            continue
        if name not in config.hooks:
            why = "It has left the config, and goes on if it is put back."
        elif (last := starting.last_run(connection, hook)) and last.state == "waiting":
            why = f"Its run {last.id} has to be answered or stopped first."
        else:
            continue
        found.append(Finding("warn", f"hook {name}", f"{deliveries(count)} waiting. {why}"))
    return found


def _configured(config: Config, connection: Connection, name: str, hook: HookSettings) -> Iterator[Finding]:
    subject, address = f"hook {name}", config.web.public_url or f"http://{config.web.listen}"
    if problem := config_review.problem_for_a_hook(connection, hook.blueprint):
        yield Finding("FAIL", subject, f"Its runs can't start. {problem}")
    else:
        cap = dollars(micro(hook.monthly_usd))
        yield Finding("ok", subject, f"POST {address}{PREFIX}/{name} answers in {hook.to}, for up to {cap} a month.")
    if (lower := config.limits.user_monthly_usd) is not None and lower < hook.monthly_usd:
        why = f"A hook counts as one person, so limits.user_monthly_usd holds it at {dollars(micro(lower))}."
        yield Finding("warn", subject, why)
    for manager in hook.managers:
        if people.role(connection, config, manager) == "removed":
            yield Finding("warn", subject, f"Its manager {manager} has been removed from Purser.")
