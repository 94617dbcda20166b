"""Keeps a restore from undoing removals and revocations, by reading them from the data that the restore replaces."""

import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from sqlalchemy import Connection, NullPool, create_engine, delete, func, inspect, select
from sqlalchemy.exc import DatabaseError

from bot.actions.backup.moving import DATABASE
from bot.records import audit, credentials, people
from engine.requester import Requester
from engine.store import facts
from engine.store import tables as t
from engine.tools.mcp import grants
from engine.values import Refusal, Value

_UNREADABLE = (OSError, sqlite3.Error, DatabaseError, BadZipFile, zlib.error, EOFError, KeyError)


class Revocations(Value):
    """What a restore took over from later data."""

    sources: tuple[str, ...] = ()  # the later data that was read
    removed: tuple[str, ...] = ()  # people
    demoted: tuple[str, ...] = ()
    erased: tuple[str, ...] = ()  # their data is back, but not their admission
    tokens: int = 0
    keys: int = 0
    sign_ins: int = 0  # to MCP servers


@dataclass(frozen=True)
class _Later:
    """Who and what was let in, according to a later state of the database."""

    people: dict[str, Any]
    credential_ids: set[str]
    sealed_keys: set[bytes]
    grant_ids: set[str]
    admin_code: str | None
    erasures: int  # how many there have been in all


def likely_places(data_dir: Path, backed_up_from: Path) -> Iterator[Path]:
    """Where the replaced database may be: in the folder that was backed up, in a renamed folder, or moved aside."""
    yield backed_up_from / DATABASE
    yield from sorted(data_dir.parent.glob(f"*/{DATABASE}"))
    yield from sorted(data_dir.glob(f"[!.]*/{DATABASE}"))
    yield from sorted(path for path in data_dir.glob(f"{DATABASE}*") if not path.name.endswith(("-wal", "-shm")))


def carry_over(
    restored: Connection, by: Requester, places: list[Path], named: Path | None, scratch: Path
) -> Revocations:
    """Repeats in `restored` the removals and revocations that later data shows.

    `named` is a data folder, a database or a backup that the operator gave, and has to be usable. Of `places`, those
    that hold no later state of the same installation are passed over.
    """
    found: dict[str, _Later] = {}
    if named:
        found[str(named)] = _read_named(restored, named, scratch)
    for place in dict.fromkeys(map(os.path.realpath, filter(os.path.isfile, places))):
        with suppress(*_UNREADABLE):
            if later := _read(restored, Path(place)):
                found[place] = later
    if not found:
        return Revocations()
    return _apply(restored, by, list(found.values())).model_copy(update={"sources": tuple(found)})


def _read_named(restored: Connection, named: Path, scratch: Path) -> _Later:
    try:
        database = named / DATABASE if named.is_dir() else named
        if named.suffix.lower() == ".zip":
            database = scratch / "later.db"
            with ZipFile(named) as archive, archive.open(DATABASE) as packed, database.open("wb") as file:
                shutil.copyfileobj(packed, file)
        later = _read(restored, database)
    except _UNREADABLE:
        raise Refusal(
            f"{named} holds no readable database of Purser's. Nothing was restored.", code="unreadable_old_data"
        ) from None
    if later is None:
        raise Refusal(
            f"{named} is older than this backup, or from another installation. Nothing was restored.",
            code="unrelated_old_data",
        )
    return later


def _read(restored: Connection, database: Path) -> _Later | None:
    """Reads a database without changing it. Returns None unless it continues the restored one's history."""
    uri = f"{database.absolute().as_uri()}?mode=ro"
    engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=NullPool)
    with engine.connect() as other:
        if not _continues(other, restored):
            return None
        return _Later(
            {row.person: row for row in other.execute(select(*t.people.c["person", "role", "created_at"]))},
            set(other.scalars(select(t.credentials.c.id))),
            set(other.scalars(select(t.personal_keys.c.sealed))),
            set(other.scalars(select(t.grants.c.id)) if inspect(other).has_table(t.grants.name) else ()),
            facts.get(other, people.ADMIN_CODE_FACT),
            _erasures(other),
        )


def _continues(other: Connection, restored: Connection) -> bool:
    """Whether `other` has the restored database's newest blueprint revision and audit entry, by their exact times.

    Neither is ever deleted. Every new token and session has an audit entry, so one that `other` lacks was revoked.
    """
    newest = (
        select(*t.revisions.c["blueprint_id", "number", "created_at"]).order_by(t.revisions.c.created_at.desc()),
        select(*t.audit.c["id", "at"]).order_by(t.audit.c.id.desc()),
    )
    marks = [(query, row) for query in newest if (row := restored.execute(query.limit(1)).first())]
    return bool(marks) and all(other.execute(query.filter_by(**row._mapping)).first() for query, row in marks)


def _erasures(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(t.audit.c.action == audit.ERASED_A_PERSON)).scalar_one()


def _apply(restored: Connection, by: Requester, laters: list[_Later]) -> Revocations:
    removed, demoted, erased = [], [], []
    known = {found.person: found for found in people.everyone(restored)}
    with_erasures = [later for later in laters if later.erasures > _erasures(restored)]
    for person in sorted({*known, *(person for later in laters for person in later.people)}):
        before = known.get(person)
        role = before.role if before else None
        later_roles = {later.people[person].role for later in laters if person in later.people}
        # An erasure deletes a person's row. If there is one again, it has a new time.
        rows_since = [later.people.get(person) for later in with_erasures]
        if before and any(row is None or row.created_at != before.created_at for row in rows_since):
            erased.append(person)
        if "removed" in later_roles and role != "removed":
            removed.append(person)
            _set_role(restored, by, person, "removed", "stays removed")
        elif role in ("admin", "member") and person in erased and not later_roles & {"admin", "member"}:
            _set_role(restored, by, person, None, "is not admitted again")
        elif role == "admin" and "member" in later_roles:
            demoted.append(person)
            _set_role(restored, by, person, "member", "stays a member")

    tokens = 0
    for row in restored.execute(select(t.credentials)).all():
        if row.person in removed or any(row.id not in later.credential_ids for later in laters):
            credentials.revoke(restored, row.id)
            if row.kind == "token":
                tokens += 1
                audit.record(restored, by, "revoked an API token", row.label, f"of {row.person}")
    kept_keys = set.intersection(*(later.sealed_keys for later in laters))
    keys = restored.execute(delete(t.personal_keys).where(t.personal_keys.c.sealed.not_in(kept_keys))).rowcount
    ended = [one for one in grants.everyones(restored) if any(one.id not in later.grant_ids for later in laters)]
    for grant in ended:
        grants.end(restored, grant.owner, grant.server)
    if any(later.admin_code != facts.get(restored, people.ADMIN_CODE_FACT) for later in laters):
        facts.put(restored, people.ADMIN_CODE_FACT, None)
    return Revocations(
        removed=tuple(removed),
        demoted=tuple(demoted),
        erased=tuple(erased),
        tokens=tokens,
        keys=keys,
        sign_ins=len(ended),
    )


def _set_role(restored: Connection, by: Requester, person: str, role: str | None, outcome: str) -> None:
    people.change(restored, person, role=role, pairing_code=None)
    audit.record(restored, by, audit.CHANGED_A_PERSON, person, f"{person} {outcome} after a restore.")
