"""The budgets that were made in the console. Those of the config are not stored."""

from sqlalchemy import BigInteger, Column, Index, Table, Text

from engine.store.tables.base import metadata

budgets = Table(
    "budgets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("daily_cap", BigInteger),
    Column("monthly_cap", BigInteger),
)

# One row for each chat, person, blueprint and manager that a budget lists.
budget_entries = Table(
    "budget_entries",
    metadata,
    Column("budget", Text, primary_key=True),
    Column("list", Text, primary_key=True),  # chats, people, blueprints or managers
    Column("entry", Text, primary_key=True),
    Index("ix_budget_entries_entry", "list", "entry"),
)
