"""Brings what comes with a message into a workspace: files, enclosures, the message that it replies to, its thread."""

import asyncio
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from bot.cards.text import counted
from bot.chat import material, threads
from bot.chat.request import Request
from channels.errors import Misconfigured, TooLarge, Undeliverable
from channels.messages import Attachment, Command, Text, Transcript
from engine.capacity import Share
from engine.events import Voice
from engine.files.disk import new_file, worth_waiting
from engine.files.sources.intake import MAX_SOURCE_BYTES, add_source, safe_name
from engine.run.starting import MOST_FILES
from engine.schema.source import Source
from engine.values import Refusal, id_for
from purser_common.language import joined, phrase, plural_phrase, translated

MOST_FROM_A_THREAD = 6  # files; with the thread and the message's own, they must fit in what a conversation keeps
_REFUSED = ("It could not be read. Answer what you can without it, and don't guess what it says.",)


async def sources(request: Request, job_id: str, *, with_quoted: bool) -> tuple[Source, ...]:
    """Stores what comes with a message in a job's workspace. Raises Refusal, naming the file and the cause.

    A file that can't be read stops a command, which would spend on it. It doesn't stop a question.
    `with_quoted` says whether the job needs the message that this one replies to.
    """
    incoming, quoted = request.incoming, None
    thread, whole = await threads.unseen(request, job_id) if threads.is_readable(request) else (None, False)
    if thread is None or not request.quotes_its_thread:
        quoted = await request.channel.quoted_by(incoming) if with_quoted else None
    elif not with_quoted and isinstance(incoming.content, Command):
        rest = tuple(one for one in thread.messages if one.message_id != request.address.thread)
        thread = thread.model_copy(update={"messages": rest})
    elif with_quoted and whole and not thread.messages:
        quoted = incoming.quoted  # The thread can't be read, but its first message may be known.

    files = _readable([*incoming.files, *_enclosed_files(request), *(quoted.files if quoted else ())])
    found = await material.of_enclosures(request, job_id)
    if quoted and quoted.text.strip():
        found.insert(0, await material.of_quotation(request, job_id, quoted.text.strip(), quoted.author))
    refused = []
    for file in files:
        try:
            found.append(await _store_file(request, job_id, file))
        except Refusal as refusal:
            if not isinstance(incoming.content, Text):
                raise
            # Nobody needs to be told of a video in a forward or at the top of a thread.
            in_passing = file not in incoming.files and (request.quotes_its_thread or file in _enclosed_files(request))
            refused += [] if in_passing else [refusal]
            unread = Source(name=safe_name(file.name), notes=() if in_passing else _REFUSED)
            found.append(unread.model_copy(update={"text": str(refusal)}))  # validation would drop the phrase
    asks = request.text or any(file.voice_seconds is not None for file in incoming.files)
    if refused and len(refused) == len(found) and not asks:
        raise refused[0] if len(refused) == 1 else Refusal(joined(map(str, refused)))
    if thread and (thread.messages or thread.cut_short):
        found[:0] = await _of_thread(request, job_id, thread, MOST_FILES - len(files), whole=whole)
    return tuple(found)


def refusals(found: Iterable[Source]) -> str | None:
    """What to tell the person about those of their files that `sources` could not read."""
    return "\n".join(translated(source.text) for source in found if source.notes == _REFUSED) or None


async def as_files(request: Request, job_id: str) -> list[Source]:
    """Stores a message's files and enclosures, each as a file, for a job that can only be told their paths."""
    incoming = request.incoming
    files = _readable([*incoming.files, *_enclosed_files(request)])
    found = [await _store_file(request, job_id, file) for file in files]
    if incoming.enclosures:
        found.append(await material.as_file(request, job_id, "enclosed.md", material.in_one_text(incoming.enclosures)))
    return found


