"""Sums of the calls of past days and months. All of it can be deleted, and is then made again from `calls`."""

from sqlalchemy import BigInteger, Column, Index, Table, Text

from engine.store.tables.base import BYTEWISE, metadata, required

spending_sums = Table(
    "spending_sums",
    metadata,
    Column("whose", Text, primary_key=True),  # "total", "user:PERSON" or "budget:NAME"
    Column("span", BYTEWISE, primary_key=True),  # a day or a month: 2030-01-31 or 2030-01
    # These two are about all the calls of the span, as they were when they were added up.
    required("calls", BigInteger),
    required("changes_left", BigInteger),  # see `engine.run.totals.changes_left`
    required("figures", Text),  # JSON: for each grouping, a list of [key, *usage.SUMS]
    Index("ix_spending_sums_span", "span"),
)
