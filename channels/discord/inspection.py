"""Tests the token and the bot's set-up, for `purser doctor` and the console. It uses none of the day's sign-ins."""

from typing import NamedTuple

from channels.discord import permissions
from channels.discord.api import Api, Refused
from channels.discord.gateway import sign_in_delay
from channels.discord.places import Places
from channels.discord.settings import DiscordSettings


class Inspection(NamedTuple):
    summary: str
    warnings: list[str]


async def inspect(api: Api, places: Places, settings: DiscordSettings) -> Inspection:
    me, application = await api.me(fresh=True), await api.call("GET", "/applications/@me")
    servers = await api.call("GET", "/users/@me/guilds")
    limit = (await api.call("GET", "/gateway/bot"))["session_start_limit"]
    invitation, warnings = permissions.invitation(application["id"]), []
    if not servers:
        warnings.append(f"The bot is in no server, so nobody can write to it. Add it to one: {invitation}")
    for server in servers:
        if lacking := permissions.lacking(server["permissions"]):
            warnings.append(f"In {server['name']}, the bot lacks {', '.join(lacking)}. Add it again: {invitation}")
    if application.get("interactions_endpoint_url"):
        warnings.append(
            "The application has an Interactions Endpoint URL, so slash commands and buttons don't reach Purser. "
            "Clear it on the application's General Information page."
        )
    if sign_in_delay(limit):
        warnings.append(
            f"Only {limit['remaining']} of the day's {limit['total']} sign-ins are left, so Purser waits before each. "
            "Find out why it, or another program with this token, keeps restarting."
        )
    for chat in settings.allow_chats:
        if not await _is_a_channel(places, chat):
            warnings.append(
                f"{chat} in discord.allow_chats is no channel that the bot can see. "
                "Use a channel's id, not that of a server or a thread."
            )
    where = servers[0]["name"] if len(servers) == 1 else f"{len(servers) or 'no'} servers"
    return Inspection(f"@{me['username']}, in {where}", warnings)


async def _is_a_channel(places: Places, chat: str) -> bool:
    try:
        found = await places.find(chat)
    except Refused:
        return False
    return found is not None and found.thread is None
