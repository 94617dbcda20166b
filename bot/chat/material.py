"""Makes sources of the texts that come with a message: a quotation, a forward, a table or a thread."""

from collections.abc import Sequence

from bot.cards.text import counted, lines
from bot.chat import transcripts
from bot.chat.request import Request
from channels.messages import Enclosure, Transcript
from engine.files.sources.intake import SMALL_CHARS, add_source, safe_name
from engine.schema.source import Source
from engine.values import shortened
from purser_common.language import phrase

MOST_SHOWN_CHARS = 24_000  # of one text, in a prompt; a file in the workspace has all of it
MOST_APART = 3  # More enclosures than this become one source, since a conversation keeps only its latest few.
LONGEST_LABEL = 120


async def of_quotation(request: Request, job_id: str, text: str, author: str) -> Source:
    name = (
        phrase("the message that was replied to, by {author}", author=author)
        if author
        else phrase("the message that was replied to")
    )
    return await _source(request, job_id, name, "replied-to.md", text)


async def of_enclosures(request: Request, job_id: str) -> list[Source]:
    enclosures = request.incoming.enclosures
    texts = [(one.about, _with_file_names(one)) for one in enclosures]
    if len(enclosures) > MOST_APART:
        texts = [(f"{len(enclosures)} things that were sent together", in_one_text(enclosures))]
    return [await _source(request, job_id, name, "enclosed.md", text) for name, text in texts]


async def of_thread(request: Request, job_id: str, read: Transcript, notes: Sequence[str], *, whole: bool) -> Source:
    """A thread that is too long for a prompt is shown by its first message and its latest ones."""
    zone = request.services.periods.zone
    mask = request.services.mask
    entries = [mask(transcripts.entry(one.model_copy(update={"replies": 0}), zone)) for one in read.messages]
    if read.cut_short:
        notes = [f"[{'Later messages are' if entries else 'The thread is'} left out: {read.cut_short}.]", *notes]
    text = shown = lines(*entries, *notes)
    if len(text) > MOST_SHOWN_CHARS:
        first = transcripts.latest(entries[:1], MOST_SHOWN_CHARS // 3)
        last = transcripts.latest(entries[1:], MOST_SHOWN_CHARS * 2 // 3)
        skipped = len(entries) - len(first) - len(last)
        shown = lines(*first, f"[Left out here: {counted(skipped, 'message')}.]" if skipped else None, *last, *notes)
    name = phrase("this thread so far") if whole else phrase("what others have written in this thread meanwhile")
    return await _source(request, job_id, name, "thread.md", text, shown)


def in_one_text(enclosures: Sequence[Enclosure]) -> str:
    """Indents each text under its label, so that no line of it can pass for another's label."""
    parts = ([f"{label(one.about)}:", *_with_file_names(one).splitlines()] for one in enclosures)
    return "\n\n".join("\n  ".join(part) for part in parts)


def label(about: str) -> str:
    line = " ".join(about.split())
    return shortened(about if line == about else line, LONGEST_LABEL)  # a phrase that fits can still be translated


async def as_file(request: Request, job_id: str, name: str, text: str) -> Source:
    services = request.services
    share = services.toolbox.capacity.share(request.requester.person)
    return await add_source(services.workspaces.of(job_id), name, services.mask(text).encode(), share)


async def _source(request: Request, job_id: str, name: str, file_name: str, text: str, shown: str = "") -> Source:
    # Masking comes first, because half of a secret would not be recognised.
    text = request.services.mask(text)
    shown = shown or text[:MOST_SHOWN_CHARS]
    about = {"name": label(request.services.mask(name)), "text": shown, "complete": shown == text}
    if len(text) <= SMALL_CHARS:
        return Source.model_validate(about)
    return (await as_file(request, job_id, file_name, text)).model_copy(update={**about, "kind": "text"})


def _with_file_names(enclosure: Enclosure) -> str:
    return lines(enclosure.text, *(f"[file: {safe_name(file.name)}]" for file in enclosure.files))
