"""Reading, changing and choosing blueprints.

A change takes two steps: `check` makes a Draft, which can take seconds, and `create` or `save` stores it. Copying,
importing and rolling back differ only in where the draft's data comes from.
"""

import asyncio
import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection

from bot.actions.context import Context
from bot.config import syntax, validation
from bot.config.errors import Form, InvalidSettings
from bot.config.masked import unmasked
from bot.config.schema import Config
from bot.errors import Conflict, Missing
from bot.records import audit, chats
from channels.messages import Address
from engine.blueprints import library
from engine.blueprints.library import Data, Revision
from engine.budget import named
from engine.requester import Requester
from engine.schema.blueprint import read_stored
from engine.services import Services
from engine.values import Refusal
from engine.wiring import blueprint_review


@dataclass(frozen=True)
class Review:
    """What an admin should know about a blueprint that is stored, or may be."""

    problems: dict[str, str]  # each key that can't work, with the reason
    unsupported: dict[str, str]  # each attached tool that its stage's model can't use, with the reason
    cap_warning: str | None


@dataclass(frozen=True)
class Draft:
    """A blueprint's data that has passed `check`."""

    data: Data
    review: Review


def get(connection: Connection, name: str, number: int | None = None) -> Revision:
    """The newest revision of a blueprint, or the revision with that number. Raises Missing."""
    try:
        return library.named(connection, name, number)
    except Refusal as refusal:
        raise Missing(str(refusal), code=refusal.code, **refusal.params) from None


def listed(context: Context, by: Requester, *, archived: bool = False, after_sync: bool = False) -> list[Revision]:
    """The blueprints in use, or the archived ones. `after_sync` includes what the next start takes from the config."""
    found = library.listed(context.connection, archived=archived)
    by_name = {one.name: one for one in (*found, *_unsynced(context, after_sync)) if one.archived == archived}
    return [by_name[name] for name in sorted(by_name)]


def show(
    context: Context, by: Requester, name: str, number: int | None = None, *, after_sync: bool = False
) -> Revision:
    """One revision, by default the newest. `after_sync` is as for `listed`."""
    for revision in _unsynced(context, after_sync):
        if revision.name == name.strip().lower() and number in (None, revision.number):
            return revision
    return get(context.connection, name, number)


def _unsynced(context: Context, wanted: bool) -> list[Revision]:
    return library.unsynced(context.connection, context.config.blueprints) if wanted else []


def history(context: Context, by: Requester, of: Revision) -> Sequence[Any]:
    return library.history(context.connection, of)


def read_toml(text: str, source: str, name: str, *, replaces: bool) -> tuple[Data, syntax.Lines]:
    """Parses a file that is to become the blueprint `name`. `source` is what a refusal calls the file.

    The keys may be at the top of the file, or under [blueprints.NAME] as in the config. A file that `replaces`
    a blueprint must set at least one key, or it would reset them all.
    """
    text = text.removeprefix("\ufeff")
    data, prefix = _blueprint_in(syntax.parsed(text, source), source, name)
    if not text.strip() or (replaces and not data):
        raise Refusal(f"{source} is empty. Nothing was saved.", code="empty_file")
    if replaces and not _sets_a_key(data):
        raise Refusal(f"{source} has only headings, and sets no key. Nothing was saved.", code="empty_file")
    return data, syntax.Lines(text, inside=prefix)


def _sets_a_key(data: Data) -> bool:
    return any(not isinstance(value, dict) or _sets_a_key(value) for value in data.values())


def _blueprint_in(data: Data, source: str, name: str) -> tuple[Data, str]:
    """The blueprint's keys in a parsed file, and the prefix that they have there."""
    sections = data.get("blueprints") if len(data) == 1 else None
    if not (sections and isinstance(sections, dict) and all(isinstance(one, dict) for one in sections.values())):
        return data, ""
    chosen = next((key for key in sections if len(sections) == 1 or key.lower() == name.strip().lower()), None)
    if chosen is None:
        names = ", ".join(sections)
        raise Refusal(f"{source} has several blueprints ({names}). Leave only one in it.", code="several_blueprints")
    return sections[chosen], f"blueprints.{chosen}."


