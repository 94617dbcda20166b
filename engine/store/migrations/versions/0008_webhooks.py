"""Webhooks, and what has been delivered to them."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "hooks",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("monthly_cap", sa.BigInteger, nullable=False),
        sa.Column("managers", sa.JSON, nullable=False),
        sa.Column("removed_at", sa.Double),
        sa.Column("last_run_id", sa.Text),
    )
    op.create_table(
        "hook_deliveries",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("hook", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("received_at", sa.Double, nullable=False),
        sa.Column("run_id", sa.Text),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("payload", sa.Text, nullable=False),
        sa.UniqueConstraint("hook", "key"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_hook_deliveries_waiting", "hook_deliveries", ["hook", "run_id", "size"])
    op.create_index("ix_hook_deliveries_age", "hook_deliveries", ["hook", "received_at"])
