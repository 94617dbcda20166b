"""Skills and their versions. A version's content never changes; `review` moves it from state to state."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, bindparam, func, insert, select

from engine.requester import Requester
from engine.skills.format import Skill, as_name, parse
from engine.store.base import insert_new
from engine.store.locks import lock
from engine.store.prepared import Prepared
from engine.store.tables import skill_files, skill_versions
from engine.values import Refusal, did_you_mean, new_id
from purser_common.language import joined, phrase

State = Literal["draft", "in_review", "published", "rejected", "retired"]
Origin = Literal["learnt", "imported", "edited"]
PENDING: tuple[State, ...] = ("draft", "in_review")

_VERSIONS = select(skill_versions).order_by(skill_versions.c.name, skill_versions.c.number.desc())
_DESCRIPTIONS = Prepared(
    select(skill_versions.c.name, skill_versions.c.description)
    .where(skill_versions.c.state.in_(bindparam("states", expanding=True)))
    .order_by(skill_versions.c.name, skill_versions.c.number)
)


_STANDINGS = {
    # Translators: the states of a version of a skill.
    "draft": phrase("draft"),
    "in_review": phrase("in review"),
    "published": phrase("published"),
    "rejected": phrase("rejected"),
    "retired": phrase("retired"),
}


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    state: State
    description: str
    text: str
    digest: str  # of the text and the files
    origin: Origin
    author: str
    job_id: str
    created_at: float
    decided_by: str
    decided_at: float | None
    note: str

    @property
    def label(self) -> str:
        return f"{self.name} v{self.number}"

    @property
    def standing(self) -> str:
        """The state as words, such as "in review"."""
        return _STANDINGS[self.state]


def listed(connection: Connection, by: Requester, name: str | None = None) -> list[Version]:
    """Lists the versions that `by` may see, by name and newest first. Only admins see unpublished ones."""
    return search(connection, None if name is None else as_name(name), () if by.admin else ("published",))


def get(connection: Connection, by: Requester, name: str, number: int | None = None) -> Version:
    """Returns a version that `by` may see: by default the newest. Raises Refusal."""
    if not (versions := listed(connection, by, name)):
        known = {version.name for version in listed(connection, by)}
        named = as_name(name)
        missing = phrase("There is no skill named {name}.", name=named) if named else phrase("There is no such skill.")
        raise Refusal(
            joined([missing, did_you_mean(name, known)], ""),
            code="no_such_skill",
            name=named,
        )
    for version in versions:
        if number in (None, version.number):
            return version
    raise Refusal(
        phrase("{name} has no version {number}.", name=versions[0].name, number=str(number)),
        code="no_such_version",
        name=versions[0].name,
        number=number,
    )


# The functions below are for the engine's own use, and check no permissions.


def search(connection: Connection, name: str | None = None, states: Sequence[State] = ()) -> list[Version]:
    query = _VERSIONS if name is None else _VERSIONS.where(skill_versions.c.name == name)
    if states:
        query = query.where(skill_versions.c.state.in_(states))
    return [Version(**row._mapping) for row in connection.execute(query)]


def published(connection: Connection, name: str) -> Version | None:
    return next(iter(search(connection, name, ["published"])), None)


def descriptions(connection: Connection, states: Sequence[State] = ("published",)) -> dict[str, str]:
    return {row.name: row.description for row in _DESCRIPTIONS.all(connection, states=tuple(states))}


def content(connection: Connection, version: Version) -> Skill:
    rows = connection.execute(select(skill_files).filter_by(digest=version.digest).order_by(skill_files.c.path))
    return parse(version.text, {row.path: row.data for row in rows})


def lock_skills(connection: Connection) -> None:
    """Keeps every version and report as it is. Only admins and learning change them, so one lock serves for all."""
    lock(connection, "skills")


def add_draft(connection: Connection, skill: Skill, origin: Origin, author: str, job_id: str | None = None) -> Version:
    lock_skills(connection)
    last = connection.scalar(select(func.max(skill_versions.c.number)).where(skill_versions.c.name == skill.name))
    row = {name: getattr(skill, name) for name in ("name", "description", "text", "digest")}
    row |= {"number": (last or 0) + 1, "state": "draft", "origin": origin, "author": author}
    connection.execute(insert(skill_versions), {**row, "job_id": job_id or new_id(), "created_at": time.time()})
    for path, data in skill.files.items():
        insert_new(connection, skill_files, digest=row["digest"], path=path, data=data)
    return search(connection, skill.name)[0]
