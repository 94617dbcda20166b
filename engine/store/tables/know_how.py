"""What a job starts from: blueprints, skills and memory."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text

from engine.store.tables.base import SERIAL, metadata, required

blueprints = Table(
    "blueprints",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    required("revision", Integer),
    required("archived", Boolean, False),
)

revisions = Table(
    "revisions",
    metadata,
    Column("blueprint_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    required("origin", Text),  # shipped, config or saved
    required("data", Text),
    required("created_at", Double),
)

# Only a version's state, and the record of who last changed that, are ever updated.
skill_versions = Table(
    "skill_versions",
    metadata,
    Column("name", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    required("state", Text),
    required("description", Text),
    required("text", Text),
    required("digest", Text),
    required("origin", Text),  # learnt, imported or edited
    required("author", Text),
    required("job_id", Text),  # the job that pays for its reports
    required("created_at", Double),
    required("decided_by", Text, ""),
    Column("decided_at", Double),
    required("note", Text, ""),
    Index("ix_skill_versions_state", "state"),
)

skill_files = Table(
    "skill_files",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("path", Text, primary_key=True),
    required("data", LargeBinary),
)

skill_reports = Table(
    "skill_reports",
    metadata,
    Column("name", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("kind", Text, primary_key=True),  # safety or evaluation
    required("data", Text),
)

# A receipt when a node starts with a skill, and its effect when the run ends.
skill_uses = Table(
    "skill_uses",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("node", Text, primary_key=True),
    required("name", Text),
    required("number", Integer),
    required("created_at", Double),
    Column("passed", Boolean),  # null unless the node came to an end of its own
    required("repeats", Integer, 0),
    required("cost", BigInteger, 0),
    Index("ix_skill_uses_version", "name", "number"),
)

# Nodes of accepted runs that there may be something to learn from.
candidates = Table(
    "candidates",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("node", Text, primary_key=True),
    required("state", Text),  # new, drafted or dropped
    Column("skill", Text, index=True),  # the one to revise, or the one that was drafted from it
    required("created_at", Double),
)

# One row for each person, and for each group.
memories = Table(
    "memories",
    metadata,
    Column("owner", Text, primary_key=True),
    required("memory_md", Text, ""),
    required("user_md", Text, ""),
    Column("last_calls", JSON),  # the tool calls that changed it last, so that none is applied twice
    required("forgotten_at", Double, 0),
)

# What was asked and answered in each turn and run, for searching.
past = Table(
    "past",
    metadata,
    Column("id", SERIAL, primary_key=True),
    required("owner", Text),
    required("at", Double),
    Column("run_id", Text),
    required("folded", Text),  # both texts without capitals or accents, which databases don't agree on
    required("asked", Text),
    required("answered", Text),
    Index("ix_past_owner", "owner", "id"),
    sqlite_autoincrement=True,
)
