"""Candidates for learning: nodes of accepted runs in which every node was verified."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, delete, select, update

from engine.run import skill_uses
from engine.run.state import NodeState, RunState
from engine.skills import library
from engine.store.base import insert_new
from engine.store.locks import for_update
from engine.store.tables import candidates

# A version is due for revision once this many of its uses, and this share of them, were rejected at first.
FEWEST_REJECTED = 2
REJECTED_PERCENT = 30


@dataclass(frozen=True)
class Candidate:
    run_id: str
    node: str
    state: str
    skill: str | None  # the one to revise, or the one that was drafted from it
    created_at: float


def nominate(connection: Connection, run_id: str) -> None:
    state = RunState.load(connection, run_id)
    if state.unverified:
        return
    for name, node in state.nodes.items():
        if node.attempt and (_guidance_worked(node) or _skill_falls_short(connection, state, node)):
            row = {"state": "new", "skill": node.node.skill or None, "created_at": time.time()}
            insert_new(connection, candidates, run_id=run_id, node=name, **row)


def withdraw(connection: Connection, run_id: str) -> None:
    connection.execute(delete(candidates).filter_by(run_id=run_id, state="new"))


def search(connection: Connection, **equal: str) -> list[Candidate]:
    """Lists candidates, oldest first. `equal` filters by column. In a write, it locks them."""
    query = select(candidates).filter_by(**equal).order_by(candidates.c.created_at)
    return [Candidate(**row._mapping) for row in connection.execute(for_update(connection, query))]


def close(connection: Connection, used: Iterable[Candidate], drafted: str | None) -> None:
    outcome = {"state": "drafted", "skill": drafted} if drafted else {"state": "dropped"}
    for candidate in used:
        connection.execute(update(candidates).filter_by(run_id=candidate.run_id, node=candidate.node).values(outcome))


def _guidance_worked(node: NodeState) -> bool:
    return bool(node.node.guidance) and not node.rejections


def _skill_falls_short(connection: Connection, state: RunState, node: NodeState) -> bool:
    bound = state.skills.get(node.node.skill)
    live = library.published(connection, bound.name) if bound and node.rejections else None
    if not (bound and live and live.number == bound.version):
        return False
    figures = skill_uses.of_version(connection, live)
    rejected = figures.judged - figures.passed_first_time
    return rejected >= FEWEST_REJECTED and rejected * 100 >= figures.judged * REJECTED_PERCENT
