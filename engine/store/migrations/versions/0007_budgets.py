"""Budgets that are made in the console, and each call's chat and budgets."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "budgets",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("daily_cap", sa.BigInteger),
        sa.Column("monthly_cap", sa.BigInteger),
    )
    op.create_table(
        "budget_entries", *(sa.Column(name, sa.Text, primary_key=True) for name in ("budget", "list", "entry"))
    )
    op.create_index("ix_budget_entries_entry", "budget_entries", ["list", "entry"])

    op.drop_index("ix_calls_spending", "calls")
    op.add_column("calls", sa.Column("chat", sa.Text))
    op.add_column("calls", sa.Column("budgets", sa.Text))
    # A run has always had its chat. An earlier chat turn's is not known.
    op.execute(
        "UPDATE calls SET chat = (SELECT nullif(runs.place, '') FROM runs WHERE runs.id = calls.run_id)"
        " WHERE run_id IS NOT NULL"
    )
    grouped_by = ["day", "person", "chat", "budgets", "blueprint", "model", "stage", "own_key", "state"]
    summed = ["cost", "reserved", "input_tokens", "output_tokens", "cached_tokens"]
    op.create_index("ix_calls_spending", "calls", [*grouped_by, *summed])
