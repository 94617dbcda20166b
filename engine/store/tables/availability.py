"""What a cluster's processes know together about whether a model takes calls. One process alone leaves it empty."""

from sqlalchemy import Column, Double, Table, Text

from engine.store.tables.base import metadata, required

# One row for each model's breaker, and one for each model and key that has a limit on its calls.
model_availability = Table(
    "model_availability",
    metadata,
    Column("name", Text, primary_key=True),
    required("state", Text),  # JSON
    Column("reason", Text),  # JSON: the words of the latest failure, kept apart so that an erasure can delete them
    required("changed_at", Double),
)
