"""Sign-in links, sessions and API tokens. Each secret is shown once, and only its hash is stored."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnElement, Connection, delete, insert, or_, select, update

from engine.store.locks import lock, of_person
from engine.store.tables import credentials
from engine.values import Refusal, new_id

Kind = Literal["link", "session", "token"]

LINK_SECONDS = 600
TOKEN_PREFIX = "purser_"  # lets a secret scanner recognise one
LONGEST_LABEL = 60
MOST_TOKENS = 50  # for one person

_SHOWN = select(*(column for column in credentials.c if column.name != "digest"))


@dataclass(frozen=True)
class Credential:
    id: str
    kind: Kind
    person: str
    chat: str | None
    label: str
    created_at: float
    expires_at: float | None
    used_at: float | None


def new_link(connection: Connection, person: str, chat: str | None, now: float) -> str:
    connection.execute(delete(credentials).where(credentials.c.expires_at <= now))
    return _issue(connection, "link", person, now, chat=chat, expires_at=now + LINK_SECONDS)


def new_session(connection: Connection, link: Credential, now: float, seconds: float) -> str:
    """Exchanges a link for a session, and returns the session's secret."""
    if not revoke(connection, link.id):
        raise Refusal("That link has just been used.", code="link_used")
    return _issue(connection, "session", link.person, now, chat=link.chat, expires_at=now + seconds)


def new_token(connection: Connection, person: str, label: str, now: float) -> str:
    if not 0 < len(label := label.strip()) <= LONGEST_LABEL or not label.isprintable():
        raise Refusal(
            f"Give the token a name of 1 to {LONGEST_LABEL} characters, such as what will use it.",
            code="invalid_token_name",
            longest=LONGEST_LABEL,
        )
    lock(connection, of_person(person))
    if len(tokens(connection, person)) >= MOST_TOKENS:
        raise Refusal(
            f"One person can have {MOST_TOKENS} tokens. Revoke one first.", code="too_many_tokens", most=MOST_TOKENS
        )
    return _issue(connection, "token", person, now, label=label)


def find(connection: Connection, kind: Kind, secret: str, now: float) -> Credential | None:
    row = connection.execute(_SHOWN.filter_by(kind=kind, digest=digest(secret)).where(_valid_at(now))).first()
    return Credential(**row._mapping) if row else None


def tokens(connection: Connection, person: str | None = None) -> list[Credential]:
    query = _SHOWN.filter_by(kind="token", **({"person": person} if person else {})).order_by(credentials.c.created_at)
    return [Credential(**row._mapping) for row in connection.execute(query)]


def unexpired(connection: Connection, now: float, person: str | None = None) -> list[Credential]:
    """The links, sessions and tokens of one person, or of everyone."""
    query = _SHOWN.filter_by(**({"person": person} if person else {})).where(_valid_at(now))
    return [Credential(**row._mapping) for row in connection.execute(query)]


def chats(connection: Connection, person: str) -> list[str | None]:
    """The chats that a person's credentials were asked for in. None stands for the console or the command line."""
    return list(connection.scalars(select(credentials.c.chat).filter_by(person=person).distinct()))


def note_use(connection: Connection, credential_id: str, now: float) -> None:
    connection.execute(update(credentials).filter_by(id=credential_id).values(used_at=now))


def revoke(connection: Connection, credential_id: str) -> bool:
    return connection.execute(delete(credentials).filter_by(id=credential_id)).rowcount > 0


def revoke_all(connection: Connection, person: str) -> None:
    connection.execute(delete(credentials).filter_by(person=person))


def end_sessions(connection: Connection, person: str) -> None:
    connection.execute(delete(credentials).filter_by(person=person).where(credentials.c.kind != "token"))


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _valid_at(now: float) -> ColumnElement[bool]:
    return or_(credentials.c.expires_at.is_(None), credentials.c.expires_at > now)


def _issue(connection: Connection, kind: Kind, person: str, now: float, **more: object) -> str:
    # Hex, because chats read an underscore or a hyphen in a link as markup.
    secret = (TOKEN_PREFIX if kind == "token" else "") + secrets.token_hex(24)
    row = {"id": new_id(), "digest": digest(secret), "kind": kind, "person": person, "created_at": now, **more}
    connection.execute(insert(credentials).values(row))
    return secret
