"""Whether a large library slows its search down, and whether adding to it holds a chat up.

A document has three sections of 120 words, drawn by Zipf's law from 30,000, of which the commonest are English. Two
gateways get 1,000 and 10,000 of them through the action that every surface uses, and then take turns at the same
queries. A search's time is the mean CPU of the whole process. While the 10,000 are added, and then while a document
of the largest size is added and replaced, one person keeps chatting with an instant model. Those times are by
the clock.
"""

import asyncio
import random
import statistics
import time
from collections.abc import Awaitable, Iterable
from functools import partial
from itertools import accumulate, product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import Figure, require
from benchmarks.rig import QUESTION, REPLY, Rig, serving
from bot.actions.library import adding, documents
from engine.library.reading import MOST_CHARACTERS
from engine.library.shelves import EVERYONE
from engine.requester import Requester

ADMIN = Requester(person="bench:admin", admin=True)
ENGLISH = ("the", "of", "and", "to", "in", "is", "for", "that", "staff", "must", "leave", "policy", "days", "pay")
WORDS = [*ENGLISH, *map("".join, product(*["bdfgklmnprtvz", "aiou"] * 2, "bdfgkmnprtvz"))][:30_000]
ODDS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
# For each word of a query, the range of ranks that it is drawn from.
QUERIES = {
    "the commonest word": [(0, 1)],
    "three common words": [(8, 100)] * 3,
    "a word in 1% to 10% of passages": [(100, 1000)],
    "two rare words": [(1000, 30_000)] * 2,
    "a question of eight words": [(0, 8)] * 3 + [(8, 100)] * 2 + [(100, 1000)] * 2 + [(1000, 30_000)],
}
PAUSE_SECONDS = 0.2  # between a reply and the next message


async def measure(
    few: int = 1000, many: int = 10_000, searches: int = 50, largest: int = MOST_CHARACTERS - 1000
) -> list[Figure]:
    with TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in ("few", "many")]
        async with serving(folders[0]) as small, serving(folders[1]) as large:
            await _add(small, _documents(few))
            idle = await _replies_during(large, asyncio.sleep(searches * PAUSE_SECONDS))
            wanted, began = _documents(many), time.perf_counter()
            busy = await _replies_during(large, _add(large, wanted))
            seconds = time.perf_counter() - began
            figures = await compare_searches({few: small, many: large}, searches)
            figures.append(Figure("Known documents that are missed", await missed(large, many), "%", at_most=5))
            size = sum(file.stat().st_size for file in folders[1].glob("purser.db*"))
            versions = [_file("large.md", _text(random.Random(seed), largest // 600)[:largest]) for seed in (1, 2)]
            for version in versions:
                busy += await _replies_during(large, _add(large, [version]))
    usual = statistics.median(idle)
    return [
        *figures,
        Figure(f"Adding {many:,} documents", seconds, "s"),
        Figure("Disk for a document", size / many / 1000, "kB"),
        Figure("Median reply, idle", usual, "ms"),
        Figure("Median reply, while adding", statistics.median(busy), "ms"),
        Figure("Median reply, while adding ÷ idle", statistics.median(busy) / usual, at_most=3),
        Figure("Slowest reply, while adding", max(busy), "ms"),
        Figure("Slowest reply ÷ the time that adding takes", max(busy) / 1000 / seconds, at_most=0.05),
    ]


async def compare_searches(rigs: dict[int, Rig], searches: int) -> list[Figure]:
    chance, figures, (few, many) = random.Random(0), [], rigs
    for kind, ranks in QUERIES.items():
        spent, found = dict.fromkeys(rigs, 0.0), 0
        for turn in range(searches + 1):
            query = " ".join(WORDS[chance.randrange(*between)] for between in ranks)
            for size, rig in rigs.items():
                began = time.process_time()
                hits = await rig.gateway.context.ask(documents.search, ADMIN, EVERYONE, query)
                spent[size] += (time.process_time() - began) * 1000 / searches if turn else 0  # the first warms up
                found += len(hits)
        require(found, f"nothing was found for {kind}")
        figures += [Figure(f"Search for {kind}, {size:,}", value, "ms") for size, value in spent.items()]
        figures.append(Figure(f"Search for {kind}, {many:,} ÷ {few:,}", spent[many] / spent[few], at_most=3))
    return figures


async def missed(rig: Rig, stored: int, tries: int = 200) -> float:
    """How often, in percent, a search for five words in a row from a document doesn't give that document."""
    chance, misses = random.Random(0), 0
    for number in chance.choices(range(stored), k=tries):
        words, start = _text(random.Random(number), 3).split(), chance.randrange(3, 110)
        hits = await rig.gateway.context.ask(documents.search, ADMIN, EVERYONE, " ".join(words[start : start + 5]))
        misses += f"{number}.md" not in [hit.name for hit in hits]
    return misses * 100 / tries


def _text(chance: random.Random, sections: int) -> str:
    drawn = (chance.choices(WORDS, cum_weights=ODDS, k=122) for _ in range(sections))
    return "\n\n".join(f"# {' '.join(words[:2])}\n\n{' '.join(words[2:])}." for words in drawn)


def _file(name: str, text: str) -> adding.Wanted:
    return adding.Wanted.file(name, partial(asyncio.sleep, 0, text.encode()))


def _documents(count: int) -> list[adding.Wanted]:
    return [_file(f"{number}.md", _text(random.Random(number), 3)) for number in range(count)]


async def _add(rig: Rig, wanted: Iterable[adding.Wanted]) -> None:
    async for outcome in adding.add(rig.engine.services, ADMIN, EVERYONE, wanted):
        require(outcome.state in ("added", "replaced"), f"{outcome.name} was {outcome.state}: {outcome.reason}")


async def _replies_during(rig: Rig, work: Awaitable[None]) -> list[float]:
    task, milliseconds = asyncio.ensure_future(work), []
    while not task.done():
        began = time.perf_counter()
        await rig.chats.ask(QUESTION, REPLY)
        milliseconds.append((time.perf_counter() - began) * 1000)
        await asyncio.wait([task], timeout=PAUSE_SECONDS)
    await task
    return milliseconds
