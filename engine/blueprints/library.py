"""Stored blueprints. Each change is a new revision, and old ones stay. Changes are rare, so each runs alone."""

import hashlib
import json
import re
import time
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.resources import files
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from engine.schema.blueprint import Blueprint, read_stored
from engine.store import facts
from engine.store.base import Topic, signal
from engine.store.locks import exclude_all
from engine.store.prepared import Prepared
from engine.store.tables import blueprints, revisions
from engine.values import Refusal, did_you_mean, new_id
from purser_common.language import joined, phrase

DEFAULT = "default"
QUICK = "quick"
Data = dict[str, Any]  # only the keys that someone set

_CURRENT = select(blueprints, revisions.c.data, revisions.c.origin).join(
    revisions, (revisions.c.blueprint_id == blueprints.c.id) & (revisions.c.number == blueprints.c.revision)
)
_BY_ID = Prepared(_CURRENT.where(blueprints.c.id == bindparam("wanted")))
_BY_NAME = Prepared(_CURRENT.where(blueprints.c.name == bindparam("wanted")))


@dataclass(frozen=True)
class Revision:
    id: str
    name: str
    number: int
    archived: bool
    origin: str  # "shipped", "config" or "saved"
    text: str  # JSON

    @property
    def data(self) -> Data:
        return dict(json.loads(self.text))

    @property
    def blueprint(self) -> Blueprint:
        return _parsed(self.text)


@lru_cache(maxsize=64)
def _parsed(text: str) -> Blueprint:
    return read_stored(json.loads(text))


def shipped() -> dict[str, Data]:
    found = (file for file in files(__package__).joinpath("shipped").iterdir() if file.name.endswith(".toml"))
    return {file.name.removesuffix(".toml"): tomllib.loads(file.read_text(encoding="utf-8")) for file in found}


def merged(base: Data, changes: Data) -> Data:
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if nested else value
    return result


def as_data(blueprint: Blueprint) -> Data:
    """The keys that are set, in the form that is stored."""
    return blueprint.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def declared(configured: Mapping[str, Blueprint]) -> dict[str, Data]:
    """The shipped blueprints and the config's. The config's keys are merged into a shipped blueprint of that name."""
    data = shipped()
    for name, given in configured.items():
        # Release 0.1.0 shipped no `quick`, so a config may have one of its own, which must not turn direct.
        base = {} if valid_name(name) == QUICK else data.get(valid_name(name), {})
        data[valid_name(name)] = merged(base, as_data(given))
    if QUICK not in map(valid_name, configured):
        # It follows the config's default blueprint, or /quick would get round the guards that were set there.
        data[QUICK] = merged(data[DEFAULT], data[QUICK])
    return data


def sync(connection: Connection, configured: Mapping[str, Blueprint]) -> None:
    """Stores each declared blueprint whose text has changed since the last sync. Until then, a saved edit stands."""
    if not (changed := _changed(connection, configured)):
        return
    exclude_all(connection)
    for revision in unsynced(connection, configured):
        if revision.number == 1:
            create(connection, revision.name, revision.data, revision.origin)
        else:
            save(connection, revision, revision.data, revision.origin)
    for name, data in changed.items():
        facts.put(connection, f"blueprint:{name}", _digest(data))


def unsynced(connection: Connection, configured: Mapping[str, Blueprint]) -> list[Revision]:
    """The revisions that `sync` would store. A blueprint that is not stored yet has an empty id."""
    in_config, found = set(map(valid_name, configured)), []
    for name, data in _changed(connection, configured).items():
        origin, text = "config" if name in in_config else "shipped", json.dumps(data)
        stored = _find(connection, _BY_NAME, name)
        if stored is None:
            found.append(Revision("", name, 1, archived=False, origin=origin, text=text))
        elif origin == "config" or stored.origin != "saved":  # an upgrade never overwrites someone's edit
            found.append(replace(stored, number=stored.number + 1, origin=origin, text=text))
    return found


def _changed(connection: Connection, configured: Mapping[str, Blueprint]) -> dict[str, Data]:
    return {
        name: data
        for name, data in declared(configured).items()
        if facts.get(connection, f"blueprint:{name}") != _digest(data)
    }


def _digest(data: Data) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def listed(connection: Connection, *, archived: bool = False) -> list[Revision]:
    rows = connection.execute(_CURRENT.where(blueprints.c.archived == archived).order_by(blueprints.c.name))
    return [_revision(row) for row in rows]


