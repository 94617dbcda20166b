"""The search by meaning, and what it costs."""

import asyncio

import pytest
from sqlalchemy import select

from bot.config import loading
from engine.store.tables import calls, library_vectors
from engine.values import Refusal
from tests.bot.library.support import HANDBOOK, add, searched
from tests.fakes.embeddings import API_KEY, running_embeddings
from tests.fakes.slack import until

RULES = HANDBOOK + "".join(f"# Rule {n}\n\nBicycles go in shed {n}.\n" for n in range(40)).encode()


@pytest.fixture
async def embedder(purser):
    async with running_embeddings() as fake:
        purser.write_config(library={"embeddings": fake.settings()})
        yield fake


async def embedded(purser):
    await asyncio.gather(*purser.gateway.context.background_tasks)
    return await purser.read(lambda c: sum(c.scalars(select(library_vectors.c.size))))


async def paid(purser):
    return await purser.read(lambda c: c.execute(select(calls).where(calls.c.model.contains("embedder"))).all())


@pytest.mark.on_both_databases
@pytest.mark.parametrize("model", ["openai/fake-embedder", "ollama/fake-embedder"])
async def test_a_synonym_is_found_and_every_call_is_in_the_ledger(purser, embedder, ada, database_url, model):
    await purser.start(database_url=database_url, library={"embeddings": embedder.settings(model)})
    await add(ada, content=RULES + API_KEY.encode())
    await add(ada.in_group(), "fleet.txt", b"vehicle")
    assert await embedded(purser) == 43
    result = await searched(purser, ada, "automobile")
    assert result.splitlines()[1] == "[Document: handbook.md, section “Parking”]"
    assert "fleet" not in result

    entered = await paid(purser)
    assert sorted(call.stage for call in entered) == ["chat", "library", "library", "library"]
    assert {(call.person, call.state) for call in entered} == {(ada.person, "billed")}
    assert sum(call.cost for call in entered) == embedder.tokens
    assert all(call.cost <= call.reserved for call in entered)
    assert API_KEY not in str(embedder.requests)


async def test_a_slow_model_holds_up_neither_the_chat_nor_the_search_by_words(purser, embedder, ada):
    await purser.start()
    embedder.gate = asyncio.Event()
    await add(ada)
    await until(lambda: embedder.requests, "the call")
    assert "17 weeks" in await searched(purser, ada, "leave")
    await ada.command("library remove handbook.md")
    await ada.sees("Removed")
    embedder.gate.set()
    assert await embedded(purser) == 0
    assert [call.state for call in await paid(purser)] == ["billed"]


async def test_a_limit_stops_the_embedding_and_adding_again_finishes_it(purser, embedder, ada):
    await purser.start(limits={"user_daily_usd": 0.0001})
    await add(ada, content=RULES)
    await ada.sees("The personal daily limit is reached")
    assert embedder.requests == []
    await purser.restart(limits={"user_daily_usd": 5})
    await ada.upload("handbook.md", RULES, "/library add")
    await ada.sees("has not changed")
    assert await embedded(purser) == 42


async def test_a_failing_model_leaves_the_words_and_a_new_one_is_caught_up(purser, embedder, ada, cli):
    await purser.start(sandbox={"backend": "none"})
    embedder.drops_one = True
    await add(ada)
    await ada.sees("did not give one embedding for each text")
    embedder.drops_one = False
    said = await cli("doctor")
    assert ("fake-embedder makes embeddings" in said, "has not embedded 1 document" in said) == (True, True)
    assert await cli("library", "embed") == "Embedded 1 document.\n"
    assert await cli("library", "embed") == "None lacks its embeddings.\n"

    embedder.status = 401
    result = await searched(purser, ada, "leave")
    assert ("17 weeks" in result, "by words alone" in result) == (True, True)
    assert [call.state for call in await paid(purser)].count("free") == 1

    await purser.restart(library={"embeddings": embedder.settings("openai/other-embedder")})
    assert "Nothing was found" in await searched(purser, ada, "automobile")
    with pytest.raises(Refusal, match=r"\[library.embeddings\]"):
        await cli("library", "embed")
    embedder.status = 200
    await cli("library", "embed")
    assert "bay 4" in await searched(purser, ada, "automobile")


@pytest.mark.parametrize(
    ("model", "why"), [("openai/unknown", "needs input_usd_per_mtok"), ("openai/gpt-4o", "makes no embeddings")]
)
async def test_the_model_must_embed_at_a_known_price(purser, model, why):
    with pytest.raises(Refusal, match=why):
        loading.load(purser.write_config(library={"embeddings": {"model": model}}))
    config = loading.load(purser.write_config(library={"embeddings": {"model": "openai/text-embedding-3-small"}}))
    assert config.library.model.price.worst_case(1_000_000, 0) == 20_000
