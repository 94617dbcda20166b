"""`purser usage`, which prints what was spent."""

import json
import time
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.common import ConfigOption, operator, read, time_settings
from bot.cli.printing import print_table, program
from engine.money import DOLLAR, cost_as_json, cost_in_parts, cost_in_words, dollars
from engine.values import Refusal, did_you_mean, shortened

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from engine.budget.usage import Spending

GROUPINGS = ("day", "person", "budget", "chat", "run", "blueprint", "stage", "model")
MOST_RUNS = 15
_COUNTS = ("calls", "paid_calls", "input_tokens", "output_tokens", "cached_tokens")

_PERIODS = "today, week, month, last-month, all, or a first day"

PeriodOption = Annotated[str, typer.Option(help=f"{_PERIODS} such as 2030-01-31.")]
UntilOption = Annotated[str, typer.Option(metavar="DAY", help="The last day, such as 2030-02-28.")]


@dataclass(frozen=True)
class _Tables:
    total: "Spending"
    groups: "dict[str, list[Spending]]"  # in the order of GROUPINGS
    labels: dict[tuple[str, str | None], str]  # by grouping and key, for rows whose key alone says too little
    month_ends: dict[tuple[str, str | None], int | None]  # likewise; None unless the period is this month
    month_end: int | None  # where this month will end, if the period reaches today


def usage(
    config: ConfigOption = None,
    period: PeriodOption = "month",
    as_json: Annotated[bool, typer.Option("--json", help="Print every row as JSON, with token counts.")] = False,
    until: UntilOption = "",
    budget: Annotated[str, typer.Option(metavar="NAME", help="Only what counted in this budget.")] = "",
) -> None:
    """Show what was spent, by day, person, budget, chat, run, blueprint, stage and model."""
    since, last = period_days(period, until, config)
    tables = read(
        config,
        partial(_tables, since or date.min, last or date.max, time_settings(config).zone, budget.strip().lower()),
    )
    if as_json:
        days = {"since": since and since.isoformat(), "until": last and last.isoformat()}
        by = {
            f"by_{by}": [{by: row.key, **_figures(row, tables.month_ends[by, row.key])} for row in rows]
            for by, rows in tables.groups.items()
        }
        print(json.dumps({**days, **_figures(tables.total, tables.month_end), **by}, indent=2))
    elif last:
        _print(tables, f"from {since} to {last}" if since else f"up to {last}")
    else:
        _print(tables, f"since {since}" if since else "so far")


def period_days(period: str, until: str, given: Path | None) -> tuple[date | None, date | None]:
    """The first and the last day that `--period` and `--until` stand for. None leaves that end open."""
    since, last = _named_days(period.strip().lower(), given)
    try:
        last = date.fromisoformat(until.strip()) if until.strip() else last
    except ValueError:
        raise Refusal("--until is a day, such as 2030-02-28.") from None
    if since and last and last < since:
        raise Refusal(f"--until is before the period's first day, {since}. Give an earlier --period.")
    return since, last


def _named_days(period: str, given: Path | None) -> tuple[date | None, date | None]:
    from engine.budget.usage import days_of

    if period == "all":
        return None, None
    today = _today(given)
    try:
        since, last = (date.fromisoformat(period), today) if period[:1].isdigit() else days_of(period, today)
    except (ValueError, Refusal):
        raise Refusal(f"--period is {_PERIODS} such as {today}.") from None
    return since, None if last == today else last


def _today(given: Path | None) -> date:
    return datetime.fromtimestamp(_now(), time_settings(given).zone).date()


def _now() -> float:
    return time.time()


