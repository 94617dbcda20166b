"""The phrases that are stored with a run or a schedule reach its chat, and go when its person is erased."""

from sqlalchemy import select

from bot.actions.privacy import pruning
from engine.run.state import RunState
from engine.store import jobs, tables
from purser_common.language import Phrase
from tests.bot.web.console.support import ADA, start_run
from tests.fakes.provider import Failure


async def test_a_providers_refusal_keeps_its_phrase_until_the_person_is_erased(purser, provider):
    await purser.start()
    provider.next(Failure(400, "It choked on marzipan"), stage="plan")
    run_id = await start_run(purser, ADA, "x", "failed")
    await purser.settle()

    async def outline(alias):
        await purser.write(lambda connection: pruning.to_outline(connection, jobs.find(connection, run_id), alias))
        return (await purser.read(lambda connection: RunState.load(connection, run_id))).end.reason

    reason = await outline(None)
    assert isinstance(reason, Phrase)
    assert reason.recipe["values"]["details"] == " (It choked on marzipan)"
    assert await outline("someone") == ""
    left = await purser.read(lambda connection: connection.scalars(select(tables.events.c.data)).all())
    assert "marzipan" not in str(left)