async def voice(request: Request, job_id: str) -> Voice | None:
    """Stores the sender's voice note, or else one that they have forwarded."""
    listens = request.gateway.config.chat.voice_model
    # A question about a forward is still answered if a voice note in that forward can't be listened to.
    candidates = [*request.incoming.files, *(_enclosed_files(request) if listens or not request.text else ())]
    note = next((file for file in candidates if file.voice_seconds is not None), None)
    if note is None:
        return None
    if not listens:
        raise Refusal(
            phrase("I can't listen to voice notes until voice_model is set under [chat] in the config. Please type it.")
        )
    name = f"sources/voice-{id_for(request.key)}{PurePosixPath(safe_name(note.name)).suffix or '.ogg'}"
    async with _share(request).turn("uploads"):
        await asyncio.to_thread(_write, _workspace(request, job_id) / name, await _download(request, note))
    about = next((material.label(one.about) for one in request.incoming.enclosures if note in one.files), "")
    return Voice(path=name, seconds=note.voice_seconds or 0, about=request.services.mask(about))


async def _of_thread(request: Request, job_id: str, thread: Transcript, room: int, *, whole: bool) -> list[Source]:
    """Returns a thread's files and its text. Of too many files, the first message's and the latest are read."""
    opening = [file for one in thread.messages if one.message_id == request.address.thread for file in one.files]
    newest_first = (file for one in reversed(thread.messages) for file in one.files)
    files = [file for file in dict.fromkeys([*opening, *newest_first]) if file.voice_seconds is None]
    most = min(room, MOST_FROM_A_THREAD)
    found, notes = [], []
    for file in files[:most]:
        try:
            found.append(await _store_file(request, job_id, file))
        except Refusal as refusal:
            if file in opening and isinstance(request.incoming.content, Command):
                raise  # That file is most likely what the run would be paid to work on.
            notes.append(f"[{refusal}]")
    if left_out := files[most:]:
        notes.append(f"[Only the names of {counted(len(left_out), 'file')} are given: there are too many to read.]")
    return [*found, await material.of_thread(request, job_id, thread, notes, whole=whole)]


def _readable(files: list[Attachment]) -> list[Attachment]:
    files = [file for file in files if file.voice_seconds is None]
    if len(files) > MOST_FILES:
        raise Refusal(
            plural_phrase(
                "That is {count} file, and the limit is {most} in one message.",
                "That is {count} files, and the limit is {most} in one message.",
                len(files),
                most=MOST_FILES,
            )
        )
    return files


def _enclosed_files(request: Request) -> list[Attachment]:
    return [file for enclosure in request.incoming.enclosures for file in enclosure.files]


async def _store_file(request: Request, job_id: str, file: Attachment) -> Source:
    """Holds one of the upload slots for as long as the file is in memory, from its download until it is on disk."""
    share = _share(request)
    async with share.turn("uploads"):
        return await add_source(_workspace(request, job_id), file.name, await _download(request, file), share)


async def _download(request: Request, file: Attachment) -> bytes:
    try:
        return await request.channel.download(file, MAX_SOURCE_BYTES)
    except TooLarge:
        raise Refusal(
            phrase(
                "Can't read {name}. It is larger than the limit of {megabytes} MB.",
                name=safe_name(file.name),
                megabytes=MAX_SOURCE_BYTES >> 20,
            )
        ) from None
    except (Undeliverable, Misconfigured) as error:
        raise Refusal(phrase("Can't download {name}: {error}.", name=safe_name(file.name), error=error)) from None


def _share(request: Request) -> Share:
    return request.services.toolbox.capacity.share(request.requester.person)


def _workspace(request: Request, job_id: str) -> Path:
    return request.services.workspaces.of(job_id)


def _write(path: Path, data: bytes) -> None:
    if path.is_symlink() or path.parent.is_symlink():  # a command in the workspace could have put one there
        raise Refusal(phrase("Can't store the voice note: its place in the workspace was replaced by a link."))
    try:
        with new_file(path, len(data)) as file:
            file.write(data)
    except OSError as error:
        if worth_waiting(error):
            raise
        raise Refusal(phrase("Can't store the voice note: {error}.", error=error.strerror)) from None
