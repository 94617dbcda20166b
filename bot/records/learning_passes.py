"""The latest passes of learning. Each holds a file lock while it runs, so a killed pass is known to have ended."""

from pathlib import Path

from sqlalchemy import Connection

from engine import presence
from engine.schema.worded import Worded
from engine.store import facts
from engine.store.locks import lock
from engine.values import Value

FACT = "learning_passes"
MOST_KEPT = 50  # passes, and keys of one pass


class Pass(Worded):
    id: str  # also names its lock
    keys: tuple[str, ...] = ()  # hashes of the idempotency keys of the requests that it serves
    outcome: str | None = None  # None until it ends, and for ever if it was cut off
    left_work: bool = False


class _Stored(Value):
    passes: tuple[Pass, ...] = ()  # newest first


def latest(connection: Connection) -> Pass | None:
    return next(iter(_kept(connection)), None)


def under_way(connection: Connection, data_dir: Path) -> Pass | None:
    last = latest(connection)
    return last if last and last.outcome is None and presence.is_alive(data_dir, last.id) else None


def with_key(connection: Connection, key: str) -> Pass | None:
    return next((one for one in _kept(connection) if key in one.keys), None)


def save(connection: Connection, latest: Pass) -> Pass:
    """Stores the latest pass. Earlier passes are kept only if a request could be repeated with one of their keys."""
    earlier = [one for one in _kept(connection) if one.keys and one.id != latest.id]
    latest = latest.model_copy(update={"keys": latest.keys[-MOST_KEPT:]})
    facts.put(connection, FACT, _Stored(passes=(latest, *earlier)[:MOST_KEPT]).model_dump_json())
    return latest


def finish(connection: Connection, pass_id: str, outcome: str, *, left_work: bool) -> None:
    if (last := latest(connection)) and last.id == pass_id:
        save(connection, last.model_copy(update={"outcome": outcome, "left_work": left_work}))


def _kept(connection: Connection) -> tuple[Pass, ...]:
    lock(connection, FACT)  # in a write, what is read here decides what is stored
    return _Stored.model_validate_json(facts.get(connection, FACT) or "{}").passes
