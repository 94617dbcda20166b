"""Who may use Purser: the config's lists, and the people whom an admin has admitted or removed since."""

import hashlib
import hmac
import secrets
import time
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, func, select, update

from bot.config.schema import Config
from channels.messages import Address
from engine import questions
from engine.schema.limit import Subject
from engine.store import facts
from engine.store.base import ensure_row
from engine.store.locks import exclude_all, lock
from engine.store.prepared import Prepared, Query
from engine.store.tables import people
from engine.values import Refusal, new_id
from purser_common.language import phrase

Role = Literal["admin", "member"]

ADMIN_CODE_FACT = "admin_code"
ADMIN_CODE_SECONDS = 24 * 3600
MOST_NEW_STRANGERS_A_DAY = 50  # beyond that they get silence, so that strangers can't flood the admins

_PERSON = Prepared(select(people).where(people.c.person == bindparam("who")))
_CHANGE = Prepared(update(people).where(people.c.person == bindparam("who")))


@dataclass(frozen=True)
class Person:
    person: str
    name: str = ""
    role: str | None = None
    pairing_code: str | None = None
    daily_cap: int | None = None
    timezone: str | None = None
    created_at: float = 0

    @property
    def label(self) -> str:
        return self.name or self.person


def find(connection: Connection, person: str) -> Person:
    row = _PERSON.recall_first(connection, who=person)
    return Person(**row._asdict()) if row else Person(person)


def query(person: str) -> Query:
    """What `find` reads, for `read_ahead`."""
    return _PERSON, {"who": person}


def everyone(connection: Connection) -> list[Person]:
    return [Person(**row._mapping) for row in connection.execute(select(people).order_by(people.c.person))]


def full_id(connection: Connection, who: str) -> str:
    """Puts the channel before a bare id, if just one known person has that id."""
    same = [found.person for found in everyone(connection) if found.person.partition(":")[2] == who.strip()]
    return same[0] if len(same) == 1 else who.strip()


def role(
    connection: Connection, config: Config, person: str, chat: str | None = None
) -> Role | Literal["removed"] | None:
    """A person's role in `chat`, or None for a stranger.

    The config's admins are admins whatever is stored, so that nobody can lock the owner out.
    """
    channel, _, own_id = person.partition(":")
    lists, stored = config.allow_list(channel), find(connection, person).role
    if channel == "terminal" or own_id in lists.admins or stored == "admin":
        return "admin"
    if stored == "removed":
        return "removed"
    if stored == "member" or own_id in lists.allow or chat in lists.allow_chats:
        return "member"
    former_chat = chat and lists.allow_chats and facts.get(connection, f"moved_from:{channel}:{chat}")
    return "member" if former_chat in lists.allow_chats else None


def admins(connection: Connection, config: Config) -> list[Address]:
    """The private chat of each admin."""
    listed = [
        f"{channel}:{admin}" for channel in config.channel_settings for admin in config.allow_list(channel).admins
    ]
    stored = connection.scalars(select(people.c.person).where(people.c.role == "admin"))
    chats = [private_chat(person) for person in dict.fromkeys([*listed, *stored])]
    return [chat for chat in chats if chat.channel in config.channel_settings]


def private_chat(person: str) -> Address:
    channel, _, own_id = person.partition(":")
    return Address(channel=channel, chat=own_id)


def lock_roles(connection: Connection) -> None:
    """Keeps everyone's role and every code as they are. They change seldom, so one lock serves for all."""
    lock(connection, "roles")


def change(connection: Connection, person: str, **values: Any) -> None:
    """Sets columns of a person's row, which is made if there is none."""
    if "daily_cap" in values:
        exclude_all(connection)  # or a job could begin to wait at the old cap, unseen
    ensure_row(connection, people, person=person, created_at=time.time())
    if values:
        _CHANGE.send(connection, who=person, **values)
    if "daily_cap" in values:
        questions.limit_was_set(connection, Subject("user", person), "day")


def start_pairing(connection: Connection, person: str, name: str) -> str | None:
    """Returns a new pairing code, or None if the person already has a role or too many strangers came today."""
    lock_roles(connection)
    recent = select(func.count()).where(people.c.role == "pending", people.c.created_at > time.time() - 86_400)
    if find(connection, person).role or connection.execute(recent).scalar_one() >= MOST_NEW_STRANGERS_A_DAY:
        return None
    code = new_id(8).upper()
    change(connection, person, name=name, role="pending", pairing_code=code)
    return code


def pairing(connection: Connection, code: str) -> Person:
    lock_roles(connection)
    row = connection.execute(select(people).where(people.c.pairing_code == code.strip().upper())).first()
    if row is None:
        raise Refusal(
            phrase("Nobody is waiting with that code. It may have been settled already."), code="unknown_pairing_code"
        )
    return Person(**row._mapping)


def new_admin_code(connection: Connection) -> str:
    """Returns a code that makes an admin of whoever sends it first. Its hash replaces that of any earlier code."""
    lock_roles(connection)
    code = secrets.token_hex(12)
    facts.put(connection, ADMIN_CODE_FACT, f"{_hashed(code)} {time.time() + ADMIN_CODE_SECONDS}")
    return code


def is_admin_code(connection: Connection, code: str) -> bool:
    lock_roles(connection)
    digest, _, expires_at = (facts.get(connection, ADMIN_CODE_FACT) or "none 0").partition(" ")
    return hmac.compare_digest(digest, _hashed(code.strip())) and time.time() <= float(expires_at)


def redeem_admin_code(connection: Connection, code: str, person: str, name: str) -> bool:
    if not is_admin_code(connection, code):
        return False
    facts.put(connection, ADMIN_CODE_FACT, None)
    change(connection, person, name=name, role="admin", pairing_code=None)
    return True


def _hashed(code: str) -> str:
    return hashlib.sha256(code.encode(errors="replace")).hexdigest()
