"""The files that a conversation holds, and that no run has been given yet."""

import asyncio
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from bot.chat.request import Request
from bot.records import chats
from engine.conversation.state import ConversationState
from engine.run import listing
from engine.run.gather import copy_sources
from engine.run.state import RunState
from engine.schema.source import MOST_SOURCES, Source
from engine.store.base import read_by_key

RUNS_SEARCHED = 50  # how many of a conversation's latest runs are checked for having had a file


async def sent_before(request: Request, run_id: str) -> tuple[Source, ...]:
    """Copies the conversation's unused files to a run, because people often send a file first and the command after."""
    services = request.services
    conversation_id = await read_by_key(services.store, partial(chats.conversation, address=request.address))
    if conversation_id is None:
        return ()
    origin = services.workspaces.of(conversation_id)
    files = tuple(await services.store.read(partial(_unused_sources, conversation_id, origin)))
    await asyncio.to_thread(copy_sources, files, origin, services.workspaces.of(run_id))
    return files


def _unused_sources(conversation_id: str, origin: Path, connection: Connection) -> list[Source]:
    state = ConversationState.load(connection, conversation_id)
    # A run gets the same files whether or not the chat agent has read the latest messages yet.
    heard = [*state.sources, *(source for waiting in state.waiting for source in waiting.sources)][-MOST_SOURCES:]
    unused = {source: file for source in heard if source.path and (file := origin / source.path).is_file()}
    for run_id in listing.latest_ids(connection, conversation_id, RUNS_SEARCHED) if unused else ():
        run = RunState.load(connection, run_id)
        if not (unused := {source: file for source, file in unused.items() if not _was_given(run, source, file)}):
            break
    return list(unused)


def _was_given(run: RunState, source: Source, file: Path) -> bool:
    """Says whether a run had a file. A pruned run lists no sources, so it counts as having had all earlier files."""
    return file.stat().st_mtime < run.start.at if run.pruned else source in run.start.sources