def named(connection: Connection, name: str, number: int | None = None) -> Revision:
    """The newest revision of a blueprint, or the revision with that number."""
    found = _find(connection, _BY_NAME, name.strip().lower())
    if found is None:
        advice = did_you_mean(name, [revision.name for revision in listed(connection)])
        raise Refusal(
            joined([phrase("There is no blueprint named {name}.", name=name[:60]), advice], ""),
            code="no_such_blueprint",
            name=name[:60],
        )
    if number in (None, found.number):
        return found
    row = connection.execute(select(revisions).filter_by(blueprint_id=found.id, number=number)).first()
    if row is None:
        text = phrase("{name} has revisions 1 to {number}.", name=found.name, number=str(found.number))
        raise Refusal(text, code="no_such_revision", name=found.name, newest=found.number)
    return Revision(found.id, found.name, row.number, found.archived, row.origin, row.data)


def current(connection: Connection, blueprint_id: str | None) -> Revision:
    """The newest revision of the blueprint with this id, or else of the default blueprint."""
    return (_find(connection, _BY_ID, blueprint_id) if blueprint_id else None) or named(connection, DEFAULT)


def history(connection: Connection, of: Revision) -> Sequence[Any]:
    """The `number`, `origin` and `created_at` of each of a blueprint's revisions, newest first."""
    query = select(revisions.c.number, revisions.c.origin, revisions.c.created_at).filter_by(blueprint_id=of.id)
    return connection.execute(query.order_by(revisions.c.number.desc())).all()


def usable(revision: Revision) -> Revision:
    """Returns the revision, or raises Refusal if its blueprint is archived."""
    if revision.archived:
        text = phrase(
            "The blueprint {blueprint} is archived and takes no new runs. Choose another.", blueprint=revision.name
        )
        raise Refusal(text, code="blueprint_archived", name=revision.name)
    return revision


def create(connection: Connection, name: str, data: Data, origin: str = "saved") -> Revision:
    exclude_all(connection)
    name = _free_name(connection, name)
    blueprint_id = new_id()
    connection.execute(insert(blueprints).values(id=blueprint_id, name=name, revision=0))
    return save(connection, Revision(blueprint_id, name, 0, archived=False, origin=origin, text=""), data, origin)


def save(connection: Connection, of: Revision, data: Data, origin: str = "saved") -> Revision:
    exclude_all(connection)
    text = json.dumps(data)
    raised = update(blueprints).filter_by(id=of.id).values(revision=blueprints.c.revision + 1)
    number = connection.execute(raised.returning(blueprints.c.revision)).scalar_one()
    row = {"blueprint_id": of.id, "number": number, "origin": origin, "data": text, "created_at": time.time()}
    connection.execute(insert(revisions).values(row))
    return Revision(of.id, of.name, number, of.archived, origin, text)


def rename(connection: Connection, name: str, new_name: str) -> None:
    exclude_all(connection)
    found = named(connection, name)
    if found.name == DEFAULT:
        text = phrase("Chats fall back on the blueprint named default, so it keeps that name. Copy it instead.")
        raise Refusal(text, code="default_keeps_its_name")
    connection.execute(update(blueprints).filter_by(id=found.id).values(name=_free_name(connection, new_name)))


def set_archived(connection: Connection, name: str, archived: bool) -> None:
    exclude_all(connection)
    connection.execute(update(blueprints).filter_by(id=named(connection, name).id).values(archived=archived))
    signal(connection, Topic.SCHEDULE)


def valid_name(name: str) -> str:
    """Returns the name in lower case, or raises Refusal."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name := name.strip().lower()):
        raise Refusal(
            phrase("A blueprint's name is 1 to 40 letters, digits, hyphens or underscores."), code="invalid_name"
        )
    return name


def _free_name(connection: Connection, name: str) -> str:
    if taken := _find(connection, _BY_NAME, name := valid_name(name)):
        text = f"There is already {'an archived' if taken.archived else 'a'} blueprint named {name}."
        raise Refusal(text, code="name_taken", name=name)
    return name


def _find(connection: Connection, query: Prepared, key: str) -> Revision | None:
    row = query.recall_first(connection, wanted=key)
    return _revision(row) if row else None


def _revision(row: Any) -> Revision:
    return Revision(row.id, row.name, row.revision, row.archived, row.origin, row.data)
