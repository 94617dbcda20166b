"""Shortens what a model sees of its history. The journal stays whole."""

from collections.abc import Sequence

from engine.agent.session import Assignment, Session
from engine.agent.thread import Exchange, Thread
from engine.agent.view import as_data
from engine.budget.purse import Purpose
from engine.events import Condensed, Measured, Prompted
from engine.model.messages import Message, ModelError, Reply, Request
from engine.prompts import instructions

CHARS_A_TOKEN = 3  # only to decide when to condense; money never rests on it
SUMMARY_TOKENS = 2000
KEPT_SHARE = 3  # a third of the threshold stays word for word


def threshold(assignment: Assignment) -> int:
    """In tokens."""
    window = assignment.model.context_tokens
    room = max(window - assignment.stage.max_tokens, window // 2) * 4 // 5
    return min(assignment.stage.condense_at_tokens, room)


def is_due(thread: Thread, assignment: Assignment) -> bool:
    if assignment.stage.condenser == "noop" or thread.just_condensed:
        return False
    if thread.measured:
        newest = thread.visible[-2:]
        tokens = thread.measured.tokens + sum(exchange.size for exchange in newest) // CHARS_A_TOKEN
    else:
        tokens = sum(exchange.size for exchange in thread.visible) // CHARS_A_TOKEN
    return tokens > threshold(assignment)


async def condense(session: Session, assignment: Assignment, *, urgently: bool = False) -> bool:
    """Drops the oldest exchanges, and says whether there were any to drop. `urgently` halves what is there."""
    thread = session.journal.state.threads[assignment.thread]
    budget = threshold(assignment) * CHARS_A_TOKEN
    keep = budget // KEPT_SHARE
    if urgently:
        keep = min(keep, sum(exchange.size for exchange in thread.visible) // 2)
    count = _cut(thread.visible, keep)
    dropped = [exchange for exchange in thread.visible[:count] if exchange is not thread.task[0]]
    # Where the task itself is what is large, a summary of the little else would be paid for at every step.
    worthwhile = urgently or sum(exchange.size for exchange in dropped) >= keep // 2
    if assignment.stage.condenser == "noop" or not dropped or not worthwhile:
        return False

    def condensed(summary: str) -> Condensed:
        return Condensed(thread=assignment.thread, dropped=count, summary=summary)

    def record(reply: Reply, _: Measured | None) -> list[Condensed]:
        cut_off = "\n(This summary was cut off.)" if reply.finish == "length" else ""
        return [condensed(reply.text.strip() + cut_off if reply.text.strip() else thread.summary)]

    if assignment.stage.condenser == "summary":
        request = Request(
            model=assignment.model,
            messages=_summary_prompt(thread, dropped, budget),
            max_tokens=min(SUMMARY_TOKENS, assignment.stage.max_tokens),
            api_key=assignment.api_key,
        )
        try:
            await session.meter.complete(request, Purpose("condense", assignment.purpose.node), record)
        except ModelError as error:
            if error.kind != "too_long":
                raise
        else:
            return True
    await session.journal.append(condensed(thread.summary))
    return True


def _cut(exchanges: Sequence[Exchange], keep: int) -> int:
    """How many to drop so that about `keep` characters stay. The newest always does."""
    count, kept = len(exchanges) - 1, exchanges[-1].size
    while count > 0 and (kept := kept + exchanges[count - 1].size) <= keep:
        count -= 1
    return count


def _summary_prompt(thread: Thread, dropped: Sequence[Exchange], budget: int) -> list[Message]:
    total = sum(exchange.size for exchange in dropped) or 1
    parts = []
    for exchange in dropped:
        opening = exchange.opening
        lines = [f"User: {opening.text}" if isinstance(opening, Prompted) else f"Assistant: {opening.reply.text}"]
        for call in exchange.calls:
            result = exchange.results.get(call.id)
            lines.append(f"Called {call.name} {call.arguments}\nResult: {result.text if result else 'unknown'}")
        share = max(200, exchange.size * budget * 3 // (total * 2))
        parts.append("\n".join(lines)[:share])
    task = thread.task[0].opening
    sections = [
        as_data("the current task", task.text[-2000:]) if isinstance(task, Prompted) else "",
        as_data("the summary so far", thread.summary) if thread.summary else "",
        as_data("the history to summarise", "\n\n".join(parts)),
    ]
    return [
        {"role": "system", "content": instructions("condense")},
        {"role": "user", "content": "\n\n".join(filter(None, sections))},
    ]