async def check(
    config: Config,
    services: Services,
    data: Data,
    *,
    before: Revision | None = None,
    form: Form = "toml",
    lines: syntax.Lines | None = None,
) -> Draft:
    """Checks a blueprint's data, or raises InvalidSettings. With `lines`, each reason ends in its line number.

    `before` is the revision that the data replaces or copies. The problems that it had are let through, and the
    secrets that were shown masked are taken from it.
    """
    stored = before.data if before else None

    def work() -> Draft:
        checked = validation.checked_change(config, services, stored, unmasked(data, stored, services.mask), form)
        return Draft(checked, review(config, services, checked))

    try:
        return await asyncio.to_thread(work)  # asking litellm what a model accepts could hold up the chats
    except InvalidSettings as invalid:
        if lines is None:
            raise
        problems = invalid.problems.items()
        numbered = {key: f"{why} (line {number})" if (number := lines.of(key)) else why for key, why in problems}
        raise InvalidSettings(numbered) from None


def review(config: Config, services: Services, data: Data) -> Review:
    """Finds what in a stored blueprint won't work with this config."""
    try:
        blueprint = read_stored(data)
    except ValidationError as error:
        return Review({".".join(map(str, one["loc"])): one["msg"] for one in error.errors()}, {}, None)
    return Review(
        validation.problems(config, services, blueprint),
        blueprint_review.unsupported(services, blueprint),
        blueprint_review.cap_warning(services, blueprint),
    )


def create(context: Context, by: Requester, name: str, draft: Draft) -> Revision:
    by.require_admin()
    made = library.create(context.connection, name, draft.data)
    audit.record(context.connection, by, "created a blueprint", made.name)
    return made


def save(context: Context, by: Requester, name: str, based_on: int, draft: Draft) -> Revision:
    """Stores a new revision, unless nothing has changed. Raises Conflict if `based_on` is not the newest revision."""
    by.require_admin()
    current = get(context.connection, name)
    if current.number != based_on:
        raise Conflict(
            f"{current.name} is now at revision {current.number}, and this change was made to revision {based_on}. "
            "Nothing was saved. Load it again to see what someone else changed.",
            code="stale_revision",
            name=current.name,
            newest=current.number,
            based_on=based_on,
        )
    if draft.data == current.data:
        return current
    saved = library.save(context.connection, current, draft.data)
    audit.record_revision(context.connection, by, current, saved)
    return saved


def rename(context: Context, by: Requester, name: str, new_name: str) -> Revision:
    by.require_admin()
    old, new = get(context.connection, name).name, library.valid_name(new_name)
    if new != old:
        for budget_name, budget in context.config.budgets.items():
            if old in budget.blueprints and new not in budget.blueprints:
                text = f"[budgets.{budget_name}] in the config lists {old}, and would lose it. List {new} there first."
                raise Conflict(text, code="listed_in_a_budget", budget=budget_name)
        library.rename(context.connection, old, new)
        named.follow_rename(context.connection, old, new)
        audit.record(context.connection, by, "renamed a blueprint", new, f"from {old}")
    return get(context.connection, new)


def set_archived(context: Context, by: Requester, name: str, archived: bool) -> Revision:
    """Archives a blueprint, or restores an archived one."""
    by.require_admin()
    if (found := get(context.connection, name)).archived != archived:
        library.set_archived(context.connection, found.name, archived)
        audit.record(context.connection, by, "archived a blueprint" if archived else "restored a blueprint", found.name)
    return get(context.connection, name)


def choose(context: Context, by: Requester, address: Address, name: str) -> Revision:
    """Makes a blueprint the one that runs in a chat or thread start from. Any member of the chat may."""
    chosen = library.usable(get(context.connection, name))
    chats.use(context.connection, address, chosen.id)
    return chosen


def in_use(context: Context, by: Requester, address: Address) -> Revision:
    """The blueprint that runs in a chat or thread start from."""
    return library.current(context.connection, chats.blueprint_id(context.connection, address))


def as_toml(revision: Revision) -> str:
    """A revision as TOML. The keys are always in the same order, so a comparison shows only real changes."""
    import tomlkit

    return tomlkit.dumps(library.as_data(revision.blueprint))


def changes(old: str, new: str) -> list[tuple[str, str]]:
    """Compares two texts. Returns every line, marked "+" if it was added, "-" if it was removed, or else " "."""
    before, after = old.splitlines(), new.splitlines()
    lines: list[tuple[str, str]] = []
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        lines += [(" " if kind == "equal" else "-", line) for line in before[start:end]]
        lines += [("+", line) for line in after[new_start:new_end] if kind != "equal"]
    return lines
