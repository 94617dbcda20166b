"""Each chat's language."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("chats", sa.Column("language", sa.Text))
    op.add_column("chats", sa.Column("platform_language", sa.Text))
