"""Sums of past days' and months' calls. The table starts empty, and a gateway fills it."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "spending_sums",
        sa.Column("whose", sa.Text, primary_key=True),
        sa.Column("span", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), primary_key=True),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("changes_left", sa.BigInteger, nullable=False),
        sa.Column("figures", sa.Text, nullable=False),
    )
    op.create_index("ix_spending_sums_span", "spending_sums", ["span"])
    only = sa.text("state = 'written_off'")
    op.create_index("ix_calls_written_off", "calls", ["state", "day"], sqlite_where=only, postgresql_where=only)
