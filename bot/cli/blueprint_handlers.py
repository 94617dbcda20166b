"""Calls the actions for `purser blueprint`, and words what it prints. It is slow to import, so it loads when used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import tomlkit
from pydantic import ValidationError

from bot.actions import blueprints
from bot.actions.context import Action, Context, P, T
from bot.config.edits import edited
from bot.config.errors import InvalidSettings
from bot.config.schema import Config
from bot.config.syntax import Lines
from engine.blueprints.library import DEFAULT, Data, Revision
from engine.money import dollars
from engine.requester import Requester
from engine.secrets import Masker
from engine.services import Services
from engine.values import Refusal, shortened

_ORIGINS = {"shipped": "Purser", "config": "the config", "saved": "a command"}


@dataclass(frozen=True)
class Session:
    """One command's open engine. It is the host of that command's actions."""

    config: Config
    services: Services
    by: Requester

    @property
    def language(self) -> str:
        return self.config.language

    @property
    def mask(self) -> Masker:
        return self.services.mask

    def now(self) -> float:
        return self.services.clock()

    async def do(self, action: Action[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.services.store.write(lambda c: action(Context(c, self), self.by, *args, **kwargs))

    async def get(self, name: str, number: int | None = None) -> Revision:
        return await self.services.store.read(lambda connection: blueprints.get(connection, name, number))


async def create(
    session: Session, name: str, base: Data, assignments: Sequence[str] = (), lines: Lines | None = None
) -> str:
    return await _create(session, name, await _check(session, edited(base, assignments), None, lines))


async def copy(session: Session, name: str, new_name: str, number: int | None) -> str:
    source = await session.get(name, number)
    return await _create(session, new_name, await _check(session, source.data, source))


async def change(
    session: Session,
    name: str,
    whole: Data | None,
    assignments: Sequence[str],
    unset: Sequence[str],
    lines: Lines | None = None,
) -> str:
    found = await session.get(name)
    draft = await _check(session, edited(found.data if whole is None else whole, assignments, unset), found, lines)
    saved = await session.do(blueprints.save, found.name, found.number, draft)
    if saved.number == found.number:
        return f"{found.name} says that already, and stays at revision {found.number}."
    said = [f"Saved {saved.name} as revision {saved.number}.", *_remarks(draft.review)]
    if saved.archived:
        said.append(f"It is archived, and takes no runs until `purser blueprint restore {saved.name}`.")
    if saved.name in session.config.blueprints:
        said.append(f"The next edit to [blueprints.{saved.name}] in the config will replace this revision.")
    return "\n".join(said)


async def rename(session: Session, name: str, new_name: str) -> str:
    old, new = (await session.get(name)).name, (await session.do(blueprints.rename, name, new_name)).name
    advice = f" Rename [blueprints.{old}] in the config too." if old != new and old in session.config.blueprints else ""
    return f"Renamed {old} to {new}.{advice}"


async def archive(session: Session, name: str) -> str:
    found = await session.do(blueprints.set_archived, name, archived=True)
    advice = " Chats that have chosen no other blueprint can't start runs." if found.name == DEFAULT else ""
    return f"Archived {found.name}.{advice} `purser blueprint restore {found.name}` brings it back."


async def restore(session: Session, name: str) -> str:
    found = await session.do(blueprints.set_archived, name, archived=False)
    return "\n".join([f"Restored {found.name}.", *remarks(session, found.data)])


def remarks(session: Session, data: Data) -> list[str]:
    """A line for each thing in a stored blueprint that won't work with this config."""
    return _remarks(blueprints.review(session.config, session.services, data))


def table_rows(context: Context, by: Requester, *, archived: bool) -> list[tuple[str, ...]]:
    """Each blueprint's name, revision, origin, cap and description."""
    return [_table_row(one, context.mask) for one in blueprints.listed(context, by, archived=archived, after_sync=True)]


def _table_row(found: Revision, mask: Callable[[str], str]) -> tuple[str, ...]:
    try:
        cap, description = dollars(found.blueprint.budget.cap), shortened(mask(found.blueprint.description), 80)
    except ValidationError:
        cap, description = "?", f"Can't be read: see `purser blueprint show {found.name}`"
    return found.name, str(found.number), _origin(found), cap, description


def annotated_toml(found: Revision, comments: Sequence[str], *, defaults: bool) -> str:
    """A revision as TOML that `create` and `set` accept. Everything but its keys is in comments."""
    heading = f"{found.name}, revision {found.number}, from {_origin(found)}{', archived' if found.archived else ''}"
    lines = [*(f"# {line}" for line in (heading, *comments)), "", tomlkit.dumps(found.data).strip()]
    if defaults:
        try:
            everything = tomlkit.dumps(found.blueprint.model_dump(mode="json", exclude_none=True))
        except ValidationError:
            raise Refusal(f"{found.name} can't be read. Leave out --defaults to see why.") from None
        lines += ["", "# With the defaults:", *(f"# {line}".rstrip() for line in everything.splitlines())]
    return "\n".join(lines).strip()


async def _check(session: Session, data: Data, before: Revision | None, lines: Lines | None = None) -> blueprints.Draft:
    try:
        return await blueprints.check(
            session.config, session.services, data, before=before, form="toml" if lines else "assignments", lines=lines
        )
    except InvalidSettings as invalid:
        raise Refusal(f"{invalid}\nNothing was saved.", code=invalid.code, **invalid.params) from None


async def _create(session: Session, name: str, draft: blueprints.Draft) -> str:
    made = await session.do(blueprints.create, name, draft)
    return "\n".join([f"Created {made.name}.", *_remarks(draft.review)])


def _remarks(review: blueprints.Review) -> list[str]:
    return [
        *(f"Doesn't fit the config: {key}: {why}" for key, why in review.problems.items()),
        *(f"{tool} is unsupported: {why}." for tool, why in review.unsupported.items()),
        *filter(None, [review.cap_warning]),
    ]


def _origin(revision: Revision) -> str:
    return _ORIGINS.get(revision.origin, revision.origin)
