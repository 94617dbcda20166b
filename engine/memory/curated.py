"""MEMORY.md and USER.md of each person and each group. Callers check who is asking."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, delete, or_, select, update

from engine.requester import Requester
from engine.store.base import insert_new
from engine.store.locks import lock
from engine.store.tables import memories, past
from engine.values import Refusal
from purser_common.language import phrase

Target = Literal["memory", "user"]

FILES: dict[Target, str] = {"memory": "MEMORY.md", "user": "USER.md"}
LIMITS: dict[Target, int] = {"memory": 4000, "user": 2000}  # in characters; every model call pays for them
LARGEST_FILE = 100_000  # bytes that are worth reading to import one
GROUP = "group:"
KEPT_CALLS = 50

_ROW = select(memories).where(memories.c.owner == bindparam("who"))
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")


@dataclass(frozen=True)
class Memory:
    texts: dict[Target, str]
    forgotten_at: float = 0
    last_calls: tuple[str, ...] = ()

    @property
    def files(self) -> dict[str, str]:
        return {FILES[target]: text for target, text in self.texts.items()}


def owner_of(requester: Requester) -> str:
    """Returns whose memory a request uses: the person's in a private chat, and otherwise the group's."""
    return requester.person if requester.private else GROUP + requester.place


def owners(connection: Connection) -> list[str]:
    """Everyone who has something in either file."""
    written = or_(memories.c.memory_md != "", memories.c.user_md != "")
    return list(connection.scalars(select(memories.c.owner).where(written).order_by(memories.c.owner)))


def read(connection: Connection, owner: str) -> Memory:
    if (row := connection.execute(_ROW, {"who": owner}).first()) is None:
        return Memory(dict.fromkeys(FILES, ""))
    return Memory({"memory": row.memory_md, "user": row.user_md}, row.forgotten_at, tuple(row.last_calls or ()))


def lock_memory(connection: Connection, *owners: str) -> None:
    """Keeps others from changing these owners' files and past. It comes after a job's lock."""
    lock(connection, *(f"memory {owner}" for owner in owners))


def read_locked(connection: Connection, owner: str) -> Memory:
    lock_memory(connection, owner)
    return read(connection, owner)


def write(connection: Connection, owner: str, target: Target, text: str, *, expected: str | None = None) -> str:
    """Replaces one file, and returns it as stored. An editor gives the text that it began with as `expected`."""
    text = tidy(text)
    if len(text) > LIMITS[target]:
        raise Refusal(
            phrase(
                "{file} would be {count} characters, and its limit is {limit}. Nothing was changed. Merge or"
                " shorten entries to make room.",
                file=FILES[target],
                count=len(text),
                limit=LIMITS[target],
            )
        )
    if expected is not None and tidy(expected) != read_locked(connection, owner).texts[target]:
        raise Refusal(phrase("{file} has changed since you opened it. Nothing was saved.", file=FILES[target]))
    _change(connection, owner, **{f"{target}_md": text})
    return text


def note_call(connection: Connection, owner: str, call_key: str) -> None:
    """Records a tool call that has changed the memory, so that a repeat after a crash changes nothing."""
    _change(connection, owner, last_calls=[*read_locked(connection, owner).last_calls, call_key][-KEPT_CALLS:])


def forget(connection: Connection, owner: str) -> None:
    """Erases both files and the searchable past. Conversations drop their history at their next turn."""
    read_locked(connection, owner)  # waits for a turn that is opening, whose prompt must be older than the erasure
    _change(connection, owner, memory_md="", user_md="", forgotten_at=time.time())
    connection.execute(delete(past).where(past.c.owner == owner))


def move_group(connection: Connection, old_place: str, new_place: str) -> None:
    old, new = GROUP + old_place, GROUP + new_place
    lock_memory(connection, old, new)
    if connection.execute(_ROW, {"who": new}).first() is None:
        connection.execute(update(memories).where(memories.c.owner == old).values(owner=new))
    connection.execute(update(past).where(past.c.owner == old).values(owner=new))


def target_named(name: str) -> Target | None:
    """Which file a name means, as it may be after a download: "user", "USER (1).md", "memory.md.txt"."""
    stem = PurePosixPath(name.replace("\\", "/")).name.lower()
    words = re.findall(r"[a-z]+", stem)
    meant = [target for target in FILES if target in words]
    return meant[0] if len(meant) == 1 else None


def targets_of(names: Sequence[str], chosen: Target | None = None) -> list[Target]:
    """Returns the file that each imported file replaces. `chosen` overrules the name of a single file."""
    targets = [chosen if chosen and len(names) == 1 else target_named(name) for name in names]
    if None in targets:
        raise Refusal(phrase("Which file is {name}? Name it MEMORY.md or USER.md.", name=names[targets.index(None)]))
    if len(set(targets)) < len(targets):
        raise Refusal(phrase("Give at most one MEMORY.md and one USER.md."))
    return list(filter(None, targets))


def decoded(name: str, data: bytes) -> str:
    """A file's text, in whichever encoding its editor saved it."""
    from engine.files.sources.formats import decode

    if len(data) > LARGEST_FILE:
        raise too_large(name)
    not_text = Refusal(phrase("{name} is not plain text. Save it as text or Markdown.", name=name))
    if data.startswith((b"{\\rtf", b"%PDF", b"PK\x03\x04")):
        raise not_text
    try:
        return decode(data)
    except Refusal:
        raise not_text from None


def too_large(name: str) -> Refusal:
    return Refusal(
        phrase(
            "{name} is far larger than memory can be: the limit is {limit} characters.",
            name=name,
            limit=max(LIMITS.values()),
        )
    )


def tidy(text: str) -> str:
    return _CONTROL.sub("", re.sub(r"\r\n?", "\n", text)).strip()


def _change(connection: Connection, owner: str, **values: Any) -> None:
    lock_memory(connection, owner)
    if not insert_new(connection, memories, owner=owner, **values):
        connection.execute(update(memories).where(memories.c.owner == owner).values(**values))
