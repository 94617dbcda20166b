"""The latest request to reload the config, and what each serving process has made of it."""

from pathlib import Path

from sqlalchemy import Connection

from engine import presence
from engine.store import facts
from engine.store.base import Topic, signal
from engine.values import Value

FACT = "reloads"


class Report(Value):
    name: str  # of the process, as an operator would look for it
    checked: str = ""  # the id of the last request for which it read its file
    applied: str = ""  # the id of the last request that it carried out, or tried to
    problem: str = ""
    keys: tuple[str, ...] = ()
    needs_restart: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # about the config that it last put in force


class Reloads(Value):
    requested: str = ""  # the id of the latest request
    approved: str = ""  # the id of the latest request whose file every process accepted
    approved_at: float = 0
    reports: dict[str, Report] = {}  # by process


def read(connection: Connection, data_dir: Path) -> Reloads:
    """Returns the state, with the reports of living processes only."""
    stored = Reloads.model_validate_json(facts.get(connection, FACT) or "{}")
    alive = {process: report for process, report in stored.reports.items() if presence.is_alive(data_dir, process)}
    return stored.model_copy(update={"reports": alive})


def change(connection: Connection, data_dir: Path, **changes: object) -> None:
    facts.put(connection, FACT, read(connection, data_dir).model_copy(update=changes).model_dump_json())
    signal(connection, Topic.RELOAD)


def report(connection: Connection, data_dir: Path, process: str, latest: Report) -> None:
    change(connection, data_dir, reports=read(connection, data_dir).reports | {process: latest})
