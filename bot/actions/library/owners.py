"""Whose library someone may read or change.

People reach the library of the place that they ask from, and may read everyone's. Admins reach any.
"""

import re

from bot.actions.context import Context
from bot.errors import Missing
from bot.records import people
from engine.library import shelves
from engine.library.shelves import EVERYONE, GROUP, Shelf
from engine.requester import Requester
from engine.values import NeedsAdmin, Refusal, did_you_mean
from purser_common.language import phrase


def readable(context: Context, by: Requester) -> list[Shelf]:
    """The requester's own library and everyone's, even if empty, and for an admin all others that have documents."""
    usual = [shelves.shelf(context.connection, owner) for owner in shelves.searched_by(by)]
    return list(dict.fromkeys([*usual, *(shelves.every_shelf(context.connection) if by.admin else ())]))


def find(context: Context, by: Requester, given: str) -> str:
    """Turns a typed name into an owner. It refuses one that no chat would ever search."""
    name = given.strip()
    if name.lower() in ("", "me", EVERYONE):
        return EVERYONE if name.lower() == EVERYONE else shelves.owner_of(by)
    require_reader(by, name)
    known = [shelf.owner for shelf in readable(context, by)]
    if found := next((one for one in (name, GROUP + name) if one in known), None):
        return found
    if parts := re.fullmatch(rf"({GROUP})?([a-z][\w-]*):\S+", name):
        connection, config = context.connection, context.config
        if parts[1] and parts[2] in config.channel_settings:
            return name
        if not parts[1] and (people.role(connection, config, name) or people.find(connection, name).name):
            return name
    raise Refusal(
        f"{name[:80]!r} names no library. Write me, everyone, a person as `purser users` lists them, "
        f"or a group as group:slack:C123.{did_you_mean(name, known)}",
        code="unknown_owner",
    )


def may_read(by: Requester, owner: str) -> bool:
    return by.admin or owner in shelves.searched_by(by)


def may_change(by: Requester, owner: str) -> bool:
    return by.admin or owner == shelves.owner_of(by)


def require_reader(by: Requester, owner: str) -> None:
    if not may_read(by, owner):
        raise Missing(phrase("There is no such library."), code="unknown_library")


def require_editor(by: Requester, owner: str) -> None:
    require_reader(by, owner)
    if not may_change(by, owner):
        raise NeedsAdmin(phrase("Only an admin can change everyone's library."))
