import asyncio
import json
import subprocess
import sys
from datetime import datetime

import pytest

from bot.actions.schedules import proposals
from bot.chat.schedule_tool import Proposal, ProposeSchedule
from bot.records import schedules
from engine.blueprints import library
from engine.events import Heard
from engine.requester import Requester
from engine.tools.base import ToolContext
from engine.values import Refusal
from tests.fakes.provider import call


async def test_it_shows_the_timing_and_asks_before_saving(purser, provider, calendar, anyone):
    await purser.start(blueprints={"default": {"budget": {"cap_usd": 0.5}}})
    calendar.set("2026-10-22 12:00Z")
    await anyone.command("timezone berlin")
    await anyone.sees("Europe/Berlin, where it is 14:00")
    await anyone.command("schedule every weekday at 9 sum up *the* <news>")
    asked = await anyone.sees("Save this schedule?")
    for words in (
        "sum up *the* <news>",
        "at 09:00 on Monday through Friday, in the time zone Europe/Berlin",
        "Fri 23 Oct 2026, 09:00 CEST",
        "Mon 26 Oct 2026, 09:00 CET",
        "Tue 27 Oct 2026, 09:00 CET",
        "At most $11.50 a month",
    ):
        assert words in asked.text
    await calendar.reach("2026-10-23 08:00Z")
    assert not await purser.read(schedules.search)

    await anyone.press("Save")
    assert not (await anyone.sees("Scheduled:")).buttons
    await anyone.command("schedules")
    await anyone.sees("Next: Mon 26 Oct 2026, 09:00 CET")
    assert not provider.requests


async def test_the_proposal_names_a_monthly_limit_that_is_below_its_cap(purser, ada):
    await purser.start(limits={"total_monthly_usd": 20})
    await ada.command("schedule every day at 8 sum up the news")
    assert "shared monthly limit of $20.00" in (await ada.sees("At most $31.00 a month")).text
    await ada.command("schedule tomorrow at 8 sum up the news")
    assert "monthly limit" not in (await ada.sees("At most $1.00.")).text


async def test_a_change_without_a_known_id_points_to_the_list(purser, ada):
    await purser.start()
    await ada.command("schedule pause")
    await ada.sees("Which one? /schedules lists them.")
    await ada.command("schedule delete 1")
    await ada.sees("There is no schedule 1. /schedules lists them.")


async def test_a_time_zone_can_be_an_offset(purser, calendar, ada):
    await purser.start()
    calendar.set("2026-10-22 12:00Z")
    await ada.command("timezone UTC+2")
    assert "fixed offset" in (await ada.sees("UTC+02:00, where it is 14:00")).text
    await ada.command("schedule every day at 9 sum up the news")
    await ada.sees("Fri 23 Oct 2026, 09:00 UTC+02:00")
    await ada.press("Save")
    await ada.sees("Scheduled:")
    assert (await calendar.schedule()).next_at == datetime.fromisoformat("2026-10-23 07:00Z").timestamp()


async def test_only_the_proposer_or_an_admin_decides_once_even_after_a_restart(purser, ada):
    await purser.start()
    ada, ben, olga = ada.in_group(), ada.other("Ben").in_group(), ada.other("Olga").in_group()
    await ada.command("schedule every 2 hours check the prices")
    await ada.sees("At most $31.00 a month")
    await purser.restart()
    card = await ben.press("Save")
    await ben.is_told("Only the person who asked")
    await olga.press("Discard")
    await ada.sees("Not scheduled")
    await ada.press_payload(card, card.buttons["Save"])
    await ada.is_told("already been settled")
    assert not await purser.read(schedules.search)


async def test_a_proposal_whose_time_has_passed_is_not_saved(purser, calendar, ada):
    await purser.start()
    calendar.set("2026-01-05 12:00Z")
    await ada.command("schedule in 20 minutes check the prices")
    await ada.sees("At most $1.00")
    calendar.set("2026-01-05 12:30Z")
    await ada.press("Save")
    await ada.is_told("That time has passed")


async def test_bad_input_gets_a_reason_and_costs_nothing(purser, provider, calendar, ada):
    await purser.start()
    saved = await calendar.save(ada)
    for command, answer in {
        "schedule on 30 February sum up": "there is no 30 February",
        "schedule every day at 9": "say what you want done",
        "schedule sum up every day at 9": "Say when first",
        "schedule pause": "Which one?",
        "schedule help": "Say when and what",
        "schedule pause nosuch": "There is no schedule nosuch",
        f"schedule resume {saved.id}": "already active",
        f"schedule cap {saved.id} -3": "above zero",
        "schedule all": "only to an admin",
        "timezone Berlim": "try a name such as Europe/Berlin",
    }.items():
        await ada.command(command)
        await ada.sees(answer)
    assert await calendar.schedule() == saved
    assert not provider.requests


