"""A run as its requester sees it."""

import pytest

TIGHT = {"default": {"budget": {"cap_usd": 0.01}}}


@pytest.mark.parametrize("transport", ["connection", "http"])
async def test_a_whole_run_with_an_approval(purser, provider, anyone, transport):
    if transport == "http":
        purser.use_http()
    await purser.start(blueprints=TIGHT)
    await anyone.command("run compare X and Y")
    question = await anyone.sees("The cap is reached")
    assert not provider.requests
    assert "Spent $0.00 of $0.01" in question.text
    await purser.settle()
    while not anyone.showing("Finished"):
        await anyone.press("Approve")
        await purser.settle()

    [run] = await purser.runs()
    assert (run.state, run.spent) == ("succeeded", provider.bill)
    assert anyone.texts[-2] == "The composed answer"
    assert "1 of 1 node passed" in anyone.texts[-1]
    assert [label for message in anyone.messages for label in message.buttons] == ["Details", "Run again"]
