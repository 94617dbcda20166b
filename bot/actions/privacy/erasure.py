"""Erases one person. What they spent stays in every total, under an alias that nothing links to them."""

import asyncio
from dataclasses import replace
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from bot.actions.backup.archives import JOB_FOLDERS
from bot.actions.context import Context
from bot.actions.privacy import pruning, retention
from bot.cards import schedules as schedule_cards
from bot.cards.people import PAIRING_SLOTS, pairing_slot
from bot.records import audit, erasure, learning_data, people, personal_data
from bot.records.personal_data import PersonalData
from engine.budget import ledger
from engine.conversation.state import ConversationState
from engine.requester import Requester
from engine.run import listing
from engine.store import jobs
from engine.store.base import Store, Topic, signal
from engine.tools.mcp import grants
from engine.values import Refusal, new_id


def preview(context: Context, by: Requester, who: str) -> PersonalData:
    """What erasing a person would remove."""
    by.require_admin()
    return personal_data.find(context.connection, people.full_id(context.connection, who))


def end_sign_ins(context: Context, by: Requester, who: str) -> str | None:
    """Ends the sign-ins of someone who is about to be erased, after which nobody could revoke their tokens.

    Returns the person's id if any tokens wait for `SignIns.revoke_ended`.
    """
    data = preview(context, by, who)
    _require_finished(context.connection, data)
    grants.end(context.connection, data.person)
    return data.person if grants.ended_records(context.connection, owner=data.person) else None


async def erase(store: Store, data_dir: Path, person: str, by: Requester) -> PersonalData:
    """Removes a person's files and then their rows. In that order, an erasure that breaks off can be repeated."""
    by.require_admin()

    def look(connection: Connection) -> tuple[PersonalData, frozenset[str]]:
        data = personal_data.find(connection, people.full_id(connection, person))
        _require_finished(connection, data)
        learning = learning_data.unfinished(connection) if data.runs else frozenset()
        return data, data.jobs | learning | (data.shared - retention.still_needed(connection))

    data, job_ids = await store.read(look)
    for folder in (data_dir / name / job_id for name in JOB_FOLDERS for job_id in job_ids):
        try:
            await asyncio.to_thread(pruning.remove_folder, folder)
        except OSError as error:
            raise Refusal(f"Can't remove {folder}: {error.strerror}. Erase again once that is put right.") from None
    await store.write(partial(_erase_rows, data, f"erased:{new_id()}", by))
    return data


def _require_finished(connection: Connection, data: PersonalData) -> None:
    if live := ", ".join(run.id for run in listing.search(connection, live=True, person=data.person)):
        raise Refusal(
            f"{data.person} has unfinished runs: {live}. End them first, with `purser stop RUN`.",
            code="unfinished_runs",
            runs=live,
        )
    for conversation_id in data.shared:
        pending = ConversationState.load(connection, conversation_id).unanswered
        if any(heard.speaker.person != data.person for heard in pending):
            raise Refusal(
                "Someone is waiting for a reply in a group that this person spoke in. Try again after it.",
                code="reply_pending",
            )


def _erase_rows(data: PersonalData, alias: str, by: Requester, connection: Connection) -> None:
    _require_finished(connection, data)
    data = replace(data, runs=personal_data.run_ids(connection, data.person))  # one may have come since `look`
    known = people.find(connection, data.person)
    # A group loses its whole history, because replies and summaries in it repeat what the person said.
    for job_id in data.jobs | data.shared:
        ledger.settle_job(connection, job_id)
        pruning.to_outline(connection, jobs.find(connection, job_id), alias)
    if data.runs:
        learning_data.start_over(connection)
        learning_data.blank_replays(connection, data.runs, erasure.ERASED)
    _delete_messages_to_others(connection, data)
    erasure.delete_rows(connection, data)
    if known.role == "removed":  # without this row, the config's allow list would let them back in
        people.change(connection, data.person, role="removed")
    audit.record(connection, by, audit.ERASED_A_PERSON, data.person)  # first, so that this entry gets the alias too
    erasure.make_anonymous(connection, data, known, alias)
    signal(connection, Topic.SCHEDULE)


def _delete_messages_to_others(connection: Connection, data: PersonalData) -> None:
    schedules = erasure.schedule_ids(connection, data.person)
    erasure.delete_sent_messages(connection, data, map(schedule_cards.slot_prefix, schedules))
    others = [found for found in people.everyone(connection) if found.person != data.person]
    still_open = [pairing_slot(found.pairing_code) for found in others if found.pairing_code]
    erasure.delete_pairing_requests(connection, PAIRING_SLOTS, still_open)
