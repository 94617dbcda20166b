"""Removes a finished job's journal and files. Its money stays in the ledger, and a run stays in the lists."""

from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from bot.records.erasure import ERASED
from engine.conversation.state import ConversationState
from engine.events import Checkpoint, Event, Pruned, TurnEnded
from engine.files import folders
from engine.requester import Requester
from engine.run.state import RunState
from engine.store import jobs, retention


def to_outline(connection: Connection, job: Any, alias: str | None = None) -> None:
    """Cuts a journal down to the few events that its readers need.

    With `alias`, those events lose who asked, and what for.
    """
    jobs.rewrite(connection, job, [*_outline(connection, job, alias), Pruned()])
    retention.forget_quotations(connection, job.id)


def _outline(connection: Connection, job: Any, alias: str | None) -> list[Event]:
    if job.kind == "run":
        run = RunState.load(connection, job.id)
        assert run.end
        emptied = {"sources": (), "revises": None, "own_words": (), "instructed_by": ()}
        start, end = run.start.model_copy(update=emptied), run.end
        if alias:
            start = start.model_copy(update={"objective": ERASED, "requester": Requester(person=alias)})
            end = end.model_copy(update={"reason": ""})
        return [start, end]
    if job.kind == "conversation":
        # The count of turns is kept, because a turn's number is part of its account's key and of its reply's slot.
        past = [event for _, event in jobs.read(connection, job.id, job.base_seq, milestones=True)]
        blank = ConversationState()
        blank.turns = max(
            [e.turn for e in past if isinstance(e, TurnEnded)] + [e.turns for e in past if isinstance(e, Checkpoint)],
            default=0,
        )
        return [blank.checkpoint()]
    return []


def remove_folder(folder: Path) -> None:
    """Removes a job's folder, however deep it is. Raises OSError."""
    folders.remove(folder)
