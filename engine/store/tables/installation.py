"""Who may use the installation, what they did, and facts about it."""

from sqlalchemy import BigInteger, Column, Double, LargeBinary, Table, Text

from engine.store.tables.base import SERIAL, metadata, required

people = Table(
    "people",
    metadata,
    Column("person", Text, primary_key=True),
    required("name", Text, ""),
    Column("role", Text),  # admin, member, pending or removed; null leaves it to the config
    Column("pairing_code", Text, unique=True),
    Column("daily_cap", BigInteger),
    Column("timezone", Text),
    required("created_at", Double),
)

personal_keys = Table(
    "personal_keys",
    metadata,
    Column("person", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    required("sealed", LargeBinary),
)

# Sign-in links, console sessions and API tokens. Only a hash of each secret is stored.
credentials = Table(
    "credentials",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    required("kind", Text),  # link, session or token
    required("person", Text),
    Column("chat", Text),  # where it was asked for, since some people are admitted by their chat
    required("label", Text, ""),
    required("created_at", Double),
    Column("expires_at", Double),
    Column("used_at", Double),
)

audit = Table(
    "audit",
    metadata,
    Column("id", SERIAL, primary_key=True),
    required("at", Double),
    required("person", Text),
    required("place", Text),  # console, api or a chat
    required("action", Text),
    required("subject", Text),
    required("detail", Text, ""),
    sqlite_autoincrement=True,
)

# Small facts about the installation, by name.
facts = Table(
    "facts",
    metadata,
    Column("name", Text, primary_key=True),
    required("value", Text),
)
