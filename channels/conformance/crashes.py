"""Kills the gateway at chosen moments. The moments are held from outside, so Purser needs no hook for it.

The database's write lock stops a message from being stored and a send from being recorded. The model holds back a
stored message's answer, and the platform's flood wait holds back a send.
"""

import asyncio
from dataclasses import dataclass

from channels.conformance.model import new_mark
from channels.conformance.people import Person
from channels.conformance.rig import Rig
from channels.conformance.waiting import until


@dataclass(frozen=True)
class Said:
    by: Person
    mark: str


@dataclass(frozen=True)
class Outage:
    """The messages that one crash caught, each at another point on its way."""

    not_stored: Said
    stored: Said
    not_sent: Said
    while_down: list[Said]


async def outage(rig: Rig) -> Outage:
    """Brings three messages each to its point, kills the gateway, writes to it, and starts it again."""
    driver, gateway, model = rig.driver, rig.gateway, rig.model
    people = early, thinking, waiting, late = [rig.people[name] for name in ("ivo", "jo", "kim", "lev")]
    # Some platforms let a bot read back only the chats that it knows.
    await asyncio.gather(*(person.catch_up() for person in people))

    stored = Said(thinking, new_mark())
    model.held[stored.mark] = asyncio.Event()
    await driver.say(thinking.id, f"hello {stored.mark}")
    await until(lambda: model.asked[stored.mark], "the model to be asked")

    async with rig.flooded(1):
        not_sent = await _refused(rig, waiting)
        async with gateway.unable_to_write():
            waits = gateway.waits_to_write()
            not_stored = Said(early, await early.say())
            # This takes some seconds, in which a channel that acknowledges too early would do so.
            await until(lambda: gateway.waits_to_write() > waits, "the gateway to try to store the message")
            gateway.kill()
    model.held.pop(stored.mark).set()
    while_down = [Said(late, await late.say()) for _ in range(3)]
    await gateway.start()
    return Outage(not_stored, stored, not_sent, while_down)


async def kill_after_sending(rig: Rig, person: Person) -> Said:
    """Kills the gateway when the platform has a reply, and the gateway has no record of that. Then starts it again."""
    async with rig.flooded(1):
        said = await _refused(rig, person)
        async with rig.gateway.unable_to_write():
            await rig.driver.flood(None)
            await person.is_answered(said.mark)
            rig.gateway.kill()
    await rig.gateway.start()
    return said


async def _refused(rig: Rig, person: Person) -> Said:
    """Writes during a flood wait, and returns once the reply is in the outbox and the platform has refused it."""
    refusals = rig.driver.refusals()
    said = Said(person, await person.say())
    await until(lambda: rig.gateway.unsent(said.mark), "the reply to be in the outbox")
    await until(lambda: rig.driver.refusals() > refusals, "the reply to be refused")
    return said
