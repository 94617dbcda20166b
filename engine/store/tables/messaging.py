"""Chats, the messages in and out, and schedules."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text

from engine.store.tables.base import BYTEWISE, SERIAL, metadata, required

chats = Table(
    "chats",
    metadata,
    Column("key", Text, primary_key=True),  # a chat, or a thread in one
    Column("conversation_id", Text),
    Column("blueprint_id", Text),
    Column("model", Text),  # the chat agent's, as a name under [models]
    Column("language", Text),  # as it was chosen here
    Column("platform_language", Text),  # of a private chat, from its person's settings on the platform
)

inbox = Table(
    "inbox",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    required("lane", Text),  # one lane's messages are handled in order
    required("state", Text),  # new, held or done
    Column("data", Text),  # dropped once done; the key stays, to catch repeats
    required("received_at", Double),
    required("starts", Integer, 0),  # the tries at it after a restart, but for those that a clean stop cut off
    Column("number", Integer),  # while it is held: 1 for the first in its lane, and so on
    Index("ix_inbox_state", "state", "lane", "id"),
    Index("ix_inbox_age", "state", "received_at"),
    sqlite_autoincrement=True,
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("slot", BYTEWISE, unique=True),  # names a message that is sent once and may be edited later
    required("chat", Text),
    required("address", Text),
    required("message", Text),
    required("state", Text),  # pending, sent or failed
    required("urgent", Boolean),
    required("position", Double),  # the order within a chat
    required("version", Integer, 1),
    required("pieces_sent", Integer, 0),
    Column("message_id", Text),
    Column("job_id", Text),
    Column("under", Text),  # the slot whose message this one is threaded under
    Column("opens", Text),  # the conversation that lives in this message's thread
    Column("error", Text),
    Column("used_codes", Text),  # the reply codes for this message's buttons that have been used, with spaces between
    Index("ix_outbox_pending", "state", "chat"),
    Index("ix_outbox_age", "state", "position"),
    Index("ix_outbox_message", "chat", "message_id"),
    sqlite_autoincrement=True,
)

schedules = Table(
    "schedules",
    metadata,
    Column("id", Text, primary_key=True),
    required("person", Text),
    required("place", Text),
    required("state", Text),
    required("data", Text),
    required("monthly_cap", BigInteger),
    Column("next_at", Double, index=True),
    Column("last_run_id", Text),
    required("failures", Integer, 0),
    required("created_at", Double),
)

# The readable text of each page that a schedule watches.
watched_pages = Table(
    "watched_pages",
    metadata,
    Column("schedule_id", Text, primary_key=True),
    required("person", Text),
    required("text", Text),  # what the next look is compared with
    Column("pending", Text),  # what the latest run was given; it replaces `text` once that run has succeeded
)
