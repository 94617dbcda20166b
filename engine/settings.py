"""Everything that the engine can be told."""

from datetime import UTC, tzinfo
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, SecretStr, ValidationInfo, field_validator

from engine.blueprints.settings import Blueprint, ChatSettings
from engine.budget.limits import LimitSettings
from engine.learning.settings import LearningSettings
from engine.memory.settings import MemorySettings
from engine.model.catalog import ModelSettings
from engine.runners.settings import ClusterSettings
from engine.tools.mcp.settings import McpServerSettings
from engine.tools.sandbox.settings import SandboxSettings
from engine.tools.web.settings import WebSettings
from engine.values import Settings, nearest


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones(), key=len, reverse=True)}


def zone_name(given: str) -> str:
    """The IANA name of a time zone, however it was capitalised or spaced. A city's name alone will do."""
    wanted = given.strip().replace(" ", "_").lower()
    names = _zones()
    cities = {key.rpartition("/")[2]: name for key, name in names.items() if not key.startswith("etc/")}
    if found := names.get(wanted) or cities.get(wanted):
        return found
    close = nearest(wanted, names) or nearest(wanted, cities)
    raise ValueError(
        f"is not a known time zone; try a name such as {(names | cities)[close] if close else 'Europe/Berlin'}"
    )


class EngineSettings(Settings):
    timezone: Annotated[str, AfterValidator(zone_name)] | None = None  # the machine's by default
    models: dict[str, ModelSettings] = {}
    chat: ChatSettings = ChatSettings()
    limits: LimitSettings = LimitSettings()
    blueprints: dict[str, Blueprint] = {}
    learning: LearningSettings = LearningSettings()
    memory: MemorySettings = MemorySettings()
    sandbox: SandboxSettings = SandboxSettings()
    internet: WebSettings = WebSettings()
    mcp: dict[str, McpServerSettings] = {}
    secrets: dict[str, SecretStr] = {}
    database_url: SecretStr | None = None  # SQLite in the data folder by default
    cluster: ClusterSettings | None = None

    @field_validator("database_url")
    @classmethod
    def _is_postgres(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None and not url.get_secret_value().startswith(("postgresql://", "postgres://")):
            raise ValueError("should begin with postgresql://")
        return url

    @field_validator("cluster")
    @classmethod
    def _has_a_database(cls, cluster: ClusterSettings | None, info: ValidationInfo) -> ClusterSettings | None:
        if cluster and "database_url" in info.data and info.data["database_url"] is None:
            raise ValueError("needs database_url, since its processes share one Postgres database")
        return cluster

    @property
    def zone(self) -> tzinfo:
        if self.timezone:
            return ZoneInfo(self.timezone)
        import tzlocal

        try:
            return tzlocal.get_localzone()
        except (LookupError, ValueError, OSError):
            return UTC
