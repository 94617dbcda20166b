"""Who else a blueprint wants told."""

from typing import Literal

from sqlalchemy import Connection

from bot import people
from bot.cards.text import address_of
from bot.config.schema import Config
from channels.messages import Address
from engine.blueprints.settings import Blueprint
from engine.events import RunStarted


def targets(
    connection: Connection, config: Config, start: RunStarted, occasion: Literal["finish", "approval"]
) -> list[Address]:
    """Without `to`, that is the requester. If they are not on that channel, it is its admins."""
    requester = people.private_chat(start.requester.person)
    found: list[Address] = []
    for wish in start.blueprint.notify:
        if occasion not in wish.on:
            continue
        if wish.to:
            found.append(Address(channel=wish.via, chat=wish.to.strip()))
        elif wish.via == requester.channel:
            found.append(requester)
        else:
            found += [admin for admin in people.admins(connection, config) if admin.channel == wish.via]
    home = address_of(start.requester)
    return [target for target in dict.fromkeys(found) if home is None or target.key != home.key]


def objections(config: Config, blueprint: Blueprint) -> dict[str, str]:
    found = {}
    for index, wish in enumerate(blueprint.notify):
        if wish.via not in config.channel_settings:
            found[f"notify[{index}].via"] = f"the config has no [{wish.via}] section."
        elif wish.via == "email" and "@" not in (wish.to or ""):
            found[f"notify[{index}].to"] = "should be an email address."
    return found
