"""Feedback on a run that has ended: Accept, Revise or Discard. A later choice replaces an earlier one."""

import asyncio
import time
from dataclasses import dataclass, replace
from typing import Literal

from sqlalchemy import Connection, bindparam, delete, insert, select

from engine.blueprints import library
from engine.events import EarlierNode, Revising
from engine.money import DOLLAR
from engine.requester import Requester
from engine.run import learning_candidates, lifecycle, listing
from engine.run.gather import copy_sources
from engine.run.lifecycle import Order
from engine.run.listing import Run
from engine.run.state import RunState
from engine.services import Services
from engine.store import jobs
from engine.store.prepared import Prepared, Query
from engine.store.tables import feedback
from engine.values import Refusal
from purser_common.language import phrase

Choice = Literal["accept", "revise", "discard"]

_OF_RUN = Prepared(select(feedback).where(feedback.c.run_id == bindparam("run")))


@dataclass(frozen=True)
class Feedback:
    run_id: str
    choice: Choice
    person: str
    comment: str
    created_at: float


def find(connection: Connection, run_id: str) -> Feedback | None:
    row = _OF_RUN.first(connection, run=run_id)
    return Feedback(**row._asdict()) if row else None


def query(run_id: str) -> Query:
    """What `find` reads, for `read_ahead`."""
    return _OF_RUN, {"run": run_id}


def open_to(connection: Connection, run_id: str, by: Requester) -> Run:
    """Returns the run, if `by` may give feedback on it from where they are."""
    run = listing.get(connection, run_id)
    if not by.admin and by.person != run.person:
        raise Refusal(
            phrase("Only the person who started this run, or an admin, can give feedback on it."), code="not_yours"
        )
    if not by.private and by.place != run.place:  # a revision would show its work to other people
        raise Refusal(phrase("That run belongs to another chat."), code="other_chat", run=run.id)
    if not run.ended_at:
        raise Refusal(phrase("That run has not ended yet."), code="run_unfinished", run=run.id)
    jobs.lock(connection, run.id)  # against other feedback, and against pruning
    if RunState.load(connection, run.id).pruned:
        raise Refusal(phrase("That run's journal has been removed. Start a new run."), code="run_pruned", run=run.id)
    return run


def accept(connection: Connection, run_id: str, by: Requester) -> Run:
    run = open_to(connection, run_id, by)
    if run.state != "succeeded":
        raise Refusal(phrase("That run has no answer to accept."), code="no_answer", run=run.id)
    _record(connection, run, "accept", by)
    learning_candidates.nominate(connection, run.id)
    return run


def discard(connection: Connection, run_id: str, by: Requester) -> Run:
    _record(connection, run := open_to(connection, run_id, by), "discard", by)
    return run


async def revision(services: Services, run_id: str, comment: str, by: Requester, new_id: str) -> Order:
    """Returns the order for a follow-up run, with its sources in place. `revise` starts it.

    It has the cap that the original began with, or the highest that `by` may set if that is lower.
    """
    lifecycle.require_short(services, comment)
    if not (comment := services.mask(comment.strip())):
        raise Refusal(phrase("Say what should change."), code="empty_text")

    def read(connection: Connection) -> tuple[Run, RunState, library.Revision, bool]:
        run = open_to(connection, run_id, by)
        state = RunState.of(event for _, event in jobs.read(connection, run.id))  # with its steps, for `fetched`
        return run, state, lifecycle.blueprint_of(connection, run), jobs.find(connection, new_id) is not None

    run, state, blueprint, has_started = await services.store.read(read)
    start, folders = state.start, map(services.workspaces.of, (run.id, new_id))
    try:
        if not has_started:  # A repeated request must not overwrite files that the revision is working on.
            await asyncio.to_thread(copy_sources, start.sources, *folders)
    except FileNotFoundError:
        text = phrase("That run's files are gone, so it can't be revised. Start a new run with them.")
        raise Refusal(text, code="sources_gone", run=run.id) from None
    revises = Revising(
        run_id=run.id,
        comments=(*(start.revises.comments if start.revises else ()), *state.corrections, comment),
        nodes=tuple(
            EarlierNode(node=node.node, verified=True, output=node.output, files=node.files)
            if node.phase == "verified" and all(services.workspaces.path(file).is_file() for file in node.files)
            else EarlierNode(node=node.node, verified=False)
            for node in state.nodes.values()
        ),
        answer=state.answer.text if state.answer else "",
        fetched=tuple(sorted(state.fetched)),
    )
    cap = start.blueprint.budget.cap_usd
    if not by.admin and (highest := lifecycle.admin_above(blueprint.blueprint, services.settings.limits)) is not None:
        cap = min(cap, highest / DOLLAR)
    return replace(lifecycle.like(start, by, new_id, blueprint.id, state.instructed_by), cap_usd=cap, revises=revises)


def revise(connection: Connection, services: Services, order: Order) -> str:
    assert order.revises
    run = open_to(connection, order.revises.run_id, order.requester)
    _record(connection, run, "revise", order.requester, order.revises.comments[-1])
    return lifecycle.start(connection, services, order)


def _record(connection: Connection, run: Run, choice: Choice, by: Requester, comment: str = "") -> None:
    connection.execute(delete(feedback).filter_by(run_id=run.id))
    row = {"choice": choice, "person": by.person, "comment": comment, "created_at": time.time()}
    connection.execute(insert(feedback).values(run_id=run.id, **row))
    if choice != "accept":
        learning_candidates.withdraw(connection, run.id)
