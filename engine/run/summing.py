"""Stores the sums of past days and months, which `engine.run.totals` reads.

The calls are added up in reads, a day at a time, and each write only stores the result. No report depends on this
having run: without sums it is slower, and has the same figures.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select

from engine.run import totals
from engine.run.spending import by_every_grouping
from engine.run.totals import EVERYONE, Totals
from engine.store import facts
from engine.store.base import Store
from engine.store.locks import lock, with_locks
from engine.store.tables import calls, spending_sums
from engine.values import new_id

PASS_SECONDS = 300
# A day is summed once it is over in every time zone, so that changing the installation's can't add a call to it.
# The last zone is 12 hours behind UTC, and the 13th is for clocks that differ.
_LAG = timedelta(hours=13)
_LOCK = "spending sums"
_LAST_ERASURE = "spending_sums:erasure"  # a fact that changes whenever someone is erased


@dataclass(frozen=True)
class _Reading:
    """What was read to sum a span, and the state of things at that moment."""

    rows: Sequence[Any]
    changes_left: int
    last_erasure: str | None


async def keep_up(store: Store, clock: Callable[[], float]) -> None:
    while True:
        await catch_up(store, clock())
        await asyncio.sleep(PASS_SECONDS)


async def catch_up(store: Store, now: float) -> None:
    """Sums each past day and month that has no sums, or whose calls have changed. The latest come first."""
    last_day = (datetime.fromtimestamp(now, UTC) - _LAG).date() - timedelta(days=1)
    if wrong := await store.read(partial(_summed_too_soon, last_day, int(now // PASS_SECONDS))):
        await store.write(with_locks(partial(_drop, wrong), _LOCK))
    for span in await store.read(partial(_to_sum, last_day)):
        read, add_up = (_read_day, _add_up_calls) if span[7:] else (_read_month, _add_up_days)
        if reading := await store.read(partial(read, span)):
            rows = await asyncio.to_thread(_as_rows, span, reading, add_up)
            await store.write(with_locks(partial(_store, span, rows, reading.last_erasure), _LOCK))


def forget(connection: Connection, person: str) -> None:
    """Deletes the sums that may name a person. Call it before their calls are made anonymous."""
    lock(connection, _LOCK)
    theirs = select(calls.c.day).where((calls.c.person == person) | (calls.c.chat == person)).distinct()
    if days := connection.scalars(theirs).all():
        _drop(days, connection)
        facts.put(connection, _LAST_ERASURE, new_id(16))


def _to_sum(last_day: date, connection: Connection) -> list[str]:
    current, spans = totals.current_spans(connection, date.min, last_day), []
    for month, days in groupby(reversed(totals.days_with_calls(connection, date.min, last_day)), lambda day: day[:7]):
        missing = [day for day in days if day not in current]
        spans += missing
        if (missing or month not in current) and totals.days_of_span(month)[1] <= last_day:
            spans.append(month)
    return spans


def _summed_too_soon(last_day: date, turn: int, connection: Connection) -> list[str]:
    """Finds the sums of days that can get, or did get, more calls. Only a clock that was set wrong leaves such sums.

    Counting a day's calls takes a while, so each pass counts another day's.
    """
    stored = select(spending_sums.c.span, spending_sums.c.calls).filter_by(whose=EVERYONE).order_by("span")
    counts = {row.span: row.calls for row in connection.execute(stored)}
    wrong = [span for span in counts if totals.days_of_span(span)[1] > last_day]
    if days := [span for span in counts if span[7:]]:
        day = days[turn % len(days)]
        if connection.scalar(select(func.count()).where(calls.c.day == day)) != counts[day]:
            wrong.append(day)
    return wrong


def _read_day(span: str, connection: Connection) -> _Reading:
    period = totals.days_of_span(span)
    left = totals.changes_left(connection, *period)[span]
    return _Reading(by_every_grouping(connection, *period), left, facts.get(connection, _LAST_ERASURE))


def _read_month(span: str, connection: Connection) -> _Reading | None:
    """Reads the sums of the month's days. Returns None if one has just changed, which leaves it to the next pass."""
    period = totals.days_of_span(span)
    days = totals.days_with_calls(connection, *period)
    if not totals.current_spans(connection, *period).issuperset(days):
        return None
    rows = connection.execute(select(*spending_sums.c["whose", "figures"]).where(spending_sums.c.span.in_(days))).all()
    return _Reading(rows, totals.changes_left(connection, *period)[span], facts.get(connection, _LAST_ERASURE))


def _add_up_calls(rows: Sequence[Any]) -> Mapping[str, Totals]:
    seen_by: dict[tuple[str, str | None], list[Any]] = defaultdict(list, {(EVERYONE, None): list(rows)})
    for row in rows:
        seen_by[totals.of_person(row.person), None].append(row)
        for budget in (row.budget or "").split():
            seen_by[totals.of_budget(budget), budget].append(row)
    sums: dict[str, Totals] = defaultdict(Totals)
    for (whose, budget), theirs in seen_by.items():
        sums[whose].add_calls(theirs, budget)
    return sums


def _add_up_days(rows: Sequence[Any]) -> Mapping[str, Totals]:
    sums: dict[str, Totals] = defaultdict(Totals)
    for whose, figures in rows:
        sums[whose].add_stored(figures)
    return sums


def _as_rows(
    span: str, reading: _Reading, add_up: Callable[[Sequence[Any]], Mapping[str, Totals]]
) -> list[dict[str, Any]]:
    sums = add_up(reading.rows)
    shared = {"span": span, "calls": sums[EVERYONE].total.calls, "changes_left": reading.changes_left}
    return [{"whose": whose, "figures": theirs.as_stored(), **shared} for whose, theirs in sums.items()]


def _store(span: str, rows: list[dict[str, Any]], last_erasure: str | None, connection: Connection) -> None:
    # Sums that were read before an erasure would bring the person's id back.
    if facts.get(connection, _LAST_ERASURE) == last_erasure:
        _drop([span], connection)
        connection.execute(insert(spending_sums), rows)


def _drop(spans: Collection[str], connection: Connection) -> None:
    """Deletes the sums of these days or months, and those of the months that the days are in."""
    connection.execute(delete(spending_sums).where(spending_sums.c.span.in_({*spans, *(span[:7] for span in spans)})))
