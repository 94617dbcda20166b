"""Looking at runs. These work beside a gateway, and import no chat or model library."""

import json
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.common import ConfigOption, transact

if TYPE_CHECKING:
    from engine.run.listing import Run


def runs(
    config: ConfigOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every run as JSON.")] = False,
) -> None:
    """List runs, newest first."""
    from engine.run import listing

    found = transact(config, listing.search)
    print(json.dumps([_as_json(run) for run in found], indent=2))


def _as_json(run: "Run") -> dict[str, Any]:
    from engine.money import DOLLAR

    def stamp(at: float | None) -> str | None:
        return None if at is None else datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")

    return {
        "id": run.id,
        "objective": run.objective,
        "state": run.state,
        "spent_usd": run.spent / DOLLAR,
        "cap_usd": run.cap / DOLLAR,
        "person": run.person,
        "blueprint": run.blueprint,
        "revision": run.revision,
        "created_at": stamp(run.created_at),
        "ended_at": stamp(run.ended_at),
    }
