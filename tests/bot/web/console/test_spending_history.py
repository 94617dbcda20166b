import asyncio
import re

import pytest
from sqlalchemy import insert, select

from engine.store.tables import calls, spending_sums
from tests.bot.web.console.support import ADA


@pytest.mark.on_both_databases
async def test_a_gateway_sums_the_past_when_it_starts_and_the_page_stays_the_same(purser, visitor):
    await purser.start()
    usual = {"job_id": "j", "person": ADA, "stage": "chat", "model": "m", "accounts": [], "started_at": 0}
    rows = [
        {**usual, "id": day, "day": day, "state": "billed", "reserved": cost, "cost": cost}
        for day, cost in (("2020-01-01", 10**6), ("2020-02-09", 4 * 10**6))
    ]
    await purser.write(lambda connection: connection.execute(insert(calls), rows))

    async def shown():
        page = (await (await visitor(ADA)).get("/spending?since=2020-01-01&until=2020-02-09")).raw
        bars = re.findall(r'<rect class="billed" x="([\d.]+)%".*<title>(.*)</title>', page)
        return bars, re.findall(r"\$[\d.]+", page)

    before = await shown()
    assert before[0] == [("0.38", "1 Jan: $1.00"), ("97.88", "9 Feb: $4.00")]

    await purser.restart()
    last = select(spending_sums).filter_by(span="2020-01")
    async with asyncio.timeout(30):
        while not await purser.engine.store.read(lambda connection: connection.execute(last).all()):
            await asyncio.sleep(0.02)
    assert await shown() == before
