"""The ledger: what is spent and reserved, call by call."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, Table, Text, false, text

from engine.store.tables.base import metadata, required

_WRITTEN_OFF = text("state = 'written_off'")

accounts = Table(
    "accounts",
    metadata,
    Column("key", Text, primary_key=True),
    required("ceiling", BigInteger, 0),  # as configured when it was opened; 0 where there is none
    required("raised", BigInteger, 0),
    required("settled", BigInteger, 0),
    required("held", BigInteger, 0),
    required("open_calls", Integer, 0),
    required("warned_at", BigInteger, 0),  # the ceiling that the last 80% warning was about
)

calls = Table(
    "calls",
    metadata,
    Column("id", Text, primary_key=True),
    required("job_id", Text),
    Column("run_id", Text),
    required("person", Text),
    required("stage", Text),
    Column("node", Text),
    required("model", Text),
    required("day", Text),  # in the installation's time zone
    required("accounts", JSON),
    required("state", Text),  # open, billed, at_most, written_off or free
    required("reserved", BigInteger),
    required("cost", BigInteger),  # the reservation until it is known
    required("input_tokens", Integer, 0),
    required("output_tokens", Integer, 0),
    required("cached_tokens", Integer, 0),
    required("started_at", Double),
    Column("deadline", Double, index=True),  # null once settled
    Column("own_key", Boolean, nullable=False, default=False, server_default=false()),  # the person's own key paid
    Column("blueprint", Text),  # in a run: its blueprint's id, or the name if the run has no id for it
    Column("failure", Text),  # the provider's masked reason, if the call failed
    Column("chat", Text),  # where the work was asked for: a chat, or a place such as the console
    Column("budgets", Text),  # the names of the budgets that it counts in, sorted, with spaces between them
    Index("ix_calls_job", "job_id", "state"),
    # It holds every column that the Spending page adds up, so that the page reads no row of the table.
    Index(
        "ix_calls_spending",
        *("day", "person", "chat", "budgets", "blueprint", "model", "stage", "own_key", "state"),
        *("cost", "reserved", "input_tokens", "output_tokens", "cached_tokens"),
    ),
    Index("ix_calls_assumed", "state", "day", sqlite_where=text("state = 'at_most'")),
    Index("ix_calls_written_off", "state", "day", sqlite_where=_WRITTEN_OFF, postgresql_where=_WRITTEN_OFF),
)

# How each configured model's recent calls ended, by the hour. The Health page reads it.
model_outcomes = Table(
    "model_outcomes",
    metadata,
    Column("entry", Text, primary_key=True),  # the name under [models], and a digest of where its calls go
    Column("hour", Integer, primary_key=True, autoincrement=False),  # since 1970
    Column("outcome", Text, primary_key=True),
    required("calls", Integer),
    required("last_at", Double),
    required("reason", Text, ""),
)

# Calls that wait for open ones to settle, one row for each account that they need.
waiters = Table(
    "waiters",
    metadata,
    Column("account", Text, primary_key=True),
    Column("call_id", Text, primary_key=True),
    required("job_id", Text),
    required("amount", BigInteger),
    required("since", Double),
    required("deadline", Double),
    Index("ix_waiters_call", "call_id"),
    Index("ix_waiters_deadline", "deadline"),
    Index("ix_waiters_order", "account", "since"),
)
