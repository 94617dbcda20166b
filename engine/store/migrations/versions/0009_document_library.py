"""The document library, and its full-text index."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

# Purser cuts the text into terms itself, so each index only splits at spaces.
_FORGET = "INSERT INTO library_index (library_index, rowid, terms) VALUES ('delete', old.id, old.terms);"
_LEARN = "INSERT INTO library_index (rowid, terms) VALUES (new.id, new.terms);"
_INDEX = {
    "sqlite": (
        "CREATE VIRTUAL TABLE library_index USING fts5(terms, content = library_passages, content_rowid = id, "
        "detail = none, columnsize = 0, tokenize = \"ascii tokenchars '_'\")",
        f"CREATE TRIGGER library_index_insert AFTER INSERT ON library_passages BEGIN {_LEARN} END",
        f"CREATE TRIGGER library_index_delete AFTER DELETE ON library_passages BEGIN {_FORGET} END",
        f"CREATE TRIGGER library_index_update AFTER UPDATE OF terms ON library_passages BEGIN {_FORGET} {_LEARN} END",
    ),
    # With fastupdate, every search would read a list of recent entries, and one write in many would stall to merge it.
    "postgresql": (
        "CREATE INDEX library_index ON library_passages USING gin (array_to_tsvector(string_to_array(terms, ' '))) "
        "WITH (fastupdate = off)",
    ),
}


def upgrade() -> None:
    op.create_table(
        "library_shelves",
        sa.Column("owner", sa.Text, primary_key=True),
        sa.Column("documents", sa.Integer, nullable=False),
        sa.Column("passages", sa.Integer, nullable=False),
        sa.Column("characters", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "library_documents",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("key", sa.Text().with_variant(sa.Text(collation="C"), "postgresql")),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("link", sa.Text, nullable=False),
        sa.Column("passages", sa.Integer, nullable=False),
        sa.Column("characters", sa.Integer, nullable=False),
        sa.Column("notes", sa.JSON, nullable=False),
        sa.Column("added_by", sa.Text, nullable=False),
        sa.Column("added_at", sa.Double, nullable=False),
    )
    op.create_index("ix_library_documents_key", "library_documents", ["owner", "key"], unique=True)
    op.create_index("ix_library_documents_added", "library_documents", ["owner", "added_at"])
    op.create_table(
        "library_passages",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("document_id", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("terms", sa.Text, nullable=False),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_library_passages_document", "library_passages", ["document_id", "number"], unique=True)
    op.create_table(
        "library_vectors",
        sa.Column("document_id", sa.Text, primary_key=True),
        sa.Column("first", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("signs", sa.LargeBinary, nullable=False),
        sa.Column("vectors", sa.LargeBinary, nullable=False),
    )
    for statement in _INDEX[op.get_bind().dialect.name]:
        op.execute(statement)
