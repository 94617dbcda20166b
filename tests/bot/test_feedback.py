import pytest

from engine.run import feedback
from tests.fakes.provider import node, plan
from tests.fakes.slack import until


async def finished(purser, person, count=1):
    await until(lambda: len(person.showing("passed ·")) >= count, "a finish line")
    await purser.settle()
    return (await purser.runs())[0]


async def test_revise_takes_the_next_message_and_reuses_what_stands(purser, provider, anyone):
    await purser.start()
    provider.nodes = 2
    await anyone.command("run compare X and Y")
    first = await finished(purser, anyone)
    await anyone.press("Revise")
    await anyone.sees("What should change")
    provider.next(plan(node("n1", reuse=True), node("n2")), stage="plan")
    await anyone.say("Use euros")
    second = await finished(purser, anyone, 2)

    assert [seen.node for seen in provider.seen(run=second.id, stage="execute")] == ["n2"]
    assert f"Revises {first.id}: Use euros" in (await anyone.sees("Part n1 · reused")).text.replace("`", "")
    await anyone.sees("asked for a revision")
    await anyone.say("Thanks")
    assert (await provider.arrival(stage="chat")).last.endswith("Thanks")


async def test_in_a_group_only_the_requester_gives_feedback(purser, provider, anyone):
    await purser.start()
    ada, ben = anyone.in_group(), anyone.other("Ben").in_group()
    await ada.command("run compare X and Y")
    run = await finished(purser, ada)
    await ben.press("Accept")
    await ben.is_told("Only the person who started")
    assert not await purser.read(lambda db: feedback.find(db, run.id))

    await ada.press("Revise")
    question = await ada.sees("What should change")
    await ben.say("Make it mine", reply_to=question)
    await provider.arrival(stage="chat")
    await ada.say("Use euros", reply_to=question)
    assert "Use euros" in (await provider.arrival(2, stage="plan")).text
    assert len(await purser.runs()) == 2


@pytest.mark.parametrize("words", ["Cancel", "stop", "never mind.", "/cancel"])
async def test_a_revision_can_be_called_off_in_words(purser, ada, words):
    await purser.start()
    await ada.command("run compare X and Y")
    await finished(purser, ada)
    await ada.press("Revise")
    await ada.sees("What should change")
    await (ada.command(words[1:]) if words.startswith("/") else ada.say(words))
    await ada.sees("No revision was started")
    await ada.say("Hello")
    await ada.sees("Echo:")
    assert len(await purser.runs()) == 1


async def test_a_change_of_mind_a_cancelled_revision_and_the_command(purser, provider, ada):
    await purser.start()
    await ada.command("run compare X and Y")
    run = await finished(purser, ada)
    await ada.press("Accept")
    assert "Accept" not in (await ada.sees("Ada accepted it")).buttons
    await ada.press("Discard")
    await ada.sees("Ada discarded it")
    await ada.press("Revise")
    await ada.press("Cancel")
    await ada.sees("No revision was started")
    await ada.say("Hello")
    await ada.sees("Echo:")
    assert (await purser.read(lambda db: feedback.find(db, run.id))).choice == "discard"

    await ada.command("revise")
    await ada.sees("Say what should change")
    await ada.command("revise w3338p98xx use euros")
    await ada.sees("There is no run w3338p98xx")
    await ada.command("revise use euros")
    assert "use euros" in (await provider.arrival(2, stage="plan")).text
