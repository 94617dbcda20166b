"""The work that a run delivers: its answer, or the parts that it got done."""

from collections.abc import Sequence

from bot.cards.run import why_unverified
from bot.cards.text import (
    bold,
    leaves_code_open,
    lines,
    paragraphs,
    quoted,
)
from channels.messages import File, Outgoing
from engine.events import Delivery
from engine.files.workspaces import Workspaces
from engine.run.listing import Run
from engine.run.state import RunState
from purser_common.language import gettext

ALSO_AS_FILE_ABOVE = 12_000  # characters
LONGEST_WITH_RECEIPT = 3000  # bytes


def answer(run: Run, state: RunState, workspaces: Workspaces) -> Outgoing:
    return with_files(Outgoing(markdown=_answer_text(state), answer=True), run.id, state.files, workspaces)


def _answer_text(state: RunState) -> str:
    assert state.answer
    missing = [
        "- " + gettext("{title} (unverified): {why}", title=quoted(node.node.title, 80), why=why_unverified(node))
        for node in state.unverified
    ]
    notice = paragraphs(lines("⚠ " + bold(gettext("This answer leaves out:")), *missing), "---") if missing else None
    # The notice goes first: an answer that ends inside a code block would swallow it.
    return paragraphs(notice, state.answer.text)


def fits_one_message(state: RunState) -> bool:
    """Whether the answer goes out together with its finish line, as a direct or a scheduled run's does.

    Feedback edits that line, and only a message in one piece can be edited. A code block left open would swallow it.
    """
    if not (state.answer and (state.blueprint.is_direct or state.scheduled)) or state.unverified:
        return False
    text = state.answer.text
    return len(text.encode()) <= LONGEST_WITH_RECEIPT and not leaves_code_open(text)


def with_answer(finish_line: Outgoing, run: Run, state: RunState, files: tuple[File, ...]) -> Outgoing:
    """Joins the answer to its finish line, which goes first if an open code block would swallow it."""
    heading = f"🗓 **{quoted(run.objective, 120)}**" if state.scheduled else None  # nobody has just asked for it
    parts = [_answer_text(state), finish_line.markdown]
    text = paragraphs(heading, *(reversed(parts) if leaves_code_open(parts[0]) else parts))
    return Outgoing(markdown=text, buttons=finish_line.buttons, files=files, answer=True)


def verified_parts(run: Run, state: RunState, workspaces: Workspaces) -> list[Outgoing]:
    return [
        with_files(
            Outgoing(markdown=f"**✓ {quoted(node.node.title, 80)}**\n\n{node.output}"), run.id, node.files, workspaces
        )
        for node in state.verified
    ]


def unverified_parts(run: Run, state: RunState, workspaces: Workspaces) -> list[Outgoing]:
    parts = []
    for work in state.unverified_work:
        why = (
            gettext("It was rejected: {why}", why=quoted(work.feedback, 400))
            if work.feedback
            else gettext("Nobody has checked it.")
        )
        heading = gettext("Unverified: {title}", title=quoted(work.title, 80))
        text = paragraphs(lines(f"⚠ **{heading}**", why), work.text)
        files = [file.model_copy(update={"name": f"unverified-{file.name}"}) for file in work.files]
        parts.append(with_files(Outgoing(markdown=text), run.id, files, workspaces))
    return parts


def with_files(message: Outgoing, job_id: str, files: Sequence[Delivery], workspaces: Workspaces) -> Outgoing:
    if len(message.markdown) > ALSO_AS_FILE_ABOVE:
        files = [*files, workspaces.store(job_id, "answer.md", message.markdown.encode())]
    return message.model_copy(
        update={"files": tuple(File(name=file.name, path=workspaces.path(file)) for file in files)}
    )
