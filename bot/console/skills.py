"""An admin's decisions on skills over HTTP: each is audited, and settles the buttons in the chats too."""

import asyncio
from typing import Literal, assert_never

from sqlalchemy import Connection

from bot import learning
from bot.cards import skills as cards
from bot.console import audit
from bot.console.errors import Missing
from bot.hub import Hub
from bot.outbox import rows as outbox
from channels.markdown import escape
from channels.messages import Outgoing
from engine.requester import Requester
from engine.skills import library, packages, review
from engine.skills.library import PENDING, Version
from engine.values import Refusal

Decision = Literal["publish", "reject", "retire", "roll_back"]

PATIENCE_SECONDS = 10


def get(connection: Connection, by: Requester, name: str, number: int | None = None) -> Version:
    try:
        return library.get(connection, by, name, number)
    except Refusal as refusal:
        raise Missing(str(refusal)) from None


def decide(connection: Connection, by: Requester, name: str, number: int, decision: Decision, reason: str) -> Version:
    version = get(connection, by, name, number)
    match decision:
        case "publish":
            decided, action = review.approve(connection, by, name, number), "published a skill"
        case "reject":
            decided, action = review.reject(connection, by, name, number, reason), "rejected a skill"
        case "retire" if version.state != "published":
            raise Refusal(f"{version.label} is {version.standing}, so it can't be retired.")
        case "retire":
            decided, action = review.retire(connection, by, name), "retired a skill"
        case "roll_back":
            decided, action = review.roll_back(connection, by, name, number), "rolled a skill back to"
        case _:
            assert_never(decision)
    audit.record(connection, by, action, decided.label, reason)
    _settle_buttons(connection, by, version)
    return decided


def edit(connection: Connection, by: Requester, name: str, number: int, text: str) -> Version:
    old = get(connection, by, name, number)
    new = review.edit(connection, by, name, number, text)
    audit.record(connection, by, "edited a skill into", new.label)
    _settle_buttons(connection, by, old)
    return new


async def submit(hub: Hub, by: Requester, package: bytes) -> Version:
    skill = await asyncio.to_thread(packages.read_bytes, package)

    def work(connection: Connection) -> Version:
        draft = review.submit(connection, by, skill)
        audit.record(connection, by, "imported a skill", draft.label)
        return draft

    return await hub.services.store.write(work)


async def learn(hub: Hub, by: Requester, *, drafting: bool) -> str:
    """Makes the reports that drafts lack, and with `drafting` new drafts too. A long pass goes on in the background."""
    await hub.services.store.write(
        lambda c: audit.record(c, by, "started learning" if drafting else "had drafts checked")
    )
    outcome: asyncio.Queue[str] = asyncio.Queue()

    async def one_pass() -> None:
        try:
            learnt = await learning.learn_once(hub.config, hub.services, drafting=drafting)
            ready = [f"{version.label} is in review." for version in learnt.for_review]
            outcome.put_nowait(" ".join([*learnt.problems, *ready, *learnt.dropped]) or "There was nothing to work on.")
        except Refusal as refusal:
            outcome.put_nowait(str(refusal))

    hub.in_background(one_pass())
    try:
        return await asyncio.wait_for(outcome.get(), PATIENCE_SECONDS)
    except TimeoutError:
        return "It goes on in the background. Look again in a few minutes."


def _settle_buttons(connection: Connection, by: Requester, was: Version) -> None:
    if was.state in PENDING:
        decided = cards.decided(get(connection, by, was.name, was.number))
        outbox.revise(connection, cards.slot(was), Outgoing(markdown=f"📘 {escape(decided)}"))
