"""Records how each configured model's calls end, and judges from that whether the model is working.

The ledger can't tell. It names a model as its provider does, which two entries of the config may share, and it counts
a stopped call, or a reply without usage, in the same way as a failed one.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, delete, select

from engine.model.catalog import Model
from engine.model.messages import ModelError
from engine.store.base import upsert_into
from engine.store.prepared import Prepared
from engine.store.tables import model_outcomes as outcomes

HOURS_KEPT = 24

Outcome = Literal[
    "answered",
    "answered_personal",  # on someone's own key, which shows that the provider is up and says nothing of the shared key
    "outage",  # the provider failed or could not be reached
    "unusable",  # the provider refuses or limits the shared key, or the entry's settings are wrong
    "refused",  # the provider objected to one request
]

_FORGET = Prepared(delete(outcomes).where(outcomes.c.hour < bindparam("before")))


@dataclass(frozen=True)
class Failure:
    at: float
    reason: str


@dataclass(frozen=True)
class ModelHealth:
    """How one entry of the config has fared over the last `HOURS_KEPT` hours."""

    state: Literal["answering", "failing", "refusing", "not_called"]
    calls: int
    failures: int
    refusals: int  # requests that the provider objected to, as for their length or their content
    answered_at: float | None
    failure: Failure | None  # while it is failing, the cause; otherwise the latest failure, which has passed


def record(connection: Connection, model: Model, error: ModelError | None, *, personal: bool, now: float) -> None:
    """Counts a call that has ended, with `error` or with a reply. The error's text must be masked already."""
    if (outcome := _outcome(error, personal)) is None:
        return
    # A refusal may quote someone's request, so its text is not kept.
    reason = str(error) if outcome in ("outage", "unusable") else ""
    entry, hour = _entry(model), _hour(now)
    row = {"entry": entry, "hour": hour, "outcome": outcome, "calls": 1, "last_at": now, "reason": reason}
    _FORGET.send(connection, before=hour - HOURS_KEPT)
    _count_another(connection.dialect.name).send_last(connection, f"outcome {entry}", **row)


@cache
def _count_another(dialect: str) -> Prepared:
    first = upsert_into(dialect, outcomes)
    another = {"calls": outcomes.c.calls + 1, "last_at": first.excluded.last_at, "reason": first.excluded.reason}
    return Prepared(first.on_conflict_do_update(index_elements=outcomes.primary_key, set_=another))


def report(connection: Connection, models: Iterable[Model], now: float) -> dict[str, ModelHealth]:
    """Each model's health, by its name in the config."""
    recent = select(outcomes).where(outcomes.c.hour >= _hour(now) - HOURS_KEPT).order_by(outcomes.c.last_at)
    rows = connection.execute(recent).all()
    return {model.name: _judge([row for row in rows if row.entry == _entry(model)]) for model in models}


def _outcome(error: ModelError | None, personal: bool) -> Outcome | None:
    """Classifies how a call ended. Returns None for a failure that concerns only one person's key."""
    if error is None:
        return "answered_personal" if personal else "answered"
    if error.kind in ("too_long", "bad_reasoning", "bad_request"):
        return "refused"
    if error.kind in ("passing", "offline") and not error.throttled:
        return "outage"
    return None if personal else "unusable"


def _judge(rows: Sequence[Any]) -> ModelHealth:
    """Works out one entry's health from its rows, which are given oldest first."""
    latest: dict[str, Failure] = {}  # the failures that no later answer has disproved, by their outcome
    answered_at, last_failure, failures, refusals = None, None, 0, 0
    for row in rows:
        if row.outcome == "refused":
            refusals += row.calls
        elif row.outcome in ("outage", "unusable"):
            failures += row.calls
            latest[row.outcome] = last_failure = Failure(row.last_at, row.reason)
        else:
            answered_at = row.last_at
            latest.pop("outage", None)
            if row.outcome == "answered":
                latest.pop("unusable", None)
    cause = max(latest.values(), key=lambda failure: failure.at, default=None)
    return ModelHealth(
        state="failing" if cause else "answering" if answered_at else "refusing" if refusals else "not_called",
        calls=sum(row.calls for row in rows),
        failures=failures,
        refusals=refusals,
        answered_at=answered_at,
        failure=cause or last_failure,
    )


def _entry(model: Model) -> str:
    """The key of an entry's record. It changes with the model or the server, so that a new one starts clean."""
    target = f"{model.settings.model} {model.settings.api_base}"
    return f"{model.name} {hashlib.sha256(target.encode()).hexdigest()[:12]}"


def _hour(moment: float) -> int:
    return int(moment // 3600)
