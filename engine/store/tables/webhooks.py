"""Webhooks, and what has been delivered to them."""

from sqlalchemy import JSON, BigInteger, Column, Double, Index, Integer, Table, Text, UniqueConstraint

from engine.store.tables.base import SERIAL, metadata, required

hooks = Table(
    "hooks",
    metadata,
    Column("name", Text, primary_key=True),
    required("place", Text),
    required("monthly_cap", BigInteger),
    required("managers", JSON),
    Column("removed_at", Double),
    Column("last_run_id", Text),
)

hook_deliveries = Table(
    "hook_deliveries",
    metadata,
    Column("id", SERIAL, primary_key=True),
    required("hook", Text),
    required("key", Text),
    required("digest", Text),
    required("received_at", Double),
    Column("run_id", Text),  # the run that took it
    required("size", Integer),
    required("event", Text),
    required("payload", Text),  # emptied once a run has it; the key stays, to catch repeats
    UniqueConstraint("hook", "key"),
    Index("ix_hook_deliveries_waiting", "hook", "run_id", "size"),
    Index("ix_hook_deliveries_age", "hook", "received_at"),
    sqlite_autoincrement=True,
)
