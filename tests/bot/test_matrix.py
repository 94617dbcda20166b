"""A whole gateway on a real Synapse. The conformance suite covers what all channels share."""

import asyncio

import pytest
from aiohttp import web
from sqlalchemy import select

from bot.records import personal_data, schedules
from engine.store.tables import facts
from tests.channels.matrix.homeserver import eventually
from tests.fakes.slack import until

RECEIPT = ["Accept", "Revise", "Discard", "Details", "Run again"]


@pytest.fixture
async def people(purser, homeserver):
    """Olga is the admin, Ada and Ben are allowed, and Eve is a stranger."""
    olga, ada, ben, _ = users = [await homeserver.register(name) for name in ("Olga", "Ada", "Ben", "Eve")]
    purser.write_config(matrix=homeserver.settings(admins=[olga.id], allow=[ada.id, ben.id]))
    await purser.start()
    yield users
    await purser.stop()


async def test_in_a_group_a_run_lives_in_its_cards_thread(purser, provider, people):
    _, ada, ben, _ = people
    working, room = provider.hold(stage="execute"), await ada.room_with_bot(ben)
    await ada.say(room, "!run compare X and Y")
    card = await ben.press(room, "Stop")
    refusal = await ben.sees(room, "Ben: ")
    await ada.say(room, "use euros", thread=card.id)
    await eventually(lambda: in_thread(ada, room, card), "the correction to be taken")
    working.open()

    receipt = await ada.sees(room, "Finished", buttons=RECEIPT)
    assert "admin" in refusal.text
    assert ((await ada.sees(room, "The composed answer")).thread, receipt.thread) == (card.id, card.id)
    await ada.sees(room, "compare X and Y", buttons=[])
    [run] = await purser.runs()
    assert (run.state, run.person, run.place) == ("succeeded", f"matrix:{ada.id}", f"matrix:{room}")
    assert any("use euros" in str(request) for request in provider.requests)


async def in_thread(user, room, root):
    return [message for message in await user.messages(room) if message.thread == root.id]


async def test_a_stranger_is_paired_from_an_encrypted_chat_and_may_then_invite_the_bot(purser, people):
    olga, _, ben, eve = people
    await eve.sees(await eve.room_with_bot(encrypted=True), "unencrypted room")
    await eve.say(plain := await eve.accept_invitation(), "hello")
    await eve.sees(plain, "This bot is private")
    await olga.press(olgas := await olga.accept_invitation(), "Admit")
    await eve.sees(plain, "You have been let in")

    group = await eve.room_with_bot(ben)
    await eve.say(group, "!help")
    assert "slash" not in (await eve.sees(group, "!run OBJECTIVE")).text
    await olga.say(olgas, f"!users remove {eve.id}")
    await olga.sees(olgas, "is removed")


async def test_a_schedule_reports_to_the_person_and_their_room_is_part_of_their_data(purser, people):
    ada = people[1]
    await ada.say(room := await ada.room_with_bot(), "!schedule every day at 9:00 compare X and Y")
    await ada.press(room, "Save")
    await ada.sees(room, "Scheduled", buttons=[])
    [saved] = await purser.read(schedules.search)
    await ada.say(room, f"!schedule run {saved.id}")
    await ada.sees(room, "The composed answer")

    def their_cursors(connection):
        theirs = personal_data.find(connection, f"matrix:{ada.id}").rows()[facts]
        return connection.scalars(select(facts.c.value).where(theirs)).all()

    assert room in await purser.read(their_cursors)


async def test_a_card_that_changes_before_its_send_is_recorded_is_not_repeated(purser, provider, homeserver, people):
    ada, sent = people[1], asyncio.Event()
    room, planning = await ada.room_with_bot(), provider.hold(stage="plan")
    provider.hold(stage="execute")

    async def lose_answer(request, forward):
        answer = await forward()
        if "/send/m.room.message/" not in request.path:
            return answer
        sent.set()
        return web.Response(status=504)

    homeserver.intercept = lose_answer
    await ada.say(room, "!run compare X and Y")
    await sent.wait()
    planning.open()
    await until(lambda: len(provider.requests) > 1, "the plan to be carried out", 120)
    await purser.gateway.presenter.catch_up()
    homeserver.intercept = None

    await ada.sees(room, "working", buttons=["Stop"])
    assert len(await ada.messages(room)) == 1
