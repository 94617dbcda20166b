"""A whole gateway on Discord: what is particular to its threads, commands and ids."""

import pytest

from bot.records import schedules
from tests.fakes.discord import FakeDiscord, Upload, until
from tests.fakes.provider import call

TIGHT = {"default": {"budget": {"cap_usd": 0.001}}}
ASKS = {"default": {"execute": {"tools": ["ask_user"]}}}


@pytest.fixture
async def discord(purser):
    async with FakeDiscord() as fake:
        fake.bucket_seconds = 0
        yield fake
        await purser.stop()
    assert not [message for message in fake.from_bot() if message.pings]


@pytest.fixture
def olga(discord):
    return discord.user("Olga")


@pytest.fixture
def ada(discord):
    return discord.user("Ada")


@pytest.fixture
def general(discord):
    return discord.channel("general")


@pytest.fixture
def start(purser, discord, olga, ada):
    async def start(allow_chats=(), **changes):
        section = discord.settings(admins=[int(olga.id)], allow=[ada.id], allow_chats=list(allow_chats))
        await purser.start(discord=section, **changes)
        await until(lambda: discord.commands, "the menu")

    return start


async def test_a_slash_commands_run_lives_in_the_thread_under_its_card(start, purser, discord, ada, general):
    await start(blueprints=TIGHT, allow_chats=[general.id])
    here, ben = ada.within(general), discord.user("Ben").within(general)
    await here.command("run", "compare X and Y").answered()
    question = await here.sees("The next step could pass the cap")
    [card] = general.messages
    assert question.channel is card.thread
    assert "compare X and Y" in card.thread.name
    await ben.press("Approve").shows("Only")

    await purser.settle()
    while not any("Finished" in message.text for message in card.thread.messages):
        await here.press("Approve").answered()
        await purser.settle()
    assert (await here.sees("The composed answer")).channel is card.thread
    assert general.messages == [card]
    assert card.history

    await ada.within(card.thread).command("help").answered()
    listed = await ada.within(card.thread).sees("Start a run")
    assert "don't work" not in listed.text


async def test_a_mention_opens_a_thread_in_which_the_conversation_goes_on(
    start, purser, provider, discord, ada, general
):
    provider.next("At six.", "At noon.", stage="chat")
    await start()
    asked = ada.within(general).say(f"{discord.mention} when is the tide?", files=[Upload("tides.txt", b"six sharp")])
    answer = await ada.within(general).sees("At six.")
    assert answer.channel is asked.thread
    ada.within(asked.thread).say("and the next?", reply_to=answer)
    await ada.within(asked.thread).sees("At noon.")
    assert all(words in str(provider.requests[-1].body) for words in ("when is the tide?", "tides.txt", "the next?"))


async def test_a_mention_in_a_runs_thread_answers_its_question(start, purser, provider, discord, ada, general):
    provider.next(call("ask_user", question="Which year?"), stage="execute")
    await start(blueprints=ASKS)
    await ada.within(general).command("run", "compare X and Y").answered()
    question = await ada.within(general).sees("Which year?")
    await purser.settle()
    ada.within(question.channel).say(f"{discord.mention} the year 1987")
    await ada.within(general).sees("The composed answer")
    assert any("the year 1987" in str(request.body) for request in provider.requests)


async def test_run_without_an_objective_opens_a_form(start, purser, ada, monkeypatch):
    monkeypatch.setattr("channels.discord.interactions.FORM_SECONDS", 2.9)
    await start()
    ada.fill_in(await ada.command("run").answered(), "compare X and Y")
    await ada.sees("The composed answer")
    assert [run.objective for run in await purser.runs()] == ["compare X and Y"]


async def test_a_stranger_is_paired_by_an_admins_press(start, purser, provider, discord, olga):
    await start()
    eve = discord.user("Eve")
    eve.say("hello")
    await eve.sees("This bot is private")
    await olga.sees("Eve")
    assert not provider.requests
    await olga.press("Admit").answered()
    await purser.settle()
    eve.command("run", "compare X and Y")
    await eve.sees("The composed answer")


async def test_a_schedule_fires_in_its_channel_after_a_restart(start, purser, ada, general):
    await start()
    here = ada.within(general)
    here.command("schedule", "every day at 9 sum up the news")
    await here.sees("Save this schedule?")
    await here.press("Save").answered()
    saved = await here.sees("Scheduled:")
    await purser.restart()
    [schedule] = await purser.read(schedules.search)
    here.command("schedule", f"run {schedule.id}")
    assert (await here.sees("The composed answer")).channel is general
    assert not saved.buttons
