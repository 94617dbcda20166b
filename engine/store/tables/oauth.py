"""Sign-ins to MCP servers. In both tables `owner` is a person, or "shared" for the whole installation."""

from sqlalchemy import JSON, Boolean, Column, Double, LargeBinary, Table, Text

from engine.store.tables.base import metadata, required

# What is known of each sign-in. Nothing here is secret.
grants = Table(
    "grants",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("server", Text, primary_key=True),
    required("id", Text),  # new with each sign-in
    required("created_at", Double),
    Column("used_at", Double),
    required("lapsed", Boolean),  # the server no longer takes its tokens
    required("wanted_scopes", JSON),  # what a call was refused for lack of
    Column("tools", JSON),  # as the server last listed them for this owner
    Column("listed_at", Double),
)

# The OAuth client's own values, encrypted: tokens, client registrations and sign-ins that are under way.
oauth_records = Table(
    "oauth_records",
    metadata,
    Column("key", Text, primary_key=True),
    Column("owner", Text, nullable=False, index=True),
    required("server", Text),
    required("kind", Text),  # the client's name for it, or "ended" for tokens that wait to be revoked
    required("sealed", LargeBinary),
    Column("expires_at", Double),
)
