"""Ends the paid work and revokes the credentials of people who may not use Purser any more.

Their schedules and their messages in the inbox need nothing from here: each is checked when its turn comes.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import partial

import structlog
from sqlalchemy import Connection

from bot.actions.context import Context
from bot.config.schema import Config
from bot.records import credentials, people
from bot.records.credentials import Credential
from channels.base import Channel
from channels.errors import ChannelError
from engine.conversation import lifecycle as conversations
from engine.events import RunEnded
from engine.run import lifecycle, listing
from engine.store.base import Store, Topic, signal
from engine.tools.mcp import grants
from purser_common.language import phrase

log = structlog.get_logger()

VOUCH_SECONDS = 10  # short, because no work goes on at start-up until the platforms have answered
_WEB_PLACES = ("console", "api")

Origin = tuple[str, str]  # a person, and the place where they asked for some work


def shut_out(connection: Connection, person: str) -> None:
    """Ends a person's work, and revokes all their links, sessions, tokens and sign-ins to MCP servers."""
    end_work(connection, lambda requester, _: requester == person)
    credentials.revoke_all(connection, person)
    grants.end(connection, person)
    signal(connection, Topic.SCHEDULE)


def end_work(connection: Connection, whose: Callable[[str, str], bool]) -> None:
    """Stops the runs and drops the chat messages for which `whose(person, place)` is true."""
    for run in listing.search(connection, live=True):
        if whose(run.person, run.place):
            ending = RunEnded(state="stopped", reason=phrase("Its requester was removed."), code="requester_removed")
            lifecycle.abort(connection, run.id, ending)
    for conversation_id, pending in conversations.unanswered(connection).items():
        for person in {heard.speaker.person for heard in pending if whose(heard.speaker.person, heard.speaker.place)}:
            conversations.drop(connection, conversation_id, person)


def revoke_before_admission(context: Context, person: str) -> None:
    """Revokes the credentials that don't work for a person today, so that admitting them brings none back to life.

    There are such credentials if the person has left the config and no gateway has started since.
    """
    connection, config = context.connection, context.config
    settings = config.allow_list(person.partition(":")[0])
    vouches = getattr(settings, "allow_workspace", False) or getattr(settings, "allow_groups", ())
    if vouches and people.find(connection, person).role != "removed":
        return  # their workspace may be letting them in, and a transaction can't wait to ask it
    for credential in credentials.unexpired(connection, context.now, person):
        if not _is_admitted(connection, config, person, credential.chat):
            credentials.revoke(connection, credential.id)


async def follow_config(store: Store, config: Config, channels: Mapping[str, Channel]) -> None:
    """Ends the work and revokes the credentials of people whom the config does not admit.

    A gateway calls this at start-up, before any work goes on, and after a reload.
    """
    origins, held = await store.read(partial(_unlisted, config))
    doubtful = list({person for person, _ in origins} | {credential.person for credential in held})
    removed = await store.read(lambda c: {person for person in doubtful if people.find(c, person).role == "removed"})
    doubtful = [person for person in doubtful if person not in removed]
    answers = await asyncio.gather(*(_may_be_vouched_for(channels, person) for person in doubtful))
    gone = removed | {person for person, vouched in zip(doubtful, answers, strict=True) if not vouched}

    def end(connection: Connection) -> None:
        end_work(connection, lambda person, place: person in gone and (person, place) in origins)
        for person in gone:
            if (person, "console") in origins:
                grants.end(connection, person)
        for credential in held:
            if credential.person in gone:
                credentials.revoke(connection, credential.id)

    if gone:
        log.info("work and credentials end for people who are no longer allowed", people=len(gone))
        await store.write(end)


def _unlisted(config: Config, connection: Connection) -> tuple[set[Origin], list[Credential]]:
    """The origins of unfinished work and of connected accounts, and the credentials, that no allow list covers."""
    origins = listing.live_origins(connection)
    for pending in conversations.unanswered(connection).values():
        origins |= {(heard.speaker.person, heard.speaker.place) for heard in pending}
    # Whoever has connected an account did so in the console.
    origins |= {(grant.owner, "console") for grant in grants.everyones(connection) if grant.owner != grants.SHARED}
    held = credentials.unexpired(connection, time.time())
    return (
        {(person, place) for person, place in origins if not _is_listed(connection, config, person, place)},
        [one for one in held if not _is_admitted(connection, config, one.person, one.chat)],
    )


def _is_listed(connection: Connection, config: Config, person: str, place: str) -> bool:
    channel = person.partition(":")[0]
    chats: list[str | None]
    if place in _WEB_PLACES:
        # A person whom only a group admits signs in from that group. After they sign out, any allowed group counts.
        chats = [None, *(credentials.chats(connection, person) or config.allow_list(channel).allow_chats)]
    elif place.startswith(f"{channel}:"):
        chats = [place.partition(":")[2]]
    elif {channel, place.partition(":")[0]} <= config.channel_settings.keys():
        chats = [None]  # through the API, an admin can name a chat on another channel
    else:
        return True  # a program asked, such as an evaluation, and the allow lists say nothing about programs
    return any(_is_admitted(connection, config, person, chat) for chat in chats)


def _is_admitted(connection: Connection, config: Config, person: str, chat: str | None) -> bool:
    return people.role(connection, config, person, chat) in ("admin", "member")


async def _may_be_vouched_for(channels: Mapping[str, Channel], person: str) -> bool:
    """Asks the person's platform whether it lets them in. If it can't be asked, the answer is yes."""
    name, _, own_id = person.partition(":")
    try:
        async with asyncio.timeout(VOUCH_SECONDS):
            return name in channels and await channels[name].vouches_for(own_id)
    except (ChannelError, TimeoutError) as error:
        log.warning("can't ask whether someone is still let in, so their work goes on", channel=name, reason=str(error))
        return True
