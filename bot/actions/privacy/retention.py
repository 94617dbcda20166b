"""Removes old journals and files, a little in each transaction. It never touches unfinished work or the ledger."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import structlog
from sqlalchemy import Connection

from bot.actions.backup.archives import JOB_FOLDERS
from bot.actions.privacy import pruning
from bot.config.operations import RetentionSettings
from bot.records import personal_data, schedules
from engine.events import Pruned
from engine.files.folders import walk
from engine.run.state import RunState
from engine.services import DAY
from engine.store import jobs
from engine.store import retention as queries
from engine.store.base import Store
from engine.store.locks import with_locks

log = structlog.get_logger()

BATCH_SIZE = 200


@dataclass
class Removed:
    journals: int = 0
    folders: int = 0


async def keep_up(store: Store, data_dir: Path, settings: RetentionSettings) -> None:
    """Sweeps at once and then once a day, until it is cancelled."""
    while True:
        removed = await sweep(store, data_dir, settings, time.time())
        log.info("old data was removed", journals=removed.journals, folders=removed.folders)
        await asyncio.sleep(DAY)


async def sweep(store: Store, data_dir: Path, settings: RetentionSettings, now: float) -> Removed:
    removed = Removed()
    if settings.journal_days:
        removed.journals = await _sweep_journals(store, now - settings.journal_days * DAY)
    if settings.file_days:
        removed.folders = await _sweep_files(store, data_dir, now - settings.file_days * DAY)
    return removed


async def _sweep_journals(store: Store, before: float) -> int:
    async def write(work: Callable[[Connection], bool | None]) -> bool:
        return bool(await store.write(with_locks(work)))

    pruned, after, kept = 0, "", await store.read(schedules.latest_successes)
    while page := await store.read(partial(queries.unpruned, ended_before=before, after=after, limit=BATCH_SIZE)):
        after = page[-1].id
        await write(partial(queries.forget_failure_reasons, job_ids=[job.id for job in page], before=before))
        for job in (job for job in page if job.id not in kept):
            if queries.idle_since(job) < before:
                pruned += await write(partial(_prune, job.id, before))
            elif job.base_seq:  # a conversation that goes on doesn't need the events before its checkpoint
                through = min(job.base_seq, job.presented_seq)
                trim = partial(queries.trim_journal, job_id=job.id, through=through, before=before, limit=BATCH_SIZE)
                while await write(trim):
                    pass
    await write(partial(queries.trim_model_outcomes, before=before))
    while await write(partial(queries.trim_past, before=before, limit=BATCH_SIZE)):
        pass
    return pruned


def _prune(job_id: str, before: float, connection: Connection) -> bool:
    """Prunes a job unless it has woken since it was listed, and says whether it did."""
    jobs.lock(connection, job_id)  # so that it stays at rest
    for job in queries.at_rest(connection, [job_id]):
        if queries.idle_since(job) < before:
            pruning.to_outline(connection, job)
            return True
    return False


async def _sweep_files(store: Store, data_dir: Path, before: float) -> int:
    folders = await asyncio.to_thread(lambda: [path for name in JOB_FOLDERS for path in data_dir.glob(f"{name}/*")])
    removed = 0
    for start in range(0, len(folders), BATCH_SIZE):
        page = folders[start : start + BATCH_SIZE]
        ended, unused = await store.read(partial(_dispensable, {folder.name for folder in page}, before))
        for folder in page:
            # An upload is stored before its event, so a folder that no journal refers to goes only once it is old.
            if folder.name in ended or (folder.name in unused and await asyncio.to_thread(_untouched, folder, before)):
                try:
                    await asyncio.to_thread(pruning.remove_folder, folder)
                    removed += 1
                except OSError as error:
                    log.warning("an old folder can't be removed", folder=str(folder), reason=str(error))
    return removed


def _dispensable(ids: set[str], before: float, connection: Connection) -> tuple[set[str], set[str]]:
    """Of these job ids: the runs that ended before `before`, and those that have no journal."""
    resting = queries.at_rest(connection, ids)
    ended = {job.id for job in resting if job.kind == "run" and job.ended_at < before}
    unused = {job.id for job in resting if job.last_kind == Pruned.__name__}
    unused |= ids - queries.existing(connection, ids)
    needed = still_needed(connection) | schedules.latest_successes(connection) if ended or unused else set()
    return ended - needed, unused - needed


def still_needed(connection: Connection) -> set[str]:
    """The jobs whose files are in an undelivered message, or in an unfinished revision of their work."""
    paths = personal_data.undelivered_files(connection)
    revised = set()
    for run_id in queries.unfinished_revisions(connection):
        if revises := RunState.load(connection, run_id).start.revises:
            revised.add(revises.run_id)
            paths += [Path(file.path) for node in revises.nodes for file in node.files]
    return revised | {path.parent.parent.name for path in paths}


def _untouched(folder: Path, before: float) -> bool:
    with suppress(OSError):
        return folder.lstat().st_mtime < before and all(found.status.st_mtime < before for found in walk(folder))
    return False
