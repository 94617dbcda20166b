"""The recipients and the wording of a blueprint's notifications."""

from typing import Literal

from sqlalchemy import Connection

from bot.cards.text import STATE_NAMES, address_of, paragraphs, quoted
from bot.config.schema import Config
from bot.records import people
from channels.messages import Address, Outgoing
from engine.events import RunStarted
from engine.run.listing import Run
from engine.schema.blueprint import Notification
from engine.values import shortened
from purser_common.language import gettext


def targets(
    connection: Connection, config: Config, start: RunStarted, occasion: Literal["finish", "approval"]
) -> list[Address]:
    """Returns the chats to notify, other than the one that the run was started in.

    A notification without `to` goes to the requester. If the requester is not on its channel, it goes to the admins.
    """
    requester = people.private_chat(start.requester.person)
    found: list[Address] = []
    for notification in start.blueprint.notify:
        if occasion not in notification.on:
            continue
        if named := _recipients(config, notification):
            found += [Address(channel=notification.via, chat=chat) for chat in named]
        elif notification.via == requester.channel:
            found.append(requester)
        else:
            found += [admin for admin in people.admins(connection, config) if admin.channel == notification.via]
    home = address_of(start.requester)
    return [target for target in dict.fromkeys(found) if home is None or target.key != home.key]


def asked(question: Outgoing, run_id: str, start: RunStarted, target: Address) -> Outgoing:
    """Gives a question a subject line. The sender says how to answer it on a channel that has no buttons."""
    title = gettext("Needs an answer: {objective}", objective=shortened(start.objective, 80))
    return question.model_copy(update={"title": title})


def finished(run: Run, finish: Outgoing, answer: Outgoing | None) -> Outgoing:
    return Outgoing(
        # Translators: a subject line, such as "Run failed: Compare the offers".
        title=gettext("Run {state}: {objective}", state=STATE_NAMES[run.state], objective=shortened(run.objective, 80)),
        markdown=paragraphs(f"**{quoted(run.objective, 300)}**", finish.markdown, answer.markdown if answer else None),
        files=answer.files if answer else (),
    )


def _recipients(config: Config, notification: Notification) -> list[str]:
    try:
        return config.recipients(notification)
    except ValueError:
        # A stored blueprint may never have passed this check. Its notification then fails where people can see it.
        return [notification.to.strip()] if notification.to else []