async def test_one_person_has_only_so_many(purser, calendar, ada):
    await purser.start()
    saved = await calendar.save(ada)
    await ada.command("schedule @weekly one more")
    await ada.sees("Save this schedule?")
    copies = [saved.changed(id=f"copy{n}") for n in range(proposals.MOST_FOR_ONE_PERSON - 1)]
    await purser.write(lambda connection: [schedules.add(connection, copy) for copy in copies])
    await ada.press("Save")
    await ada.is_told("Delete one first")
    await ada.command("schedule @weekly yet another")
    await ada.sees("Delete one first")


async def test_pause_resume_and_delete(purser, calendar, anyone):
    await purser.start()
    calendar.set("2026-01-05 12:00Z")
    saved = await calendar.save(anyone)
    await anyone.command("schedule")
    await anyone.press("Pause")
    await anyone.sees("Ada paused it")
    await calendar.reach("2026-01-09 12:00Z")
    await anyone.press("Resume")
    await anyone.sees("Next: Sat 10 Jan")
    await anyone.command(f"schedule delete {saved.id.upper()}")
    await anyone.sees("Deleted the schedule")
    await calendar.reach("2026-01-12 12:00Z")
    assert not await purser.runs()


async def test_nothing_private_shows_in_a_group_and_bystanders_change_nothing(purser, calendar, ada):
    await purser.start()
    ben, olga, group = ada.other("Ben"), ada.other("Olga"), ada.in_group()
    private = await calendar.save(ada, "@daily look for another job")
    shared = await calendar.save(group, "@daily sum up the news")
    await group.command("schedule")
    await olga.in_group().command(f"schedule show {private.id}")
    await group.sees(f"no schedule {private.id}.")
    await ben.in_group().press("Delete")
    await ben.is_told("Only the person who made")
    await ben.command(f"schedule show {shared.id}")
    await ben.sees(f"no schedule {shared.id}.")
    assert not group.showing("another job")

    await olga.command("schedule all")
    await olga.press(f"Delete {private.id}")
    await olga.sees("Deleted the schedule")
    assert await calendar.schedule() == shared


async def test_an_archived_blueprint_takes_no_schedule(purser, ada):
    await purser.start()
    await purser.write(lambda connection: library.set_archived(connection, "default", True))
    await ada.command("schedule @daily sum up")
    await ada.sees("is archived")


async def test_the_chat_agent_proposes_and_learns_from_a_refusal(purser, provider, calendar, ada):
    await purser.start()
    provider.next(
        call("propose_schedule", when="Fridays after lunch", objective="Sum up the week"),
        call("propose_schedule", when="every Friday at 14", objective="Sum up the week"),
        stage="chat",
    )
    await ada.say("Sum up the week on Fridays after lunch")
    await ada.sees("at 14:00 on Friday")
    await purser.settle()
    assert [("can't read" in seen.last) for seen in provider.requests] == [False, True]
    assert not await purser.read(schedules.search)
    await ada.press("Save")
    await ada.sees("Scheduled: Sum up the week")
    assert (await calendar.schedule()).person == ada.person


async def test_a_tool_call_that_is_made_again_proposes_once(purser, calendar, ada, tmp_path):
    await purser.start()
    speaker = (await calendar.save(ada)).made_by
    tool = ProposeSchedule(purser.engine.services, "conversation", Heard(speaker=speaker, text=""))
    for _ in range(2):
        await tool.run(Proposal(when="in 2 hours", objective="Check"), ToolContext(tmp_path, None, call_key="one"))
    await purser.settle()
    assert len(ada.showing("Save this schedule?")) == 1


async def test_a_terminal_is_sent_to_a_chat(purser, ada):
    await purser.start()
    requester = Requester(person="terminal:me", admin=True, reply_to='{"channel": "terminal", "chat": "1"}')
    with pytest.raises(Refusal, match="make it in a chat"):
        await purser.gateway.context.do(proposals.propose_from_text, requester, "id", "@daily sum up", None)


async def test_the_command_line_beside_a_gateway(purser, calendar, ada):
    async def cli(*arguments):
        command = [sys.executable, "-c", "from bot.cli.app import main; main()", "schedules", *arguments]
        done = await asyncio.to_thread(
            subprocess.run, [*command, "--config", purser.config_file], capture_output=True, encoding="utf-8"
        )
        return done.returncode, done.stdout + done.stderr

    await purser.start()
    calendar.set("2020-01-05 12:00Z")
    saved = await calendar.save(ada, "tomorrow at 8 sum up \x1b[31mthe news")
    code, printed = await cli("pause", saved.id)
    assert (code, "Paused." in printed, "\x1b" in printed) == (0, True, False)
    [listed] = json.loads((await cli("list", "--json"))[1])
    assert (listed["id"], listed["state"], listed["monthly_cap_usd"]) == (saved.id, "paused", 1)

    await purser.restart()  # by the real clock it is overdue
    await cli("resume", saved.id)
    await ada.sees("The composed answer")
    assert await cli("delete", saved.id) == (0, f"Deleted the schedule {saved.id}.\n")
    assert await cli("pause", saved.id) == (1, f"There is no schedule {saved.id}.\n")
