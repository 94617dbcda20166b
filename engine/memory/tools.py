"""The chat agent's tools for memory. A run has neither: it reads the web, so it may read memory but not write it."""

import re
from datetime import datetime, tzinfo
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from engine.agent.thread import Exchange, Thread
from engine.memory import curated, entries, past
from engine.memory.curated import FILES, LIMITS, Target
from engine.store import jobs
from engine.store.base import Store
from engine.store.jobs import Claim
from engine.store.locks import with_locks
from engine.tools.base import Result, Tool, ToolContext, ToolError
from engine.values import Refusal

# These tools' results hold nothing from outside.
_NO_OUTSIDE_TEXT = frozenset(
    {"memory", "start_task", "propose_schedule", "remind", "calculate", "think", "tasks", "ask_user", "stay_silent"}
)


class Change(BaseModel):
    action: Literal["add", "replace", "remove"]
    target: Target
    text: str = ""
    old: str = Field("", description="Words of the entry to replace or remove")


class MemoryTool(Tool[Change]):
    name = "memory"
    description = "Keep one short, lasting fact for later chats: about the person in user, other notes in memory."
    arguments = Change
    repeatable = True  # memory notes which calls have changed it
    deadline = None  # it only waits for the database, and its write would land after a time-out all the same

    def __init__(self, store: Store, conversation: Claim, owner: str, thread: Thread, said: str) -> None:
        """`said` is what the person typed or spoke in this turn."""
        self._store, self._conversation, self._owner = store, conversation, owner
        self._thread, self._said = thread, said

    def risky(self, arguments: Change, context: ToolContext) -> bool:
        """Asks for consent once the model has read outside text, unless it only adds the person's own words."""
        words = _words(arguments.text)
        # Chinese has no spaces, so there a part of a sentence is not a set of its "words".
        is_own = words <= _words(self._said) or arguments.text.strip().rstrip(".。") in self._said
        if arguments.action == "add" and words and is_own:
            return False
        return bool(self._thread.summary) or any(map(_from_outside, self._thread.visible))

    async def run(self, arguments: Change, context: ToolContext) -> Result:
        text = await self._store.write(with_locks(lambda c: self._apply(c, arguments, context.call_key)))
        return Result(f"Done. {FILES[arguments.target]}: {len(text):,} of {LIMITS[arguments.target]:,} characters.")

    def _apply(self, connection: Connection, change: Change, call_key: str) -> str:
        jobs.last_seq(connection, self._conversation.id, self._conversation.fence)  # a stopped turn changes nothing
        memory = curated.read_locked(connection, self._owner)
        before = memory.texts[change.target]
        if call_key in memory.last_calls:
            return before
        if self._thread.task[0].opening.at <= memory.forgotten_at:
            raise ToolError("The person has erased their memory since this message. Save nothing from it.")
        try:
            after = curated.write(connection, self._owner, change.target, _changed(before, change))
        except Refusal as refusal:
            # The prompt shows the file as it was when the turn began.
            raise ToolError(f"{refusal}\n{FILES[change.target]} is now:\n{before or '(empty)'}") from None
        curated.note_call(connection, self._owner, call_key)
        return after


def _changed(document: str, change: Change) -> str:
    text, old = curated.tidy(change.text), curated.tidy(change.old)
    if change.action == "add":
        return entries.add(document, text)
    if change.action == "remove":
        return entries.remove(document, old or text)
    if not old:
        raise Refusal("Give a few words of the entry to replace as `old`, and the whole new entry as `text`.")
    return entries.replace(document, old, text)


def _from_outside(exchange: Exchange) -> bool:
    if exchange.reply:
        return any(call.name not in _NO_OUTSIDE_TEXT and call.id in exchange.results for call in exchange.calls)
    return bool(exchange.images) or "<data about=" in exchange.text


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


class Keywords(BaseModel):
    query: str


class SearchPast(Tool[Keywords]):
    name = "search_past"
    description = "Search earlier conversations and runs by keywords."
    arguments = Keywords
    read_only = True

    def __init__(self, store: Store, owner: str, zone: tzinfo) -> None:
        self._store, self._owner, self._zone = store, owner, zone

    async def run(self, arguments: Keywords, context: ToolContext) -> Result:
        found = await self._store.read(lambda connection: past.search(connection, self._owner, arguments.query))
        parts = [self._shown(exchange) for exchange in found.exchanges] or ["Nothing was found."]
        if not found.complete:
            parts.append(f"Only the latest {past.MOST_SEARCHED:,} exchanges were searched.")
        return Result("\n\n".join(parts))

    def _shown(self, exchange: past.Exchange) -> str:
        where = f"run {exchange.run_id}" if exchange.run_id else "chat"
        when = datetime.fromtimestamp(exchange.at, self._zone)
        return f"{when:%Y-%m-%d %H:%M}, {where}\nAsked: {exchange.asked}\nAnswered: {exchange.answered}"
