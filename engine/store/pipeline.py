"""What a write on Postgres offers to its statements."""

from collections.abc import Iterable
from typing import Protocol

from sqlalchemy import Connection


class Pipeline(Protocol):
    def lock(self, names: Iterable[str]) -> None: ...

    def require_alone(self) -> None: ...


def pipeline_of(connection: Connection) -> Pipeline | None:
    """None on SQLite, and in a read."""
    pipeline: Pipeline | None = connection.info.get("pipeline")
    return pipeline
