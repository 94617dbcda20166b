"""Looks people up: their names, languages and DMs, and whether the workspace or a user group vouches for them."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import structlog

from channels.cache import Cache
from channels.errors import ChannelError
from channels.slack.api import Api, Json, MissingScope, Refused
from channels.slack.places import is_person
from channels.slack.settings import SlackSettings

log = structlog.get_logger()

_MEMBERSHIP_SECONDS = 60  # how long someone who was removed can still get in
_NAME_SECONDS = 3600
_MOST_NAMES = 20  # for one message
_NAMING_SECONDS = 1  # of the three in which Slack wants a message acknowledged
_MOST_AUTHORS, _AUTHORS_AT_ONCE, _AUTHORS_SECONDS = 50, 5, 5  # for a transcript; Slack allows 100 look-ups a minute
_NOT_FULL_MEMBERS = ("deleted", "is_app_user", "is_bot", "is_restricted", "is_stranger", "is_ultra_restricted")


class People:
    def __init__(self, api: Api, settings: SlackSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self._api, self.settings = api, settings
        self._dms: Cache[str, str] = Cache(10_000)
        self._names: Cache[str, str] = Cache(10_000, _NAME_SECONDS, clock)
        self._locales: Cache[str, str] = Cache(10_000, _NAME_SECONDS, clock)
        self._users: Cache[str, Json] = Cache(1000, _MEMBERSHIP_SECONDS, clock)
        self._groups: Cache[str, frozenset[str]] = Cache(1000, _MEMBERSHIP_SECONDS, clock)
        self._are_bots: Cache[str, bool] = Cache(10_000)
        self._naming = asyncio.Lock()

    async def channel_of(self, chat: str) -> str:
        """Returns Slack's id for a chat. An edit or an upload doesn't accept a person's id in place of their DM's."""
        if not is_person(chat):
            return chat
        if known := self._dms.get(chat):
            return known
        return self._dms.put(chat, (await self._api.call("conversations.open", users=chat))["channel"]["id"])

    async def name_of(self, person: str) -> str:
        if (name := self._names.get(person)) is not None:
            return name
        try:
            user = await self._user(person)
        except ChannelError:
            return ""
        profile = user.get("profile") or {}
        return self._names.put(person, profile.get("display_name") or profile.get("real_name") or user.get("name", ""))

    async def locale_of(self, person: str) -> str:
        if (locale := self._locales.get(person)) is not None:
            return locale
        try:
            return self._locales.put(person, (await self._user(person)).get("locale") or "")
        except ChannelError:
            return ""

    async def names_of(self, people: Iterable[str]) -> dict[str, str]:
        """Returns the names that can be looked up quickly, by id.

        Calls return in the order they were made, so that a message isn't overtaken while its names are looked up.
        """
        wanted = list(dict.fromkeys(people))[:_MOST_NAMES]
        deadline = asyncio.get_running_loop().time() + _NAMING_SECONDS
        async with self._naming:
            if unknown := [person for person in wanted if self._names.get(person) is None]:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await asyncio.gather(*map(self.name_of, unknown))
        return {person: name for person in wanted if (name := self._names.get(person))}

    async def many_names(self, people: Iterable[str]) -> dict[str, str]:
        """Returns names by id, like `names_of`, but for a caller that needn't answer Slack within three seconds."""
        wanted = list(dict.fromkeys(people))
        unknown = [person for person in wanted if self._names.get(person) is None][:_MOST_AUTHORS]
        with suppress(TimeoutError):
            async with asyncio.timeout(_AUTHORS_SECONDS):
                for start in range(0, len(unknown), _AUTHORS_AT_ONCE):
                    await asyncio.gather(*map(self.name_of, unknown[start : start + _AUTHORS_AT_ONCE]))
        return {person: name for person in wanted if (name := self._names.get(person))}

    async def wrote(self, message: Json) -> bool:
        """Says whether a message is a person's, even if an app posted it in their name.

        Raises Unavailable or RateLimited if Slack can't say, so that the message is delivered again.
        """
        if not message.get("bot_id"):
            return True
        if (is_bot := self._are_bots.get(message["user"])) is None:
            if not (user := await self._user(message["user"])):
                return False
            is_bot = self._are_bots.put(message["user"], bool(user.get("is_bot") or user.get("is_app_user")))
        return not is_bot

    async def vouch_for(self, person: str) -> bool:
        """Says whether `allow_workspace` or `allow_groups` admits the person.

        Raises Unavailable or RateLimited if Slack can't say, so that a member isn't taken for a stranger.
        """
        if not self.settings.allow_workspace and not await self._in_a_group(person):
            return False
        user, team = await self._user(person), (await self._api.identity()).team
        teams = [user.get("team_id"), *(user.get("enterprise_user") or {}).get("teams", ())]
        return team in teams and not any(user.get(flag) for flag in _NOT_FULL_MEMBERS)

    async def _in_a_group(self, person: str) -> bool:
        for group in self.settings.allow_groups:
            if (members := self._groups.get(group)) is None:
                found = await self._look_up("usergroups.users.list", usergroup=group)
                members = self._groups.put(group, frozenset(found.get("users", ())))
            if person in members:
                return True
        return False

    async def _user(self, person: str) -> Json:
        if (user := self._users.get(person)) is None:
            found = await self._look_up("users.info", user=person, include_locale="true")
            user = self._users.put(person, found.get("user", {}))
        return user

    async def _look_up(self, method: str, **arguments: str) -> Json:
        try:
            return await self._api.call(method, **arguments)
        except (Refused, MissingScope) as error:
            log.warning("slack lookup failed", reason=str(error), **arguments)
            return {}
