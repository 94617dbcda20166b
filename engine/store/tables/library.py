"""The document library. Its full-text index differs by database, so only its migration describes that."""

from sqlalchemy import JSON, BigInteger, Column, Double, Index, Integer, LargeBinary, Table, Text

from engine.store.tables.base import BYTEWISE, SERIAL, metadata, required

# One row for each owner who has documents. It keeps the totals, so that neither a search nor a limit has to count.
library_shelves = Table(
    "library_shelves",
    metadata,
    Column("owner", Text, primary_key=True),  # a person, "group:" and a chat, or "everyone"
    required("documents", Integer, 0),
    required("passages", Integer, 0),
    required("characters", BigInteger, 0),
)

library_documents = Table(
    "library_documents",
    metadata,
    Column("id", Text, primary_key=True),
    required("owner", Text),
    required("name", Text),
    Column("key", BYTEWISE),  # the name without capitals; null in a draft, which no search or list shows
    required("version", Integer, 1),
    required("digest", Text),  # of the file, so that adding the same one again changes nothing
    required("link", Text, ""),
    required("passages", Integer),
    required("characters", Integer),
    required("notes", JSON),  # what the reader left out or guessed
    required("added_by", Text),
    required("added_at", Double),
    Index("ix_library_documents_key", "owner", "key", unique=True),
    Index("ix_library_documents_added", "owner", "added_at"),
)

# The database keeps the index in step with `terms`, so copying or deleting rows needs no further care.
library_passages = Table(
    "library_passages",
    metadata,
    Column("id", SERIAL, primary_key=True),
    required("document_id", Text),
    required("number", Integer),  # from 0
    required("terms", Text),
    required("place", Text),  # such as "page 3"
    required("text", Text),
    Index("ix_library_passages_document", "document_id", "number", unique=True),
    sqlite_autoincrement=True,
)

# The embeddings of one call: those of `size` passages in a row, from number `first` on.
library_vectors = Table(
    "library_vectors",
    metadata,
    Column("document_id", Text, primary_key=True),
    Column("first", Integer, primary_key=True, autoincrement=False),
    required("size", Integer),
    required("model", Text),
    required("signs", LargeBinary),  # a bit for each dimension
    required("vectors", LargeBinary),  # a byte for each; it comes last, so that SQLite reads the signs without it
)