def _tables(since: date, until: date, zone: tzinfo, budget_name: str, connection: "Connection") -> _Tables:
    from bot.actions import spending
    from engine.budget.named import Budget

    budget = Budget(budget_name) if budget_name else None
    outlook = spending.outlook(connection, operator(), zone, _now(), budget)
    if budget and budget.name not in (known := outlook.forecast.began):
        raise Refusal(f"No call has counted in a budget named {budget.name[:60]}.{did_you_mean(budget.name, known)}")
    report = spending.report(connection, operator(), since, until, budget)
    run_costs = (
        spending.RunCosts([], {}) if budget else spending.by_run(connection, operator(), since, until, MOST_RUNS)
    )
    groups = {
        "day": report.spent.by("day")[::-1],
        "person": report.spent.by("person"),
        "budget": report.spent.by("budget"),
        "chat": report.spent.by("chat"),
        "run": run_costs.rows,
        "blueprint": report.spent.by("blueprint"),
        "stage": report.spent.by("stage"),
        "model": report.spent.by("model"),
    }
    labels: dict[tuple[str, str | None], str] = {(by, None): "(outside runs)" for by in ("run", "blueprint")}
    named = ((person, name) for person, name in report.names.items() if not person.endswith(name))
    labels |= {("person", person): f"{person} ({shortened(name, 40)})" for person, name in named}
    labels |= {("run", run.id): f"{run.id} {shortened(run.objective, 30)}" for run in run_costs.runs.values()}
    labels |= {("chat", row.key): shortened(report.chat_name(row.key), 60) for row in groups["chat"]}
    labels["budget", None] = "(in no budget)"
    month_ends = {(by, row.key): outlook.of_row(report, by, row) for by, rows in groups.items() for row in rows}
    month_end = outlook.month_end if until >= outlook.forecast.today else None
    return _Tables(report.spent.total, {by: groups[by] for by in GROUPINGS}, labels, month_ends, month_end)


def _figures(spent: "Spending", month_end: int | None) -> dict[str, Any]:
    return {
        **cost_as_json(spent.cost, spent.assumed),
        "written_off_usd": spent.written_off / DOLLAR,
        "own_key_usd": spent.own_key / DOLLAR,
        **{name: getattr(spent, name) for name in _COUNTS},
        "month_end_usd": None if month_end is None else month_end / DOLLAR,
    }


def _print(tables: _Tables, when: str) -> None:
    from engine.budget.usage import about_assumed, own_key_in_words, summed

    if not (total := tables.total).calls:
        print(f"Nothing was spent {when}.")
        return
    print(f"Spent {cost_in_words(total.cost, total.assumed)} {when}.")
    if total.own_key:
        print(f"That includes {own_key_in_words(total.own_key, total.assumed)}.")
    if total.assumed:
        print(about_assumed(total.assumed), f"To set it against the provider's bill: {program()} write-off")
    if total.written_off:
        print(f"A further {dollars(total.written_off)} was written off.")
    if tables.month_end:
        print(f"At this rate the month ends at {dollars(tables.month_end)}.")
    usual = ("Spent", *(("Billed", "Assumed") if total.assumed else ()), "Paid calls", "Tokens in", "Tokens out")
    for by, rows in tables.groups.items():
        if not rows or (by == "budget" and not any(row.key for row in rows)):
            continue
        looks_ahead = by in ("budget", "chat") and tables.month_ends[by, rows[0].key] is not None
        figures = (*usual, "Month's end") if looks_ahead else usual
        shown = rows[:MOST_RUNS] if by == "run" else rows
        cells = [
            (
                tables.labels.get((by, row.key), row.key or ""),
                cost_in_parts(row.cost, row.assumed)[0],
                *((dollars(row.billed), dollars(row.assumed)) if total.assumed else ()),
                *(f"{count:,}" for count in (row.paid_calls, row.input_tokens, row.output_tokens)),
                *([dollars(tables.month_ends[by, row.key] or 0)] if looks_ahead else ()),
            )
            for row in shown
        ]
        print()
        print_table((by.title(), *figures), cells, figures=figures, loose=by.title())
        if rest := rows[len(shown) :]:
            more = summed(rest)
            print(f"{len(rest):,} more: {cost_in_words(more.cost, more.assumed)}. --json lists them all.")
