"""Jobs, their journals and their questions."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text, false, text

from engine.store.tables.base import metadata, required

_LIVE = text("ended_at IS NULL")

# A job is a run or a conversation: a journal, and who may write to it.
jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    required("kind", Text),
    Column("owner", Text),  # the process that advances it while that process lives
    required("fence", BigInteger, 0),  # only the holder of the newest fence may write
    Column("ticket", BigInteger),  # in a cluster, the newest turn that Temporal has given a worker
    required("active", Boolean, False),  # claimed and not yet put to rest
    Column("wake_at", Double, index=True),  # when to advance it next; 0 or less is at once, null is never
    required("last_seq", Integer, 0),
    required("base_seq", Integer, 0),  # the fold may start after this event
    required("presented_seq", Integer, 0),
    Column("unpresented", Boolean, index=True),
    # The processes that have worked on it since it last got anywhere, but for those that stopped cleanly.
    required("starts", Integer, 0),
)

events = Table(
    "events",
    metadata,
    Column("job_id", Text, primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    required("kind", Text),
    required("version", Integer),
    required("milestone", Boolean),  # false for the steps inside an agent's thread
    required("data", Text),
    Index("ix_events_milestones", "job_id", "milestone", "seq"),
)

# What lists and limits need to know about a run, kept in step with its journal.
runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    required("objective", Text),
    required("state", Text),
    required("person", Text),
    required("place", Text),
    Column("conversation_id", Text),
    Column("schedule_id", Text, index=True),
    required("blueprint", Text),  # its name when the run began
    required("revision", Integer),
    required("created_at", Double),
    Column("ended_at", Double, index=True),
    Column("blueprint_id", Text),  # null for an old run whose blueprint could not be traced through its renames
    Column("direct", Boolean, nullable=False, default=False, server_default=false()),  # no plan and no composing
    Column("silent", Boolean, nullable=False, default=False, server_default=false()),  # it had nothing to say
    Index("ix_runs_blueprint_id", "blueprint_id", "created_at"),
    Index("ix_runs_person", "person", "created_at"),
    Index("ix_runs_place", "place", "created_at"),
    Index("ix_runs_blueprint", "blueprint", "created_at"),
    Index("ix_runs_created", "created_at"),
    Index("ix_runs_conversation", "conversation_id", "ended_at"),
    # SQLite has no statistics to go by, and `ended_at` gives it a second equality to prefer these for.
    # The migration makes them partial on Postgres too; saying so here would load its dialect at every start.
    Index("ix_runs_live_person", "person", "ended_at", "created_at", sqlite_where=_LIVE),
    Index("ix_runs_live_place", "place", "ended_at", "created_at", sqlite_where=_LIVE),
)

# One question about a daily or monthly limit is shared by all the jobs that wait for it.
questions = Table(
    "questions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("job_id", Text, primary_key=True, index=True),
    required("kind", Text),
    required("data", Text),
    Column("choice", Text),  # null while it is open
    Index("ix_questions_open", "kind", "choice"),
)

# What a person thought of a run. Their latest word counts.
feedback = Table(
    "feedback",
    metadata,
    Column("run_id", Text, primary_key=True),
    required("choice", Text),  # accept, revise or discard
    required("person", Text),
    required("comment", Text, ""),
    required("created_at", Double),
)
