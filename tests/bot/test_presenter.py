import asyncio
from types import SimpleNamespace

from bot.cards.presenter import Presenter


async def test_a_sweep_keeps_what_it_finds_while_another_call_catches_up():
    found, written = asyncio.Future(), []

    async def write(work):
        written.append(work)

    store = SimpleNamespace(read=lambda work: found, write=write)
    presenter = Presenter(None, SimpleNamespace(store=store), everything=True)
    sweeping = asyncio.create_task(presenter.catch_up())
    await asyncio.sleep(0)
    await presenter.catch_up(sweep=False)
    found.set_result(["a-job"])
    await sweeping
    assert len(written) == 1
