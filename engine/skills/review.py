"""An admin's decisions on skills. Nothing else can publish one."""

import difflib
import time
from dataclasses import dataclass

from sqlalchemy import Connection, update

from engine.requester import Requester
from engine.skills import library, packages, reports
from engine.skills.format import Skill, parse_as_written
from engine.skills.library import PENDING, State, Version
from engine.skills.reports import Reports
from engine.store.tables import skill_versions
from engine.values import Refusal
from purser_common.language import joined, phrase

MOST_LINES_COMPARED = 2000  # difflib's time grows with the square, so a longer file shows as replaced whole


@dataclass(frozen=True)
class Dossier:
    """A version with everything that its reviewer is shown."""

    version: Version
    replaces: Version | None  # the published one
    diff: str
    reports: Reports


def dossier(connection: Connection, by: Requester, name: str, number: int | None = None) -> Dossier:
    by.require_admin()
    version, live = library.get(connection, by, name, number), None
    if version.state != "published":
        live = library.published(connection, version.name)
    before = packages.contents(library.content(connection, live)) if live else {}
    diff = _diff(before, packages.contents(library.content(connection, version)))
    return Dossier(version, live, diff, reports.of(connection, by, version))


def submit(connection: Connection, by: Requester, skill: Skill) -> Version:
    """Imports a skill, as a draft like any other."""
    _begin_change(connection, by)
    for version in library.search(connection, skill.name, (*PENDING, "published")):
        if version.digest == skill.digest:
            raise Refusal(
                phrase("That is the same as {skill} ({standing}).", skill=version.label, standing=version.standing),
                code="duplicate_skill",
                name=version.name,
                number=version.number,
            )
    return library.add_draft(connection, skill, "imported", by.label)


def edit(connection: Connection, by: Requester, name: str, number: int, text: str) -> Version:
    """Makes a new draft with this SKILL.md and the same files. The earlier reports come along, and are stale."""
    _begin_change(connection, by)
    old = library.get(connection, by, name, number)
    skill = parse_as_written(text, library.content(connection, old).files, old.name)
    if skill.name != old.name:
        raise Refusal(phrase("An edit can't change the name: it must stay {name}.", name=old.name))
    if skill.digest == old.digest:
        raise Refusal(phrase("Nothing has changed."), code="unchanged")
    new, earlier = library.add_draft(connection, skill, "edited", by.label), reports.of(connection, by, old)
    for report in (earlier.safety, earlier.evaluation):
        if report and report.digest == old.digest:
            reports.record(connection, new, report)
    if old.state in PENDING:
        _set_state(connection, by, old, "rejected", f"Edited into v{new.number}.")
    return new


def approve(connection: Connection, by: Requester, name: str, number: int) -> Version:
    """Publishes a version, and retires the one that was published."""
    version = _pending(connection, by, name, number)
    if obstacle := reports.of(connection, by, version).obstacle:
        raise Refusal(
            phrase("{skill} can't be published: {obstacle}.", skill=version.label, obstacle=obstacle),
            code="cannot_publish",
            name=version.name,
            number=number,
        )
    if live := library.published(connection, version.name):
        _set_state(connection, by, live, "retired", f"Replaced by v{version.number}.")
    return _set_state(connection, by, version, "published")


def reject(connection: Connection, by: Requester, name: str, number: int, reason: str = "") -> Version:
    return _set_state(connection, by, _pending(connection, by, name, number), "rejected", reason)


def retire(connection: Connection, by: Requester, name: str) -> Version:
    """Withdraws the published version. Runs that already use it keep their copy."""
    _begin_change(connection, by)
    name = library.get(connection, by, name).name
    if not (live := library.published(connection, name)):
        raise Refusal(phrase("No version of {name} is published.", name=name))
    return _set_state(connection, by, live, "retired")


def roll_back(connection: Connection, by: Requester, name: str, number: int | None = None) -> Version:
    """Publishes a retired version again: by default the one before the published version."""
    _begin_change(connection, by)
    wanted = library.get(connection, by, name, number)
    live = library.published(connection, wanted.name)
    if number is None:
        retired = library.search(connection, wanted.name, ["retired"])
        if not (earlier := [version for version in retired if not live or version.number < live.number]):
            raise Refusal(
                phrase(
                    "No earlier version of {skill} was ever published. To stop its use, retire it.", skill=wanted.name
                )
            )
        wanted = earlier[0]
    if wanted.state != "retired":
        raise Refusal(
            phrase(
                "Only a retired version can come back, and the state of {skill} is {standing}.",
                skill=wanted.label,
                standing=wanted.standing,
            )
        )
    if live:
        _set_state(connection, by, live, "retired", f"Rolled back to v{wanted.number}.")
    return _set_state(connection, by, wanted, "published", "By a roll-back.")


def _begin_change(connection: Connection, by: Requester) -> None:
    by.require_admin()
    library.lock_skills(connection)


def _pending(connection: Connection, by: Requester, name: str, number: int) -> Version:
    _begin_change(connection, by)
    version = library.get(connection, by, name, number)
    if version.state not in PENDING:
        raise Refusal(
            joined(
                [
                    phrase("{skill} is already {state}.", skill=version.label, state=version.standing),
                    version.note.rstrip(),
                ]
            ),
            code="already_decided",
            state=version.state,
        )
    return version


def _set_state(connection: Connection, by: Requester, version: Version, state: State, note: str = "") -> Version:
    row = update(skill_versions).filter_by(name=version.name, number=version.number)
    connection.execute(row.values(state=state, decided_by=by.label, decided_at=time.time(), note=note))
    return library.get(connection, by, version.name, version.number)


def _diff(before: dict[str, bytes], after: dict[str, bytes]) -> str:
    lines: list[str] = []
    for path in dict.fromkeys([*after, *before]):
        old, new = before.get(path, b""), after.get(path, b"")
        if old == new:
            continue
        if b"\0" not in old + new:
            was, now = (data.decode(errors="replace").splitlines() for data in (old, new))
            whole = min(len(was), len(now)) > MOST_LINES_COMPARED
            for left, right in [([], now), (was, [])] if whole else [(was, now)]:
                lines += difflib.unified_diff(left, right, f"a/{path}", f"b/{path}", lineterm="")
        else:
            lines.append(f"Binary file {path}: {len(old):,} bytes before, {len(new):,} after")
    return "\n".join(lines)
